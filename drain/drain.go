package drain

import "time"

const (
	// MoveWindow is the longest time over which streams are moved, so that
	// their clients do not all reconnect together.
	MoveWindow = 3 * time.Second
	// moveTick is the time between two batches of moves.
	moveTick = 50 * time.Millisecond
	// cutGrace is how long work that was cut is given to let go.
	cutGrace = time.Second
)

// Drain empties a Ledger that gets no new work. Until it is given a deadline,
// it only moves streams.
type Drain struct {
	ledger *Ledger
	report Report

	moveBy, nextMove time.Time

	deadline time.Time
	spare    bool
	cut      bool
}

// Begin returns a drain of the ledger, which acts when Step is called.
func Begin(l *Ledger) *Drain {
	return &Drain{ledger: l, report: Report{InFlight: l.Len()}}
}

// SetDeadline says when the drain is over at the latest. What is left then is
// cut, unless spare is set. The zero time removes the deadline.
func (d *Drain) SetDeadline(deadline time.Time, spare bool) {
	d.deadline, d.spare, d.cut = deadline, spare, false
	d.moveBy = time.Time{}
}

// Deadline returns the deadline, or the zero time.
func (d *Drain) Deadline() time.Time { return d.deadline }

// Step does what is due, moving streams only if they have somewhere to go. It
// returns when to step next, or the zero time if only a change to the ledger
// can give it more to do.
func (d *Drain) Step(now time.Time, mayMove bool) (next time.Time) {
	if d.ledger.Len() == 0 {
		return time.Time{}
	}
	if mayMove {
		next = d.moveBatch(now)
	} else {
		d.moveBy = time.Time{} // those that are left get a window of their own
	}
	if d.deadline.IsZero() {
		return next
	}
	if !now.Before(d.deadline) && !d.spare && !d.cut {
		d.cut = true
		d.report.CutRequests += d.ledger.Requests()
		d.report.CutStreams += d.ledger.Streams()
		d.ledger.cut()
	}
	if end := d.end(); now.Before(end) && (next.IsZero() || end.Before(next)) {
		return end
	}
	return next
}

func (d *Drain) moveBatch(now time.Time) (next time.Time) {
	waiting := d.ledger.streams.len
	if waiting > 0 && !now.Before(d.nextMove) {
		if d.moveBy.IsZero() {
			d.moveBy = now.Add(d.window(now))
		}
		batches := max(int(d.moveBy.Sub(now)/moveTick), 1)
		batch := (waiting + batches - 1) / batches
		d.ledger.move(batch)
		d.report.Moved += batch
		d.nextMove = now.Add(moveTick)
	}
	if d.ledger.streams.len == 0 {
		return time.Time{}
	}
	return d.nextMove
}

// window leaves the last stream that is moved time to end before the deadline.
func (d *Drain) window(now time.Time) time.Duration {
	if d.deadline.IsZero() {
		return MoveWindow
	}
	return min(MoveWindow, d.deadline.Sub(now)/2)
}

func (d *Drain) end() time.Time {
	if d.cut {
		return d.deadline.Add(cutGrace)
	}
	return d.deadline
}

// Over reports, after a Step, whether there is nothing more to wait for.
func (d *Drain) Over(now time.Time) bool {
	return d.ledger.Len() == 0 || !d.deadline.IsZero() && !now.Before(d.end())
}

// Report says how the drain has gone so far.
func (d *Drain) Report() Report {
	r := d.report
	if !d.cut {
		r.Left = d.ledger.Len()
	}
	return r
}
