package churn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/bench/rig"
)

// Soak is `bench soak`.
type Soak struct {
	Traffic
	Duration time.Duration `default:"15m" help:"How long to go on."`
	Seed     uint64        `help:"Repeats the steps of an earlier run. By default it is random."`
	Linger   time.Duration `default:"4s" help:"The longest that a fault or a drain lasts."`
}

// soakPool forgives quickly, so that the time goes on faults and not on waiting.
const soakPool = `readiness {
    path     = "/health/ready"
    interval = "250ms"
  }
  damping {
    half_life = "1s"
    max_hold  = "2s"
  }
  ejection {
    time     = "500ms"
    max_time = "2s"
  }`

// Run prints each step and the counts, and fails on any violation or leak.
func (k *Soak) Run(ctx context.Context) error { return k.run(ctx, os.Stdout) }

// run has two halves, because an upgrade would wipe out the evidence of a leak.
// The first has upgrades, and leaves a process whose level is taken. The second
// has none, and must bring that process back to its level.
func (k *Soak) run(ctx context.Context, out io.Writer) error {
	if k.Seed == 0 {
		k.Seed = rand.Uint64N(1e9) + 1
	}
	fmt.Fprintln(out, "seed", k.Seed)
	return perform(ctx, k.Traffic, soakPool, out, func(ctx context.Context, s *stage) error {
		if err := s.underLoad(ctx, func() error { return k.half(ctx, s, true) }); err != nil {
			return err
		}
		before, err := s.restingLevel(ctx)
		if err != nil {
			return err
		}
		s.say("at rest: %v", before)
		if err := s.underLoad(ctx, func() error { return k.half(ctx, s, false) }); err != nil {
			return err
		}
		after, err := s.restingLevel(ctx)
		if err != nil {
			return err
		}
		err = rig.Await(ctx, patience, func() (err error) {
			if after, err = s.level(ctx); err == nil && !after.within(before) {
				err = fmt.Errorf("hlb does not come back to %v", before)
			}
			return err
		})
		s.say("at rest: %v", after)
		return err
	})
}

// half takes random steps. Each half has its own sequence, so that the second
// does not depend on how far the first got.
func (k *Soak) half(ctx context.Context, s *stage, first bool) error {
	random := rand.New(rand.NewPCG(k.Seed, 0))
	if first {
		random = rand.New(rand.NewPCG(k.Seed, 1))
	}
	for end := time.Now().Add(k.Duration / 2); time.Now().Before(end); {
		if err := errors.Join(k.step(ctx, s, random, first), s.hlb.AwaitReady(ctx)); err != nil {
			return err
		}
	}
	if !first {
		return nil
	}
	// However short the run, it has an upgrade, and the process that is
	// measured has served.
	return errors.Join(s.upgrade(ctx), s.roll(ctx))
}

// step is a roll, or a drain or a fault with a reload or an upgrade in its midst.
func (k *Soak) step(ctx context.Context, s *stage, random *rand.Rand, mayUpgrade bool) error {
	n := s.nodes[random.IntN(len(s.nodes))]
	linger := time.Duration(random.Float64() * float64(k.Linger))
	change, name := s.reload, "a reload"
	if random.IntN(2) == 0 && mayUpgrade {
		change, name = s.upgrade, "an upgrade"
	}
	meanwhile := func() error {
		return errors.Join(rig.Sleep(ctx, linger/2), change(ctx), rig.Sleep(ctx, linger/2))
	}
	switch choice := random.IntN(10); {
	case choice == 0:
		s.say("a roll")
		return s.roll(ctx)
	case choice <= 3:
		s.say("%s drained, and %s", n.name, name)
		return s.drain(ctx, n, meanwhile)
	default:
		f := 1 + fault(random.IntN(int(faultCount)-1))
		s.say("%s %v, and %s", n.name, f, name)
		// The calm that follows is when failures have no excuse.
		return errors.Join(s.afflict(ctx, n, f, meanwhile), rig.Sleep(ctx, linger/2))
	}
}

// level is what a process holds.
type level struct {
	goroutines, descriptors, memory float64
}

func (l level) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f descriptors, %.1f MB resident", l.goroutines, l.descriptors, l.memory/1e6)
}

// within allows for a probe in flight to each node, and for the memory that
// Go's collector keeps in hand.
func (l level) within(earlier level) bool {
	return l.goroutines <= earlier.goroutines+6 && l.descriptors <= earlier.descriptors+3 && l.memory <= 1.5*earlier.memory+16e6
}

// restingLevel first drains each node, which closes the idle connections to it.
func (s *stage) restingLevel(ctx context.Context) (level, error) {
	if err := s.awaitQuiet(ctx); err != nil {
		return level{}, err
	}
	for _, n := range s.nodes {
		if err := errors.Join(s.drain(ctx, n, func() error { return nil }), s.hlb.AwaitReady(ctx)); err != nil {
			return level{}, err
		}
	}
	return s.level(ctx)
}

func (s *stage) level(ctx context.Context) (l level, err error) {
	metrics, err := s.hlb.Admin(ctx, "/metrics")
	if err != nil {
		return l, err
	}
	for name, value := range map[string]*float64{
		"go_goroutines": &l.goroutines, "process_open_fds": &l.descriptors, "process_resident_memory_bytes": &l.memory,
	} {
		_, rest, _ := strings.Cut(string(metrics), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		if *value, err = strconv.ParseFloat(text, 64); err != nil {
			return l, fmt.Errorf("hlb's metrics lack %s", name)
		}
	}
	return l, nil
}
