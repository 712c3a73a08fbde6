package main

import (
	"context"

	"github.com/hlb/hlb/internal/api"
)

type beatCommand struct {
	Name string `arg:"" complete:"monitor" help:"The heartbeat monitor."`
}

func (beatCommand) Help() string {
	return `It prints nothing when it succeeds, so that cron sends no mail.

Example:

	backup.sh && hlb beat nightly-backup`
}

func (c beatCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	monitor, err := client.Beat(ctx, c.Name)
	if err != nil {
		return err
	}
	return g.print(monitor, func() {})
}
