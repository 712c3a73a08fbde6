// Package revive restarts the nodes that fail their liveness probe. Like a
// roll, it runs in the caller's process and with the caller's rights.
package revive

import (
	"context"
	"fmt"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/shell"
)

const pollInterval = 500 * time.Millisecond

// Options describes what to watch and how to restart it.
type Options struct {
	Pool string
	Exec shell.Template
	// Timeout bounds the command.
	Timeout time.Duration
	// Backoff is the least time between two restarts of a node. It doubles.
	Backoff time.Duration
	// Grace is how long a restarted node has to come alive.
	Grace time.Duration

	Run shell.Runner
	// Report is told what happens.
	Report func(api.Event)
}

// Run watches the pool until ctx ends. Once started it outlasts the daemon, and
// restarts nothing while it has no verdicts to go by.
func Run(ctx context.Context, client *api.Client, o Options) error {
	pool, err := client.Pool(ctx, o.Pool)
	if err != nil {
		return err
	}
	r := &reviver{Options: o, schedule: schedule{backoff: o.Backoff, grace: o.Grace, history: map[string]history{}}}
	for _, node := range pool.Nodes {
		if node.Liveness == nil {
			return fmt.Errorf("pool %q has no liveness probe to act on; add a liveness block to it and run `hlb reload`", o.Pool)
		}
		if _, err := r.command(node); err != nil {
			return err
		}
	}
	r.report("info", "", "watching the liveness of "+console.Count(len(pool.Nodes), "node"))

	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			r.poll(ctx, client)
		}
	}
}

type reviver struct {
	Options
	schedule schedule
	// blind is set while the daemon does not answer, which is reported once.
	blind bool
}

func (r *reviver) poll(ctx context.Context, client *api.Client) {
	pool, err := client.Pool(ctx, r.Pool)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil && !r.blind:
		r.report("warning", "", "restarting nothing for now: "+err.Error())
	case err == nil && r.blind:
		r.report("info", "", "watching again")
	}
	if r.blind = err != nil; r.blind {
		return
	}
	if node, ok := r.schedule.next(pool.Nodes, time.Now()); ok {
		r.restart(ctx, node)
	}
}

func (r *reviver) restart(ctx context.Context, node api.Node) {
	r.report("warning", node.Name, "restarting, because its liveness probe fails: "+node.Liveness.Reason)
	command, err := r.command(node)
	if err == nil {
		err = r.Run.Within(ctx, r.Timeout, command)
	}
	backoff := r.schedule.restarted(node.Name, err == nil, time.Now())
	if err != nil {
		r.report("error", node.Name, fmt.Sprintf("the command failed: %v; next try in %s", err, backoff))
		return
	}
	r.report("info", node.Name, fmt.Sprintf("restarted; not again for at least %s", backoff))
}

func (r *reviver) command(node api.Node) (shell.Command, error) {
	return r.Exec.For(shell.Node{Pool: r.Pool, Name: node.Name, Address: node.Address})
}

func (r *reviver) report(level, node, message string) {
	r.Report(api.Event{Time: time.Now(), Kind: "revive", Level: level, Pool: r.Pool, Node: node, Message: message})
}
