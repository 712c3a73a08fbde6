package pool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/hlb/hlb/checker"
)

// Options configures a Set.
type Options struct {
	// Log gets a line for each event. It may be nil.
	Log *zap.Logger
	// OnEvent, if set, gets the events in order, under no lock.
	OnEvent func(Event)
	// Overrides and Verdicts come from an earlier process, and take effect
	// with the first settings.
	Overrides []Override
	Verdicts  []Verdict
}

// Set is all the pools of a process, and owns their goroutines.
type Set struct {
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	events outbox
	// check runs one probe, and seed decides what is left to chance. Tests replace both.
	check func(context.Context, *checker.Prober, *Node) checker.Result
	seed  uint64

	// mu is taken before any pool's.
	mu      sync.Mutex
	pools   []*Pool
	byName  map[string]*Pool
	retired []*Pool
	// inheritance is nil after the first settings.
	inheritance *Options
}

// NewSet returns a set with no pools.
func NewSet(o Options) *Set {
	s := &Set{
		events:      outbox{log: cmp.Or(o.Log, zap.NewNop()), deliver: o.OnEvent},
		inheritance: &o,
		seed:        rand.Uint64(),
		check: func(ctx context.Context, p *checker.Prober, _ *Node) checker.Result {
			return p.Check(ctx)
		},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Plan is settings that are known to apply. It holds nothing that needs
// closing. Only the latest plan of a set may be committed.
type Plan struct {
	set      *Set
	settings []Settings
	byName   map[string]*Pool
}

// Prepare checks settings and changes nothing.
func (s *Set) Prepare(settings []Settings) (*Plan, error) {
	plan := &Plan{set: s, settings: settings, byName: make(map[string]*Pool, len(settings))}
	for i := range settings {
		name := settings[i].Name
		if plan.byName[name] != nil {
			return nil, fmt.Errorf("pool %q is listed twice", name)
		}
		if err := settings[i].validate(); err != nil {
			return nil, fmt.Errorf("pool %q: %w", name, err)
		}
		if plan.byName[name] = s.Pool(name); plan.byName[name] == nil {
			plan.byName[name] = newPool(s, name)
		}
	}
	return plan, nil
}

// Pool returns the pool that will have that name, or nil. A new one has no
// nodes until Commit.
func (p *Plan) Pool(name string) *Pool { return p.byName[name] }

// Commit puts the settings in force. A node whose name and address are the same
// keeps all its state; the others, and pools that are gone, drain.
func (p *Plan) Commit() {
	s := p.set
	s.mu.Lock()
	defer s.mu.Unlock()
	overrides, verdicts := map[string][]Override{}, map[string][]Verdict{}
	if s.inheritance != nil {
		for _, o := range s.inheritance.Overrides {
			overrides[o.Pool] = append(overrides[o.Pool], o)
		}
		for _, v := range s.inheritance.Verdicts {
			verdicts[v.Pool] = append(verdicts[v.Pool], v)
		}
	}
	for _, pool := range s.pools {
		if p.byName[pool.name] == nil {
			pool.retire()
			s.retired = append(s.retired, pool)
		}
	}
	s.pools, s.byName, s.inheritance = nil, p.byName, nil
	for _, settings := range p.settings {
		pool := p.byName[settings.Name]
		pool.apply(settings, overrides[pool.name], verdicts[pool.name])
		s.pools = append(s.pools, pool)
	}
}

// Apply prepares and commits settings: all of them, or none.
func (s *Set) Apply(settings []Settings) error {
	plan, err := s.Prepare(settings)
	if err != nil {
		return err
	}
	plan.Commit()
	return nil
}

// Pool returns the pool of that name, or nil.
func (s *Set) Pool(name string) *Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// Pools returns the pools in the order of the settings.
func (s *Set) Pools() []*Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pools)
}

// Leaving returns the pools that the settings no longer have, and that still
// have work in flight.
func (s *Set) Leaving() []*Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.retired), func(p *Pool) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !slices.ContainsFunc(p.nodes, func(n *Node) bool { return n.work.Len() > 0 })
	})
}

func (s *Set) forget(p *Pool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.close()
	s.retired = slices.DeleteFunc(s.retired, func(other *Pool) bool { return other == p })
}

// Overrides returns the orders in force, in a fixed order.
func (s *Set) Overrides() []Override {
	var overrides []Override
	for _, p := range s.Pools() {
		p.mu.Lock()
		for _, name := range slices.Sorted(maps.Keys(p.overrides)) {
			overrides = append(overrides, p.overrides[name])
		}
		p.mu.Unlock()
	}
	return overrides
}

// Verdicts returns what is known of each node.
func (s *Set) Verdicts() []Verdict {
	var verdicts []Verdict
	for _, p := range s.Pools() {
		verdicts = p.appendVerdicts(verdicts)
	}
	return verdicts
}

// Close stops the probes and lookups, ends held requests and waiting drains, and
// delivers the last events. Leases remain valid.
func (s *Set) Close() {
	s.mu.Lock()
	for _, p := range slices.Concat(s.pools, s.retired) {
		p.close()
	}
	s.mu.Unlock()
	s.cancel()
	s.tasks.Wait()
}
