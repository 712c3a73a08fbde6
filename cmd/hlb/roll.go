package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/roll"
	"github.com/hlb/hlb/internal/shell"
	"github.com/hlb/hlb/internal/view"
)

type rollCommand struct {
	Pool     string         `arg:"" complete:"pool" help:"The pool."`
	Exec     shell.Template `required:"" placeholder:"CMD" help:"Restarts one node."`
	Smoke    shell.Template `placeholder:"CMD" help:"Tests the restarted node while it is still out."`
	Rollback shell.Template `placeholder:"CMD" help:"Restores the node at which the roll fails."`
	Timeout  time.Duration  `placeholder:"D" help:"The limit for each step. Default: the pool's drain_timeout for the drain, 2m for the others."`
	From     string         `placeholder:"NODE" complete:"name" help:"Start at this node, to go on after a failure."`
	Force    bool           `help:"Allow a pool of one or with only a TCP check, and cut what outlasts a drain."`
	DryRun   bool           `help:"Show the commands and change nothing."`
}

func (rollCommand) Help() string {
	return `Each node in turn is drained, restarted with --exec, awaited until new probes pass, tested
with --smoke, and put back. At the first failure the roll stops and leaves the other nodes
alone. The failed node stays out, unless --rollback restores it.

` + placeholderHelp + `

Examples:

	hlb roll api --exec 'systemctl restart api@{port}'
	hlb roll api --exec 'docker compose up -d --no-deps {name}' \
	    --smoke 'curl -fsS http://{address}/v1/ping' --rollback './previous.sh {name}'`
}

const placeholderHelp = `Commands run here, in /bin/sh, with your rights. {pool}, {name}, {address}, {host} and {port}
stand for the node's values, which are also in HLB_POOL, HLB_NAME and so on.`

func (c rollCommand) Validate() error { return needCommand(c.Exec) }

// needCommand catches an unset variable in a script's --exec "$CMD".
func needCommand(exec shell.Template) error {
	if strings.TrimSpace(string(exec)) == "" {
		return errors.New("--exec needs the command that restarts a node")
	}
	return nil
}

func (c rollCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	options := roll.Options{
		Pool: c.Pool, Exec: c.Exec, Smoke: c.Smoke, Rollback: c.Rollback, From: c.From, Timeout: c.Timeout, Force: c.Force,
		Run: runShell, Progress: view.RollProgress(g.progress),
	}
	if c.DryRun {
		return showPlan(ctx, g, client, options)
	}
	report, err := roll.Run(ctx, client, options)
	if err != nil {
		return err
	}
	switch err := g.print(report, func() { view.RollReport(g.out, report) }); {
	case err != nil:
		return err
	case report.Error != "":
		return errors.New("the roll " + report.Error)
	case report.Cut > 0:
		return errLosses
	}
	return nil
}

func showPlan(ctx context.Context, g *globals, client *api.Client, options roll.Options) error {
	pool, err := client.Pool(ctx, options.Pool)
	if err != nil {
		return err
	}
	plan, err := roll.Plan(pool, options)
	if err != nil {
		return err
	}
	return g.print(plan, func() { view.RollPlan(g.out, plan) })
}
