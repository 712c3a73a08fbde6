package pool

import (
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

// keptTransitions is how many changes of state are remembered for each node.
const keptTransitions = 32

// rank orders nodes by their claim to serve. Those of the best rank that the
// pool has serve, and no others: that is why damping, ejection or a reload
// never empties a pool.
type rank uint8

const (
	rankPrimary rank = iota
	rankBackup
	rankReplaced
	rankImpaired // passing, but damped or ejected
	rankFailOpen
	rankOut
)

func (n *Node) deriveRank(now time.Time) rank {
	up := n.readiness.Up
	switch {
	case n.drained || n.tenure == leaving:
		return rankOut
	case !up && n.pool.settings.FailOpen && n.tenure == member && !n.starting(now):
		return rankFailOpen
	case !up:
		return rankOut
	case n.damper.Holds(now) || n.ejector.Holds(now):
		return rankImpaired
	case n.tenure == replaced:
		return rankReplaced
	case n.Backup:
		return rankBackup
	default:
		return rankPrimary
	}
}

func (n *Node) deriveState(now time.Time) State {
	switch out := n.drained || n.tenure == leaving; {
	case out && n.work.Len() > 0:
		return Draining
	case out:
		return Drained
	case n.starting(now):
		return Starting
	case !n.readiness.Up:
		return Unready
	case n.damper.Holds(now):
		return Damped
	case n.ejector.Holds(now):
		return Ejected
	case n.readiness.Degraded:
		return Degraded
	default:
		return Ready
	}
}

func (n *Node) deriveLiveness(now time.Time) Liveness {
	w := &n.liveness
	switch {
	case w.probe == nil:
		return ""
	case w.Up:
		return Alive
	case w.inGrace(n.pool.settings.StartupGrace, now) || n.starting(now):
		return Unproven
	case w.Proven || w.Failures >= w.probe.Fails:
		return Dead
	default:
		return Unproven
	}
}

// alarm is the earliest of some times that lie ahead.
type alarm struct{ now, at time.Time }

func (a *alarm) consider(times ...time.Time) {
	for _, t := range times {
		if t.After(a.now) && (a.at.IsZero() || t.Before(a.at)) {
			a.at = t
		}
	}
}

// settleSoon has settle run apart, once for any number of calls.
func (p *Pool) settleSoon() { p.timer.Reset(0) }

// onTimer is called without the lock.
func (p *Pool) onTimer() {
	p.mu.Lock()
	p.settle(time.Now())
	finished := !p.closesAt.IsZero() && len(p.nodes) == 0
	p.mu.Unlock()
	if finished {
		p.set.forget(p)
	}
}

// settle draws the consequences of whatever has changed or come due.
func (p *Pool) settle(now time.Time) {
	if p.closed {
		return
	}
	grace := p.settings.StartupGrace
	next := alarm{now: now}
	next.consider(p.closesAt, p.started.Add(grace))
	p.settleRotation(now)
	for _, n := range p.nodes {
		p.settleState(n, now)
		p.settleLiveness(n, now)
		next.consider(p.settleDrain(n, now), n.damper.Until, n.ejector.Until)
		if n.state == Starting || n.life == Unproven {
			next.consider(n.readiness.born.Add(grace), n.liveness.born.Add(grace))
		}
	}
	p.nodes = slices.DeleteFunc(p.nodes, func(n *Node) bool {
		gone := n.tenure == leaving && n.work.Len() == 0
		if gone {
			n.readiness.end()
			n.ejector.Forget(&p.traffic)
			p.emit(n, Event{Kind: NodeLeft, Time: now})
		}
		return gone
	})
	p.settleHold(now)
	p.dispatch()
	p.changed.fire()
	if !next.at.IsZero() {
		p.timer.Reset(time.Until(next.at))
	}
}

// settleRotation decides who serves.
func (p *Pool) settleRotation(now time.Time) {
	over := !p.closesAt.IsZero() && !now.Before(p.closesAt)
	best := rankOut
	for _, n := range p.nodes {
		if over {
			n.tenure = leaving
		}
		n.rank = n.deriveRank(now)
		best = min(best, n.rank)
	}
	// Nodes that come in together have nobody to ramp up against.
	probe := &p.settings.Readiness
	together := time.Duration(probe.Passes) * probe.Interval
	ramp := best == p.rank && now.Sub(p.rankSince) > together
	if best != p.rank {
		p.rank, p.rankSince = best, now
	}
	for _, n := range p.nodes {
		p.setServing(n, n.rank == best && best != rankOut, ramp, now)
		if n.tenure == replaced && !n.Serving() {
			n.tenure = leaving
		}
		if n.tenure == leaving {
			n.liveness.end() // readiness goes on, to tell if it hangs with work in flight
		}
	}
}

func (p *Pool) setServing(n *Node, serving, ramp bool, now time.Time) {
	if n.serving.Swap(serving) == serving {
		return
	}
	p.slots.stale = true
	if !serving {
		p.rotation.leave(n)
		n.closeIdle()
		return
	}
	n.load = load{unanswered: n.unanswered, silentSince: now}
	if ramp {
		n.rampSince = now
	}
	p.rotation.join(n)
}

func (p *Pool) settleState(n *Node, now time.Time) {
	state := n.deriveState(now)
	if state == n.state {
		return
	}
	t := Transition{Time: now, From: n.state, To: state, Lasted: now.Sub(n.since)}
	n.state, n.since = state, now
	t.Reason = n.reason(now)
	if t.From == "" {
		p.emit(n, Event{Kind: NodeJoined, Time: now, To: state, Reason: t.Reason})
		return
	}
	n.transitions = keepLast(n.transitions, t, keptTransitions)
	p.emit(n, Event{Kind: NodeChanged, Time: now, From: t.From, To: state, Reason: t.Reason})
}

func (p *Pool) settleLiveness(n *Node, now time.Time) {
	life := n.deriveLiveness(now)
	if life == n.life {
		return
	}
	if life == Dead {
		p.emit(n, Event{Kind: LivenessFailed, Time: now, To: n.state, Reason: n.liveness.latest().Cause})
	} else if n.life == Dead {
		p.emit(n, Event{Kind: LivenessRecovered, Time: now, To: n.state})
	}
	n.life, n.lifeSince = life, now
}

// settleDrain begins, advances or cancels a node's drain, and returns when that
// next needs attention.
func (p *Pool) settleDrain(n *Node, now time.Time) time.Time {
	final := n.drained || n.tenure == leaving || !p.closesAt.IsZero()
	if !final {
		p.finishOrders(n, true, now)
		// A backup that stands down has done nothing wrong, and keeps its streams.
		if n.Serving() || n.rank == rankBackup {
			n.drain = nil
			return time.Time{}
		}
	}
	if n.drain == nil {
		n.drain = drain.Begin(&n.work)
	}
	elsewhere := p.rank < rankFailOpen
	if elsewhere && !n.readiness.Up && n.unresponsive() {
		n.work.Abandon()
	}
	next := n.drain.Step(now, final || elsewhere)
	if n.drain.Over(now) {
		p.finishOrders(n, false, now)
	}
	return next
}

// unresponsive tells a node that hangs from one that has closed its listener or
// failed its probe on purpose, and is finishing its requests.
func (n *Node) unresponsive() bool {
	latest := n.readiness.latest()
	return latest.Outcome == checker.TimedOut && !n.busy(&n.readiness, latest)
}

func (p *Pool) settleHold(now time.Time) {
	h := &p.hold
	if p.rank != rankOut {
		if !h.emptySince.IsZero() {
			h.emptySince, h.refusedSince = time.Time{}, time.Time{}
		}
	} else if h.emptySince.IsZero() {
		h.emptySince = now
	}
	startingUp := p.rankSince.IsZero() && now.Before(p.started.Add(p.settings.StartupGrace))
	if empty := p.rank >= rankFailOpen && !startingUp; empty != h.reported && p.closesAt.IsZero() {
		h.reported = empty
		kind := PoolRecovered
		if empty {
			kind = PoolEmptied
		}
		p.emit(nil, Event{Kind: kind, Time: now})
	}
}
