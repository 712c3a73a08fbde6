package pool

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

func TestNewNodeServesOnlyOnceItHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		r.probes(checker.Unreachable, 2)
		r.apply(testSettings(2))
		r.pass(100 * ms)
		r.expect("n1", Starting, false)
		r.pass(200 * ms)
		r.expect("n1", Ready, true)
		r.pass(59 * time.Second)
		r.expect("n2", Starting, false)
		r.pass(time.Second)
		r.expect("n2", Unready, false)
		if n := r.node("n2"); n.Reason != "simulated unreachable" || n.Next != "needs 2 more passing probes" || n.Penalty != 0 {
			t.Errorf("%+v", n)
		}
		if r.happened(PoolEmptied)+r.happened(PoolRecovered) > 0 {
			t.Error("starting up was reported as an outage")
		}
	})
}

func TestEveryKindOfFailureCountsAsOne(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		play := func(outcomes ...checker.Outcome) {
			r.instance(1, func(in *instance) {
				in.script = func() (o checker.Outcome) {
					if len(outcomes) > 0 {
						o, outcomes = outcomes[0], outcomes[1:]
					}
					return o
				}
			})
			r.pass(10 * time.Second)
		}
		play(checker.Failed, checker.TimedOut, checker.Passed, checker.Unreachable, checker.Failed)
		play(checker.Skipped, checker.Skipped, checker.Skipped, checker.Skipped)
		if r.entered(Unready) != 0 {
			r.t.Error("it went out without three failures in a row")
		}
		play(checker.Failed, checker.TimedOut, checker.Unreachable)
		if r.entered(Unready) != 1 {
			r.t.Error("three failures did not take it out")
		}
	})
}

func TestDegradedNodeKeepsServing(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.probes(checker.Degraded, 1)
		r.pass(1100 * ms)
		r.expect("n1", Degraded, true)
		r.probes(checker.Passed, 1)
		r.pass(1100 * ms)
		r.expect("n1", Ready, true)
	})
}

func TestRefusedConnectionsHastenProbesWithinTheLimit(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.instance(1, func(in *instance) { in.probed = nil })
		r.answers(Refused, ms, 1)
		r.send(traffic{rate: 200, lasts: 3 * time.Second})
		r.instance(1, func(in *instance) {
			if len(in.probed) < 11 {
				r.t.Errorf("%d probes in 3 s", len(in.probed))
			}
			for i := 1; i < len(in.probed); i++ {
				if gap := in.probed[i].Sub(in.probed[i-1]); gap < 250*ms {
					r.t.Errorf("two probes came %s apart", gap)
				}
			}
		})
	})
}

func TestProbesAreSpreadOverTheInterval(t *testing.T) {
	simulate(t, testSettings(100), func(r *rig) {
		var tenths [10]int
		for i := 1; i <= 100; i++ {
			r.instance(i, func(in *instance) { tenths[in.probed[len(in.probed)-1].Nanosecond()/1e8]++ })
		}
		if slices.Max(tenths[:]) > 35 {
			r.t.Errorf("probes in each tenth of a second: %v", tenths)
		}
	})
}

func TestAlternatingProbeIsHeldOutWithin15Seconds(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.alternate(1)
		r.pass(15 * time.Second)
		r.expect("n1", Damped, false)
		if next := r.node("n1").Next; !strings.HasPrefix(next, "damped, free in ") {
			r.t.Errorf("next: %s", next)
		}
		r.pass(5 * time.Minute)
		if r.entered(Damped) != 1 {
			r.t.Error("it was let back while it flapped")
		}
		r.probes(checker.Passed, 1)
		r.pass(time.Minute)
		r.expect("n1", Ready, true)
	})
}

func TestSlowFlapperIsLetBackAtMostTwice(t *testing.T) {
	for phase := time.Duration(0); phase < time.Second; phase += 100 * ms {
		simulate(t, testSettings(2), func(r *rig) {
			r.pass(phase)
			before := r.entered(Ready)
			for range 15 {
				r.probes(checker.Failed, 1)
				r.pass(4 * time.Second)
				r.probes(checker.Passed, 1)
				r.pass(4 * time.Second)
			}
			if back := r.entered(Ready) - before; back > 2 {
				t.Errorf("it was let back %d times", back)
			}
		})
	}
}

func TestAnHourOfRandomFailuresNeverDamps(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		random := rand.New(rand.NewPCG(7, 8))
		r.instance(1, func(in *instance) {
			in.script = func() checker.Outcome {
				if random.IntN(20) == 0 {
					return checker.Failed
				}
				return checker.Passed
			}
		})
		r.pass(time.Hour)
		if r.entered(Damped) > 0 {
			r.t.Error("it was damped")
		}
	})
}

func TestNeitherAnOutageNorADrainDamps(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.probes(checker.Failed, 1)
		_, err := r.Drain("n2", DrainOptions{})
		r.must(err)
		r.alternate(2)
		r.pass(2 * time.Minute)
		r.probes(checker.Passed, 1, 2)
		r.pass(2 * time.Second)
		r.expect("n1", Ready, true)
		r.expect("n2", Drained, false)
		if penalty := r.node("n2").Penalty; penalty != 0 {
			r.t.Errorf("the drained node has a penalty of %v", penalty)
		}
	})
}

func TestDampingNeverEmptiesAPool(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.alternate(1)
		r.pass(20 * time.Second)
		r.expect("n1", Damped, true)
	})
}

func TestBusyIsNotDead(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		steady := traffic{rate: 30, lasts: 10 * time.Second}
		r.probes(checker.TimedOut, 1, 2, 3)
		r.send(steady)
		if r.entered(Unready)+r.entered(Damped) > 0 || !strings.HasPrefix(r.node("n1").Reason, "busy") {
			r.t.Fatalf("%+v", r.Status().Nodes)
		}
		r.probes(checker.Passed, 2, 3)
		r.send(steady)
		r.expect("n1", Unready, false) // the others can do without it
		r.probes(checker.Failed, 2)
		r.probes(checker.TimedOut, 3)
		r.send(steady)
		r.expect("n2", Unready, false) // it said so itself
		r.expect("n3", Ready, true)
		r.pass(5 * time.Second)
		r.expect("n3", Unready, false) // it no longer answers anything
	})
}

func TestOnlyAnUnresponsiveNodesRequestsAreAbandoned(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		hung, finishing, last := r.startOn("n1"), r.startOn("n2"), r.startOn("n3")
		r.probes(checker.TimedOut, 1)
		r.probes(checker.Unreachable, 2)
		r.pass(10 * time.Second)
		r.probes(checker.TimedOut, 3)
		r.pass(10 * time.Minute)
		if hung.signal() != drain.Abandon || hung.signal() != 0 || finishing.signal() != 0 || last.signal() != 0 {
			r.t.Error("the wrong requests were interrupted")
		}
	})
}

func TestLivenessIsSeparateFromReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testSettings(3)
		s.Liveness = new(checker.DefaultLiveness())
		r := newRig(t, Options{})
		expect := func(want ...Liveness) {
			t.Helper()
			for i, n := range r.Status().Nodes {
				if n.Liveness != want[i] {
					t.Fatalf("%s is %q, want %q", n.Name, n.Liveness, want[i])
				}
			}
		}
		r.instance(1, func(in *instance) { in.live = checker.Failed })
		r.apply(s)
		r.pass(time.Second)
		r.probes(checker.Failed, 2)
		r.instance(3, func(in *instance) { in.live = checker.TimedOut })
		r.pass(50 * time.Second)
		expect(Unproven, Alive, Dead)
		r.pass(10 * time.Second)
		expect(Dead, Alive, Dead)
		r.expect("n1", Ready, true)

		_, err := r.Drain("n1", DrainOptions{})
		r.must(err)
		r.must(r.Enable("n1"))
		expect(Unproven, Alive, Dead)
		r.apply(testSettings(3))
		expect("", "", "")
	})
}

func TestBackupsAndFailingOpen(t *testing.T) {
	s := testSettings(2)
	s.Nodes[1].Backup, s.FailOpen = true, true
	simulate(t, s, func(r *rig) {
		r.expect("n2", Ready, false)
		r.probes(checker.Failed, 1)
		r.pass(2 * time.Second)
		r.expect("n1", Unready, false)
		r.expect("n2", Ready, true)
		r.probes(checker.Failed, 2)
		r.pass(2 * time.Second)
		r.expect("n1", Unready, true)
		if !r.Status().FailingOpen || r.happened(PoolEmptied) != 1 {
			r.t.Error("failing open hid the outage")
		}
		r.probes(checker.Passed, 1, 2)
		r.pass(2 * time.Second)
		r.expect("n1", Ready, true)
		r.expect("n2", Ready, false)
	})
}
