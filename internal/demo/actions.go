package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/roll"
	"github.com/hlb/hlb/internal/shell"
	"github.com/hlb/hlb/internal/view"
)

// bootTime is how long a restarted instance takes to listen again.
const bootTime = 500 * time.Millisecond

// action is a thing to try. It acts on instances or on the demo as a whole.
type action struct {
	// example is what to type. Its first word is the action's name.
	example, effect string
	each            func(context.Context, *instance) error
	once            func(context.Context) error
}

func (d *demo) actions() []action {
	become := func(c condition) func(context.Context, *instance) error {
		return func(_ context.Context, i *instance) error {
			i.set(c)
			return i.start()
		}
	}
	return []action{
		{example: "break 2", effect: "api-2 loses its database: reads are retried, and it is taken out", each: become(broken)},
		{example: "fix 2", effect: "it is healthy again, proves it, and ramps back up", each: become(healthy)},
		{example: "flap 3", effect: "api-3 fails every other probe, and within 15s is held out", each: become(flapping)},
		{example: "lie 1", effect: "api-1 passes its probes but fails requests, and is ejected", each: become(lying)},
		{example: "slow 1", effect: "api-1 takes 300ms longer, and the traffic moves away", each: become(slow)},
		{example: "degrade 1", effect: "api-1 loses its cache, says so, and goes on serving", each: become(degraded)},
		{example: "drain 1", effect: "api-1 finishes its requests and gets no more", each: d.drain},
		{example: "enable 1", effect: "the drain ends", each: d.enable},
		{example: "restart 1", effect: "api-1 crashes and comes back, unannounced", each: restart},
		{example: "stop all", effect: "requests wait 3s for a node, then get a clean 503 (until: fix all)", each: stop},
		{example: "roll", effect: "a deploy: each is drained, restarted, checked and put back", once: d.roll},
		{example: "why 2", effect: "api-2's history, and what must happen next", each: d.why},
		{example: "status", effect: "the whole picture", once: d.status},
		{example: "help", effect: "this list", once: d.help},
	}
}

// perform does what a line such as "break 2" asks.
func (d *demo) perform(ctx context.Context, line string) error {
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(line)), "hlb "))
	if len(words) == 0 {
		return nil
	}
	actions := d.actions()
	at := slices.IndexFunc(actions, func(a action) bool { return strings.Fields(a.example)[0] == words[0] })
	if at < 0 {
		return fmt.Errorf("%q is not among the things to try; `help` lists them", words[0])
	}
	action := actions[at]
	if action.once != nil {
		return action.once(ctx)
	}
	chosen := d.choose(words[1:])
	if len(chosen) == 0 {
		return fmt.Errorf("%s which? Say 1, 2, 3 or all, as in `%s`", words[0], action.example)
	}
	for _, i := range chosen {
		if err := action.each(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) choose(words []string) []*instance {
	return slices.DeleteFunc(slices.Clone(d.instances), func(i *instance) bool {
		return !slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains([]string{"all", strings.TrimPrefix(i.name, poolName+"-"), i.name, poolName + "/" + i.name}, word)
		})
	})
}

func stop(_ context.Context, i *instance) error {
	i.stop()
	return nil
}

func restart(ctx context.Context, i *instance) error {
	i.stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(bootTime):
	}
	i.set(healthy)
	return i.start()
}

func (d *demo) drain(ctx context.Context, i *instance) error {
	_, err := d.client.Drain(ctx, poolName, i.name, api.DrainOptions{})
	if api.CodeOf(err) == api.LastNode {
		return fmt.Errorf("hlb refuses: %s is the last ready node", i.name)
	}
	return err
}

func (d *demo) enable(ctx context.Context, i *instance) error {
	_, err := d.client.Enable(ctx, poolName, i.name)
	return err
}

func (d *demo) roll(ctx context.Context) error {
	report, err := roll.Run(ctx, d.client, roll.Options{
		Pool: poolName, Exec: "restart {name}",
		Run:      func(ctx context.Context, command shell.Command) error { return d.perform(ctx, command.Line) },
		Progress: view.RollProgress(d.out),
	})
	if err != nil {
		return err
	}
	if report.Error != "" {
		return errors.New("the roll " + report.Error)
	}
	view.RollReport(d.out, report)
	return nil
}

func (d *demo) why(ctx context.Context, i *instance) error {
	node, err := d.client.Node(ctx, poolName, i.name)
	if err == nil {
		view.Why(d.out, node, time.Now())
	}
	return err
}

func (d *demo) status(ctx context.Context) error {
	status, err := d.client.Status(ctx)
	if err == nil {
		view.Status(d.out, status, time.Now())
		d.out.Linef("  traffic: %s", d.visitors.score())
	}
	return err
}

func (d *demo) help(context.Context) error {
	table := &console.Table{Indent: "  "}
	for _, action := range d.actions() {
		table.Row(console.Notice.Of(action.example), console.Plain.Of(action.effect))
	}
	d.out.Table(table)
	return nil
}
