package pool

import (
	"cmp"
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

// Transport is the request path's connections to one node.
type Transport interface {
	// CloseIdle is called, under no lock, each time the node stops serving.
	CloseIdle()
}

// tenure says whether a node still belongs to its pool. It only ever advances,
// but for a replaced node whose settings come back.
type tenure uint8

const (
	member tenure = iota
	// A replaced node is gone from the settings or from DNS, and serves until
	// the pool has another ready node.
	replaced
	// A leaving node is forgotten once it is idle.
	leaving
)

// Node is one instance at one address. A new address is a new Node.
type Node struct {
	pool   *Pool
	name   string
	target checker.Target
	seed   uint64 // for consistent hashing

	serving      atomic.Bool
	transport    atomic.Pointer[Transport]
	newTransport sync.Once

	// The rest is guarded by the pool's mutex.
	spec
	tenure  tenure
	drained bool

	readiness watch
	liveness  watch
	damper    checker.Damper
	ejector   checker.Ejector

	load
	turn
	work drain.Ledger
	// drain is set while the node is out of service; orders wait for its end.
	drain  *drain.Drain
	orders []*Drain

	rank        rank
	state       State
	since       time.Time
	transitions []Transition
	life        Liveness
	lifeSince   time.Time
	counts      Counts
}

// spec is a node as its origin describes it.
type spec struct {
	NodeSettings
	origin Origin
	// query found the node in DNS, as an address of host.
	query, host string
}

func (p *Pool) newNode(s spec, now time.Time) *Node {
	n := &Node{pool: p, name: s.Name, spec: s, seed: hashName(s.Name)}
	if path, ok := strings.CutPrefix(s.Address, unixPrefix); ok {
		n.target = checker.Target{Network: "unix", Address: path}
	} else {
		host, _, _ := net.SplitHostPort(s.Address)
		name := strings.TrimSuffix(cmp.Or(s.host, host), ".")
		n.target = checker.Target{Network: "tcp", Address: s.Address, ServerName: name}
	}
	n.readiness.born, n.liveness.born = now, now
	n.place = -1
	return n
}

// Name returns the node's name in its pool.
func (n *Node) Name() string { return n.name }

// Endpoint returns what to dial.
func (n *Node) Endpoint() (network, address string) { return n.target.Network, n.target.Address }

// ServerName returns the name that the node's certificate should bear: the one
// that DNS found it by, or else its host. It is empty for a Unix socket.
func (n *Node) ServerName() string { return n.target.ServerName }

// Serving reports whether the node takes new requests. It is false from the
// first instant of a drain.
func (n *Node) Serving() bool { return n.serving.Load() }

// Transport returns the node's connections, calling create the first time.
func (n *Node) Transport(create func(*Node) Transport) Transport {
	if t := n.transport.Load(); t != nil {
		return *t
	}
	n.newTransport.Do(func() {
		t := create(n)
		n.transport.Store(&t)
	})
	return *n.transport.Load()
}

// closeIdle runs apart, since closing a connection can block.
func (n *Node) closeIdle() {
	if t := n.transport.Load(); t != nil {
		n.pool.spawn(func(context.Context) { (*t).CloseIdle() })
	}
}

// starting reports whether the node has never passed and is still excused.
func (n *Node) starting(now time.Time) bool {
	return n.readiness.inGrace(n.pool.settings.StartupGrace, now)
}

// pardon clears what is held against the node beyond its probes' verdict.
func (n *Node) pardon() {
	n.damper = checker.Damper{}
	n.ejector.Forget(&n.pool.traffic)
	n.distrust = 1
}

// keepLast appends to a list that holds at most limit items.
func keepLast[T any](list []T, item T, limit int) []T {
	if len(list) == limit {
		list = list[:copy(list, list[1:])]
	}
	return append(list, item)
}
