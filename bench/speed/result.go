package speed

import (
	"fmt"

	"github.com/hlb/hlb/bench/rig"
)

// result is a row's trials. The first cell is hlb's.
type result struct {
	row
	cells []*cell
}

// cell is one proxy's trials on one row. One error voids them all.
type cell struct {
	program rig.Program
	samples []sample
	err     error
}

// value returns the median, if there is one.
func (c *cell) value(m metric) (float64, bool) {
	var values []float64
	for _, s := range c.samples {
		if v, ok := s[m]; ok {
			values = append(values, v)
		}
	}
	if c.err != nil || values == nil {
		return 0, false
	}
	return median(values), true
}

func (c *cell) failed() bool { return c.err != nil && !isSkip(c.err) }

func (c *cell) text(m metric) string {
	switch v, ok := c.value(m); {
	case ok:
		return figure(v)
	case c.failed():
		return "failed"
	case c.err != nil:
		return c.err.Error()
	default:
		return ""
	}
}

// advantage returns how many times better c is than the best peer, or than the
// best of one kind of peer unless that is "".
func (r result) advantage(c *cell, m metric, kind rig.Kind) (least float64, ok bool) {
	for _, peer := range r.cells[1:] {
		if kind != "" && peer.program.Kind != kind {
			continue
		}
		if a, ran := c.over(peer, m); ran && (!ok || a < least) {
			least, ok = a, true
		}
	}
	return least, ok
}

// over compares c with a peer round by round, and returns the median. A shared
// host has slow spells, and two medians might come from different ones.
func (c *cell) over(peer *cell, m metric) (float64, bool) {
	var advantages []float64
	for round := range min(len(c.samples), len(peer.samples)) {
		own, measured := c.samples[round][m]
		if other, ran := peer.samples[round][m]; measured && ran {
			advantages = append(advantages, m.advantage(own, other))
		}
	}
	if c.err != nil || peer.err != nil || advantages == nil {
		return 0, false
	}
	return median(advantages), true
}

// outclassed reports whether c is a peer so far behind the best that further
// rounds of it could not change a ratio.
func (r result) outclassed(c *cell) bool {
	if c.program.Kind == rig.HLB || c.program.Kind == r.over {
		return false
	}
	for _, m := range r.metrics() {
		// Tail latencies vary too much to go by one round.
		if a, _ := r.advantage(c, m, ""); a > 0.5 || m == p99 {
			return false
		}
	}
	return true
}

// verdict states the row's goal, and whether hlb met it.
func (r result) verdict(m metric) string {
	outcome := map[bool]string{true: "met", false: "**missed**"}
	if v, ok := r.cells[0].value(m); ok && r.ceiling > 0 {
		return fmt.Sprintf("under %g: %s", r.ceiling, outcome[v < r.ceiling])
	}
	a, ok := r.advantage(r.cells[0], m, r.over)
	switch goal := max(r.goal, 1); {
	case !ok:
		return ""
	case r.over != "":
		return fmt.Sprintf("%g× %s: %s", goal, r.over, outcome[a >= goal])
	default:
		return fmt.Sprintf("%g×: %s", goal, outcome[a >= goal])
	}
}
