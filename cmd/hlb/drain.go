package main

import (
	"context"
	"errors"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/view"
)

type drainCommand struct {
	nodeArgument
	Timeout time.Duration `placeholder:"D" help:"When to cut what is left. Default: the pool's drain_timeout."`
	Force   bool          `help:"Go ahead even if it is the pool's last ready node."`
	NoWait  bool          `help:"Return at once, while the drain goes on."`
}

func (drainCommand) Help() string {
	return `No new request starts on the node, running ones finish, and streams are asked to
move. It stays out, through reloads and restarts, until "hlb enable". The exit status is 3
if the deadline cut anything.

Examples:

	hlb drain api/api-1
	hlb drain api-1 --timeout 5m`
}

func (c drainCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	return c.takeOut(ctx, g, client, client.Drain, "drained")
}

type drainCall func(ctx context.Context, pool, node string, o api.DrainOptions) (*api.DrainResult, error)

func (c drainCommand) takeOut(ctx context.Context, g *globals, client *api.Client, call drainCall, verb string) error {
	pool, node, err := client.Resolve(ctx, c.Node)
	if err != nil {
		return err
	}
	result, err := call(ctx, pool, node, api.DrainOptions{
		Timeout: c.Timeout, Force: c.Force, NoWait: c.NoWait, Progress: view.DrainProgress(g.progress),
	})
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped waiting, but the drain goes on; `hlb status` shows it")
	} else if err != nil {
		return err
	}
	if err := g.print(result, func() { view.Drained(g.out, result, verb) }); err != nil || result.Cut == 0 {
		return err
	}
	return errLosses
}
