package main

import (
	"context"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/view"
)

type enableCommand struct{ nodeArgument }

func (enableCommand) Help() string {
	return `The node serves again as soon as its probes allow.

Example:

	hlb wait api/api-1 && hlb enable api/api-1`
}

func (c enableCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	pool, node, err := client.Resolve(ctx, c.Node)
	if err != nil {
		return err
	}
	detail, err := client.Enable(ctx, pool, node)
	if err != nil {
		return err
	}
	return g.print(detail, func() { view.Node(g.out, detail) })
}
