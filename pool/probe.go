package pool

import (
	"context"
	"time"

	"github.com/hlb/hlb/checker"
)

const (
	// keptProbes is how many results of each probe are remembered.
	keptProbes = 60
	// maxStagger is the longest gap between the first probes of two new nodes.
	maxStagger = 5 * time.Millisecond
	// retestAfter is the longest that a slow node goes without a turn in which
	// to show that it has recovered.
	retestAfter = 10 * time.Second
)

// watch is one probe of one node: its schedule, its results and their verdict.
type watch struct {
	checker.Health
	born    time.Time
	results []checker.Result

	probe  *checker.Probe
	prober *checker.Prober
	// The first probe starts at first. Each later one starts a pause after the
	// last, less a shift that is drawn once to part nodes that changed together.
	first, last time.Time
	shift       time.Duration
	hastened    bool

	// wake and stop are set while the watch's goroutine runs.
	wake chan struct{}
	stop context.CancelFunc
}

func (w *watch) inGrace(grace time.Duration, now time.Time) bool {
	return !w.Proven && now.Before(w.born.Add(grace))
}

// latest returns the last result, or one that says there is none.
func (w *watch) latest() checker.Result {
	if len(w.results) == 0 {
		return checker.Result{Outcome: checker.Skipped, Cause: "not probed yet"}
	}
	return w.results[len(w.results)-1]
}

// hasten brings the next probe forward as far as is allowed.
func (w *watch) hasten() {
	if !w.hastened {
		w.hastened = true
		w.reschedule()
	}
}

func (w *watch) reschedule() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watch) due(urgent bool) time.Time {
	if w.last.IsZero() {
		return w.first
	}
	return w.last.Add(max(w.Pause(w.probe, urgent || w.hastened)-w.shift, w.probe.MinPause()))
}

func (w *watch) end() {
	if w.stop != nil {
		w.stop()
		w.wake, w.stop = nil, nil
	}
}

func (p *Pool) rescheduleProbes() {
	for _, n := range p.nodes {
		n.readiness.reschedule()
	}
}

// setProbe starts, changes or, if probe is nil, ends a watch. A change keeps
// the verdict and the schedule.
func (p *Pool) setProbe(n *Node, w *watch, probe *checker.Probe, first time.Time) {
	if probe == nil {
		w.end()
		*w = watch{}
		return
	}
	w.probe, w.prober = probe, checker.NewProber(*probe, n.target)
	if w.stop != nil {
		w.reschedule()
		return
	}
	if w.born.IsZero() {
		w.born = first
	}
	w.first, w.wake = first, make(chan struct{}, 1)
	w.stop = p.spawn(func(ctx context.Context) { p.runWatch(ctx, n, w) })
}

// runWatch is the only caller of its prober, so probes never overlap.
func (p *Pool) runWatch(ctx context.Context, n *Node, w *watch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil {
		awaited := w == &n.readiness && (p.hold.requests > 0 || p.watchers > 0)
		if pause := time.Until(w.due(awaited)); pause > 0 {
			p.sleep(ctx, w.wake, time.After(pause))
			continue
		}
		w.last, w.shift, w.hastened = time.Now(), 0, false
		prober := w.prober
		p.mu.Unlock()
		result := p.set.check(ctx, prober, n)
		p.mu.Lock()
		if ctx.Err() != nil {
			return
		}
		w.results = keepLast(w.results, result, keptProbes)
		if w == &n.readiness {
			p.recordReadiness(n, result, time.Now())
		} else {
			p.recordLiveness(n, result)
		}
	}
}

func (p *Pool) recordReadiness(n *Node, r checker.Result, now time.Time) {
	w := &n.readiness
	switch {
	case r.Outcome == checker.Skipped:
		return
	case r.Outcome.OK():
		n.counts.ProbesPassed++
		if p.watchers > 0 { // held requests would be woken for nothing
			p.changed.fire()
		}
		p.retestIfSlow(n, now)
	default:
		n.counts.ProbesFailed++
	}
	busy := n.busy(w, r)
	if busy && w.Up && w.Missing(w.probe) <= 1 && !p.canSpare(n) {
		return
	}
	excused := busy || n.drained || n.starting(now)
	before, penalty := w.Health, n.damper.Penalty
	change := w.Record(r.Outcome, w.probe)
	if !excused {
		n.damper.Charge(change, p.settings.Damping, now)
	}
	if change.WentDown {
		// The probes have explained its failed requests, and will say when it is well.
		n.ejector.Forget(&p.traffic)
	}
	if change.CameUp && n.life == Dead {
		n.liveness.hasten()
	}
	if change.CameUp || change.WentDown {
		w.shift = time.Duration(p.random.Int64N(int64(w.probe.Interval - w.probe.MinPause())))
	}
	if w.Up != before.Up || w.Degraded != before.Degraded || n.damper.Penalty != penalty || !w.Up && n.work.Len() > 0 {
		p.settleSoon()
	}
}

func (p *Pool) recordLiveness(n *Node, r checker.Result) {
	w := &n.liveness
	if n.busy(w, r) {
		return
	}
	w.Record(r.Outcome, w.probe)
	if n.deriveLiveness(time.Now()) != n.life {
		p.settleSoon()
	}
}

// busy reports whether a probe timed out although the node has answered a real
// request within the time that it takes to fail.
func (n *Node) busy(w *watch, r checker.Result) bool {
	window := time.Duration(w.probe.Fails-1) * max(w.probe.Timeout, w.probe.MinPause())
	return r.Outcome == checker.TimedOut && n.lastAnswer.After(r.Time.Add(-window))
}

// canSpare reports whether the pool has room to take over a busy node's work:
// nothing queues, and half the serving nodes have had no recent probe time out.
func (p *Pool) canSpare(n *Node) bool {
	fit := 0
	for _, peer := range p.rotation.nodes {
		if peer != n && !peer.readiness.strained() {
			fit++
		}
	}
	return p.queue.Len() == 0 && fit > 0 && 2*fit >= p.rotation.Len()
}

// strained reports whether any of the last few probes failed, or came close to
// timing out.
func (w *watch) strained() bool {
	for _, r := range w.results[max(len(w.results)-w.probe.Fails, 0):] {
		if !r.Outcome.OK() || r.Latency > w.probe.Timeout/2 {
			return true
		}
	}
	return false
}

func (p *Pool) retestIfSlow(n *Node, now time.Time) {
	if n.Serving() && n.slowness > 1 && n.unanswered == 0 && now.Sub(n.silentSince) > retestAfter {
		p.rotation.schedule(n, p.rotation.clock)
	}
}
