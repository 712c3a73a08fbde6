package load

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/rig"
)

// Window is the part of a run that counts.
type Window struct {
	Warmup, Duration time.Duration
	// Opened and Closed are called at its two ends, while the load is on.
	Opened, Closed func()
}

// Result is what happened within a window, in which no call failed.
type Result struct {
	Elapsed time.Duration
	// Latencies has an entry for each call, in ascending order.
	Latencies []time.Duration
}

// Rate returns calls per second.
func (r Result) Rate() float64 {
	return float64(len(r.Latencies)) / r.Elapsed.Seconds()
}

// Percentile returns the latency that p percent of the calls kept within.
func (r Result) Percentile(p float64) time.Duration {
	return r.Latencies[int(math.Ceil(p*float64(len(r.Latencies))/100))-1]
}

// Crowd is a set of clients, each of which has made a call.
type Crowd []Client

// Gather makes n clients, a few at a time so that no accept queue overflows.
func Gather(ctx context.Context, dial Dialer, n int) (Crowd, error) {
	crowd := make(Crowd, n)
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() (err error) {
			if crowd[i], err = dial(ctx); err != nil {
				return err
			}
			return crowd[i].Call()
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		crowd.Close()
		return nil, err
	}
	return crowd, nil
}

// Close closes every client.
func (c Crowd) Close() {
	for _, client := range c {
		if client != nil {
			_ = client.Close()
		}
	}
}

// Drive keeps up to inFlight calls going, taking the clients in turn. With a
// rate of zero, each call follows the last at once. Otherwise calls fall due
// at that rate whatever becomes of earlier ones, and latency is counted from
// when a call was due, so that a stall cannot hide the calls that it delayed.
func (c Crowd) Drive(ctx context.Context, inFlight int, rate float64, w Window) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	next := func() (time.Time, bool) { return time.Now(), ctx.Err() == nil }
	if rate > 0 {
		due := make(chan time.Time)
		group.Go(func() error { return Pace(ctx, rate, due) })
		next = func() (time.Time, bool) { at, ok := <-due; return at, ok }
	}

	var counting atomic.Bool
	latencies := make([][]time.Duration, inFlight)
	for worker := range inFlight {
		share := c[worker*len(c)/inFlight : (worker+1)*len(c)/inFlight]
		group.Go(func() error {
			for turn := 0; ; turn++ {
				start, ok := next()
				if !ok {
					return nil
				}
				if err := share[turn%len(share)].Call(); err != nil {
					return err
				}
				if counting.Load() {
					latencies[worker] = append(latencies[worker], time.Since(start))
				}
			}
		})
	}

	var result Result
	group.Go(func() (err error) {
		defer finish()
		result.Elapsed, err = w.pass(ctx, &counting)
		return err
	})
	err := group.Wait()
	result.Latencies = slices.Concat(latencies...)
	slices.Sort(result.Latencies)
	return result, err
}

// pass waits out the window, with counting set for as long as it is open.
func (w Window) pass(ctx context.Context, counting *atomic.Bool) (time.Duration, error) {
	if err := rig.Sleep(ctx, w.Warmup); err != nil {
		return 0, err
	}
	w.Opened()
	defer w.Closed()
	start := time.Now()
	counting.Store(true)
	defer counting.Store(false)
	err := rig.Sleep(ctx, w.Duration)
	return time.Since(start), err
}

// Pace sends each moment of an even schedule once it has come, and closes due
// when ctx ends. Receivers that are late get the moments that they missed.
func Pace(ctx context.Context, rate float64, due chan<- time.Time) error {
	defer close(due)
	alarm, err := newAlarm()
	if err != nil {
		return err
	}
	defer alarm.close()
	gap := time.Duration(float64(time.Second) / rate)
	for at := time.Now(); ctx.Err() == nil; at = at.Add(gap) {
		if wait := time.Until(at); wait > 0 {
			if err := alarm.sleep(wait); err != nil {
				return err
			}
		}
		select {
		case due <- at:
		case <-ctx.Done():
		}
	}
	return nil
}
