// Package limit counts requests by key, in bounded memory.
package limit

import (
	"hash/maphash"
	"sync"
	"time"
)

// MaxKeys is how many keys a Zone remembers the rate of, in about 4 MB.
const MaxKeys = 100_000

// Key stands for a client, or for whatever else is counted. Keys are hashed with
// a secret seed, so a client can neither pick another's nor make its own large.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the key for some text.
func KeyOf(text []byte) Key { return Key(maphash.Bytes(seed, text)) }

// Zone holds the counters that a group of limits shares. The limits themselves
// are passed in, so a Zone can outlast a change to them. The zero value is empty.
type Zone struct {
	mu sync.Mutex
	// due is when each key will have paid off its requests at the allowed rate.
	due map[Key]time.Duration
	// open has an entry only while a key has requests open.
	open map[Key]int
}

// Rate allows a request in every Interval, and Burst more ahead of time.
type Rate struct {
	Interval time.Duration
	Burst    int
}

// Take counts a request at now, read from a monotonic clock. If it is allowed,
// wait is how far ahead of the rate it is; if not, how long until one would be.
// This is the generic cell rate algorithm.
func (z *Zone) Take(key Key, rate Rate, now time.Duration) (wait time.Duration, allowed bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	due, known := z.due[key]
	ahead, tolerance := max(due-now, 0), time.Duration(rate.Burst)*rate.Interval
	if ahead > tolerance {
		return ahead - tolerance, false
	}
	if !known {
		z.makeRoomLocked()
	}
	z.due[key] = now + ahead + rate.Interval
	return ahead, true
}

// makeRoomLocked forgets, in a full zone, the key that owes least among a few
// random ones. A flood of new keys thus displaces its own kind, and neither
// frees a heavy user nor locks out a newcomer.
func (z *Zone) makeRoomLocked() {
	if z.due == nil {
		z.due = map[Key]time.Duration{}
	}
	if len(z.due) < MaxKeys {
		return
	}
	const sample = 8
	var victim Key
	var earliest time.Duration
	seen := 0
	for key, due := range z.due {
		if seen == 0 || due < earliest {
			victim, earliest = key, due
		}
		if seen++; seen == sample {
			break
		}
	}
	delete(z.due, victim)
}

// Enter counts a request as open, unless the key has limit open already. Leave
// must follow if it reports true.
func (z *Zone) Enter(key Key, limit int) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.open[key] >= limit {
		return false
	}
	if z.open == nil {
		z.open = map[Key]int{}
	}
	z.open[key]++
	return true
}

// Leave ends what Enter began.
func (z *Zone) Leave(key Key) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.open[key]--; z.open[key] <= 0 {
		delete(z.open, key)
	}
}
