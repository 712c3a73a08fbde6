package pool

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

// trouble leaves n1 unready, n2 damped, n3 ejected and n4 drained.
func (r *rig) trouble() {
	r.probes(checker.Failed, 1)
	r.alternate(2)
	r.pass(15 * time.Second)
	r.drain("n4", DrainOptions{})
	r.answers(Failed, ms, 3)
	r.send(traffic{rate: 30, lasts: 3 * time.Second})
}

func (r *rig) expectTrouble() {
	r.t.Helper()
	for i, state := range []State{Unready, Damped, Ejected, Drained, Ready} {
		r.expect(r.settings.Nodes[i].Name, state, state == Ready)
	}
}

// successor starts a new set from what this one would hand over.
func (r *rig) successor(s Settings, withVerdicts bool) *rig {
	text, err := json.Marshal(struct {
		Overrides []Override
		Verdicts  []Verdict
	}{r.set.Overrides(), r.set.Verdicts()})
	r.must(err)
	var o Options
	r.must(json.Unmarshal(text, &o))
	if !withVerdicts {
		o.Verdicts = nil
	}
	next := newRig(r.t, o)
	next.apply(s)
	return next
}

func TestReloadAndUpgradeKeepEveryVerdict(t *testing.T) {
	simulate(t, testSettings(5), func(r *rig) {
		r.trouble()
		before := r.node("n1")
		s := testSettings(5)
		s.Hold, s.Readiness.Path = time.Minute, "/other"
		r.apply(s)
		r.expectTrouble()
		next := r.successor(s, true)
		next.expectTrouble()
		if after := next.node("n1"); !after.Since.Equal(before.Since) || after.Reason != before.Reason || next.happened(NodeChanged) > 0 {
			r.t.Errorf("%+v became %+v", before, after)
		}
	})
}

func TestBadSettingsChangeNothing(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		bad := Defaults("other")
		bad.Nodes = []NodeSettings{{Name: "a", Address: "nowhere"}}
		if err := r.set.Apply([]Settings{testSettings(1), bad}); err == nil || len(r.set.Pools()) != 1 {
			r.t.Fatalf("got %v", err)
		}
		r.expect("n2", Ready, true)
	})
}

func TestReplacedNodesServeUntilANewOneIsReady(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		stream := r.startOn("n1")
		stream.Stream()
		s := testSettings(2)
		s.Nodes[0].Address, s.Nodes[1].Address = address(3), address(4)
		r.probes(checker.Unreachable, 3, 4)
		r.apply(s)
		got, old := r.send(traffic{rate: 1, lasts: 2 * time.Minute}), r.Status().Nodes[2]
		if got.shed > 0 || stream.signal() != 0 || !old.Leaving || old.Reason != "passing; replaced, and serving until another node is ready" {
			r.t.Fatalf("%d shed; %+v", got.shed, old)
		}
		r.probes(checker.Passed, 4)
		r.pass(time.Hour)
		if nodes := r.Status().Nodes; len(nodes) != 3 || nodes[2].State != Draining || stream.signal() != drain.Move || stream.signal() != 0 {
			r.t.Fatalf("%+v", nodes)
		}
		// A drain of the name also waits for what its predecessor has.
		time.AfterFunc(time.Second, stream.Release)
		r.expectReport(r.drain("n1", DrainOptions{}), time.Second, drain.Report{InFlight: 1})
		if len(r.Status().Nodes) != 2 || r.happened(NodeLeft) != 2 {
			r.t.Errorf("%+v", r.Status().Nodes)
		}
	})
}

func TestReplacedNodesKeepTheProbeThatTheyPass(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		old, s := r.Node("n1"), testSettings(1)
		s.Nodes[0].Address, s.Readiness.Port = address(2), 9000
		r.probes(checker.Unreachable, 2)
		r.apply(s)
		r.mu.Lock()
		defer r.mu.Unlock()
		if was, is := old.readiness.probe.Port, r.Node("n1").readiness.probe.Port; was != 0 || is != 9000 {
			r.t.Errorf("the old node is probed on port %d and the new one on %d", was, is)
		}
	})
}

func TestNodeThatHangsWhileLeavingHasItsRequestsAbandoned(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		request := r.startOn("n2")
		r.probes(checker.TimedOut, 2)
		r.apply(testSettings(1))
		r.pass(5 * time.Second)
		if request.signal() != drain.Abandon {
			r.t.Error("the request was left to time out")
		}
		request.Release()
		r.pass(0)
		r.instance(2, func(in *instance) { in.probed = nil })
		r.pass(time.Minute)
		if len(r.instances[address(2)].probed) > 0 {
			r.t.Error("its probes outlived it")
		}
	})
}

func TestRestartWithAChangedAddress(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.must(r.Add(NodeSettings{Name: "n1", Address: address(8)}))
		r.drain("n2", DrainOptions{})
		s := testSettings(3)
		s.Nodes[0].Address, s.Nodes[1].Address = address(5), address(6)
		next := r.successor(s, false)
		if n := next.node("n1"); n.Address != address(5) || n.State != Starting {
			r.t.Errorf("%+v", n)
		}
		next.pass(time.Minute)
		next.expect("n2", Drained, false)
	})
}

func TestPoolsJudgeTheSameAddressSeparately(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		other := testSettings(2)
		other.Name, other.Readiness.Fails = "other", 100
		r.must(r.set.Apply([]Settings{testSettings(2), other}))
		r.pass(time.Second)
		r.probes(checker.Failed, 1)
		r.pass(5 * time.Second)
		if r.Node("n1").Serving() || !r.set.Pool("other").Node("n1").Serving() {
			r.t.Error("the verdicts are shared")
		}
	})
}

func TestDroppedPoolFinishesItsWork(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		stream := r.startOn("n1")
		stream.Stream()
		r.must(r.set.Apply(nil))
		straggler := r.start(Want{})
		r.instance(1, func(in *instance) { in.probed = nil })
		r.pass(time.Hour)
		if stream.signal() != drain.Move || straggler.signal() != 0 || len(r.set.Leaving()) != 1 {
			r.t.Fatal("it did not drain")
		}
		stream.Release()
		straggler.Release()
		r.pass(0)
		if len(r.set.retired) > 0 || len(r.instances[address(1)].probed) > 0 {
			r.t.Error("it lingers")
		}
	})
}

// Whatever happens in whatever order, nothing serves that must not, something
// serves if anything can, and no request is lost count of.
func TestInvariantsUnderRandomOperations(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			r := newRig(rt, Options{})
			r.apply(testSettings(3))
			m := model{rig: r}
			rt.Repeat(m.actions())
		})
	})
}

type model struct {
	*rig
	jobs []*job
}

type deaf struct{}

func (deaf) Interrupt(drain.Signal) {}

func (m *model) actions() map[string]func(*rapid.T) {
	index := rapid.IntRange(1, 4)
	name := rapid.SampledFrom([]string{"n1", "n2", "n3", "n4"})
	return map[string]func(*rapid.T){
		"":     m.checkInvariants,
		"wait": func(t *rapid.T) { m.pass(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * ms) },
		"probe": func(t *rapid.T) {
			m.probes(checker.Outcome(rapid.IntRange(0, 5).Draw(t, "outcome")), index.Draw(t, "instance"))
		},
		"drain": func(t *rapid.T) {
			_, _ = m.Drain(name.Draw(t, "node"), DrainOptions{Force: true, Timeout: time.Second})
		},
		"remove": func(t *rapid.T) { _, _ = m.Remove(name.Draw(t, "node"), DrainOptions{}) },
		"enable": func(t *rapid.T) { _ = m.Enable(name.Draw(t, "node")) },
		"add": func(t *rapid.T) {
			_ = m.Add(NodeSettings{Name: name.Draw(t, "node"), Address: address(index.Draw(t, "instance"))})
		},
		"reload": func(t *rapid.T) {
			s := testSettings(index.Draw(t, "nodes"))
			s.Balance, s.Nodes[0].Address = Balance(index.Draw(t, "balance")-1), address(index.Draw(t, "instance"))
			m.apply(s)
		},
		"start": func(t *rapid.T) {
			if j := newJob(); m.Acquire(&j.Lease, Want{Hash: uint64(len(m.jobs)), Hashed: true}, deaf{}, time.Now()) == nil {
				if m.jobs = append(m.jobs, j); !j.Node().Serving() {
					t.Fatal("a node was chosen that does not serve")
				}
			}
		},
		"finish": func(t *rapid.T) {
			if len(m.jobs) > 0 {
				m.jobs[0].Observe(Outcome(rapid.IntRange(0, 4).Draw(t, "outcome")), ms, time.Now())
				m.jobs[0].Release()
				m.jobs = m.jobs[1:]
			}
		},
	}
}

func (m *model) checkInvariants(t *rapid.T) {
	m.pass(0)
	status, inFlight, serving := m.Status(), 0, 0
	for _, n := range status.Nodes {
		inFlight += n.InFlight
		passing := slices.Contains([]State{Ready, Degraded, Damped, Ejected}, n.State)
		drained := slices.ContainsFunc(m.set.Overrides(), func(o Override) bool { return o.Node == n.Name && o.Drained })
		if n.Serving && (!passing || drained) || passing && status.Serving == 0 {
			t.Fatalf("%+v, with %d serving", n, status.Serving)
		}
		if n.Serving {
			serving++
		}
	}
	if inFlight != len(m.jobs) || serving != status.Serving {
		t.Fatalf("%d in flight of %d; %d serving of %d", inFlight, len(m.jobs), serving, status.Serving)
	}
}
