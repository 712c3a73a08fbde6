package main

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/clidoc"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return `It completes commands, flags, and the running daemon's pools and nodes.

Examples:

	source <(hlb completion bash)
	hlb completion fish > ~/.config/fish/completions/hlb.fish`
}

func (c completionCommand) Run() error {
	script, err := clidoc.Script(c.Shell)
	if err == nil {
		_, err = os.Stdout.Write(script)
	}
	return err
}

// completeCommand is what the scripts call.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

func (c completeCommand) Run(ctx context.Context, g *globals, parsed *kong.Context) error {
	// A shell is waiting at its prompt.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lookup := func(kind string, flags map[string]string) []string {
		g.Admin = cmp.Or(flags["admin"], g.Admin)
		client, err := g.client()
		if err != nil {
			return nil
		}
		status, err := client.Status(ctx)
		if err != nil {
			return nil
		}
		return namesByKind(status)[kind]
	}
	for _, candidate := range clidoc.Complete(parsed.Model, c.Words, lookup) {
		g.out.Linef("%s", candidate)
	}
	return nil
}

func namesByKind(status *api.Status) map[string][]string {
	names := map[string][]string{}
	for _, pool := range status.Pools {
		names["pool"] = append(names["pool"], pool.Name)
		for _, node := range pool.Nodes {
			names["node"] = append(names["node"], pool.Name+"/"+node.Name)
			names["name"] = append(names["name"], node.Name)
		}
	}
	for _, monitor := range status.Monitors {
		names["monitor"] = append(names["monitor"], monitor.Name)
	}
	names["pool-or-node"] = slices.Concat(names["pool"], names["node"])
	return names
}
