package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hlb/hlb/internal/demo"
	"github.com/hlb/hlb/internal/shell"
)

type demoCommand struct{}

func (demoCommand) Help() string {
	return `Everything runs in this one process, on free loopback ports, and is gone after Ctrl-C.
Break, slow down, drain and restart the instances, and watch the count of failed requests.
With --json it prints only its addresses, and the rest goes to standard error.

Example:

	hlb demo`
}

func (demoCommand) Run(ctx context.Context, g *globals) error {
	// A closed terminal must not leave the demo's folder behind.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	options := demo.Options{Version: version(), Program: shell.Quote(os.Args[0]), In: os.Stdin, Out: os.Stdout}
	if strings.Contains(os.Args[0], "go-build") {
		options.Program = "go run ./cmd/hlb"
	}
	if g.JSON {
		options.Out = os.Stderr
		options.Announce = func(at demo.Addresses) error { return g.print(at, nil) }
	}
	return demo.Run(ctx, options)
}
