package pool

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
)

func TestNodeThatPassesProbesButFailsRequestsIsEjected(t *testing.T) {
	eachScale(t, func(r *rig, _, rate int) {
		r.send(traffic{rate: rate, lasts: 2 * time.Second})
		r.answers(Failed, ms, 1)
		if got := r.send(traffic{rate: rate, lasts: 25 * time.Second}); got.failed > 5 {
			r.t.Errorf("%d requests failed", got.failed)
		}
		if rate > 30 || len(r.settings.Nodes) < 50 {
			r.expect("n1", Ejected, false)
		}
	})
}

func TestEjectionGrowsAndEndsWithATrial(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.answers(Failed, ms, 1)
		r.send(traffic{rate: 30, lasts: 50 * time.Second})
		if next := r.node("n1").Next; !strings.HasPrefix(next, "ejected, tried again in 2") {
			r.t.Errorf("next: %s", next)
		}
		r.answers(Answered, 20*ms, 1)
		r.send(traffic{rate: 30, lasts: 40 * time.Second})
		h, _ := r.History("n1")
		var terms []time.Duration
		for _, t := range h.Transitions {
			if t.From == Ejected {
				terms = append(terms, t.Lasted)
			}
		}
		if !slices.Equal(terms, []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second}) {
			r.t.Errorf("it was ejected for %v", terms)
		}
		r.expectShares(r.send(traffic{rate: 30, lasts: 5 * time.Second}), 0.05, 1.0/3)
	})
}

func TestNodeThatFailsOnlyItsWritesIsEjected(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.answers(Answered, 21*ms, 1)
		r.send(traffic{rate: 30, lasts: 20 * time.Second, shape: func(i int, o *Outcome, latency *time.Duration) {
			if *latency == 21*ms && i%5 == 0 {
				*o = Failed
			}
		}})
		if r.entered(Ejected) == 0 {
			r.t.Error("it was never ejected")
		}
	})
}

func TestTwoBrokenNodesDoNotShieldEachOther(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.send(traffic{rate: 30, lasts: 2 * time.Second})
		r.answers(Failed, ms, 1, 2)
		got := r.send(traffic{rate: 30, lasts: 25 * time.Second})
		if r.node("n1").Counts.Ejections == 0 || r.node("n2").Counts.Ejections == 0 || got.failed > 30 {
			r.t.Errorf("%d requests failed: %+v", got.failed, r.Status().Nodes)
		}
	})
}

func TestEndpointThatFailsEverywhereEjectsNobody(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	patterns := map[string]func(i int) bool{
		"all":           func(int) bool { return true },
		"in bursts":     func(i int) bool { return i%100 < 20 },
		"2% at random":  func(int) bool { return random.Float64() < 0.02 },
		"15% at random": func(int) bool { return random.Float64() < 0.15 },
		"60% at random": func(int) bool { return random.Float64() < 0.6 },
	}
	// These fall in step with the rotation, and so on one node.
	for period := 2; period <= 6; period++ {
		patterns[fmt.Sprint("every ", period)] = func(i int) bool { return i%period == 0 }
	}
	for _, name := range slices.Sorted(maps.Keys(patterns)) {
		for _, balance := range []Balance{Adaptive, RoundRobin, LeastRequests, ConsistentHash} {
			for nodes := 2; nodes <= 3; nodes++ {
				s := testSettings(nodes)
				s.Balance = balance
				simulate(t, s, func(r *rig) {
					r.send(traffic{rate: 50, lasts: time.Second})
					var buggy [300]bool
					for i := range buggy {
						buggy[i] = patterns[name](i)
					}
					r.send(traffic{rate: 50, lasts: 6 * time.Second,
						want: func(i int) Want {
							if buggy[i] {
								return Want{Hash: 1 << 40, Hashed: true}
							}
							return Want{Hash: uint64(i), Hashed: true}
						},
						shape: func(i int, o *Outcome, latency *time.Duration) {
							if buggy[i] {
								*o, *latency = Failed, ms
							}
						},
					})
					if r.entered(Ejected) > 0 {
						t.Errorf("%s, %s, %d nodes: a node was ejected", name, balance, nodes)
					}
				})
			}
		}
	}
}

func TestEjectionNeverEmptiesAPool(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.answers(Failed, ms, 1)
		r.send(traffic{rate: 30, lasts: 3 * time.Second})
		r.expect("n1", Ejected, false)
		r.probes(checker.Failed, 2)
		r.pass(2 * time.Second)
		r.expect("n1", Ejected, true)
	})
}

func TestOutageThatTheProbesConfirmEndsWithThem(t *testing.T) {
	simulate(t, testSettings(3), func(r *rig) {
		r.answers(Refused, ms, 1)
		r.probes(checker.Unreachable, 1)
		r.send(traffic{rate: 400, lasts: time.Second})
		r.expect("n1", Unready, false)
		r.probes(checker.Passed, 1)
		r.pass(1500 * ms)
		r.expect("n1", Ready, true)
	})
}

func TestOneResetOnEachNodeCostsNothingMore(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		for range 2 {
			j := r.start(Want{})
			j.Observe(Broken, ms, time.Now())
			j.Release()
		}
		r.expectShares(r.send(traffic{rate: 30, lasts: 4 * time.Second}), 0.1, 0.5, 0.5)
	})
}

func TestOneStickyClientEjectsNobody(t *testing.T) {
	for clients, want := range map[int]int{1: 0, 5: 1} {
		simulate(t, testSettings(3), func(r *rig) {
			r.send(traffic{rate: 30, lasts: 2 * time.Second,
				want: func(i int) Want {
					if i%2 == 0 {
						return Want{Prefer: r.Node("n1"), Client: uint64(1 + i%clients)}
					}
					return Want{Prefer: r.Node("n2")}
				},
				shape: func(i int, o *Outcome, _ *time.Duration) {
					if i%2 == 0 && i < 10 {
						*o = Failed
					}
				},
			})
			if got := r.entered(Ejected); got != want {
				r.t.Errorf("the failures of %d clients caused %d ejections", clients, got)
			}
		})
	}
}
