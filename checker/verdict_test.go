package checker

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestVerdictFollowsTheLatestRunOfResults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		probe := DefaultProbe()
		probe.Fails, probe.Passes = rapid.IntRange(1, 4).Draw(t, "fails"), rapid.IntRange(1, 4).Draw(t, "passes")
		var h Health
		var seen []bool
		endsWith := func(n int, ok bool) bool { return len(seen) >= n && !slices.Contains(seen[len(seen)-n:], !ok) }
		for _, drawn := range rapid.SliceOf(rapid.IntRange(0, int(Skipped))).Draw(t, "outcomes") {
			o, was := Outcome(drawn), h.Up
			if o != Skipped {
				seen = append(seen, o.OK())
			}
			want := endsWith(probe.Passes, true) || was && !endsWith(probe.Fails, false)
			if c := h.Record(o, &probe); h.Up != want || c.CameUp != (want && !was) || c.WentDown != (was && !want) {
				t.Fatalf("after %v: %+v, %+v", seen, h, c)
			}
		}
	})
}

// play probes a proven node for a while, and returns its damper and the time.
func play(interval, lasts time.Duration, s Damping, passes func(elapsed time.Duration) bool) (Damper, time.Time) {
	probe := DefaultProbe()
	probe.Interval = interval
	h, start := Health{Streak: Streak{Up: true}, Proven: true}, time.Unix(0, 0)
	var d Damper
	for elapsed := time.Duration(0); elapsed < lasts; elapsed += h.Pause(&probe, false) {
		outcome := Failed
		if passes(elapsed) {
			outcome = Passed
		}
		d.Charge(h.Record(outcome, &probe), s.Resolve(interval), start.Add(elapsed))
	}
	return d, start.Add(lasts)
}

func alternating() func(time.Duration) bool {
	ok := false
	return func(time.Duration) bool {
		ok = !ok
		return ok
	}
}

func TestDampingScalesWithTheIntervalAndHasAMaximum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		interval := time.Duration(rapid.IntRange(10, 60_000).Draw(t, "interval")) * time.Millisecond
		lasts := time.Duration(rapid.IntRange(15, 500).Draw(t, "intervals")) * interval
		s := Damping{Enabled: true, MaxHold: time.Duration(rapid.IntRange(2, 100).Draw(t, "max")) * interval}
		if d, now := play(interval, lasts, s, alternating()); !d.Holds(now) || d.Holds(now.Add(s.MaxHold)) {
			t.Fatalf("held for %s more", d.Until.Sub(now))
		}
		if d, now := play(interval, lasts, Damping{}, alternating()); d.Holds(now) {
			t.Fatal("held though damping is off")
		}
	})
}

func TestRandomFailuresNeverDamp(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		d, _ := play(time.Second, time.Hour, Damping{Enabled: true}, func(time.Duration) bool { return random.IntN(20) > 0 })
		if !d.Until.IsZero() {
			t.Errorf("seed %d damped", seed)
		}
	}
}

func TestSharedFailureRateEjectsNobody(t *testing.T) {
	settings := DefaultEjection()
	for _, rate := range []float64{0.001, 0.01, 0.05, 0.3, 0.9} {
		random, now := rand.New(rand.NewPCG(1, 0)), time.Unix(0, 0)
		var traffic Traffic
		var nodes [3]Ejector
		for i := range 200_000 {
			now = now.Add(time.Millisecond)
			if nodes[random.IntN(3)].Record(Attempt{Failed: random.Float64() < rate}, &traffic, &settings, now) {
				t.Fatalf("at a failure rate of %v, request %d ejected a node", rate, i)
			}
		}
	}
}

func TestEjectionNeedsAPeerThatSucceeds(t *testing.T) {
	settings, now := DefaultEjection(), time.Unix(0, 0)
	var traffic Traffic
	var broken, peer Ejector
	for range 100 {
		if broken.Record(Attempt{Failed: true}, &traffic, &settings, now) {
			t.Fatal("ejected with nobody to compare it to")
		}
	}
	peer.Record(Attempt{}, &traffic, &settings, now)
	if !broken.Record(Attempt{Failed: true}, &traffic, &settings, now) {
		t.Fatal("not ejected")
	}
}
