package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
)

// apply takes new settings. It is called without the lock.
func (p *Pool) apply(s Settings, overrides []Override, verdicts []Verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	s.Damping = s.Damping.Resolve(s.Readiness.Interval)
	p.settings = s
	if p.timer == nil {
		p.started, p.timer = now, time.AfterFunc(s.StartupGrace, p.onTimer)
	}
	for _, o := range overrides {
		if o.Added == nil || o.Added.Validate() == nil {
			p.overrides[o.Node] = o
		}
	}
	p.applyLookups(verdicts)
	p.inherit(verdicts, now)
	p.lapseOverrides()
	for _, n := range p.nodes {
		if !s.Damping.Enabled {
			n.damper = checker.Damper{}
		}
		if !s.Ejection.Enabled {
			n.ejector.Forget(&p.traffic)
		}
	}
	p.updateMembers(now)
}

// lapseOverrides forgets the orders that the settings have overtaken.
func (p *Pool) lapseOverrides() {
	blocks := make(map[string]NodeSettings, len(p.settings.Nodes))
	for _, s := range p.settings.Nodes {
		blocks[s.Name] = s.normal()
	}
	for name, o := range p.overrides {
		block, configured := blocks[name]
		if configured != (o.Configured != nil) || configured && block != o.Configured.normal() {
			o.Added, o.Removed, o.Configured = nil, false, nil
		}
		// A name from DNS may be absent just now, and must come back drained.
		if !configured && o.Added == nil && len(p.settings.DNS) == 0 {
			o = Override{Node: name}
		}
		p.setOverride(o)
	}
}

func (p *Pool) setOverride(o Override) {
	if !o.Drained && !o.Removed && o.Added == nil {
		delete(p.overrides, o.Node)
		return
	}
	o.Pool = p.name
	p.overrides[o.Node] = o
}

// roster lists who should be a member: the settings' nodes, the added ones and
// those from DNS, less the removed ones.
func (p *Pool) roster() []spec {
	var roster []spec
	var found []spec
	for _, q := range p.settings.DNS {
		found = append(found, p.lookups[q.String()].found...)
	}
	hosts := make(map[string]string, len(found)) // so that a DNS node that a command changed keeps its host
	for _, s := range slices.Backward(found) {
		hosts[s.Name] = s.host
	}
	listed := map[string]bool{}
	list := func(s spec) {
		o := p.overrides[s.Name]
		if o.Added != nil {
			s = spec{NodeSettings: *o.Added, origin: FromCommand, host: hosts[s.Name]}
		}
		if !o.Removed && !listed[s.Name] && len(roster) < MaxNodes {
			s.NodeSettings = s.normal()
			listed[s.Name], roster = true, append(roster, s)
		}
	}
	for _, s := range p.settings.Nodes {
		list(spec{NodeSettings: s, origin: FromConfig})
	}
	for _, name := range slices.Sorted(maps.Keys(p.overrides)) {
		if added := p.overrides[name].Added; added != nil {
			list(spec{NodeSettings: *added})
		}
	}
	for _, s := range found {
		list(s)
	}
	return roster
}

// identity is what must stay the same for a node to keep its state.
type identity struct{ name, address, host string }

func (s *spec) identity() identity { return identity{s.Name, s.Address, s.host} }

// updateMembers makes the nodes match the roster. Those that are not on it are
// replaced, and settle decides when they leave.
func (p *Pool) updateMembers(now time.Time) {
	current := make(map[identity]*Node, len(p.nodes))
	for _, n := range p.nodes {
		if n.tenure != leaving {
			n.tenure, current[n.identity()] = replaced, n
		}
	}
	roster := p.roster()
	nodes := make([]*Node, 0, len(roster))
	members := make(map[string]*Node, len(roster))
	for _, s := range roster {
		n := current[s.identity()]
		if n == nil {
			n = p.newNode(s, now)
		}
		n.spec, n.tenure, n.drained = s, member, p.overrides[s.Name].Drained
		nodes, members[s.Name] = append(nodes, n), n
	}
	for _, n := range p.nodes {
		if n.tenure != member {
			nodes = append(nodes, n)
		}
	}
	p.nodes, p.slots.stale = nodes, true
	p.members.Store(&members)
	p.startProbes(now)
	p.settle(now)
}

func (p *Pool) startProbes(now time.Time) {
	readiness := p.settings.Readiness // the watches outlive these settings
	gap := min(readiness.Interval/time.Duration(cmp.Or(len(p.nodes), 1)), maxStagger)
	first := now
	for _, n := range p.nodes {
		isNew := n.readiness.probe == nil
		// New probe settings describe the successors, and may well fail a replaced node.
		if n.tenure != member && !isNew {
			continue
		}
		p.setProbe(n, &n.readiness, &readiness, first)
		p.setProbe(n, &n.liveness, p.settings.Liveness, first)
		if isNew {
			first = first.Add(gap)
		}
	}
}

// retire drains a pool that the settings no longer have. Its nodes go on taking
// the requests that were routed before the change, for one drain timeout. It is
// called without the lock.
func (p *Pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closesAt = time.Now().Add(p.settings.DrainTimeout)
	for _, l := range p.lookups {
		l.stop()
	}
	for _, n := range p.nodes {
		n.readiness.end()
		n.liveness.end()
		n.closeIdle()
	}
	p.settleSoon()
}

// close ends all waiting. It is called without the lock.
func (p *Pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.nodes {
		p.finishOrders(n, true, time.Now())
		n.closeIdle()
	}
	p.closed = true
	p.timer.Stop()
	p.changed.fire()
}
