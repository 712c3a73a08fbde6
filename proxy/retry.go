package proxy

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/pool"
)

// A request that provably did not reach the application goes to another node,
// whatever its method. After that only a read does, so no write runs twice.

// attempt is a request's claim on a node.
type attempt struct {
	lease     pool.Lease
	abandoned atomic.Bool

	mu   sync.Mutex
	work drain.Work // the exchange, or the tunnel that it became
}

// Interrupt implements drain.Work.
func (a *attempt) Interrupt(signal drain.Signal) {
	if signal == drain.Abandon {
		a.abandoned.Store(true)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.work.Interrupt(signal)
}

// retries is what an exchange remembers of its failed attempts.
type retries struct {
	// repeats counts the retries of a request that may have reached a node.
	repeats int
	// harmful is set once the request may itself have hung or crashed a node.
	harmful bool
	// needFresh avoids idle connections after one of them has failed.
	needFresh bool
	// unreachable is why the last node could not be given the request, and
	// refusedSince when the first refused it.
	unreachable  *fault
	refusedSince time.Time
}

// spareAttempt returns the attempt that is not in use.
func (x *exchange) spareAttempt() *attempt {
	slot := &x.attempts[0]
	if x.current != nil && x.current == *slot {
		slot = &x.attempts[1]
	}
	if *slot == nil {
		*slot = &attempt{work: x}
	}
	if (*slot).abandoned.Load() {
		(*slot).abandoned.Store(false)
	}
	return *slot
}

// place sets x.current, and waits for a node if it has to.
func (x *exchange) place() *fault {
	if x.entry.Attempts > 0 {
		x.clock = x.now()
	}
	if x.standby != nil {
		x.current, x.standby = x.standby, nil
		return nil
	}
	a, p := x.spareAttempt(), x.upstream.pool
	x.want.Avoid = x.tried
	err := p.Acquire(&a.lease, x.want, a, x.clock)
	if errors.Is(err, pool.ErrNoNode) && len(x.tried) > 0 {
		if f := x.awaitSecondRound(); f != nil {
			return f
		}
		x.tried, x.want.Avoid = x.tried[:0], nil
		err = p.Acquire(&a.lease, x.want, a, x.clock)
	}
	if err != nil {
		x.wasHeld = x.wasHeld || errors.Is(err, pool.ErrNoNode)
		err = p.Await(x.context(), &a.lease, x.want, a)
		x.clock = x.now()
	}
	switch {
	case err == nil:
		x.current = a
		return nil
	case errors.Is(err, pool.ErrNoNode):
		return faultNoReadyNode
	case errors.Is(err, pool.ErrBusy):
		return faultOverloaded
	default:
		return x.whyCancelled()
	}
}

// awaitSecondRound decides whether the nodes get another turn once all have had
// one. Nodes that refuse connections may be restarting, so the request is held.
func (x *exchange) awaitSecondRound() *fault {
	if x.unreachable != faultConnect {
		return x.unreachable
	}
	x.wasHeld = true
	ctx := x.context()
	again := x.upstream.pool.AwaitRetry(ctx, x.refusedSince)
	x.clock = x.now()
	switch {
	case again:
		return nil
	case ctx.Err() != nil:
		return x.whyCancelled()
	default:
		return faultConnect
	}
}

// repeatable reports whether a request that a node may have seen can be retried.
func (x *exchange) repeatable() bool {
	return x.request.IsRead() && x.collected && x.repeats < x.upstream.Retries
}

// secureStandby claims another node, before the current one is given up.
func (x *exchange) secureStandby(b *budget) bool {
	x.tried = append(x.tried, x.current.lease.Node())
	x.want.Avoid = x.tried
	a := x.spareAttempt()
	if x.upstream.pool.Acquire(&a.lease, x.want, a, x.now()) != nil {
		return false
	}
	if !b.spend() {
		a.lease.Release()
		return false
	}
	x.standby, x.unreachable = a, nil
	x.repeats++
	return true
}

// retryAnswer reports whether another node is to be asked in place of relaying.
func (x *exchange) retryAnswer(status int) bool {
	return http.StatusBadGateway <= status && status <= http.StatusGatewayTimeout &&
		x.repeatable() && x.secureStandby(&x.upstream.answerRetries)
}

// abandon reports whether the request leaves a node that was found unresponsive.
func (x *exchange) abandon() bool {
	if x.harmful || !x.repeatable() || !x.secureStandby(&x.upstream.crashRetries) {
		return false
	}
	x.harmful = true
	return true
}

// retryFailure returns nil if another attempt is to follow a failed one.
func (x *exchange) retryFailure(err error) *fault {
	lease := &x.current.lease
	observe := func(outcome pool.Outcome) { lease.Observe(outcome, x.entry.UpstreamTime, x.now()) }
	if f, ok := errors.AsType[*fault](err); ok {
		if f == faultNodeTimeout {
			observe(pool.TimedOut)
		}
		return f
	}
	switch {
	case errors.Is(err, errAbandoned), errors.Is(err, errNodeLeft):
		return nil
	case errors.Is(err, errStale):
		x.needFresh = true
		return nil
	case sock.OutOfResources(err):
		return faultOverloaded
	case errors.Is(err, errBadAnswer):
		observe(pool.Broken)
		x.report("A node sent an invalid answer", err)
		return faultBadAnswer
	case errors.Is(err, errNodeTLS):
		observe(pool.Refused)
		x.report("Cannot set up TLS to a node", err)
		x.unreachable = faultNodeTLS
	case errors.Is(err, errRefused):
		observe(pool.Refused)
		if x.unreachable = faultConnect; x.refusedSince.IsZero() {
			x.refusedSince = x.clock
		}
	default:
		if !errors.Is(err, errRaced) {
			observe(pool.Broken)
		}
		if x.harmful || !x.repeatable() || !x.upstream.crashRetries.spend() {
			return faultNodeClosed
		}
		x.repeats++
		x.harmful, x.needFresh, x.unreachable = true, true, nil
	}
	x.tried = append(x.tried, lease.Node())
	return nil
}
