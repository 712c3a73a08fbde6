package daemon

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

// takeOut is a way to take a node out: in this process, and in an old one.
type takeOut struct {
	here  func(*pool.Pool, string, pool.DrainOptions) (*pool.Drain, error)
	there func(*api.Client, context.Context, string, string, api.DrainOptions) (*api.DrainResult, error)
}

// Drain implements admin.Daemon.
func (d *daemon) Drain(ctx context.Context, poolName, node string, o api.DrainOptions) (*api.DrainResult, error) {
	return d.drain(ctx, poolName, node, o, takeOut{(*pool.Pool).Drain, (*api.Client).Drain})
}

// Remove implements admin.Daemon.
func (d *daemon) Remove(ctx context.Context, poolName, node string, o api.DrainOptions) (*api.DrainResult, error) {
	return d.drain(ctx, poolName, node, o, takeOut{(*pool.Pool).Remove, (*api.Client).Remove})
}

// drain goes on waiting if an upgrade supersedes this process: the successor
// starts with the node drained, so all the work is here or in older processes.
func (d *daemon) drain(ctx context.Context, poolName, node string, o api.DrainOptions, how takeOut) (*api.DrainResult, error) {
	started := time.Now()
	if err := d.begin(ctx); err != nil {
		return nil, err
	}
	var running *pool.Drain
	err := d.orderLocked(ctx, poolName, node,
		func(p *pool.Pool) (err error) {
			before, _ := p.History(node) // an unknown node is reported below
			o.Timeout = cmp.Or(o.Timeout, p.DrainTimeout())
			running, err = how.here(p, node, pool.DrainOptions{Timeout: o.Timeout, Force: o.Force, Spare: o.NoCut})
			if err == nil && (o.By == "" || before.State != pool.Draining && before.State != pool.Drained) {
				d.setDrainedByLocked(nodeKey(poolName, node), o.By)
			}
			return err
		},
		func(ctx context.Context, elder *api.Client) error {
			// If there is a wait, it does the cutting, so that it can count what was cut.
			_, err := how.there(elder, ctx, poolName, node, api.DrainOptions{
				Timeout: o.Timeout, Force: true, NoWait: true, NoCut: o.NoCut || !o.NoWait,
			})
			return err
		})
	unsaved := d.unsaved != nil
	if !fromSuccessor(ctx) {
		d.drains.Add(1)
		defer d.drains.Done()
	}
	d.mu.Unlock()
	if err != nil {
		return nil, err
	}

	result := &api.DrainResult{Pool: poolName, Node: node, State: api.Drained}
	if !o.NoWait {
		err = d.awaitDrain(ctx, running, started.Add(o.Timeout), o.NoCut, result)
	} else if detail, err := d.Node(ctx, poolName, node); err == nil { // a removed node may be gone already
		result.InFlight = detail.InFlight
	}
	if result.InFlight > 0 {
		result.State = api.Draining
	}
	result.Took = since(started)
	if err == nil && unsaved {
		err = d.checkSaved(fmt.Sprintf("%s is %s (%d in flight, %d cut)", nodeKey(poolName, node), result.State, result.InFlight, result.Cut))
	}
	return result, err
}

// awaitDrain adds up how the drain ended here and in each old process.
func (d *daemon) awaitDrain(ctx context.Context, running *pool.Drain, deadline time.Time, spare bool, total *api.DrainResult) error {
	name := nodeKey(total.Pool, total.Node)
	var adding sync.Mutex
	add := func(left, moved, cut int) {
		adding.Lock()
		defer adding.Unlock()
		total.InFlight, total.Moved, total.Cut = total.InFlight+left, total.Moved+moved, total.Cut+cut
	}

	// The deadline holds even if the caller leaves.
	asking, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(elderPatience))
	defer cancel()
	elsewhere := make(chan error, 1)
	go func() {
		elsewhere <- d.elders.each(asking, func(ctx context.Context, elder *api.Client) error {
			r, err := elder.Drain(ctx, total.Pool, total.Node, api.DrainOptions{
				Timeout: max(time.Until(deadline), time.Nanosecond), Force: true, NoCut: spare,
			})
			if err == nil {
				add(r.InFlight, r.Moved, r.Cut)
			}
			return err
		})
	}()
	report, err := running.Wait(ctx)
	add(report.Left, report.Moved, cutBy(report))
	errElsewhere := <-elsewhere

	switch {
	case err != nil:
		return err
	case report.Cancelled, api.CodeOf(errElsewhere) == api.Conflict:
		return api.Errorf(api.Conflict, "%s was enabled before its drain ended", name)
	case errElsewhere != nil:
		return api.Errorf(api.TimedOut, "%s takes no new requests, but may not be idle: %v", name, errElsewhere)
	}
	return nil
}
