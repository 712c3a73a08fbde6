package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

const (
	defaultWait = time.Minute
	// maxListed is how many names an error lists.
	maxListed = 10
)

// Enable implements admin.Daemon.
func (d *daemon) Enable(ctx context.Context, poolName, node string) (*api.NodeDetail, error) {
	return d.order(ctx, poolName, node, "is enabled",
		func(p *pool.Pool) error { return p.Enable(node) },
		func(ctx context.Context, elder *api.Client) error {
			_, err := elder.Enable(ctx, poolName, node)
			return err
		})
}

// Add implements admin.Daemon.
func (d *daemon) Add(ctx context.Context, poolName, node string, n api.NewNode) (*api.NodeDetail, error) {
	// The caller cannot know the daemon's folder, which may differ after a restart.
	if path, unix := strings.CutPrefix(n.Address, "unix:"); unix && !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "@") {
		return nil, api.Errorf(api.BadRequest, "%.130q needs a whole path, such as unix:/run/api.sock", n.Address)
	}
	return d.order(ctx, poolName, node, "is added",
		func(p *pool.Pool) error {
			return p.Add(pool.NodeSettings{Name: node, Address: n.Address, Weight: n.Weight, Backup: n.Backup})
		},
		func(ctx context.Context, elder *api.Client) error {
			_, err := elder.Add(ctx, poolName, node, n)
			return err
		})
}

// order makes a change that takes no time, and returns the node.
func (d *daemon) order(ctx context.Context, poolName, node, done string, change func(*pool.Pool) error, relay relay) (*api.NodeDetail, error) {
	if err := d.begin(ctx); err != nil {
		return nil, err
	}
	err := d.orderLocked(ctx, poolName, node, change, relay)
	if err == nil {
		err = d.checkSaved(nodeKey(poolName, node) + " " + done)
	}
	d.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return d.Node(ctx, poolName, node)
}

// orderLocked changes a node here, on disk and in the old processes. The change
// stands even if it cannot be saved, since a full disk is a bad time to be unable
// to drain; the caller owes a checkSaved.
func (d *daemon) orderLocked(ctx context.Context, poolName, node string, change func(*pool.Pool) error, relay relay) error {
	p, err := d.findPool(poolName)
	if err != nil {
		return err
	}
	if err := change(p); err != nil {
		return explain(p, node, err)
	}
	d.saveLocked()
	// An old process that does not answer starts no requests either.
	relaying, cancel := context.WithTimeout(context.WithoutCancel(ctx), elderPatience)
	defer cancel()
	_ = d.elders.each(relaying, relay)
	return nil
}

// Wait implements admin.Daemon.
func (d *daemon) Wait(ctx context.Context, poolName, node string, timeout time.Duration) (*api.WaitResult, error) {
	started, timeout := time.Now(), cmp.Or(timeout, defaultWait)
	p, err := d.findPool(poolName)
	if err != nil {
		return nil, err
	}
	serving, done := d.Serving(ctx)
	defer done()
	waiting, cancel := context.WithTimeout(serving, timeout)
	defer cancel()
	err = p.Wait(waiting, node)

	var passing, failing []string
	for _, n := range p.Status().Nodes {
		switch drained := n.State == pool.Draining || n.State == pool.Drained; {
		case n.Leaving, node == "" && drained, node != "" && n.Name != node:
		case err == nil:
			passing = append(passing, n.Name)
		case node != "" || n.State != pool.Ready && n.State != pool.Degraded:
			failing = append(failing, describeFailing(p, n.Name))
		}
	}
	switch {
	case err == nil:
		return &api.WaitResult{Pool: poolName, Nodes: passing, Took: since(started)}, nil
	case serving.Err() != nil:
		return nil, context.Cause(serving)
	case waiting.Err() != nil:
		return nil, api.Errorf(api.TimedOut, "not ready after %v: %s", timeout.Round(time.Millisecond),
			cmp.Or(list(failing, "; "), "pool "+poolName+" has had no new passing probes"))
	}
	return nil, explain(p, node, err)
}

// describeFailing goes by the last probe, since the reason of a drained node is
// its drain.
func describeFailing(p *pool.Pool, node string) string {
	h, _ := p.History(node) // a node that has just left has no more to say
	text := fmt.Sprintf("%s is %s", nodeKey(p.Name(), node), cmp.Or(h.State, "gone"))
	if len(h.Probes) == 0 {
		return text + ", and no probe of it has ended"
	}
	last := h.Probes[len(h.Probes)-1]
	if last.Outcome.OK() {
		return text + ", and has too few new passes"
	}
	text += ", and its last probe failed: " + last.Cause
	if last.Hint != "" {
		text += " (" + last.Hint + ")"
	}
	return text
}

// Beat implements admin.Daemon.
func (d *daemon) Beat(ctx context.Context, name string) (*api.Monitor, error) {
	if err := d.begin(ctx); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	before := d.monitors.Beats()[name].Last
	m, err := d.monitors.Beat(name)
	// However fast the beats come, each monitor costs one write a second. The
	// beat counts even if that fails.
	if err == nil && before.Unix() != m.LastBeat.Unix() {
		d.saveLocked()
	}
	return m, err
}

// TestAlert implements admin.Daemon.
func (d *daemon) TestAlert(ctx context.Context) (*api.AlertTest, error) { return d.alerts.Test(ctx) }

// Dashboard implements admin.Daemon.
func (d *daemon) Dashboard(context.Context) (*api.DashboardLink, error) {
	status := api.Status{Listeners: d.listeners(d.current())}
	return d.admin.guard.Link(status.Address(api.ListenAdmin))
}

func (d *daemon) findPool(name string) (*pool.Pool, error) {
	if p := d.pools.Pool(name); p != nil {
		return p, nil
	}
	var names []string
	for _, p := range d.pools.Pools() {
		names = append(names, p.Name())
	}
	return nil, api.Errorf(api.NotFound, "there is no pool %.130q; the pools are: %s", name, cmp.Or(list(names, ", "), "none"))
}

// explain turns a pool's error about a node into a Problem.
func explain(p *pool.Pool, node string, err error) error {
	switch name := nodeKey(p.Name(), node); {
	case errors.Is(err, pool.ErrUnknownNode):
		var names []string
		for _, n := range p.Status().Nodes {
			if !n.Leaving {
				names = append(names, n.Name)
			}
		}
		return api.Errorf(api.NotFound, "pool %s has no node %.130q; its nodes are: %s", p.Name(), node, cmp.Or(list(names, ", "), "none"))
	case errors.Is(err, pool.ErrLastNode):
		return api.Errorf(api.LastNode, "%s is the last ready node of its pool; bring another in first, or use --force", name)
	case errors.Is(err, pool.ErrNodeExists):
		return api.Errorf(api.Conflict, "%v", err)
	case errors.Is(err, pool.ErrInvalid):
		return api.Errorf(api.BadRequest, "%v", err)
	}
	return err
}

func list(items []string, separator string) string {
	if more := len(items) - maxListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], separator), more)
	}
	return strings.Join(items, separator)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
