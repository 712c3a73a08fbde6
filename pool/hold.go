package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hlb/hlb/drain"
)

const (
	// redialPause is the longest wait between two tries of a node that refuses.
	redialPause = 100 * time.Millisecond
	// releaseGap spaces the held requests that go to one node. Thousands of
	// connections at once would overflow the backlog of a node that just started.
	releaseGap = 250 * time.Microsecond
)

// hold is the state of the requests that wait for a node to be ready.
type hold struct {
	requests int
	// emptySince is set while no node serves.
	emptySince time.Time
	extensions []time.Time
	// Every serving node has refused to connect from refusedSince until at
	// least refusedLast, before the probes have noticed.
	refusedSince, refusedLast time.Time
	// nextRelease is the earliest that one more held request may go on.
	nextRelease time.Time
	// reported is set once PoolEmptied has been sent for this outage.
	reported bool
}

// Await is for a request that Acquire turned away. It waits for as long as the
// pool's hold or its queue allows, and returns nil with the lease held,
// ErrNoNode, ErrBusy or the context's error.
func (p *Pool) Await(ctx context.Context, l *Lease, w Want, work drain.Work) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var queueEnds time.Time
	for ctx.Err() == nil {
		err := p.acquire(l, &w, work, time.Now())
		switch {
		case errors.Is(err, ErrBusy):
			if queueEnds.IsZero() {
				queueEnds = time.Now().Add(p.settings.QueueTimeout)
			}
			if !p.enqueue(ctx, &waiter{lease: l, want: w, work: work}, queueEnds) {
				return errorOr(ctx, ErrBusy)
			}
			if l.node != nil {
				return nil
			}
		case err == nil || p.rotation.Len() > 0:
			return err
		case !p.awaitNode(ctx):
			return errorOr(ctx, ErrNoNode)
		}
	}
	return ctx.Err()
}

func errorOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// AwaitRetry is for a request that every serving node refused to connect. It
// waits until dialling again is worthwhile, and returns false instead once the
// hold that began at since is over.
func (p *Pool) AwaitRetry(ctx context.Context, since time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rotation.Len() > 0 {
		now, h := time.Now(), &p.hold
		if h.refusedSince.IsZero() || now.Sub(h.refusedLast) > p.settings.Hold {
			h.refusedSince = now
		}
		h.refusedLast = now
		left := min(p.holdEnd(since).Sub(now), p.holdEnd(h.refusedSince).Sub(now))
		if !p.holdFor(ctx, min(left, redialPause)) {
			return false
		}
	}
	return p.awaitNode(ctx)
}

// awaitNode reports whether a node serves before the hold is over.
func (p *Pool) awaitNode(ctx context.Context) bool {
	for p.rotation.Len() == 0 {
		if !p.holdFor(ctx, time.Until(p.holdEnd(p.hold.emptySince))) {
			return false
		}
		if p.rotation.Len() > 0 {
			p.awaitRelease(ctx)
		}
	}
	return ctx.Err() == nil
}

func (p *Pool) awaitRelease(ctx context.Context) {
	wait := max(time.Until(p.hold.nextRelease), 0)
	p.hold.nextRelease = time.Now().Add(wait + releaseGap/time.Duration(p.rotation.Len()))
	p.sleep(ctx, nil, time.After(wait))
}

// holdFor waits as a held request until something changes, for d at most. It
// returns false if the request may not wait, or has ended.
func (p *Pool) holdFor(ctx context.Context, d time.Duration) bool {
	if d <= 0 || p.hold.requests >= MaxHeld || p.closed {
		return false
	}
	if p.hold.requests++; p.hold.requests == 1 {
		p.rescheduleProbes()
	}
	p.sleep(ctx, p.changed.next(), time.After(d))
	p.hold.requests--
	return ctx.Err() == nil
}

func (p *Pool) holdEnd(since time.Time) time.Time {
	end := since.Add(p.settings.Hold)
	for _, until := range p.hold.extensions {
		if until.After(end) {
			end = until
		}
	}
	return end
}

// ExtendHold lets requests wait for a node until the given time, or until
// release is called: for a restart of a pool's only node.
func (p *Pool) ExtendHold(until time.Time) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hold.extensions = append(p.hold.extensions, until)
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.Index(p.hold.extensions, until)
		p.hold.extensions = slices.Delete(p.hold.extensions, i, i+1)
		p.changed.fire()
	})
}
