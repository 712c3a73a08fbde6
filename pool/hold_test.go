package pool

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
)

// await starts a request that waits, and returns where its result will arrive.
func (r *rig) await(ctx context.Context) (*job, <-chan error) {
	j, result := newJob(), make(chan error, 1)
	go func() { result <- r.Await(ctx, &j.Lease, Want{}, j) }()
	r.pass(0)
	return j, result
}

func (r *rig) expectAfter(result <-chan error, want error, atLeast, atMost time.Duration) {
	r.t.Helper()
	began := time.Now()
	if err, took := <-result, time.Since(began); !errors.Is(err, want) || took < atLeast || took > atMost {
		r.t.Fatalf("got %v after %s, want %v after %s to %s", err, took, want, atLeast, atMost)
	}
}

func (r *rig) empty() {
	r.probes(checker.Unreachable, 1)
	for r.Status().Serving > 0 {
		r.pass(ms)
	}
}

func TestHeldRequestGoesOnAsSoonAsANodeIsIn(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.empty()
		_, result := r.await(r.t.Context())
		r.pass(2 * time.Second)
		if held := r.Status().Held; held != 1 {
			r.t.Errorf("%d held", held)
		}
		r.probes(checker.Passed, 1)
		r.expectAfter(result, nil, 250*ms, 510*ms)
		if r.happened(PoolEmptied) != 1 || r.happened(PoolRecovered) != 1 {
			r.t.Error("the outage was not reported once")
		}
	})
}

func TestHeldRequestsDoNotStampede(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.empty()
		var results []<-chan error
		for range 400 {
			_, result := r.await(r.t.Context())
			results = append(results, result)
		}
		r.probes(checker.Passed, 1)
		r.must(r.Wait(r.t.Context(), "n1"))
		r.pass(10 * ms)
		if early := r.node("n1").InFlight; early == 0 || early > 50 {
			r.t.Errorf("%d requests went on in the first 10 ms", early)
		}
		for _, result := range results {
			r.expectAfter(result, nil, 0, 100*ms)
		}
	})
}

func TestHoldRunsFromWhenThePoolBecameEmpty(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.empty()
		r.pass(time.Second)
		ctx, cancel := context.WithCancel(r.t.Context())
		_, left := r.await(ctx)
		cancel()
		r.expectAfter(left, context.Canceled, 0, 0)
		_, result := r.await(r.t.Context())
		r.expectAfter(result, ErrNoNode, 1990*ms, 2000*ms)
		_, result = r.await(r.t.Context())
		r.expectAfter(result, ErrNoNode, 0, 0)
	})
}

func TestHoldIsBounded(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		r.empty()
		r.mu.Lock()
		r.hold.requests = MaxHeld - 1
		r.mu.Unlock()
		_, last := r.await(r.t.Context())
		_, excess := r.await(r.t.Context())
		r.expectAfter(excess, ErrNoNode, 0, 0)
		r.expectAfter(last, ErrNoNode, 2990*ms, 3000*ms)
	})
}

func TestExtendedHold(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		release := r.ExtendHold(time.Now().Add(time.Minute))
		r.empty()
		_, result := r.await(r.t.Context())
		time.AfterFunc(20*time.Second, release)
		r.expectAfter(result, ErrNoNode, 20*time.Second, 20*time.Second)
		release()
	})
}

func TestRefusedRequestsAreHeldOnceForAll(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		// The probes go on passing, as they do on a separate health port.
		redial := func() time.Duration {
			since := time.Now()
			for r.AwaitRetry(r.t.Context(), since) {
			}
			return time.Since(since)
		}
		if first, second := redial(), redial(); first != 3*time.Second || second != 0 {
			r.t.Errorf("held for %s, then %s", first, second)
		}
		r.send(traffic{rate: 1, lasts: time.Second})
		if again := redial(); again != 3*time.Second {
			r.t.Errorf("after a recovery, held for %s", again)
		}
	})
}

func TestCapAndQueue(t *testing.T) {
	s := testSettings(1)
	s.MaxRequests, s.QueueSize = 1, 3
	simulate(t, s, func(r *rig) {
		running := r.start(Want{})
		first, firstResult := r.await(r.t.Context())
		_, secondResult := r.await(r.t.Context())
		_, thirdResult := r.await(r.t.Context())
		_, excess := r.await(r.t.Context())
		r.expectAfter(excess, ErrBusy, 0, 0)
		running.Release()
		r.expectAfter(firstResult, nil, 0, 0)
		first.Stream()
		r.expectAfter(secondResult, nil, 0, 0)
		r.expectAfter(thirdResult, ErrBusy, s.QueueTimeout, s.QueueTimeout)
	})
}

func TestQueuedRequestIsHeldWhenThePoolEmpties(t *testing.T) {
	s := testSettings(1)
	s.MaxRequests = 1
	simulate(t, s, func(r *rig) {
		running := r.start(Want{})
		_, result := r.await(r.t.Context())
		_, err := r.Drain("n1", DrainOptions{Force: true})
		r.must(err)
		running.Release()
		time.AfterFunc(2500*ms, func() { _ = r.Enable("n1") })
		r.expectAfter(result, nil, 2500*ms, 2500*ms)
	})
}

func TestOverloadKeepsFullGoodputAndShortWaits(t *testing.T) {
	s := testSettings(3)
	s.MaxRequests = 1
	simulate(t, s, func(r *rig) {
		const capacity, seconds = 150, 15
		got := r.send(traffic{rate: 3 * capacity, lasts: seconds * time.Second})
		slices.Sort(got.waits)
		served, median := len(got.waits), got.waits[len(got.waits)/2]
		if served < capacity*seconds || median > 20*ms || r.Status().Serving != 3 {
			r.t.Errorf("%d served, after a median wait of %s", served, median)
		}
	})
}
