package drain

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type work struct {
	Entry
	clock *time.Time
	got   []Signal
	at    time.Time
}

func (w *work) Interrupt(s Signal) { w.got, w.at = append(w.got, s), *w.clock }

func TestStreamsAreMovedEvenlyAndWellBeforeTheDeadline(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := time.Unix(0, 0)
		now, ledger := start, new(Ledger)
		streams := make([]work, rapid.IntRange(1, 500).Draw(t, "streams"))
		for i := range streams {
			streams[i].clock = &now
			ledger.Add(&streams[i].Entry, &streams[i])
			ledger.MarkStream(&streams[i].Entry)
		}
		timeout := time.Duration(rapid.IntRange(1, 30).Draw(t, "timeout")) * time.Second
		d := Begin(ledger)
		d.SetDeadline(start.Add(timeout), true)
		for next := now; !next.IsZero(); next = d.Step(now, true) {
			now = next
			d.Step(now, true) // stepping early or twice must not hurry it
		}

		window, together := min(MoveWindow, timeout/2), map[time.Time]int{}
		for i := range streams {
			s := &streams[i]
			if !slices.Equal(s.got, []Signal{Move}) || s.at.Sub(start) > window {
				t.Fatalf("a stream got %v after %s", s.got, s.at.Sub(start))
			}
			if together[s.at]++; together[s.at] > 1+len(streams)/int(window/moveTick) {
				t.Fatalf("%d of %d streams were moved at once", together[s.at], len(streams))
			}
		}
		if want := (Report{InFlight: len(streams), Moved: len(streams), Left: len(streams)}); !d.Over(now) || d.Report() != want {
			t.Fatalf("got %+v", d.Report())
		}
	})
}

func TestDeadlineCutsExactlyWhatIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, ledger := time.Unix(0, 0), new(Ledger)
		var want Report
		all := make([]work, rapid.IntRange(1, 20).Draw(t, "work"))
		for i := range all {
			all[i].clock = &now
			ledger.Add(&all[i].Entry, &all[i])
		}
		d, finished := Begin(ledger), map[*work]bool{}
		for i := range all {
			w, stream := &all[i], rapid.Bool().Draw(t, "stream")
			if stream {
				ledger.MarkStream(&w.Entry)
			}
			switch finished[w] = rapid.Bool().Draw(t, "finished"); {
			case finished[w]:
				ledger.Remove(&w.Entry)
			case stream:
				want.CutStreams++
			default:
				want.CutRequests++
			}
		}
		d.SetDeadline(now.Add(time.Second), false)
		for next := now; !next.IsZero(); next = d.Step(now, false) {
			now = next
		}
		for i := range all {
			if w := &all[i]; finished[w] && w.got != nil || !finished[w] && !slices.Equal(w.got, []Signal{Cut}) {
				t.Fatalf("work %d, finished %t, got %v", i, finished[w], w.got)
			}
		}
		// Nothing let go when it was cut, and the drain still ends.
		if want.InFlight = len(all); !d.Over(now) || d.Report() != want {
			t.Fatalf("got %+v, want %+v", d.Report(), want)
		}
	})
}

func TestMovesThatResumeAreSpreadAgain(t *testing.T) {
	now, ledger, streams := time.Unix(0, 0), new(Ledger), make([]work, 600)
	for i := range streams {
		streams[i].clock = &now
		ledger.Add(&streams[i].Entry, &streams[i])
		ledger.MarkStream(&streams[i].Entry)
	}
	d := Begin(ledger)
	d.Step(now, true)
	d.Step(now.Add(moveTick), false)
	d.Step(now.Add(time.Minute), true)
	if moved := d.Report().Moved; moved != 20 {
		t.Errorf("two batches moved %d streams of %d", moved, len(streams))
	}
}
