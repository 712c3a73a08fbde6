package speed

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

// streamsEach is how many of the 128 calls in flight share a connection, where
// the protocol allows.
const streamsEach = 8

// skipped is the error of a trial that has no result, through no fault.
type skipped string

func (s skipped) Error() string { return string(s) }

func isSkip(err error) bool { return errors.As(err, new(skipped)) }

func flatOut(t *trial) (sample, error) {
	return t.drive(t.dialer(), 0)
}

// overHTTP2At goes flat out at a rate of zero.
func overHTTP2At(rate int) func(*trial) (sample, error) {
	return func(t *trial) (sample, error) {
		if _, err := exec.LookPath("h2load"); err != nil {
			return nil, skipped("needs h2load")
		}
		shape := load.Shape{Connections: t.setup.connections() / streamsEach, Streams: streamsEach, Rate: rate}
		return t.during(func(w load.Window) (load.Result, error) {
			return load.H2Load(t.ctx, t.proxy.Dir, t.target, t.request, shape, w)
		})
	}
}

func atRate(rate float64) func(*trial) (sample, error) {
	return func(t *trial) (sample, error) {
		s, err := t.drive(t.dialer(), rate)
		if err == nil && s[throughput] < 0.9*rate {
			return nil, skipped("fell behind")
		}
		return s, err
	}
}

// atHalfCapacity gives every proxy the same rate. hlb runs first, and sets it.
func atHalfCapacity(t *trial) (sample, error) {
	if t.capacity == 0 {
		t.alone = true
		s, err := flatOut(t)
		if err != nil {
			return nil, err
		}
		t.alone, t.capacity = false, s[throughput]
	}
	return atRate(t.capacity / 2)(t)
}

// againstDirect subtracts the latency of the same calls made straight to a node.
func againstDirect(t *trial) (sample, error) {
	direct, err := t.drive(load.HTTP1(load.Target{Addr: t.facts.Backends[0]}, t.request), 0)
	if err != nil {
		return nil, err
	}
	s, err := flatOut(t)
	if err != nil {
		return nil, err
	}
	s[addedLatency] = s[p50] - direct[p50]
	return s, nil
}

// heldOpen measures the growth in memory from connections that have each made
// one call, and then been idle for a while.
func heldOpen(t *trial) (sample, error) {
	family, err := t.proxy.Family()
	if err != nil {
		return nil, err
	}
	before, err := family.Memory()
	if err != nil {
		return nil, err
	}
	crowd, err := load.Gather(t.ctx, t.dialer(), t.setup.Connections)
	if err != nil {
		return nil, err
	}
	defer crowd.Close()
	if err := rig.Sleep(t.ctx, t.Settle); err != nil {
		return nil, err
	}
	after, err := family.Memory()
	if err != nil {
		return nil, err
	}
	// A proxy that closed them would seem to need no memory.
	for _, client := range crowd {
		if err := client.Call(); err != nil {
			return nil, fmt.Errorf("an idle connection was lost: %w", err)
		}
	}
	return sample{memoryEach: float64(after-before) / 1e3 / float64(len(crowd))}, nil
}

func atRest(t *trial) (sample, error) {
	family, err := t.proxy.Family()
	if err := errors.Join(err, rig.Sleep(t.ctx, t.Duration)); err != nil {
		return nil, err
	}
	before, beforeErr := family.CPUTime()
	slept := rig.Sleep(t.ctx, t.Settle)
	after, afterErr := family.CPUTime()
	bytes, err := family.Memory()
	return sample{
		cpuAtRest: millis(after-before) / t.Settle.Minutes(),
		memory:    float64(bytes) / 1e6,
	}, errors.Join(beforeErr, slept, afterErr, err)
}

// timeReload measures from a changed file to a new connection's being served
// by it, with the row's connections open and idle.
func timeReload(t *trial) (sample, error) {
	times := make([]float64, t.Rounds)
	for i := range times {
		took, err := t.reloadOnce()
		if err != nil {
			return nil, err
		}
		times[i] = millis(took)
	}
	return sample{timeTaken: median(times)}, nil
}

func (t *trial) reloadOnce() (time.Duration, error) {
	crowd, err := load.Gather(t.ctx, t.dialer(), t.setup.Connections)
	if err != nil {
		return 0, err
	}
	defer crowd.Close()
	// The pause lets the last reload's old workers leave.
	if err := rig.Sleep(t.ctx, t.Warmup); err != nil {
		return 0, err
	}
	t.facts.Generation++
	config, err := t.facts.config(t.proxy.Kind)
	if err != nil {
		return 0, err
	}
	if err := t.proxy.WriteConfig(config); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := t.proxy.Reload(); err != nil {
		return 0, err
	}
	err = rig.Await(t.ctx, 30*time.Second, func() error {
		header, err := t.fetch()
		if err == nil && header.Get("X-Generation") != strconv.Itoa(t.facts.Generation) {
			err = errors.New("the old configuration still answers")
		}
		return err
	})
	return time.Since(start), err
}
