package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

// rollReservation is how long a lock waits after an upgrade for its holder to
// connect to the new process.
const rollReservation = 5 * time.Second

// rollClaim is a roll lock as it is handed to a successor.
type rollClaim struct {
	api.Roll
	ID        string    `json:"id"`
	HoldUntil time.Time `json:"hold_until"`
}

type roll struct {
	rollClaim
	endHold  func()
	released chan struct{}
}

// rolls are the roll locks, by pool. Each lasts as long as the call that took it.
type rolls struct {
	mu   sync.Mutex
	held map[string]*roll
}

// HoldRoll implements admin.Daemon.
func (d *daemon) HoldRoll(ctx context.Context, poolName, id string, o api.RollOptions, taken func()) error {
	if err := d.begin(ctx); err != nil {
		return err
	}
	var r *roll
	p, err := d.findPool(poolName)
	if err == nil {
		now := time.Now()
		r, err = d.rolls.take(p, rollClaim{
			Roll: api.Roll{Holder: cmp.Or(o.Holder, "an API call"), Since: now}, ID: cmp.Or(id, rand.Text()), HoldUntil: now.Add(o.Hold),
		})
	}
	d.mu.Unlock()
	if err != nil {
		return err
	}
	taken()
	select {
	case <-ctx.Done():
		d.rolls.drop(poolName, func(held *roll) bool { return held == r })
	case <-r.released:
	case <-d.serving.Done(): // The hold stays, for the requests that are still here.
	}
	return nil
}

// ReleaseRoll implements admin.Daemon.
func (d *daemon) ReleaseRoll(ctx context.Context, poolName, id string) error {
	if err := d.begin(ctx); err != nil {
		return err
	}
	defer d.mu.Unlock()
	d.rolls.drop(poolName, func(held *roll) bool { return held.ID == id })
	return nil
}

// take also lets the holder take its lock again, on a new connection.
func (rs *rolls) take(p *pool.Pool, claim rollClaim) (*roll, error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if held := rs.held[p.Name()]; held != nil {
		if held.ID != claim.ID {
			return nil, api.Errorf(api.RollInProgress, "pool %s is being rolled by %s, which began %v ago; wait for it, or end it",
				p.Name(), held.Holder, time.Since(held.Since).Round(time.Second))
		}
		claim = held.rollClaim
		defer held.end() // only once the new hold is in place
	}
	if rs.held == nil {
		rs.held = map[string]*roll{}
	}
	r := &roll{rollClaim: claim, endHold: p.ExtendHold(claim.HoldUntil), released: make(chan struct{})}
	rs.held[p.Name()] = r
	return r, nil
}

// reserve keeps an inherited lock for its holder.
func (rs *rolls) reserve(p *pool.Pool, claim rollClaim) {
	if r, err := rs.take(p, claim); err == nil {
		time.AfterFunc(rollReservation, func() { rs.drop(p.Name(), func(held *roll) bool { return held == r }) })
	}
}

func (rs *rolls) drop(pool string, matches func(*roll) bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if held := rs.held[pool]; held != nil && matches(held) {
		delete(rs.held, pool)
		held.end()
	}
}

func (r *roll) end() {
	r.endHold()
	close(r.released)
}

func (rs *rolls) claims() map[string]rollClaim {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	claims := make(map[string]rollClaim, len(rs.held))
	for pool, r := range rs.held {
		claims[pool] = r.rollClaim
	}
	return claims
}
