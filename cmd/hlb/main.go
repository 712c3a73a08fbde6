// Command hlb is a reverse proxy and load balancer that loses no request to a
// deploy or a sick instance.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/hlb/hlb/internal/console"
)

const (
	summary     = "a reverse proxy that loses no request to a deploy or a sick instance"
	description = "hlb is " + summary + ". To see it at work, with no setup, run `hlb demo`."
)

// The exit statuses that scripts depend on.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitLosses
)

// errLosses ends a command that did its job at a cost, which it has reported.
var errLosses = errors.New("done, but with losses")

type grammar struct {
	globals

	Run     runCommand     `cmd:"" group:"Serve" help:"Serve in the foreground."`
	Demo    demoCommand    `cmd:"" group:"Serve" help:"Run sample instances behind hlb, with things to try."`
	Reload  reloadCommand  `cmd:"" group:"Serve" help:"Apply the configuration file again, all or nothing."`
	Upgrade upgradeCommand `cmd:"" group:"Serve" help:"Switch to the binary that is now on disk."`

	Status    statusCommand    `cmd:"" group:"Observe" help:"Show each node: its state, since when, and why."`
	Why       whyCommand       `cmd:"" group:"Observe" help:"Show a node's history and what must happen next."`
	Events    eventsCommand    `cmd:"" group:"Observe" help:"Show recent events and follow new ones."`
	Dashboard dashboardCommand `cmd:"" group:"Observe" help:"Print the dashboard's sign-in link."`
	Beat      beatCommand      `cmd:"" group:"Observe" help:"Report a heartbeat."`
	TestAlert testAlertCommand `cmd:"" group:"Observe" help:"Send a test alert to every webhook."`

	Roll   rollCommand   `cmd:"" group:"Deploy" help:"Restart a pool's nodes one at a time."`
	Drain  drainCommand  `cmd:"" group:"Deploy" help:"Take a node out, and return when it is idle."`
	Enable enableCommand `cmd:"" group:"Deploy" help:"End a drain."`
	Wait   waitCommand   `cmd:"" group:"Deploy" help:"Return when new probes of a node or a pool pass."`
	Add    addCommand    `cmd:"" group:"Deploy" help:"Add a node to a pool."`
	Remove removeCommand `cmd:"" group:"Deploy" help:"Drain a node and take it out of its pool."`
	Revive reviveCommand `cmd:"" group:"Deploy" help:"Keep restarting nodes that fail their liveness probe."`

	Check      checkCommand      `cmd:"" group:"Set up" help:"Validate a configuration file."`
	Explain    explainCommand    `cmd:"" group:"Set up" help:"Show which site, route and pool a request would reach, and why."`
	Import     importCommand     `cmd:"" group:"Set up" help:"Convert the configuration of another server."`
	Completion completionCommand `cmd:"" group:"Set up" help:"Print the completion script for a shell."`
	Manual     manualCommand     `cmd:"" group:"Set up" help:"Print the manual page, in roff."`
	Version    versionCommand    `cmd:"" group:"Set up" help:"Print the version."`

	Complete completeCommand `cmd:"" hidden:""`
}

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	cli := grammar{globals: globals{out: console.New(os.Stdout), progress: console.New(os.Stderr)}}
	parser := kong.Must(&cli,
		kong.Name("hlb"),
		kong.Description(description),
		kong.Vars{"config": systemConfig},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 100}),
		kong.BindSingletonProvider(cli.client),
		kong.BindSingletonProvider(interruptible),
		kong.TypeMapper(durationType, kong.MapperFunc(decodeDuration)),
	)
	if len(args) == 0 {
		parser.Stdout, parser.Exit = os.Stderr, func(int) { os.Exit(exitUsage) }
	}
	command, err := parser.Parse(respell(args))
	if err != nil {
		cli.fail(err)
		cli.progress.Linef("Run `%s --help` for usage.", commandAt(err))
		return exitUsage
	}
	switch err := cmp.Or(command.Run(&cli.globals), cli.out.Err()); {
	case err == nil:
		return exitDone
	case errors.Is(err, errLosses):
		return exitLosses
	default:
		cli.fail(err)
		return exitFailed
	}
}

// respell turns `hlb`, `hlb help COMMAND` and `hlb --version` into what the grammar knows.
func respell(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	case args[0] == "--version":
		return append([]string{"version"}, args[1:]...)
	}
	return args
}

// commandAt names the command in which parsing failed.
func commandAt(err error) string {
	if failure, ok := errors.AsType[*kong.ParseError](err); ok && failure.Context != nil && failure.Context.Selected() != nil {
		return failure.Context.Selected().FullPath()
	}
	return "hlb"
}

// interruptible returns the context of a command that asks for one. The first
// signal ends it, which lets the command tidy up; a second ends the process.
func interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
