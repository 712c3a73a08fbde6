package pool

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/drain"
)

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

// maxPendingEvents bounds the events that wait for a listener who is stuck.
const maxPendingEvents = 4 * MaxNodes

// outbox carries events from under the pools' locks to the log and the
// listener, neither of which may hold up a request.
type outbox struct {
	log     *zap.Logger
	deliver func(Event)

	mu       sync.Mutex
	pending  []Event
	flushing bool
}

// emit reports an event of the node, or of the pool if n is nil.
func (p *Pool) emit(n *Node, e Event) {
	e.Pool = p.name
	if n != nil {
		e.Node, e.Address = n.name, n.Address
	}
	o := &p.set.events
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.closed || len(o.pending) >= maxPendingEvents {
		return
	}
	o.pending = append(o.pending, e)
	if !o.flushing {
		o.flushing = true
		p.set.tasks.Go(o.flush)
	}
}

func (o *outbox) flush() {
	for {
		o.mu.Lock()
		events := o.pending
		o.pending, o.flushing = nil, len(events) > 0
		o.mu.Unlock()
		if len(events) == 0 {
			return
		}
		for _, e := range events {
			e.writeTo(o.log)
			if o.deliver != nil {
				o.deliver(e)
			}
		}
	}
}

var eventMessages = map[EventKind]string{
	NodeJoined:        "node joined",
	NodeChanged:       "node state changed",
	NodeLeft:          "node left",
	DrainEnded:        "drain ended",
	LivenessFailed:    "node fails its liveness probe",
	LivenessRecovered: "node no longer fails its liveness probe",
	PoolEmptied:       "pool has no ready node",
	PoolRecovered:     "pool has a ready node again",
	LookupFailed:      "DNS lookup failed; keeping the nodes found before",
	LookupRecovered:   "DNS lookup recovered",
}

func (e *Event) writeTo(log *zap.Logger) {
	fields := []zap.Field{zap.String("pool", e.Pool)}
	add := func(key, value string) {
		if value != "" {
			fields = append(fields, zap.String(key, value))
		}
	}
	add("node", e.Node)
	add("address", e.Address)
	add("from", string(e.From))
	add("to", string(e.To))
	add("reason", e.Reason)
	if d := e.Drain; e.Kind == DrainEnded {
		fields = append(fields, zap.Int("in_flight", d.InFlight), zap.Int("moved", d.Moved),
			zap.Int("cut", d.CutRequests+d.CutStreams), zap.Int("left", d.Left), zap.Bool("cancelled", d.Cancelled))
	}
	level := zap.InfoLevel
	switch {
	case e.Kind == PoolEmptied:
		level = zap.ErrorLevel
	case e.Kind == LivenessFailed, e.Kind == LookupFailed, e.Drain.CutRequests+e.Drain.CutStreams > 0,
		e.To == Unready, e.To == Degraded, e.To == Damped, e.To == Ejected:
		level = zap.WarnLevel
	}
	log.Log(level, eventMessages[e.Kind], fields...)
}
