package limit

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestBurstThenRate(t *testing.T) {
	var z Zone
	rate := Rate{Interval: time.Second, Burst: 2}
	for i, want := range []struct {
		at, wait time.Duration
		allowed  bool
	}{
		{0, 0, true}, {0, time.Second, true}, {0, 2 * time.Second, true}, {0, time.Second, false},
		{time.Second, 2 * time.Second, true}, {time.Second, time.Second, false}, {time.Hour, 0, true},
	} {
		if wait, allowed := z.Take(1, rate, want.at); wait != want.wait || allowed != want.allowed {
			t.Errorf("request %d: got %v, %t, want %+v", i, wait, allowed, want)
		}
	}
}

func TestNoStretchOfTimeExceedsTheRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var z Zone
		var now time.Duration
		var passed []time.Duration
		rate := Rate{Interval: 10, Burst: rapid.IntRange(0, 5).Draw(t, "burst")}
		for _, gap := range rapid.SliceOf(rapid.IntRange(0, 25)).Draw(t, "gaps") {
			now += time.Duration(gap)
			if _, allowed := z.Take(1, rate, now); allowed {
				passed = append(passed, now)
			}
			for i, since := range passed {
				if len(passed)-i > 1+rate.Burst+int((now-since)/rate.Interval) {
					t.Fatalf("passed at %v", passed)
				}
			}
		}
	})
}

func TestAFloodOfKeysNeitherGrowsMemoryNorFreesAHeavyUser(t *testing.T) {
	var z Zone
	rate := Rate{Interval: time.Minute, Burst: 3}
	for range 4 {
		z.Take(0, rate, 0)
	}
	for key := range Key(MaxKeys * 3 / 2) {
		if _, allowed := z.Take(key+1, rate, time.Second); !allowed {
			t.Fatal("a newcomer was refused")
		}
	}
	if _, allowed := z.Take(0, rate, time.Second); allowed || len(z.due) > MaxKeys {
		t.Errorf("allowed: %t, with %d keys", allowed, len(z.due))
	}
}

func TestOpenRequests(t *testing.T) {
	var z Zone
	if !z.Enter(1, 1) || z.Enter(1, 1) || !z.Enter(2, 1) {
		t.Fatal("each key should get one place")
	}
	z.Leave(1)
	z.Leave(2)
	if len(z.open) != 0 || !z.Enter(1, 1) {
		t.Error("leaving did not free the place")
	}
}
