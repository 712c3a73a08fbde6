// Package pool holds nodes and their state, and chooses one for each request.
//
// What is known of a node is kept in separate fields: the verdict of its
// probes, its flap penalty, the evidence of live traffic, and the operator's
// orders. Nothing but settle turns those into a state and decides who serves,
// so that no kind of news can undo another.
//
// One mutex guards a pool and its nodes. Unexported methods expect it to be
// held, unless they take a context or say otherwise.
package pool

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/checker"
)

// Errors that callers tell apart.
var (
	ErrNoNode      = errors.New("no node is ready")
	ErrBusy        = errors.New("every node is at its cap")
	ErrUnknownNode = errors.New("no such node")
	ErrNodeExists  = errors.New("the address is taken")
	ErrLastNode    = errors.New("it is the last ready node")
	ErrInvalid     = errors.New("invalid node")
)

// Pool is a group of nodes that serve the same requests. It outlasts reloads.
type Pool struct {
	name string
	set  *Set
	// members is replaced, never changed, so that Node takes no lock.
	members atomic.Pointer[map[string]*Node]

	mu       sync.Mutex
	settings Settings
	// nodes has the members in order, then those that were replaced or are leaving.
	nodes     []*Node
	overrides map[string]Override
	lookups   map[string]*lookup

	// rotation has the serving nodes, all of which are of this rank.
	rotation  rotation
	rank      rank
	rankSince time.Time
	slots     slots
	traffic   checker.Traffic
	usual     norm
	random    *rand.Rand

	hold  hold
	queue queue
	// changed wakes those who wait for a node or for a passing probe.
	changed broadcast
	// watchers counts the calls of Wait in progress.
	watchers int

	// timer runs settle when something is next due.
	timer   *time.Timer
	started time.Time
	// closesAt is set once the settings no longer have this pool.
	closesAt time.Time
	closed   bool
}

func newPool(set *Set, name string) *Pool {
	p := &Pool{name: name, set: set, rank: rankOut, overrides: map[string]Override{}}
	p.random = rand.New(rand.NewPCG(set.seed, 0))
	p.members.Store(&map[string]*Node{})
	return p
}

// Name returns the pool's name.
func (p *Pool) Name() string { return p.name }

// Node returns the member of that name, or nil.
func (p *Pool) Node(name string) *Node { return (*p.members.Load())[name] }

// DrainTimeout returns the deadline of a drain that names none.
func (p *Pool) DrainTimeout() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings.DrainTimeout
}

// spawn runs a task that Set.Close waits for, and returns what stops it early.
func (p *Pool) spawn(task func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(p.set.ctx)
	if !p.closed {
		p.set.tasks.Go(func() {
			defer cancel()
			task(ctx)
		})
	}
	return cancel
}

// broadcast wakes all who wait for it, and costs nothing while nobody does.
type broadcast struct{ c chan struct{} }

func (b *broadcast) next() <-chan struct{} {
	if b.c == nil {
		b.c = make(chan struct{})
	}
	return b.c
}

func (b *broadcast) fire() {
	if b.c != nil {
		close(b.c)
		b.c = nil
	}
}

// sleep gives up the lock until ctx ends, c is ready or alarm rings.
func (p *Pool) sleep(ctx context.Context, c <-chan struct{}, alarm <-chan time.Time) {
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-ctx.Done():
	case <-c:
	case <-alarm:
	}
}
