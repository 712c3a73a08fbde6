package pool

import (
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

// Want is what a request asks of the choice.
type Want struct {
	// Avoid lists nodes that were tried already. None of them is chosen.
	Avoid []*Node
	// Prefer is chosen if it is serving and below its cap.
	Prefer *Node
	// Client tells apart those who prefer a node, so that one of them cannot
	// get it ejected by repeating a request that would fail anywhere.
	Client uint64
	// Hash is used by a hashing pool if Hashed is set.
	Hash   uint64
	Hashed bool
}

// Outcome is how an attempt on a node went.
type Outcome uint8

// The outcomes of an attempt.
const (
	// Answered is a status below 500.
	Answered Outcome = iota
	// Failed is a status of 500 or more.
	Failed
	// Refused is a connection that could not be made.
	Refused
	// Broken is a connection that ended, or garbage, in place of an answer.
	Broken
	// TimedOut is silence.
	TimedOut
)

// Lease is one request's claim on a node. It is meant to be embedded and
// reused. It must not be copied, nor used by two goroutines at once.
type Lease struct {
	node    *Node
	entry   drain.Entry
	attempt checker.Attempt
	// unanswered is set while the lease counts as load.
	unanswered bool
}

// Acquire chooses a node and enters the work as in flight on it, in one step,
// so that a drain misses nothing. It never blocks: it returns ErrNoNode or
// ErrBusy, after which the caller may Await.
func (p *Pool) Acquire(l *Lease, w Want, work drain.Work, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.acquire(l, &w, work, now)
}

func (p *Pool) acquire(l *Lease, w *Want, work drain.Work, now time.Time) error {
	n, attempt, err := p.choose(w, now)
	if err != nil {
		return err
	}
	l.node, l.attempt, l.unanswered = n, attempt, true
	n.work.Add(&l.entry, work)
	n.begin(now)
	n.counts.Requests++
	return nil
}

// Node returns the leased node, or nil after Release.
func (l *Lease) Node() *Node { return l.node }

// Observe reports how the attempt went, when the answer's head arrives or the
// attempt fails. It is left out where the fault was the client's or hlb's own.
func (l *Lease) Observe(o Outcome, latency time.Duration, now time.Time) {
	n, p := l.node, l.node.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.unload()
	if o == Answered {
		n.answered(latency, &p.usual, now)
	} else {
		n.counts.Failures++
	}
	if o == Answered || o == Failed {
		p.hold.refusedSince = time.Time{}
	}
	if n.Serving() {
		l.attempt.Failed = o != Answered
		p.judge(n, l.attempt, now)
	}
	// A 5xx that the peers share says nothing that a probe could confirm.
	if o > Failed || o == Failed && n.ejector.Suspicion() >= 1 {
		n.readiness.hasten()
	}
}

// judge weighs an attempt against the node's peers.
func (p *Pool) judge(n *Node, a checker.Attempt, now time.Time) {
	if n.ejector.Record(a, &p.traffic, &p.settings.Ejection, now) {
		n.counts.Ejections++
		p.settle(now)
		return
	}
	switch {
	case a.Failed && (p.settings.Ejection.Enabled || p.settings.Balance != RoundRobin):
		n.distrust = distrustFor(n.ejector.Suspicion())
		p.rotation.postpone(n, now)
	case !a.Failed:
		n.distrust = 1
		p.rotation.advance(n, now)
	}
}

// Stream records that the request became a WebSocket or an event stream. It is
// no longer load and does not count against the cap, but a drain waits for it.
func (l *Lease) Stream() {
	n, p := l.node, l.node.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.unload()
	n.work.MarkStream(&l.entry)
	if n.drain != nil {
		p.settleSoon()
	}
	p.dispatch()
}

// Release ends the lease, if it is held. The work is not interrupted afterwards.
func (l *Lease) Release() {
	n := l.node
	if n == nil {
		return
	}
	p := n.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.unload()
	n.work.Remove(&l.entry)
	l.node = nil
	if n.drain != nil && n.work.Len() == 0 {
		p.settleSoon()
	}
	p.dispatch()
}

func (l *Lease) unload() {
	if l.unanswered {
		l.unanswered = false
		l.node.unanswered--
	}
}
