// Package pool holds nodes and their state, and chooses one for each request.
package pool

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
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

// EventKind says what an Event is about.
type EventKind string

// The kinds of event.
const (
	NodeJoined        EventKind = "node_joined"
	NodeChanged       EventKind = "node_changed"
	NodeLeft          EventKind = "node_left"
	DrainEnded        EventKind = "drain_ended"
	LivenessFailed    EventKind = "liveness_failed"
	LivenessRecovered EventKind = "liveness_recovered"
	PoolEmptied       EventKind = "pool_emptied"
	PoolRecovered     EventKind = "pool_recovered"
	LookupFailed      EventKind = "lookup_failed"
	LookupRecovered   EventKind = "lookup_recovered"
)

// Event is something that happened to a pool or to one of its nodes.
type Event struct {
	Kind                EventKind
	Time                time.Time
	Pool, Node, Address string
	// From and To are set for NodeChanged, and To for NodeJoined.
	From, To State
	Reason   string
	// Drain is set for DrainEnded.
	Drain drain.Report
}

// Override is an operator's order about one node, which must outlast the
// process. It marshals as JSON.
type Override struct {
	Pool    string `json:"pool"`
	Node    string `json:"node"`
	Drained bool   `json:"drained,omitempty"`
	// Added is the node as the command described it.
	Added   *NodeSettings `json:"added,omitempty"`
	Removed bool          `json:"removed,omitempty"`
	// Configured is the node's block when it was added or removed, if it had
	// one. Added and Removed lapse when that changes; Drained does not.
	Configured *NodeSettings `json:"configured,omitempty"`
}

// Verdict is what a process knows of a node's health, for its successor. It
// marshals as JSON.
type Verdict struct {
	Pool string       `json:"pool"`
	Node NodeSettings `json:"node"`
}

// Options configures a Set.
type Options struct {
	// Log gets a line for each event. It may be nil.
	Log *zap.Logger
	// OnEvent, if set, gets each pool's events in order, under no lock.
	OnEvent func(Event)
	// Overrides and Verdicts come from an earlier process, and take effect
	// with the first settings.
	Overrides []Override
	Verdicts  []Verdict
}

// DrainOptions governs a drain by command.
type DrainOptions struct {
	// Timeout is the pool's DrainTimeout if zero.
	Timeout time.Duration
	// Force allows the last ready node to go.
	Force bool
	// Spare leaves running what the deadline would cut.
	Spare bool
}

// Errors that callers tell apart.
var (
	ErrNoNode      = errors.New("no node is ready")
	ErrBusy        = errors.New("every node is at its cap")
	ErrUnknownNode = errors.New("no such node")
	ErrNodeExists  = errors.New("the node exists")
	ErrLastNode    = errors.New("it is the last ready node")
	ErrInvalid     = errors.New("invalid node")
)

// Want is what a request asks of the choice.
type Want struct {
	// Avoid lists nodes that were tried already. None of them is chosen.
	Avoid []*Node
	// Prefer is chosen if it is serving.
	Prefer *Node
	// Hash is used by a hashing pool if Hashed is set.
	Hash   uint64
	Hashed bool
}

// Outcome is how an attempt on a node went.
type Outcome uint8

// The outcomes of an attempt.
const (
	Answered Outcome = iota
	Failed
	Refused
	Broken
	TimedOut
)

// Transport is the owner's connections to one node.
type Transport interface{ CloseIdle() }

type (
	Set   struct{}
	Plan  struct{}
	Pool  struct{}
	Node  struct{}
	Lease struct{}
	Drain struct{}
)

func NewSet(Options) *Set                                                        { return &Set{} }
func (*Set) Prepare([]Settings) (*Plan, error)                                   { return nil, errors.ErrUnsupported }
func (*Plan) Pool(name string) *Pool                                             { return nil }
func (*Plan) Commit()                                                            {}
func (*Set) Apply([]Settings) error                                              { return errors.ErrUnsupported }
func (*Set) Pool(name string) *Pool                                              { return nil }
func (*Set) Pools() []*Pool                                                      { return nil }
func (*Set) Overrides() []Override                                               { return nil }
func (*Set) Verdicts() []Verdict                                                 { return nil }
func (*Set) Close()                                                              {}
func (*Pool) Name() string                                                       { return "" }
func (*Pool) Node(name string) *Node                                             { return nil }
func (*Pool) DrainTimeout() time.Duration                                        { return 0 }
func (*Pool) Status() Status                                                     { return Status{} }
func (*Pool) History(node string) (History, error)                               { return History{}, ErrUnknownNode }
func (*Pool) Drain(node string, o DrainOptions) (*Drain, error)                  { return nil, ErrUnknownNode }
func (*Pool) Remove(node string, o DrainOptions) (*Drain, error)                 { return nil, ErrUnknownNode }
func (*Drain) Wait(ctx context.Context) (drain.Report, error)                    { return drain.Report{}, nil }
func (*Pool) Enable(node string) error                                           { return ErrUnknownNode }
func (*Pool) Add(NodeSettings) error                                             { return errors.ErrUnsupported }
func (*Pool) Wait(ctx context.Context, node string) error                        { return ErrUnknownNode }
func (*Pool) ExtendHold(until time.Time) (release func())                        { return func() {} }
func (*Pool) Acquire(l *Lease, w Want, work drain.Work, now time.Time) error     { return ErrNoNode }
func (*Pool) Await(ctx context.Context, l *Lease, w Want, work drain.Work) error { return ErrNoNode }
func (*Pool) AwaitRetry(ctx context.Context, since time.Time) bool               { return false }
func (*Lease) Node() *Node                                                       { return nil }
func (*Lease) Observe(o Outcome, latency time.Duration, now time.Time)           {}
func (*Lease) Stream()                                                           {}
func (*Lease) Release()                                                          {}
func (*Node) Name() string                                                       { return "" }
func (*Node) Endpoint() (network, address string)                                { return "", "" }
func (*Node) ServerName() string                                                 { return "" }
func (*Node) Serving() bool                                                      { return false }
func (n *Node) Transport(create func(*Node) Transport) Transport                 { return create(n) }
