package main

import (
	"context"

	"github.com/hlb/hlb/internal/api"
)

type removeCommand struct{ drainCommand }

func (removeCommand) Help() string {
	return `The removal outlives reloads and restarts, and overrides the configuration file until
the node's block there changes. The exit status is 3 if the drain's deadline cut anything.

Example:

	hlb remove api/blue`
}

func (c removeCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	return c.takeOut(ctx, g, client, client.Remove, "removed")
}
