package checker

import "time"

// Health is what one probe's results say of a node. The zero value is a node
// that has never passed. It marshals as JSON, to be handed to another process.
type Health struct {
	Streak
	// Proven is set once the verdict has been up.
	Proven bool `json:"proven"`
	// Failures counts the latest failures in a row, whatever the verdict.
	Failures int `json:"failures"`
	// Degraded is what the latest pass said.
	Degraded bool `json:"degraded"`
}

// Change is what one result did to a Health.
type Change struct {
	// Turned is set by a failure that follows a pass.
	Turned bool
	// WentDown and CameUp are set when the verdict changed.
	WentDown, CameUp bool
}

// Record counts the outcome of one probe.
func (h *Health) Record(o Outcome, p *Probe) Change {
	if o == Skipped {
		return Change{}
	}
	var c Change
	if o.OK() {
		h.Failures, h.Degraded = 0, o == Degraded
	} else {
		c.Turned = h.Failures == 0
		h.Failures++
	}
	if h.Streak.Record(o.OK(), p) {
		c.CameUp, c.WentDown = h.Up, !h.Up
	}
	h.Proven = h.Proven || h.Up
	return c
}

// Pause returns the time from the start of one probe to the start of the
// next. It is shortest while a verdict is pending or somebody is waiting.
func (h *Health) Pause(p *Probe, urgent bool) time.Duration {
	if urgent || h.Against > 0 {
		return p.MinPause()
	}
	return p.Interval
}

// MinPause is the closest that two probes ever come.
func (p *Probe) MinPause() time.Duration { return p.Interval / 4 }
