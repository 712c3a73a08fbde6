package main

import (
	"context"

	"github.com/hlb/hlb/internal/api"
)

type dashboardCommand struct{}

func (dashboardCommand) Help() string {
	return `The dashboard needs "listen" in the admin block. Whoever has the link can sign in.
To reach it from another machine, forward its port over SSH.

Example:

	hlb dashboard`
}

func (dashboardCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	link, err := client.Dashboard(ctx)
	if err != nil {
		return err
	}
	return g.print(link, func() { g.out.Linef("%s", link.URL) })
}
