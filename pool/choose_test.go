package pool

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
)

const ms = time.Millisecond

// eachScale runs a test on pools and rates that are small and large.
func eachScale(t *testing.T, test func(r *rig, nodes, rate int)) {
	for _, scale := range [][2]int{{2, 30}, {3, 30}, {50, 30}, {2, 400}, {50, 400}} {
		t.Run(fmt.Sprintf("%d nodes at %d a second", scale[0], scale[1]), func(t *testing.T) {
			t.Parallel()
			simulate(t, testSettings(scale[0]), func(r *rig) { test(r, scale[0], scale[1]) })
		})
	}
}

func (r *rig) expectShares(got tally, tolerance float64, want ...float64) {
	r.t.Helper()
	for i, share := range want {
		if name := fmt.Sprint("n", i+1); math.Abs(got.share(name)-share) > tolerance*share {
			r.t.Errorf("%s got %.3f of the requests, want %.3f: %v", name, got.share(name), share, got.byNode)
		}
	}
}

func TestEqualsShareEvenly(t *testing.T) {
	eachScale(t, func(r *rig, nodes, rate int) {
		got := r.send(traffic{rate: rate, lasts: 15 * time.Second, poisson: true})
		r.expectShares(got, 0.15, 1/float64(nodes), 1/float64(nodes))
	})
}

func TestExpensiveRequestsStarveNoNode(t *testing.T) {
	for _, expensive := range []float64{0.02, 0.2, 0.5} {
		simulate(t, testSettings(3), func(r *rig) {
			random := rand.New(rand.NewPCG(3, 4))
			got := r.send(traffic{rate: 30, lasts: time.Minute, shape: func(_ int, _ *Outcome, latency *time.Duration) {
				if random.Float64() < expensive {
					*latency = 800 * ms
				}
			}})
			r.expectShares(got, 0.2, 1.0/3, 1.0/3, 1.0/3)
		})
	}
}

// Where many requests are expensive, a node now and then draws many in a row.
func TestBadLuckIsSoonForgiven(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		answer := func(name string, took time.Duration) {
			j := r.startOn(name)
			r.pass(took)
			j.Observe(Answered, took, time.Now())
			j.Release()
		}
		for range 50 {
			answer("n2", 20*ms)
			answer("n2", 20*ms)
			answer("n2", 800*ms)
		}
		for range 14 {
			answer("n1", 800*ms)
		}
		got := tally{byNode: map[string]int{}, total: 300}
		for range got.total {
			j := r.start(Want{})
			got.byNode[j.Node().Name()]++
			j.Release()
		}
		if got.share("n1") < 0.02 {
			r.t.Errorf("after 14 expensive requests in a row, the shares are %v", got.byNode)
		}
	})
}

func TestWeights(t *testing.T) {
	for _, balance := range []Balance{Adaptive, RoundRobin, LeastRequests, ConsistentHash} {
		s := testSettings(3)
		s.Balance, s.Nodes[0].Weight, s.Nodes[1].Weight = balance, 6, 3
		simulate(t, s, func(r *rig) {
			got := r.send(traffic{rate: 30, lasts: time.Minute, want: func(i int) Want { return Want{Hash: uint64(i), Hashed: true} }})
			r.expectShares(got, 0.15, 0.6, 0.3, 0.1)
		})
	}
}

func TestSlowNodeGetsLittleUntilItRecovers(t *testing.T) {
	eachScale(t, func(r *rig, nodes, rate int) {
		r.answers(Answered, 220*ms, 1)
		if got := r.send(traffic{rate: rate, lasts: 25 * time.Second}); got.share("n1") > 0.03 {
			r.t.Errorf("the slow node got %.3f of the requests", got.share("n1"))
		}
		r.answers(Answered, 20*ms, 1)
		r.send(traffic{rate: 30, lasts: 12 * time.Second})
		r.expectShares(r.send(traffic{rate: 30, lasts: 20 * time.Second}), 0.1, 1/float64(nodes))
	})
}

func TestHungNodeGetsOneRequest(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.send(traffic{rate: 30, lasts: time.Second})
		r.answers(TimedOut, time.Minute, 1)
		if got := r.send(traffic{rate: 30, lasts: 5 * time.Second}); got.byNode["n1"] != 1 {
			r.t.Errorf("the hung node got %d requests", got.byNode["n1"])
		}
	})
}

func TestFailingFastAttractsNothing(t *testing.T) {
	for _, balance := range []Balance{Adaptive, LeastRequests} {
		s := testSettings(3)
		s.Balance, s.Ejection.Enabled = balance, false
		simulate(t, s, func(r *rig) {
			r.answers(Failed, ms/10, 1)
			if got := r.send(traffic{rate: 500, lasts: 4 * time.Second}); got.share("n1") > 0.1 {
				r.t.Errorf("%s: the failing node got %.3f of the requests", balance, got.share("n1"))
			}
			r.expect("n1", Ready, true)
		})
	}
}

func TestStreamsAndDownloadsAreNotLoad(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.startOn("n1").Stream()
		r.startOn("n1").Stream()
		r.startOn("n1").Observe(Answered, 20*ms, time.Now())
		r.expectShares(r.send(traffic{rate: 30, lasts: 4 * time.Second}), 0, 0.5, 0.5)
		if n := r.node("n1"); n.InFlight != 3 || n.Streams != 2 {
			r.t.Errorf("%d in flight, %d streams", n.InFlight, n.Streams)
		}
	})
}

func TestReturningNodeRampsUp(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.probes(checker.Failed, 1)
		r.pass(3 * time.Second)
		r.probes(checker.Passed, 1)
		r.must(r.Wait(r.t.Context(), "n1"))
		if got := r.send(traffic{rate: 100, lasts: 2 * time.Second}).share("n1"); got == 0 || got > 0.15 {
			r.t.Errorf("it got %.3f of the requests at first", got)
		}
		r.pass(8 * time.Second)
		r.expectShares(r.send(traffic{rate: 30, lasts: 4 * time.Second}), 0.05, 0.5, 0.5)
	})
}

func TestRoundRobinGoesInOrderWhateverTheLoad(t *testing.T) {
	s := testSettings(3)
	s.Balance = RoundRobin
	simulate(t, s, func(r *rig) {
		r.startOn("n2")
		for i := range 9 {
			if got, want := r.start(Want{}).Node().Name(), s.Nodes[i%3].Name; got != want {
				r.t.Fatalf("request %d went to %s, want %s", i, got, want)
			}
		}
	})
}

func TestLeastRequestsLevelsTheNodes(t *testing.T) {
	s := testSettings(3)
	s.Balance = LeastRequests
	simulate(t, s, func(r *rig) {
		for range 4 {
			r.startOn("n1")
		}
		for range 8 {
			if r.start(Want{}).Node().Name() == "n1" {
				r.t.Fatal("the busiest node was chosen")
			}
		}
	})
}

func TestHashMovesOnlyTheKeysOfANodeThatLeft(t *testing.T) {
	s := testSettings(5)
	s.Balance = ConsistentHash
	simulate(t, s, func(r *rig) {
		owner := func(key int, avoid ...*Node) string {
			j := r.start(Want{Hash: uint64(key), Hashed: true, Avoid: avoid})
			defer j.Release()
			return j.Node().Name()
		}
		var before, fallback [1000]string
		for key := range before {
			before[key], fallback[key] = owner(key), owner(key, r.Node("n3"))
		}
		_, err := r.Drain("n3", DrainOptions{})
		r.must(err)
		for key, was := range before {
			if now := owner(key); now == "n3" || was != "n3" && now != was || now != fallback[key] {
				r.t.Fatalf("key %d went from %s to %s, and its retry to %s", key, was, now, fallback[key])
			}
		}
		r.must(r.Enable("n3"))
		for key, was := range before {
			if owner(key) != was {
				r.t.Fatalf("key %d did not return to %s", key, was)
			}
		}
	})
}

func TestTriedNodesAreNeverChosenAgain(t *testing.T) {
	for _, balance := range []Balance{Adaptive, RoundRobin, LeastRequests, ConsistentHash} {
		s := testSettings(20)
		s.Balance, s.Nodes[0].Weight = balance, MaxWeight
		simulate(t, s, func(r *rig) {
			want, seen := Want{Prefer: r.Node("n2"), Hash: 7, Hashed: true}, map[*Node]bool{}
			for range 20 {
				n := r.start(want).Node()
				want.Avoid, seen[n] = append(want.Avoid, n), true
			}
			j, asked := newJob(), time.Now()
			err := r.Await(r.t.Context(), &j.Lease, want, j)
			if len(seen) != 20 || !errors.Is(err, ErrNoNode) || time.Since(asked) > 0 {
				r.t.Errorf("%s: %d nodes were tried, then %v after %s", balance, len(seen), err, time.Since(asked))
			}
		})
	}
}

func TestARequestAllocatesNothing(t *testing.T) {
	for _, balance := range []Balance{Adaptive, RoundRobin, LeastRequests, ConsistentHash} {
		s := testSettings(20)
		s.Balance = balance
		simulate(t, s, func(r *rig) {
			j, now := newJob(), time.Now()
			if allocs := testing.AllocsPerRun(1000, func() {
				r.must(r.Acquire(&j.Lease, Want{Hash: 1, Hashed: true}, j, now))
				j.Observe(Answered, ms, now)
				j.Release()
			}); allocs != 0 {
				t.Errorf("%s: %v allocations", balance, allocs)
			}
		})
	}
}
