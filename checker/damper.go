package checker

import (
	"cmp"
	"math"
	"time"
)

// Every turn from pass to fail is charged, because a probe that alternates
// never trips a threshold. A single outage costs half of what holds a node.
const (
	turnCost    = 1
	removalCost = 3
	holdAt      = 8
	releaseAt   = 3.2
)

// Resolve fills in the times that follow from the probe's interval.
func (d Damping) Resolve(interval time.Duration) Damping {
	d.HalfLife = cmp.Or(d.HalfLife, 20*interval)
	d.MaxHold = cmp.Or(d.MaxHold, 3*d.HalfLife)
	return d
}

// Damper holds out a node that flaps, by a penalty that decays as in RFC 2439.
// Its methods take resolved settings. It marshals as JSON.
type Damper struct {
	// Penalty is its value at the time Charged.
	Penalty float64   `json:"penalty"`
	Charged time.Time `json:"charged,omitzero"`
	// Until is when the hold ends, if nothing more is charged.
	Until time.Time `json:"until,omitzero"`
}

// Charge adds the cost of a change.
func (d *Damper) Charge(c Change, s Damping, now time.Time) {
	cost := 0.0
	if c.Turned {
		cost += turnCost
	}
	if c.WentDown {
		cost += removalCost
	}
	if cost == 0 || !s.Enabled {
		return
	}
	d.Penalty, d.Charged = d.Current(s, now)+cost, now
	if d.Penalty < holdAt && !d.Holds(now) {
		return
	}
	longest := float64(s.MaxHold) / float64(s.HalfLife)
	d.Penalty = min(d.Penalty, max(releaseAt*math.Exp2(longest), holdAt))
	halfLives := min(math.Log2(d.Penalty/releaseAt), longest)
	d.Until = now.Add(time.Duration(halfLives * float64(s.HalfLife)))
}

// Current returns the penalty as it has decayed by now.
func (d *Damper) Current(s Damping, now time.Time) float64 {
	if d.Penalty == 0 {
		return 0
	}
	return d.Penalty * math.Exp2(-float64(max(now.Sub(d.Charged), 0))/float64(s.HalfLife))
}

// Holds reports whether the node is held out.
func (d *Damper) Holds(now time.Time) bool { return now.Before(d.Until) }
