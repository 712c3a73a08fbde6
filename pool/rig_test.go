package pool

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

// rig runs a real pool on a fake clock, against simulated instances.
type rig struct {
	*Pool
	t        tb
	settings Settings

	lock      sync.Mutex
	instances map[string]*instance // by address
	events    []Event
}

// tb is what testing.T and rapid.T have in common.
type tb interface {
	rapid.TB
	Cleanup(func())
	Context() context.Context
}

// instance is how a simulated application behaves, and what it has seen.
type instance struct {
	probe, live checker.Outcome
	script      func() checker.Outcome // replaces probe
	probed      []time.Time

	latency time.Duration
	outcome Outcome
}

func address(i int) string { return fmt.Sprintf("127.0.0.1:%d", 1000+i) }

func testSettings(nodes int) Settings {
	s := Defaults("api")
	for i := 1; i <= nodes; i++ {
		s.Nodes = append(s.Nodes, NodeSettings{Name: fmt.Sprint("n", i), Address: address(i)})
	}
	return s
}

// simulate runs a test on a pool whose nodes have been ready for a while.
func simulate(t *testing.T, s Settings, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		r.apply(s)
		r.pass(5 * time.Second)
		test(r)
	})
}

func newRig(t tb, o Options) *rig {
	r := &rig{t: t, instances: map[string]*instance{}}
	o.OnEvent = func(e Event) {
		r.lock.Lock()
		defer r.lock.Unlock()
		r.events = append(r.events, e)
	}
	set := NewSet(o)
	set.check, set.seed = r.check, 1
	r.Pool = newPool(set, "")
	t.Cleanup(set.Close)
	return r
}

func (r *rig) apply(s Settings) {
	r.t.Helper()
	r.must(r.set.Apply([]Settings{s}))
	r.settings, r.Pool = s, r.set.Pool(s.Name)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) check(ctx context.Context, prober *checker.Prober, n *Node) checker.Result {
	n.pool.mu.Lock()
	isLiveness, timeout := prober == n.liveness.prober, n.readiness.probe.Timeout
	n.pool.mu.Unlock()
	result := checker.Result{Time: time.Now(), Latency: time.Millisecond}
	r.at(n.target.Address, func(in *instance) {
		switch {
		case isLiveness:
			result.Outcome = in.live
			return
		case in.script != nil:
			result.Outcome = in.script()
		default:
			result.Outcome = in.probe
		}
		in.probed = append(in.probed, result.Time)
	})
	if result.Outcome != checker.Passed {
		result.Cause = "simulated " + result.Outcome.String()
	}
	if result.Outcome == checker.TimedOut {
		result.Latency = timeout
	}
	select {
	case <-time.After(result.Latency):
	case <-ctx.Done():
	}
	return result
}

func (r *rig) at(address string, f func(*instance)) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.instances[address] == nil {
		r.instances[address] = &instance{latency: 20 * time.Millisecond}
	}
	f(r.instances[address])
}

func (r *rig) instance(i int, f func(*instance)) { r.at(address(i), f) }

func (r *rig) probes(o checker.Outcome, instances ...int) {
	for _, i := range instances {
		r.instance(i, func(in *instance) { in.probe, in.script = o, nil })
	}
}

func (r *rig) answers(o Outcome, latency time.Duration, instances ...int) {
	for _, i := range instances {
		r.instance(i, func(in *instance) { in.outcome, in.latency = o, latency })
	}
}

func (r *rig) alternate(i int) {
	next := checker.Passed
	r.instance(i, func(in *instance) {
		in.script = func() checker.Outcome {
			next = checker.Passed + checker.Failed - next
			return next
		}
	})
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) node(name string) NodeStatus {
	r.t.Helper()
	h, err := r.History(name)
	r.must(err)
	return h.NodeStatus
}

func (r *rig) expect(name string, state State, serving bool) {
	r.t.Helper()
	synctest.Wait()
	if n := r.node(name); n.State != state || n.Serving != serving {
		r.t.Fatalf("%s is %s (%s), serving %t; want %s, serving %t", name, n.State, n.Reason, n.Serving, state, serving)
	}
}

func (r *rig) count(match func(Event) bool) int {
	synctest.Wait()
	r.lock.Lock()
	defer r.lock.Unlock()
	return len(slices.DeleteFunc(slices.Clone(r.events), func(e Event) bool { return !match(e) }))
}

func (r *rig) entered(state State) int {
	return r.count(func(e Event) bool { return e.Kind == NodeChanged && e.To == state })
}

func (r *rig) happened(kind EventKind) int {
	return r.count(func(e Event) bool { return e.Kind == kind })
}

// job is a request in flight that notes its signals.
type job struct {
	Lease
	signals chan drain.Signal
}

func newJob() *job { return &job{signals: make(chan drain.Signal, 3)} }

func (j *job) Interrupt(s drain.Signal) { j.signals <- s }

func (j *job) signal() drain.Signal {
	synctest.Wait()
	select {
	case s := <-j.signals:
		return s
	default:
		return 0
	}
}

func (r *rig) start(w Want) *job {
	r.t.Helper()
	j := newJob()
	r.must(r.Acquire(&j.Lease, w, j, time.Now()))
	return j
}

func (r *rig) startOn(name string) *job {
	r.t.Helper()
	j := r.start(Want{Prefer: r.Node(name)})
	if got := j.Node().Name(); got != name {
		r.t.Fatalf("the request went to %s, not %s", got, name)
	}
	return j
}

// traffic describes open-loop requests. Each takes what its instance says,
// unless shape says otherwise.
type traffic struct {
	rate    int
	lasts   time.Duration
	poisson bool
	want    func(i int) Want
	shape   func(i int, o *Outcome, latency *time.Duration)
}

type tally struct {
	byNode              map[string]int
	total, failed, shed int
	waits               []time.Duration
}

func (t tally) share(name string) float64 { return float64(t.byNode[name]) / float64(t.total) }

func (r *rig) send(tr traffic) tally {
	result := tally{byNode: map[string]int{}, total: int(tr.lasts.Seconds() * float64(tr.rate))}
	random := rand.New(rand.NewPCG(1, 2))
	var requests sync.WaitGroup
	for i := range result.total {
		requests.Go(func() { r.serve(i, tr, &result) })
		gap := float64(time.Second) / float64(tr.rate)
		if tr.poisson {
			gap *= random.ExpFloat64()
		}
		time.Sleep(time.Duration(gap))
	}
	requests.Wait()
	return result
}

func (r *rig) serve(i int, tr traffic, result *tally) {
	var want Want
	if tr.want != nil {
		want = tr.want(i)
	}
	j, arrived := newJob(), time.Now()
	if r.Acquire(&j.Lease, want, j, arrived) != nil && r.Await(r.t.Context(), &j.Lease, want, j) != nil {
		r.lock.Lock()
		defer r.lock.Unlock()
		result.shed++
		return
	}
	defer j.Release()
	var outcome Outcome
	var latency time.Duration
	r.at(j.Node().target.Address, func(in *instance) {
		outcome, latency = in.outcome, in.latency
		if tr.shape != nil {
			tr.shape(i, &outcome, &latency)
		}
		result.byNode[j.Node().Name()]++
		result.waits = append(result.waits, time.Since(arrived))
		if outcome != Answered {
			result.failed++
		}
	})
	time.Sleep(latency)
	j.Observe(outcome, latency, time.Now())
}
