package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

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

// DrainOptions governs a drain by command.
type DrainOptions struct {
	// Timeout is the pool's DrainTimeout if zero.
	Timeout time.Duration
	// Force allows the last ready node to go.
	Force bool
	// Spare leaves running what the deadline would cut.
	Spare bool
}

// Drain is a drain by command. It goes on whether or not anybody waits for it.
type Drain struct {
	// nodes counts those not yet done. A name can stand for a node and for its
	// predecessors at other addresses.
	nodes  int
	report drain.Report
	done   chan struct{}
}

// Wait returns when the node is idle, the deadline has passed, or the node was
// enabled again.
func (d *Drain) Wait(ctx context.Context) (drain.Report, error) {
	select {
	case <-d.done:
		return d.report, nil
	case <-ctx.Done():
		return drain.Report{}, ctx.Err()
	}
}

// Drain takes a node out of service until Enable. No request starts on it once
// Drain has returned. If it is draining already, the new deadline applies.
func (p *Pool) Drain(node string, o DrainOptions) (*Drain, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	d, err := p.beginDrain(node, o, now)
	if err != nil {
		return nil, err
	}
	// A node that is on its way out of DNS may be back with the next lookup.
	if p.Node(node) != nil || len(p.settings.DNS) > 0 {
		override := p.overrides[node]
		override.Node, override.Drained = node, true
		p.setOverride(override)
	}
	p.settle(now)
	return d, nil
}

// Remove drains a node and forgets it, until Add or a change to its settings.
func (p *Pool) Remove(node string, o DrainOptions) (*Drain, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	d, err := p.beginDrain(node, o, now)
	if err != nil {
		return nil, err
	}
	block := p.block(node)
	p.setOverride(Override{Node: node, Removed: block != nil || p.inDNS(node), Configured: block})
	p.updateMembers(now)
	return d, nil
}

func (p *Pool) beginDrain(name string, o DrainOptions, now time.Time) (*Drain, error) {
	p.settle(now)
	var nodes []*Node
	own, others := rankOut, rankOut
	for _, n := range p.nodes {
		if n.name == name {
			nodes, own = append(nodes, n), min(own, n.rank)
		} else {
			others = min(others, n.rank)
		}
	}
	if len(nodes) == 0 || p.closed {
		return nil, p.refusal(name, ErrUnknownNode)
	}
	if !o.Force && own <= rankImpaired && others > max(own, rankReplaced) {
		return nil, p.refusal(name, ErrLastNode)
	}
	d := &Drain{nodes: len(nodes), done: make(chan struct{})}
	for _, n := range nodes {
		if len(n.orders) == 0 {
			n.drain = drain.Begin(&n.work)
		}
		n.drain.SetDeadline(now.Add(cmp.Or(o.Timeout, p.settings.DrainTimeout)), o.Spare)
		n.drained, n.orders = true, append(n.orders, d)
	}
	return d, nil
}

// finishOrders tells those who wait for a node's drain how it went.
func (p *Pool) finishOrders(n *Node, cancelled bool, now time.Time) {
	if len(n.orders) == 0 {
		return
	}
	report := n.drain.Report()
	report.Cancelled = cancelled
	for _, d := range n.orders {
		d.report.Add(report)
		if d.nodes--; d.nodes == 0 {
			close(d.done)
		}
	}
	n.orders = nil
	n.drain.SetDeadline(time.Time{}, false)
	p.emit(n, Event{Kind: DrainEnded, Time: now, Drain: report})
}

// Enable ends a drain. The node has most likely been restarted, so it starts
// with no penalty, no ejection and no failed liveness; its probes' verdict stands.
func (p *Pool) Enable(node string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, override := p.Node(node), p.overrides[node]
	if n == nil && !override.Drained {
		return p.refusal(node, ErrUnknownNode)
	}
	override.Node, override.Drained = node, false
	p.setOverride(override)
	if n == nil || !n.drained {
		return nil
	}
	now := time.Now()
	n.drained = false
	n.pardon()
	if w := &n.liveness; !w.Up {
		w.Health, w.born = checker.Health{}, now
		w.hasten()
	}
	n.readiness.hasten()
	p.settle(now)
	return nil
}

// Add makes a node a member, or changes the member of that name, until that
// name's settings change. A new address serves once it has passed its probes.
func (p *Pool) Add(s NodeSettings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	s = s.normal()
	p.mu.Lock()
	defer p.mu.Unlock()
	members := *p.members.Load()
	if members[s.Name] == nil && len(members) >= MaxNodes {
		return fmt.Errorf("%w: pool %s has reached the limit of %d nodes", ErrInvalid, p.name, MaxNodes)
	}
	for name, n := range members {
		if name != s.Name && n.Address == s.Address {
			return p.refusal(s.Name, fmt.Errorf("%w by node %s", ErrNodeExists, name))
		}
	}
	override := Override{Node: s.Name, Drained: p.overrides[s.Name].Drained}
	if block := p.block(s.Name); block == nil || *block != s {
		override.Added, override.Configured = &s, block
	}
	p.setOverride(override)
	p.updateMembers(time.Now())
	return nil
}

// Wait returns once a node has passed enough probes, all begun after the call,
// to be ready, whether or not it is drained. With no name it waits for every
// member that is not drained, or for all of them if all are.
func (p *Pool) Wait(ctx context.Context, node string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	since := time.Now()
	p.watchers++
	defer func() { p.watchers-- }()
	p.rescheduleProbes()
	for ctx.Err() == nil {
		n := p.Node(node)
		switch {
		case p.closed || node != "" && n == nil:
			return p.refusal(node, ErrUnknownNode)
		case node != "" && n.passedSince(since), node == "" && p.passedSince(since):
			p.settle(time.Now())
			return nil
		}
		p.sleep(ctx, p.changed.next(), nil)
	}
	return ctx.Err()
}

func (n *Node) passedSince(since time.Time) bool {
	w := &n.readiness
	from := len(w.results) - min(w.probe.Passes, keptProbes)
	return w.Up && from >= 0 && !slices.ContainsFunc(w.results[from:], func(r checker.Result) bool {
		return !r.Outcome.OK() || r.Time.Before(since)
	})
}

func (p *Pool) passedSince(since time.Time) bool {
	someEnabled := slices.ContainsFunc(p.nodes, func(n *Node) bool { return n.tenure == member && !n.drained })
	return len(*p.members.Load()) > 0 && !slices.ContainsFunc(p.nodes, func(n *Node) bool {
		return n.tenure == member && (!n.drained || !someEnabled) && !n.passedSince(since)
	})
}

// block returns the settings' own node of that name, or nil.
func (p *Pool) block(name string) *NodeSettings {
	for _, s := range p.settings.Nodes {
		if s.Name == name {
			return new(s.normal())
		}
	}
	return nil
}

func (p *Pool) inDNS(name string) bool {
	for _, l := range p.lookups {
		if slices.ContainsFunc(l.found, func(s spec) bool { return s.Name == name }) {
			return true
		}
	}
	return false
}

func (p *Pool) refusal(node string, err error) error {
	return fmt.Errorf("%s/%s: %w", p.name, node, err)
}
