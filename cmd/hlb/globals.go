package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/shell"
)

// globals is what every command has.
type globals struct {
	Admin string `env:"HLB_ADMIN" placeholder:"SOCKET|URL" help:"The admin API's address. Default: your own socket, then the system's."`
	JSON  bool   `help:"Print the result as JSON."`

	// out takes results, and progress everything else.
	out, progress *console.Console
}

// client takes the token from the environment only: other users can read a command line.
func (g *globals) client() (*api.Client, error) {
	return api.NewClient(g.Admin, strings.TrimSpace(os.Getenv("HLB_TOKEN")))
}

// print writes a result: as one line of JSON if that was asked for, else by calling show.
func (g *globals) print(result any, show func()) error {
	g.progress.Settle()
	if !g.JSON {
		show()
		return nil
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	g.out.JSON(text)
	return nil
}

func (g *globals) fail(err error) {
	first, rest, _ := strings.Cut(err.Error(), "\n")
	g.progress.Line(console.Bad.Of("hlb: "), console.Plain.Of(first))
	g.progress.Lines(rest)
}

// runShell keeps a command's output apart from the results.
func runShell(ctx context.Context, command shell.Command) error { return command.Run(ctx, os.Stderr) }

// nodeArgument is embedded by the commands that act on one node.
type nodeArgument struct {
	Node string `arg:"" name:"pool/node" complete:"node" help:"The node. Its name alone will do if no other pool has it."`
}

var durationType = reflect.TypeFor[time.Duration]()

// decodeDuration refuses what kong's own decoder would let through: no flag has a use for zero or less.
func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return fmt.Errorf("%q is not a positive duration such as 500ms, 30s or 2m", text)
	}
	target.SetInt(int64(d))
	return nil
}
