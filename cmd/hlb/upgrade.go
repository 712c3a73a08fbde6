package main

import (
	"context"

	"github.com/hlb/hlb/internal/api"
)

type upgradeCommand struct{}

func (upgradeCommand) Help() string {
	return `The daemon starts the binary at its own path, hands it the listeners and what it knows of
the nodes, and finishes its requests. If the new process fails to start, the old one goes on
serving. SIGUSR2 does the same.

Example:

	sudo install hlb /usr/local/bin/hlb && sudo hlb upgrade`
}

func (upgradeCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	result, err := client.Upgrade(ctx)
	if err != nil {
		return err
	}
	return g.print(result, func() {
		g.out.Linef("Upgraded from %s (pid %d) to %s (pid %d)", result.OldVersion, result.OldPID, result.NewVersion, result.NewPID)
	})
}
