package pool

import (
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
)

// State is derived from a node's health, the operator's intent and the
// evidence of live traffic.
type State string

// The states of a node.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Degraded State = "degraded"
	Unready  State = "unready"
	Damped   State = "damped"
	Ejected  State = "ejected"
	Draining State = "draining"
	Drained  State = "drained"
)

// Origin says how a node came to be in its pool.
type Origin string

// The origins of a node.
const (
	FromConfig  Origin = "config"
	FromDNS     Origin = "dns"
	FromCommand Origin = "added"
)

// Liveness is the verdict of a node's liveness probe. It is empty in a pool
// that has none.
type Liveness string

// The verdicts of a liveness probe.
const (
	// Unproven lasts until the first pass, or the end of the start-up grace.
	Unproven Liveness = "starting"
	Alive    Liveness = "alive"
	Dead     Liveness = "failing"
)

// Status is a pool at one instant.
type Status struct {
	Name    string
	Balance Balance
	// Check is the kind of the readiness probe.
	Check checker.Kind
	// Serving counts the nodes that take requests. While it is zero, EmptySince
	// says since when.
	Serving    int
	EmptySince time.Time
	// FailingOpen is set while requests go to failing nodes.
	FailingOpen bool
	// Held and Queued count the requests that wait for a ready node, and for
	// one below its cap.
	Held, Queued int
	DrainTimeout time.Duration
	// Nodes are in the order of the settings, then added ones, those from DNS,
	// and those that are leaving.
	Nodes []NodeStatus
	// Removed names the configured nodes that a command removed.
	Removed []string
	// LookupError is the error of a DNS lookup that is failing.
	LookupError string
}

// NodeStatus is a node at one instant.
type NodeStatus struct {
	NodeSettings
	Origin Origin
	State  State
	Since  time.Time
	// Reason says why it is in that state, and Next what must happen for it to
	// serve. Hint names a setting that may mend a failing probe.
	Reason, Next, Hint string
	// Serving is whether it takes requests now, which a damped or ejected node
	// does for want of a better one, and a ready backup may not.
	Serving bool
	// Leaving marks a node that was replaced or removed. Its name may also be
	// that of its successor.
	Leaving bool
	// InFlight includes Streams.
	InFlight, Streams int
	// DrainDeadline is set while a drain with a deadline runs.
	DrainDeadline time.Time
	// Latency is the recent time to an answer's head.
	Latency time.Duration
	Penalty float64
	Failing []checker.Dependency

	Liveness       Liveness
	LivenessSince  time.Time
	LivenessReason string

	// Recent has the outcomes of the last readiness probes, oldest first.
	Recent []checker.Outcome
	// ProbeLatency is that of the last readiness probe.
	ProbeLatency time.Duration
	Counts       Counts
}

// Counts are totals over a node's life.
type Counts struct {
	Requests, Failures         uint64
	ProbesPassed, ProbesFailed uint64
	Ejections                  uint64
}

// History is a node's status and how it came about. Its lists are oldest first.
type History struct {
	NodeStatus
	Probes, LivenessProbes []checker.Result
	Transitions            []Transition
}

// Transition is a change of a node's state.
type Transition struct {
	Time     time.Time
	From, To State
	Reason   string
	// Lasted is how long the node had been in From.
	Lasted time.Duration
}

// Status returns a snapshot of the pool.
func (p *Pool) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	s := Status{
		Name: p.name, Balance: p.settings.Balance, Check: p.settings.Readiness.Kind,
		Serving: p.rotation.Len(), EmptySince: p.hold.emptySince, FailingOpen: p.rank == rankFailOpen,
		Held: p.hold.requests, Queued: p.queue.Len(), DrainTimeout: p.settings.DrainTimeout,
		Nodes: make([]NodeStatus, len(p.nodes)),
	}
	for i, n := range p.nodes {
		s.Nodes[i] = n.status(now)
	}
	for name, o := range p.overrides {
		if o.Removed {
			s.Removed = append(s.Removed, name)
		}
	}
	slices.Sort(s.Removed)
	for _, q := range p.settings.DNS {
		if err := p.lookups[q.String()].err; err != nil {
			s.LookupError = err.Error()
		}
	}
	return s
}

// History returns a snapshot of one node: the member of that name, or else one
// that is leaving.
func (p *Pool) History(node string) (History, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.nodes, func(n *Node) bool { return n.name == node })
	if i < 0 {
		return History{}, p.refusal(node, ErrUnknownNode)
	}
	n := p.nodes[i]
	return History{
		NodeStatus:     n.status(time.Now()),
		Probes:         slices.Clone(n.readiness.results),
		LivenessProbes: slices.Clone(n.liveness.results),
		Transitions:    slices.Clone(n.transitions),
	}, nil
}

func (n *Node) status(now time.Time) NodeStatus {
	latest := n.readiness.latest()
	s := NodeStatus{
		NodeSettings: n.NodeSettings, Origin: n.origin, State: n.state, Since: n.since,
		Reason: n.reason(now), Next: n.next(now), Hint: latest.Hint,
		Serving: n.Serving(), Leaving: n.tenure != member || !n.pool.closesAt.IsZero(),
		InFlight: n.work.Len(), Streams: n.work.Streams(),
		Latency: n.latency.duration(), Penalty: n.damper.Current(n.pool.settings.Damping, now),
		Failing: latest.Failing, Liveness: n.life, LivenessSince: n.lifeSince,
		Recent: make([]checker.Outcome, len(n.readiness.results)), ProbeLatency: latest.Latency,
		Counts: n.counts,
	}
	if n.drain != nil {
		s.DrainDeadline = n.drain.Deadline()
	}
	if n.life != "" {
		s.LivenessReason = n.liveness.latest().Cause
	}
	for i := range s.Recent {
		s.Recent[i] = n.readiness.results[i].Outcome
	}
	return s
}
