package speed

import (
	"context"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/rig"
)

// whileWatched compares the CPU per request with and without someone watching.
// The difference is small beside the drift of a machine, so one process takes
// both sides, in an order that cancels a steady drift.
func whileWatched(t *trial) (sample, error) {
	cost := make(map[bool]float64)
	for _, watched := range []bool{false, true, true, false} {
		ctx, stop := context.WithCancel(t.ctx)
		var watcher errgroup.Group
		if watched {
			watcher.Go(func() error { return t.watch(ctx) })
		}
		s, err := flatOut(t)
		stop()
		if err := errors.Join(err, watcher.Wait()); err != nil {
			return nil, err
		}
		cost[watched] += s[cpuPerCall]
	}
	return sample{extraCPU: 100 * (cost[true]/cost[false] - 1)}, nil
}

// watch makes the dashboard's calls and a scrape of the metrics once a second,
// starting as the window opens.
func (t *trial) watch(ctx context.Context) error {
	for pause := t.Warmup + t.Duration/10; rig.Sleep(ctx, pause) == nil; pause = time.Second {
		since := url.QueryEscape(time.Now().Add(-time.Second).Format(time.RFC3339))
		for _, path := range []string{"/v1/status", "/v1/traffic?after=" + since, "/v1/events?follow=false", "/metrics"} {
			if _, err := t.proxy.Admin(t.ctx, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// timeStatus times the whole command, from starting it to its last line.
func timeStatus(t *trial) (sample, error) {
	times := make([]float64, 3*t.Rounds)
	for i := range times {
		start := time.Now()
		if _, err := t.proxy.CLI(t.ctx, "status"); err != nil {
			return nil, err
		}
		times[i] = millis(time.Since(start))
	}
	return sample{timeTaken: median(times)}, nil
}

// startProfile has perf sample hlb, kernel included, if that was asked for.
func (t *trial) startProfile() (stop func() error, err error) {
	if t.Profile == "" || t.proxy.Kind != rig.HLB {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(t.Profile, 0o755); err != nil {
		return nil, err
	}
	// perf ends with its command, which is cat waiting for its input to close.
	perf := exec.CommandContext(t.ctx, "perf", "record", "--quiet", "-g", "--freq=2999", "--event=cpu-clock",
		"--pid="+strconv.Itoa(t.proxy.PID), "--output="+filepath.Join(t.Profile, t.name+".perf"), "--", "cat")
	perf.Stderr = os.Stderr
	input, err := perf.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(input.Close(), perf.Wait()) }, perf.Start()
}
