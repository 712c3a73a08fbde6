package sock

import (
	"math"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/workers"
)

// waits is where a connection's reader and writer meet the poller, the clock
// and whoever would stop them. It is guarded by the connection's lock.
type waits struct {
	reads, writes wait
	// changed wakes the goroutines whose waits have ended.
	changed sync.Cond
	// parked stands for the reader's goroutine, if it has none.
	parked  workers.Job
	stopped stopping
	closed  bool
	// tuneLater holds back some system calls until the connection has outlived a
	// deadline, or begins a long wait.
	tuneLater func(fd int)

	peerReset bool
	watcher   func(reset bool)

	// timer is due no later than any deadline. Waits leave it running, so a busy
	// connection sets it once in each timeout and not once for each read.
	timer *time.Timer
	due   instant // zero while the timer is not running
}

// wait is one direction's.
type wait struct {
	deadline instant
	pending  bool
	expired  bool
	// lent is set while the poller reads for the one who waits.
	lent bool
	// ready is set by the poller, which speaks only when something changes, and
	// cleared by whoever then tries the socket.
	ready bool
}

type stopping uint8

const (
	notStopped stopping = iota
	interrupted
	cutOff
)

// instant is the time since epoch, which takes a single reading of the clock.
type instant time.Duration

// The deadlines of Forever and NoWait.
const never, atOnce instant = math.MaxInt64, -1

var epoch = time.Now()

func now() instant { return instant(time.Since(epoch)) }

func deadlineAfter(patience time.Duration) instant {
	switch patience {
	case Forever:
		return never
	case NoWait:
		return atOnce
	default:
		return now() + instant(patience)
	}
}

func (c *Conn) beginLocked(w *wait, deadline instant) {
	w.deadline, w.pending, w.expired = deadline, true, false
	c.armLocked(deadline)
	if c.tuneLater != nil && deadline > deadlineAfter(time.Second) {
		c.tuneLocked()
	}
}

func (c *Conn) tuneLocked() {
	if tune := c.tuneLater; tune != nil && !c.closed {
		c.tuneLater = nil
		tune(c.fd)
	}
}

func (c *Conn) armLocked(deadline instant) {
	if deadline == never || c.due != 0 && c.due <= deadline {
		return
	}
	c.due = deadline
	if left := time.Duration(deadline - now()); c.timer == nil {
		c.timer = time.AfterFunc(left, c.expire)
	} else {
		c.timer.Reset(left)
	}
}

// awaitLocked lets go of the lock until the wait has ended, for any reason.
func (c *Conn) awaitLocked(w *wait, deadline instant) {
	c.beginLocked(w, deadline)
	for w.pending {
		c.changed.Wait()
	}
}

func (c *Conn) endLocked(w *wait) {
	if !w.pending || w.lent {
		return
	}
	w.pending = false
	if job := c.parked; job != nil && w == &c.reads {
		c.parked = nil
		workers.Go(job)
	} else {
		c.changed.Broadcast()
	}
}

// expire has the socket tried once more, since the poller may be as late as the
// timer, and a slow reader makes room unannounced.
func (c *Conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = 0
	c.tuneLocked()
	for _, w := range [...]*wait{&c.reads, &c.writes} {
		switch {
		case !w.pending:
		case now() < w.deadline:
			c.armLocked(w.deadline)
		default:
			w.expired, w.ready = true, true
			c.endLocked(w)
		}
	}
}

func (c *Conn) stop(how stopping) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = max(c.stopped, how)
	c.endLocked(&c.reads)
	if c.spent.Load() {
		c.endLocked(&c.writes)
	}
}

func (c *Conn) takeStopLocked() error {
	switch c.stopped {
	case interrupted:
		c.stopped = notStopped
		return ErrInterrupted
	case cutOff:
		return ErrCut
	default:
		return nil
	}
}

// endWaits reports false if the connection is closed already.
func (c *Conn) endWaits() (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	first = !c.closed
	c.closed, c.stopped, c.watcher = true, cutOff, nil
	return first
}

// notify is how the poller reports.
func (c *Conn) notify(what readiness) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if what&(hungUp|reset) != 0 {
		c.peerEnded.Store(true)
		c.peerReset = c.peerReset || what&reset != 0
		c.tellLocked()
	}
	if what&(readable|hungUp|reset) != 0 {
		c.reads.ready = true
		c.endLocked(&c.reads)
	}
	if what&(writable|reset) != 0 {
		c.writes.ready = true
		c.endLocked(&c.writes)
	}
}

// WatchHangup calls f once if the peer closes its side or resets, or has done
// so, whatever input is unread. f must not block, nor use this connection.
func (c *Conn) WatchHangup(f func(reset bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watcher = f
	if c.peerEnded.Load() {
		c.tellLocked()
	}
}

// StopWatching ends WatchHangup. After it, f is not running and will not run.
func (c *Conn) StopWatching() { c.WatchHangup(nil) }

func (c *Conn) tellLocked() {
	if f := c.watcher; f != nil {
		c.watcher = nil
		f(c.peerReset)
	}
}
