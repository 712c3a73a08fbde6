// Package drills makes instances fail behind hlb and behind other proxies, and
// counts what that costs the clients.
package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hlb/hlb/bench/rig"
)

// Trials mostly wait, so they run side by side while their rates add up to no
// more than this.
const maxTotalRate = 500

// Command runs the failure drills.
type Command struct {
	rig.Selection
	Drills []string `arg:"" optional:"" help:"Drills to run, by default all: kill, stop, unready, liar, restart, idle, keepalive, slow, uploads, overload."`
	Rate   float64  `default:"30" help:"Requests a second, in the drills that do not set their own."`
	Nodes  int      `default:"3" help:"Instances, in the drills that do not set their own."`
}

// Run prints a table, and fails if hlb missed a goal.
func (c *Command) Run(ctx context.Context) error {
	chosen, err := c.choose()
	if err != nil {
		return err
	}
	r, err := rig.New()
	if err != nil {
		return err
	}
	defer r.Close()
	programs, err := r.Programs(ctx, c.Selection)
	if err != nil {
		return err
	}
	programs = slices.DeleteFunc(programs, func(p rig.Program) bool { return configs.Lookup(string(p.Kind)+".tmpl") == nil })

	var trials []*trial
	room := semaphore.NewWeighted(maxTotalRate)
	group, ctx := errgroup.WithContext(ctx)
	for _, d := range chosen {
		for _, program := range programs {
			t := &trial{drill: d, rig: r, rate: cmp.Or(d.rate, c.Rate)}
			trials = append(trials, t)
			nodes := cmp.Or(d.nodes, c.Nodes)
			weight := min(int64(t.rate)+int64(nodes), maxTotalRate) // each node is probed once a second
			if err := room.Acquire(ctx, weight); err != nil {
				return cmp.Or(group.Wait(), err)
			}
			group.Go(func() error {
				defer room.Release(weight)
				fmt.Fprintf(os.Stderr, "%s on %s\n", d.name, program.Name)
				if err := t.run(ctx, program, nodes); err != nil {
					return fmt.Errorf("%s on %s: %w", d.name, program.Name, err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return report(os.Stdout, trials)
}

func (c *Command) choose() ([]*drill, error) {
	if c.Rate < 1 || c.Nodes < 2 {
		return nil, errors.New("the drills need a --rate of at least 1, and at least 2 --nodes")
	}
	if len(c.Drills) == 0 {
		return drills, nil
	}
	var chosen []*drill
	for _, name := range c.Drills {
		i := slices.IndexFunc(drills, func(d *drill) bool { return d.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no drill %q: see --help", name)
		}
		chosen = append(chosen, drills[i])
	}
	return chosen, nil
}

// report writes a Markdown table, and returns an error that lists hlb's misses.
func report(w io.Writer, trials []*trial) error {
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	const row = "| %v\t| %v\t| %v\t| %v\t| %v\t| %v\t| %v\t| %v\t|\n"
	fmt.Fprintf(table, row, "Drill", "Proxy", "Requests", "Failed", "Failed writes", "Run twice", "Worst ms", "Note")
	fmt.Fprintf(table, row, "---", "---", "--:", "--:", "--:", "--:", "--:", "---")
	var missed []error
	for _, t := range trials {
		title, note := "", ""
		if t.proxy.Kind == rig.HLB {
			title = t.drill.title
			if !t.drill.met(t) || t.ranTwice > 0 {
				missed = append(missed, fmt.Errorf("hlb missed the goal of %s: %s, and no write runs twice", t.drill.name, t.drill.goal))
			}
		}
		if t.drill.note != nil {
			note = t.drill.note(t)
		}
		if t.fellBehind {
			note = "no result"
			missed = append(missed, fmt.Errorf("%s on %s: the machine was too busy to keep up the rate", t.drill.name, t.proxy.Name))
		}
		fmt.Fprintf(table, row, title, t.proxy.Name, len(t.calls), t.failed(), t.failedWrites(), t.ranTwice, t.worst().Milliseconds(), note)
	}
	return errors.Join(append(missed, table.Flush())...)
}
