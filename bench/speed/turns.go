package speed

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/hlb/hlb/bench/load"
)

// A shared host runs up to 40% slower for a second or so at a time. So all the
// proxies of a round run at once, and the load goes from one to the next in
// turns that are much shorter than that.
const turnLength = 80 * time.Millisecond

var errRoundOver = errors.New("the round was ended")

// runRound gives each cell a sample or an error. The trials are coroutines, of
// which one runs at a time.
func (b *bench) runRound(ctx context.Context, r row, cells []*cell) {
	var waiting []func() (struct{}, bool)
	for _, c := range cells {
		resume, stop := iter.Pull(func(yield func(struct{}) bool) {
			var s sample
			if s, c.err = b.try(ctx, r, c.program, func() bool { return yield(struct{}{}) }); c.err == nil {
				c.samples = append(c.samples, s)
			}
		})
		defer stop()
		waiting = append(waiting, resume)
	}
	for len(waiting) > 0 {
		waiting = slices.DeleteFunc(waiting, func(resume func() (struct{}, bool)) bool {
			_, more := resume()
			return !more
		})
	}
}

// inTurns runs a load for the whole duration, and adds up its turns.
func (t *trial) inTurns(w load.Window, run func(load.Window) (load.Result, error)) (total load.Result, err error) {
	if t.alone {
		return run(w)
	}
	turns := max(1, w.Duration/turnLength)
	w.Duration /= turns
	for range turns {
		if !t.giveWay() {
			return total, errRoundOver
		}
		result, err := run(w)
		if err != nil {
			return total, err
		}
		total.Elapsed += result.Elapsed
		total.Latencies = append(total.Latencies, result.Latencies...)
		w.Warmup = min(w.Warmup, turnLength/4)
	}
	slices.Sort(total.Latencies)
	t.giveWay() // Stopping this proxy must not disturb another's last turn.
	return total, nil
}
