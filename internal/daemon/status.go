package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

// Status implements admin.Daemon.
func (d *daemon) Status(ctx context.Context) *api.Status {
	if fromSuccessor(ctx) {
		return d.remainingWork()
	}
	v := d.newView(ctx)
	status := &api.Status{
		Version: d.Version, PID: os.Getpid(), Started: d.started, Config: v.config.Path,
		Listeners: d.listeners(v.shown), Connections: d.proxy.Connections(), LastReload: v.lastReload,
		Pools: []api.Pool{}, Monitors: d.monitors.Status(), Warnings: d.warnings(v.shown),
	}
	for _, p := range d.pools.Pools() {
		status.Pools = append(status.Pools, v.pool(p))
	}
	for _, c := range d.certs.Status() {
		status.Certificates = append(status.Certificates, api.Certificate{
			Names: c.Names, Source: cmp.Or(c.File, "acme"), Issuer: c.Issuer, Expires: c.NotAfter, Error: c.Error,
		})
	}
	for _, w := range v.elders {
		old := api.OldProcess{PID: w.pid, Version: "unknown", Since: w.since}
		if w.status != nil {
			old.Version, old.Connections = w.status.Version, w.status.Connections
		} else {
			status.Warnings = append(status.Warnings, fmt.Sprintf("old process %d does not answer, so its requests are not counted", w.pid))
		}
		status.OldProcesses = append(status.OldProcesses, old)
	}
	return status
}

// remainingWork is the status that a successor needs: only the busy nodes, and
// only the sockets that it cannot use yet.
func (d *daemon) remainingWork() *api.Status {
	status := &api.Status{Version: d.Version, PID: os.Getpid(), Started: d.started, Connections: d.proxy.Connections()}
	if d.quicSockets.Load() > 0 {
		status.Listeners = []api.Listener{{Kind: api.ListenQUIC, Address: "in use"}}
	}
	for _, p := range d.allPools() {
		busy := api.Pool{Name: p.Name()}
		for _, n := range p.Status().Nodes {
			if n.InFlight > 0 {
				busy.Nodes = append(busy.Nodes, api.Node{
					Name: n.Name, Address: n.Address, State: api.State(n.State), InFlight: n.InFlight, Streams: n.Streams,
				})
			}
		}
		status.Pools = append(status.Pools, busy)
	}
	return status
}

// allPools includes those that a reload dropped and that are still draining.
func (d *daemon) allPools() []*pool.Pool { return slices.Concat(d.pools.Pools(), d.pools.Leaving()) }

func (d *daemon) listeners(s shown) []api.Listener {
	var all []api.Listener
	for _, socket := range s.sockets {
		all = append(all, api.Listener{Kind: socket.Kind, Address: socket.Addr().String()})
	}
	return append(all, api.Listener{Kind: api.ListenAdminSocket, Address: d.adminSocket.Address})
}

// Pool implements admin.Daemon.
func (d *daemon) Pool(ctx context.Context, name string) (*api.Pool, error) {
	p, err := d.findPool(name)
	if err != nil {
		return nil, err
	}
	return new(d.newView(ctx).pool(p)), nil
}

// Node implements admin.Daemon.
func (d *daemon) Node(ctx context.Context, poolName, node string) (*api.NodeDetail, error) {
	p, err := d.findPool(poolName)
	if err != nil {
		return nil, err
	}
	v := d.newView(ctx)
	h, err := p.History(node)
	if err != nil {
		return nil, explain(p, node, err)
	}
	detail := &api.NodeDetail{
		Node: v.node(poolName, &h.NodeStatus), Pool: poolName, Next: h.Next, Hint: h.Hint,
		Probes: []api.Probe{}, Transitions: []api.Transition{},
	}
	for _, dep := range h.Failing {
		detail.Dependencies = append(detail.Dependencies, strings.TrimSuffix(dep.Name+" is "+dep.Status+": "+dep.Detail, ": "))
	}
	for _, r := range h.Probes {
		if r.Outcome != checker.Skipped {
			detail.Probes = append(detail.Probes, api.Probe{
				Time: r.Time, Result: probeResult(r.Outcome), Latency: api.Seconds(r.Latency), Cause: r.Cause,
			})
		}
	}
	for _, t := range h.Transitions {
		detail.Transitions = append(detail.Transitions, api.Transition{
			Time: t.Time, From: api.State(t.From), To: api.State(t.To), Reason: t.Reason,
		})
	}
	return detail, nil
}

// view is what the daemon adds to a pool's account of itself.
type view struct {
	shown
	rolls  map[string]rollClaim
	elders []work
	// elsewhere is the work of old processes, by POOL/NODE. It is added once, even
	// if a node that is leaving has the same name.
	elsewhere map[string]struct{ inFlight, streams int }
}

func (d *daemon) newView(ctx context.Context) *view {
	v := &view{
		shown: d.current(), rolls: d.rolls.claims(), elders: d.elders.survey(ctx),
		elsewhere: map[string]struct{ inFlight, streams int }{},
	}
	for _, w := range v.elders {
		if w.status == nil {
			continue
		}
		for _, p := range w.status.Pools {
			for _, n := range p.Nodes {
				sum := v.elsewhere[nodeKey(p.Name, n.Name)]
				sum.inFlight += n.InFlight
				sum.streams += n.Streams
				v.elsewhere[nodeKey(p.Name, n.Name)] = sum
			}
		}
	}
	return v
}

func (v *view) pool(p *pool.Pool) api.Pool {
	s := p.Status()
	out := api.Pool{
		Name: s.Name, Check: s.Check.String(), Serving: s.Serving, Held: s.Held, Queued: s.Queued,
		DrainTimeout: api.Seconds(s.DrainTimeout), Nodes: make([]api.Node, len(s.Nodes)),
	}
	if claim, found := v.rolls[s.Name]; found {
		out.Roll = &claim.Roll
	}
	for i := range s.Nodes {
		out.Nodes[i] = v.node(s.Name, &s.Nodes[i])
	}
	if s.FailingOpen {
		out.Notes = append(out.Notes, "no node passes, so requests go to failing ones")
	}
	if s.LookupError != "" {
		out.Notes = append(out.Notes, "keeping the last nodes that DNS gave: "+s.LookupError)
	}
	if len(s.Removed) > 0 {
		out.Notes = append(out.Notes, "removed by command, though still in the config: "+list(s.Removed, ", "))
	}
	return out
}

var livenessStates = map[pool.Liveness]api.LivenessState{
	pool.Unproven: api.LivenessUnknown, pool.Alive: api.Alive, pool.Dead: api.Dead,
}

func (v *view) node(poolName string, n *pool.NodeStatus) api.Node {
	key := nodeKey(poolName, n.Name)
	elsewhere := v.elsewhere[key]
	delete(v.elsewhere, key)
	out := api.Node{
		Name: n.Name, Address: n.Address, State: api.State(n.State), Reason: n.Reason, Since: n.Since,
		InFlight: n.InFlight + elsewhere.inFlight, Streams: n.Streams + elsewhere.streams,
		Serving: n.Serving, Weight: max(n.Weight, 1), Backup: n.Backup, Origin: api.Origin(n.Origin), Leaving: n.Leaving,
		Latency: api.Seconds(n.Latency), ProbeLatency: api.Seconds(n.ProbeLatency), Counts: api.NodeCounts(n.Counts),
		DrainedBy: v.drainedBy[key], DrainDeadline: n.DrainDeadline,
	}
	if out.State == api.Drained && out.InFlight > 0 {
		out.State, out.Reason = api.Draining, "an old process still has requests on it"
	}
	letters := make([]byte, 0, len(n.Recent))
	for _, outcome := range n.Recent {
		if outcome != checker.Skipped {
			letters = append(letters, probeResult(outcome)[0])
		}
	}
	out.RecentProbes = string(letters)
	if n.Liveness != "" {
		out.Liveness = &api.Liveness{State: livenessStates[n.Liveness], Reason: n.LivenessReason, Since: n.LivenessSince}
	}
	return out
}

func probeResult(outcome checker.Outcome) string {
	switch outcome {
	case checker.Passed:
		return "pass"
	case checker.Degraded:
		return "degraded"
	}
	return "fail"
}
