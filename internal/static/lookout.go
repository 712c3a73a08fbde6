package static

import (
	"bytes"
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A name is looked up on the disk for every request, up to busyLooks times in a
// busyWindow. The rest of that window shares the last result, so only a file
// that gets thousands of requests a second is ever out of date, and briefly.
const (
	busyLooks  = 16
	busyWindow = 5 * time.Millisecond
)

// sighting is what a name stood for when it was looked up.
type sighting struct {
	identity
	mode uint32
	err  error
}

func look(name []byte) sighting {
	var stat unix.Stat_t
	err := unix.Stat(string(name), &stat)
	return sighting{identityOf(&stat), uint32(stat.Mode) & unix.S_IFMT, err} //nolint:unconvert // Mode is narrower on macOS
}

// lookout spares busy names most of their system calls. Names that share a slot
// displace each other, and are then simply looked up.
type lookout [64]struct {
	mu    sync.Mutex
	name  []byte
	began time.Time
	looks int
	last  sighting
}

var lookoutSeed = maphash.MakeSeed()

func (l *lookout) look(name []byte) sighting {
	slot, now := &l[maphash.Bytes(lookoutSeed, name)%uint64(len(l))], time.Now()
	slot.mu.Lock()
	seen := slot.last
	busy := slot.looks >= busyLooks && now.Sub(slot.began) < busyWindow && bytes.Equal(slot.name, name)
	slot.mu.Unlock()
	if busy {
		return seen
	}
	seen = look(name) // unlocked, as a disk may be slow
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if now.Sub(slot.began) >= busyWindow || !bytes.Equal(slot.name, name) {
		slot.name, slot.began, slot.looks = append(slot.name[:0], name...), now, 0
	}
	if !now.Before(slot.began) { // else the result is older than the window
		slot.looks, slot.last = slot.looks+1, seen
	}
	return seen
}
