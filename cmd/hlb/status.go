package main

import (
	"context"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/view"
)

type statusCommand struct {
	Watch bool `short:"w" help:"Show it afresh every second, until interrupted."`
}

func (statusCommand) Help() string {
	return `PROBES has the latest on the right: + passed, ~ passed as degraded, x failed.

Examples:

	hlb status --watch
	hlb status --json | jq -r '.pools[].nodes[] | select(.serving | not) | .name'`
}

func (c statusCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if !c.Watch {
		return g.print(status, func() { view.Status(g.out, status, time.Now()) })
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// The watch outlasts a restart of the daemon.
		if err != nil {
			g.progress.Progress(err.Error())
		} else if err := g.print(status, func() {
			g.out.Redraw(func(frame *console.Console) { view.Status(frame, status, time.Now()) })
		}); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
			status, err = client.Status(ctx)
		}
	}
	return nil
}
