package main

import (
	"context"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/revive"
	"github.com/hlb/hlb/internal/shell"
)

type reviveCommand struct {
	Pool    string         `arg:"" complete:"pool" help:"A pool with a liveness block."`
	Exec    shell.Template `required:"" placeholder:"CMD" help:"Restarts one node."`
	Timeout time.Duration  `default:"2m" placeholder:"D" help:"The limit for the command (${default})."`
	Grace   time.Duration  `default:"1m" placeholder:"D" help:"How long a restarted node has to come alive before anything more is restarted (${default})."`
	Backoff time.Duration  `default:"10s" placeholder:"D" help:"The least time between two restarts of a node, doubling up to 5m (${default})."`
}

func (reviveCommand) Help() string {
	return `It restarts one node at a time: never one that is drained or within its start-up grace,
and never because readiness failed, since a restart does not mend a database.

` + placeholderHelp + `

Example:

	hlb revive api --exec 'systemctl restart api@{port}'`
}

func (c reviveCommand) Validate() error { return needCommand(c.Exec) }

func (c reviveCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	return revive.Run(ctx, client, revive.Options{
		Pool: c.Pool, Exec: c.Exec, Timeout: c.Timeout, Grace: c.Grace, Backoff: c.Backoff,
		Run:    runShell,
		Report: func(event api.Event) { _ = g.printEvent(event) }, // an event always encodes
	})
}
