package churn

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/rig"
)

// Deploy is `bench deploy`. hlb has its default settings, and nothing may fail.
type Deploy struct {
	Traffic
	Cycles  int `default:"10" help:"Rolls, each followed by an upgrade."`
	Reloads int `default:"10" help:"Reloads during each roll."`
}

// Run prints the counts, and fails if anything was lost.
func (d *Deploy) Run(ctx context.Context) error { return d.run(ctx, os.Stdout) }

func (d *Deploy) run(ctx context.Context, out io.Writer) error {
	return perform(ctx, d.Traffic, `readiness { path = "/health/ready" }`, out, func(ctx context.Context, s *stage) error {
		err := s.underLoad(ctx, func() error {
			for i := range d.Cycles {
				s.say("cycle %d of %d", i+1, d.Cycles)
				if err := d.cycle(ctx, s); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if min(s.count(reads), s.count(writes), s.count(uploads), s.count(socketsMoved), s.count(streamsMoved)) == 0 {
			return errors.New("one kind of traffic was never put to the test")
		}
		return s.awaitQuiet(ctx)
	})
}

// cycle does not wait for the last one's old process, so a roll meets uploads
// that are still going through it.
func (d *Deploy) cycle(ctx context.Context, s *stage) error {
	const pause = 200 * time.Millisecond
	var group errgroup.Group
	group.Go(func() error { return errors.Join(rig.Sleep(ctx, pause), s.roll(ctx)) })
	group.Go(func() (err error) {
		for i := 0; i < d.Reloads && err == nil; i++ {
			err = errors.Join(rig.Sleep(ctx, pause), s.reload(ctx))
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(s.upgrade(ctx), rig.Sleep(ctx, pause))
}
