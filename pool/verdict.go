package pool

import (
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
)

// Verdict is what a process knows of a node, for its successor. It marshals as JSON.
type Verdict struct {
	Pool string       `json:"pool"`
	Node NodeSettings `json:"node"`
	// Query found the node in DNS, as an address of Host.
	Query string `json:"query,omitempty"`
	Host  string `json:"host,omitempty"`

	Readiness ProbeVerdict    `json:"readiness"`
	Liveness  ProbeVerdict    `json:"liveness"`
	Damper    checker.Damper  `json:"damper"`
	Ejector   checker.Ejector `json:"ejector"`

	State       State        `json:"state"`
	Since       time.Time    `json:"since"`
	Transitions []Transition `json:"transitions,omitempty"`
	Life        Liveness     `json:"life,omitempty"`
	LifeSince   time.Time    `json:"life_since,omitzero"`
}

// ProbeVerdict is the part of a Verdict that one probe accounts for.
type ProbeVerdict struct {
	Health checker.Health `json:"health"`
	// Born is when the start-up grace began.
	Born   time.Time       `json:"born"`
	Latest *checker.Result `json:"latest,omitempty"`
}

func (w *watch) verdict() ProbeVerdict {
	v := ProbeVerdict{Health: w.Health, Born: w.born}
	if len(w.results) > 0 {
		v.Latest = new(w.latest())
	}
	return v
}

func (v ProbeVerdict) watch() watch {
	w := watch{Health: v.Health, born: v.Born}
	if v.Latest != nil {
		w.results, w.last = []checker.Result{*v.Latest}, v.Latest.Time
	}
	return w
}

func (v *Verdict) spec() spec {
	s := spec{NodeSettings: v.Node.normal(), origin: FromConfig, query: v.Query, host: v.Host}
	if v.Query != "" {
		s.origin = FromDNS
	}
	return s
}

// appendVerdicts is called without the lock.
func (p *Pool) appendVerdicts(verdicts []Verdict) []Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.nodes {
		if n.tenure == leaving {
			continue
		}
		verdicts = append(verdicts, Verdict{
			Pool: p.name, Node: n.NodeSettings, Query: n.query, Host: n.host,
			Readiness: n.readiness.verdict(), Liveness: n.liveness.verdict(), Damper: n.damper,
			Ejector: checker.Ejector{Until: n.ejector.Until, Term: n.ejector.Term, Trial: n.ejector.Trial},
			State:   n.state, Since: n.since, Transitions: slices.Clone(n.transitions),
			Life: n.life, LifeSince: n.lifeSince,
		})
	}
	return verdicts
}

// inherit takes over an earlier process's nodes, so that its successor's first
// settings apply just as a reload would.
func (p *Pool) inherit(verdicts []Verdict, now time.Time) {
	for _, v := range verdicts {
		n := p.newNode(v.spec(), now)
		n.readiness, n.liveness = v.Readiness.watch(), v.Liveness.watch()
		n.damper, n.ejector = v.Damper, v.Ejector
		n.state, n.since, n.transitions = v.State, v.Since, v.Transitions
		n.life, n.lifeSince = v.Life, v.LifeSince
		n.drained = p.overrides[n.name].Drained || v.State == Draining || v.State == Drained
		p.nodes = append(p.nodes, n)
	}
}
