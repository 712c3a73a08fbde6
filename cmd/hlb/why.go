package main

import (
	"context"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/view"
)

type whyCommand struct{ nodeArgument }

func (whyCommand) Help() string {
	return `Shows the latest probes and changes of state; --json has all that hlb remembers.

Example:

	hlb why api/api-2`
}

func (c whyCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	pool, node, err := client.Resolve(ctx, c.Node)
	if err != nil {
		return err
	}
	detail, err := client.Node(ctx, pool, node)
	if err != nil {
		return err
	}
	return g.print(detail, func() { view.Why(g.out, detail, time.Now()) })
}
