package drills

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/rig"
)

// baseRate is the requests a second for which the goals are stated.
const baseRate = 30

// drill is a fault, and what it may cost behind hlb.
type drill struct {
	name, title, goal string

	// nodes and rate, where set, take the place of the command's.
	nodes int
	rate  float64
	// signals gives the first instance a process of its own.
	signals bool
	app     appOptions
	// These are the only settings that differ between drills.
	buffer bool
	cap    int

	play func(context.Context, *trial) error
	met  func(*trial) bool
	// note is the drill's own measure, if it has one.
	note func(*trial) string
}

var drills = []*drill{
	{
		name: "kill", title: "kill -9 one", goal: "only a write that was in flight fails", signals: true,
		play: playKill,
		met: func(t *trial) bool {
			return t.count(func(c call) bool { return !c.ok && (!c.write || c.sent.After(t.began)) }) == 0
		},
	},
	{
		name: "stop", title: "SIGSTOP one for 12 s", goal: "no GET fails, and at most 1 write", signals: true,
		play: playStop,
		met:  func(t *trial) bool { return t.failed() == t.failedWrites() && t.failed() <= t.allowed(1) },
		note: func(t *trial) string {
			return fmt.Sprintf("%d took over 1 s", t.count(func(c call) bool { return c.took > time.Second }))
		},
	},
	{
		name: "unready", title: "One fails readiness and answers 500 for 10 s", goal: "at most 3 fail",
		play: playFlags(10*time.Second, func(a *app) {
			a.unready.Store(true)
			a.broken.Store(true)
		}),
		met: failsAtMost(3),
	},
	{
		name: "liar", title: "One passes readiness and answers 500 for 25 s", goal: "at most 5 fail",
		play: playFlags(25*time.Second, func(a *app) { a.broken.Store(true) }),
		met:  failsAtMost(5),
	},
	{
		name: "restart", title: "The only instance restarts for 2 s", goal: "none fails", nodes: 1, signals: true,
		play: playRestart,
		met:  failsAtMost(0),
	},
	{
		name: "idle", title: "Idle connections close after 100 ms, unannounced", goal: "at most 1 in 200 fails",
		nodes: 1, rate: 10, app: appOptions{idle: 100 * time.Millisecond},
		play: playIdleRace(400),
		met:  func(t *trial) bool { return t.failed()*200 <= len(t.calls) },
	},
	{
		name: "keepalive", title: "Idle connections close after 1 s, as Keep-Alive says", goal: "none fails",
		nodes: 1, rate: 1, app: appOptions{idle: time.Second, announce: true},
		play: playIdleRace(60),
		met:  failsAtMost(0),
	},
	{
		name: "slow", title: "One is 200 ms slower for 25 s", goal: "it gets at most 3%",
		play: playFlags(25*time.Second, func(a *app) { a.slow.Store(true) }),
		met:  func(t *trial) bool { return t.failed() == 0 && t.victimShare() <= 3 },
		note: func(t *trial) string { return fmt.Sprintf("it got %.1f%%", t.victimShare()) },
	},
	{
		name: "uploads", title: "Five slow uploads to one worker, buffering on", goal: "others are served",
		nodes: 1, rate: baseRate, app: appOptions{workers: 1}, buffer: true,
		play: playUploads,
		met:  func(t *trial) bool { return t.failed() == 0 && t.worst() < time.Second },
	},
	{
		name: "overload", title: "Three times capacity, with a cap", goal: "full goodput, and no node removed",
		nodes: overloadNodes, rate: 3 * overloadCapacity, app: appOptions{workers: 1}, cap: 2,
		play: playFlags(10*time.Second, func(*app) {}),
		met:  func(t *trial) bool { return t.goodput() >= 90 && t.removals == 0 },
		note: func(t *trial) string { return fmt.Sprintf("goodput %.0f%%", t.goodput()) },
	},
}

// overloadCapacity is what instances of one worker each could serve in a second
// if nothing but their work took any time.
const (
	overloadNodes    = 3
	overloadCapacity = overloadNodes * float64(time.Second/work)
)

func failsAtMost(n int) func(*trial) bool {
	return func(t *trial) bool { return t.failed() <= t.allowed(n) }
}

// victimShare is the percentage of requests that the first instance answered
// during the fault.
func (t *trial) victimShare() float64 {
	during := t.count(func(c call) bool { return c.sent.After(t.began) })
	got := t.count(func(c call) bool { return c.sent.After(t.began) && c.instance == t.addrs[0] })
	return 100 * float64(got) / float64(during)
}

// goodput is the good answers that arrived during the fault, within a second of
// their request, as a percentage of capacity.
func (t *trial) goodput() float64 {
	good := t.count(func(c call) bool {
		arrived := c.sent.Add(c.took)
		return c.ok && c.took < time.Second && arrived.After(t.began) && arrived.Before(t.ended)
	})
	return 100 * float64(good) / t.ended.Sub(t.began).Seconds() / overloadCapacity
}

func playFlags(lasts time.Duration, set func(*app)) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		return t.underLoad(ctx, func() error {
			set(t.apps[0])
			return rig.Sleep(ctx, lasts)
		})
	}
}

func playKill(ctx context.Context, t *trial) error {
	return t.underLoad(ctx, func() error {
		t.process.Stop()
		t.began = time.Now() // it takes requests until it is gone
		return rig.Sleep(ctx, 8*time.Second)
	})
}

// playStop stops the instance for longer than a client waits, and then lets it
// run what it was sent, so that a write that was also retried shows.
func playStop(ctx context.Context, t *trial) error {
	return t.underLoad(ctx, func() error {
		return errors.Join(
			t.process.Signal(syscall.SIGSTOP), rig.Sleep(ctx, patience+2*time.Second),
			t.process.Signal(syscall.SIGCONT), rig.Sleep(ctx, 3*time.Second),
		)
	})
}

func playRestart(ctx context.Context, t *trial) error {
	return t.underLoad(ctx, func() error {
		if err := errors.Join(t.process.Signal(syscall.SIGTERM), rig.Sleep(ctx, 2*time.Second)); err != nil {
			return err
		}
		return errors.Join(t.startProcess(ctx), rig.Sleep(ctx, 6*time.Second))
	})
}

// playIdleRace sends each POST within 2 ms of when the instance closes the
// connection of the one before.
func playIdleRace(posts int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		const spread = 2 * time.Millisecond
		for range posts {
			if err := rig.Sleep(ctx, t.drill.app.idle-spread+rand.N(2*spread)); err != nil {
				return err
			}
			t.record(t.post(ctx))
		}
		return nil
	}
}

// playUploads sends five bodies of 256 KiB that take over 6 s each. They count
// only if they fail, since their slowness is the client's own.
func playUploads(ctx context.Context, t *trial) error {
	const size, piece = 256 << 10, 4 << 10
	return t.underLoad(ctx, func() error {
		var uploads errgroup.Group
		for range 5 {
			uploads.Go(func() error {
				upload := t.send(ctx, io.LimitReader(dribble{piece, 100 * time.Millisecond}, size), size)
				upload.took = 0
				t.record(upload)
				return ctx.Err()
			})
		}
		return uploads.Wait()
	})
}
