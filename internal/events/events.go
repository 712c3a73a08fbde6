// Package events keeps what happened lately, for those who read or follow it.
package events

import (
	"slices"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/api"
)

// Capacity is how many events are kept.
const Capacity = 2000

// Journal is the most recent events. Followers read it at their own pace, so
// none can hold up a publisher: a slow one only misses the oldest.
type Journal struct {
	mu     sync.Mutex
	events []api.Event // their IDs are consecutive
	lastID uint64
	grown  chan struct{}
}

// New returns a journal that goes on from an earlier process's events, if any.
func New(inherited []api.Event) *Journal {
	// Starting from the clock keeps IDs growing across a restart too, so that a
	// follower's last ID never hides the new events. It fits a JavaScript number.
	j := &Journal{events: slices.Clone(inherited), lastID: uint64(time.Now().UnixMilli()), grown: make(chan struct{})}
	if len(inherited) > 0 {
		j.lastID = inherited[len(inherited)-1].ID
	}
	return j
}

// Publish gives e its ID, and the current time if it has none, and keeps it.
func (j *Journal) Publish(e api.Event) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastID++
	e.ID = j.lastID
	j.events = append(j.events[max(len(j.events)-Capacity+1, 0):], e)
	close(j.grown)
	j.grown = make(chan struct{})
}

// After returns the kept events that came after an ID, oldest first, and a
// channel that is closed once there are more. After(0) is all of them.
func (j *Journal) After(id uint64) (events []api.Event, more <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	count := min(j.lastID-min(id, j.lastID), uint64(len(j.events)))
	return slices.Clone(j.events[len(j.events)-int(count):]), j.grown
}
