package pool

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/hlb/hlb/drain"
)

// queue has the requests that wait for a node below its cap, oldest first. A
// place that frees up is handed to one of them under the same lock, so that a
// new request cannot take it first.
type queue struct{ list.List }

type waiter struct {
	lease *Lease
	want  Want
	work  drain.Work
	since time.Time
	// woken is closed when the waiter leaves the queue through dispatch: with
	// its lease held, or with no node left to wait for.
	woken chan struct{}
}

// enqueue reports whether the waiter was woken before the deadline.
func (p *Pool) enqueue(ctx context.Context, w *waiter, deadline time.Time) bool {
	if p.queue.Len() >= p.settings.QueueSize || p.closed {
		return false
	}
	w.since, w.woken = time.Now(), make(chan struct{})
	place := p.queue.PushBack(w)
	p.sleep(ctx, w.woken, time.After(time.Until(deadline)))
	select {
	case <-w.woken:
		return true
	default:
		p.queue.Remove(place)
		return false
	}
}

// dispatch gives free places to waiting requests. A burst is served in order.
// Once a queue is standing, the newest go first and the oldest are left to time
// out: otherwise every request would wait the whole timeout, and many a client
// would have left by its turn.
func (p *Pool) dispatch() {
	if p.queue.Len() == 0 {
		return
	}
	now := time.Now()
	place, next := p.queue.Front(), (*list.Element).Next
	if now.Sub(place.Value.(*waiter).since) > p.settings.QueueTimeout/4 {
		place, next = p.queue.Back(), (*list.Element).Prev
	}
	for place != nil {
		w, following := place.Value.(*waiter), next(place)
		switch err := p.acquire(w.lease, &w.want, w.work, now); {
		case !errors.Is(err, ErrBusy):
			p.queue.Remove(place)
			close(w.woken)
		case len(w.want.Avoid) == 0:
			return // what this one cannot get, none can
		}
		place = following
	}
}
