// Package roll restarts a pool's nodes one at a time without losing a request.
// It runs in the caller's process, with the caller's rights, and drives the
// daemon through the admin API.
package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/shell"
)

// DefaultTimeout bounds each step but the drain, when Options does not.
const DefaultTimeout = 2 * time.Minute

// author marks the drains that rolls make, so that the next roll can tell a node
// that one left out from a node that the operator wants out.
const author = "roll"

// Options describes a roll.
type Options struct {
	Pool string
	// Exec restarts a node. Smoke and Rollback may be empty.
	Exec, Smoke, Rollback shell.Template
	// From names the node to start at. Those before it are left alone.
	From string
	// Timeout bounds each step. Zero is the pool's drain_timeout for the drain,
	// and DefaultTimeout for the others.
	Timeout time.Duration
	// Force allows a pool of one and a pool with only a TCP check, and cuts
	// what outlasts a drain.
	Force bool

	Run shell.Runner
	// Progress is told of each step as it starts, and of a drain as it goes on.
	Progress func(Progress)
}

func (o Options) stepTimeout() time.Duration { return cmp.Or(o.Timeout, DefaultTimeout) }

// Outcome is what a roll did to a node.
type Outcome string

// The outcomes.
const (
	// Pending nodes have not been restarted.
	Pending Outcome = "pending"
	// Skipped nodes are not part of the roll.
	Skipped Outcome = "skipped"
	// Rolled nodes were restarted and are back.
	Rolled Outcome = "rolled"
	// RolledBack nodes failed, and are back after the rollback command.
	RolledBack Outcome = "rolled_back"
	// Failed nodes are out of service.
	Failed Outcome = "failed"
)

// Node is one node's part in a roll.
type Node struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// State is empty if the daemon could not be asked when the roll ended.
	State    api.State     `json:"state,omitempty"`
	Exec     shell.Command `json:"exec,omitzero"`
	Smoke    shell.Command `json:"smoke,omitzero"`
	Rollback shell.Command `json:"rollback,omitzero"`
}

// Report is a roll's plan and, once it has run, where things stand.
type Report struct {
	Pool string `json:"pool"`
	// Nodes are in the order in which they are rolled.
	Nodes []Node `json:"nodes"`
	// Cut counts the requests that forced drains ended.
	Cut int `json:"cut"`
	// Error says why the roll stopped, and Resume at which node to take it up.
	Error  string      `json:"error,omitempty"`
	Resume string      `json:"resume_from,omitempty"`
	Took   api.Seconds `json:"took_seconds"`
}

// Count returns how many nodes have the outcome.
func (r *Report) Count(outcome Outcome) int {
	count := 0
	for _, node := range r.Nodes {
		if node.Outcome == outcome {
			count++
		}
	}
	return count
}

// Plan returns what a roll of the pool would do, or why it is refused. It
// fills in every command, so that none turns out to be unusable half way.
func Plan(pool *api.Pool, o Options) (*Report, error) {
	nodes := members(pool)
	if err := vet(pool, nodes, o); err != nil {
		return nil, err
	}
	first := 0
	if o.From != "" {
		if first = slices.IndexFunc(nodes, func(n api.Node) bool { return n.Name == o.From }); first < 0 {
			return nil, fmt.Errorf("pool %q has no node %q to start from; `hlb status` lists them", pool.Name, o.From)
		}
	}
	report := &Report{Pool: pool.Name}
	for _, node := range nodes[:first] {
		report.Nodes = append(report.Nodes, Node{Name: node.Name, State: node.State, Outcome: Skipped, Detail: "comes before " + o.From})
	}
	for _, node := range order(pool, nodes[first:]) {
		planned, err := planNode(pool.Name, node, o)
		if err != nil {
			return nil, err
		}
		report.Nodes = append(report.Nodes, planned)
	}
	if report.Count(Pending) == 0 {
		return nil, fmt.Errorf("pool %q has no node to roll: a drained node is left alone until `hlb enable`", pool.Name)
	}
	return report, nil
}

func members(pool *api.Pool) []api.Node {
	return slices.DeleteFunc(slices.Clone(pool.Nodes), func(n api.Node) bool { return n.Leaving })
}

func vet(pool *api.Pool, nodes []api.Node, o Options) error {
	switch {
	case o.Force:
		return nil
	case len(nodes) == 1:
		return fmt.Errorf("pool %q has one node, so nothing can serve while it restarts; "+
			"add a node, or use --force, and requests will be held until it is back", pool.Name)
	case pool.Check == "tcp" && o.Smoke == "":
		return fmt.Errorf("pool %q has only a TCP check, which a dead application can pass (Docker's port proxy accepts for it); "+
			"give the pool a readiness path, or use --smoke or --force", pool.Name)
	}
	return nil
}

// order keeps the file's order, but for two cases that would waste capacity or
// strand the roll: a node that an earlier roll left out goes first, and the
// only serving node goes last.
func order(pool *api.Pool, nodes []api.Node) []api.Node {
	rank := func(n api.Node) int {
		switch {
		case n.DrainedBy == author:
			return -1
		case n.Serving && pool.Serving == 1:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b api.Node) int { return rank(a) - rank(b) })
}

func planNode(pool string, node api.Node, o Options) (Node, error) {
	planned := Node{Name: node.Name, State: node.State, Outcome: Pending}
	if drainedByOperator(node) {
		planned.skipDrained()
		return planned, nil
	}
	target := shell.Node{Pool: pool, Name: node.Name, Address: node.Address}
	var errs [3]error
	planned.Exec, errs[0] = o.Exec.For(target)
	planned.Smoke, errs[1] = o.Smoke.For(target)
	planned.Rollback, errs[2] = o.Rollback.For(target)
	return planned, cmp.Or(errs[:]...)
}

func drainedByOperator(node api.Node) bool {
	return (node.State == api.Draining || node.State == api.Drained) && node.DrainedBy != author
}

func (n *Node) skipDrained() { n.Outcome, n.Detail = Skipped, "drained by the operator" }
