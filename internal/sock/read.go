package sock

import (
	"io"
	"os"
	"syscall"
	"time"

	"github.com/hlb/hlb/internal/cores"
	"github.com/hlb/hlb/internal/workers"
)

// A reader that has more than backlog left over, or fills a whole buffer, may not
// wait again for a while. On one core it would keep the poller from running.
const backlog = 4 << 10

// reader is the state of the goroutine that reads.
type reader struct {
	input window // as it came off the socket
	// undrained is set if the socket may hold more, which the poller will not repeat.
	undrained bool
	// large has a bit for each of the last reads that would have filled a small
	// buffer. The poller leaves such a connection to read for itself.
	large uint8
	// siphoned keeps the next read small, so that it leaves any bulk to the next siphon.
	siphoned bool
	// readErr is how the input ended.
	readErr error
}

// Peek returns the bytes that have arrived, and waits for some if there are
// none. After a silence of patience it fails with os.ErrDeadlineExceeded and may
// be called again. The bytes may be changed in place, and are valid until the
// next Peek, Release, Park or Close.
func (c *Conn) Peek(patience time.Duration) ([]byte, error) {
	unread := c.unread()
	switch {
	case len(unread.data) > 0:
		return unread.data, nil
	case c.secure != nil:
		return c.secure.peek(deadlineAfter(patience))
	default:
		err := c.fill(deadlineAfter(patience))
		return unread.data, err
	}
}

// Discard consumes the first n bytes that Peek returned.
func (c *Conn) Discard(n int) {
	unread := c.unread()
	unread.data = unread.data[n:]
}

// Buffered returns how many bytes Peek would return without a system call.
func (c *Conn) Buffered() int { return len(c.unread().data) }

// Release gives the read buffer back if all of it was consumed.
func (c *Conn) Release() { c.unread().dropIfEmpty() }

func (c *Conn) unread() *window {
	if c.secure != nil {
		return &c.secure.plain
	}
	return &c.input
}

// holdsInput reports whether a Peek has something to go on without the socket.
func (c *Conn) holdsInput() bool {
	s := c.secure
	return len(c.input.data) > 0 || c.readErr != nil || s != nil && (len(s.plain.data) > 0 || s.readErr != nil)
}

// Park has a worker run job once a Peek might return, or limit has passed. It
// makes no system call. The caller must then stop reading, unless Park reports
// false: then a Peek might return already, and job will not be run.
func (c *Conn) Park(limit time.Duration, job workers.Job) (parked bool) {
	c.Release()
	if c.Buffered() > backlog {
		cores.UseAll()
	}
	if c.undrained || c.holdsInput() {
		return false
	}
	deadline := deadlineAfter(limit)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reads.ready || c.stopped != notStopped {
		return false
	}
	c.parked = job
	c.beginLocked(&c.reads, deadline)
	return true
}

// fill waits for bytes from the socket. The input must be empty.
func (c *Conn) fill(deadline instant) error {
	for last := false; len(c.input.data) == 0; {
		var err error
		switch {
		case c.readErr != nil:
			return c.readErr
		case last:
			return os.ErrDeadlineExceeded
		}
		if last, err = c.awaitInput(deadline); err != nil {
			return err
		}
		c.receive()
	}
	return nil
}

// awaitInput returns once a read is worth trying, which may be the last try, or
// the poller has made it.
func (c *Conn) awaitInput(deadline instant) (last bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.undrained && !c.reads.ready && c.stopped == notStopped {
		c.input.drop()
		if deadline == atOnce {
			return true, os.ErrDeadlineExceeded
		}
		c.awaitLocked(&c.reads, deadline)
		last = c.reads.expired
	}
	if len(c.input.data) > 0 {
		return last, nil
	}
	if err := c.takeStopLocked(); err != nil {
		return true, err
	}
	c.reads.ready = false
	return last, nil
}

// receive reads once without waiting, unless there is a result already.
func (c *Conn) receive() {
	if len(c.input.data) == 0 && c.readErr == nil {
		c.input.drop() // It may be a small one.
		if c.siphoned {
			c.input.borrowed = takeSmallBuffer()
		}
		read := transfer{conn: c, bytes: c.input.space()}
		read.perform(receiving)
		c.settle(&read)
		if read.moved == len(read.bytes) {
			cores.UseAll()
		}
	}
}

func (c *Conn) settle(read *transfer) {
	n := read.moved
	if n > 0 {
		c.input.data, c.undrained = read.bytes[:n], n == len(read.bytes) || c.peerEnded.Load()
		c.large, c.siphoned = c.large<<1, false
		if n >= smallRead {
			c.large |= 1
		}
		return
	}
	c.input.drop()
	c.undrained = false
	switch read.errno {
	case syscall.EAGAIN:
	case 0:
		c.readErr = io.EOF
	default:
		c.readErr = os.NewSyscallError("read", read.errno)
	}
}

// Quiet reports, without waiting, whether the connection is still open and the
// peer has sent nothing. If not, the connection is only good for closing.
func (c *Conn) Quiet() bool {
	if c.holdsInput() || c.peerEnded.Load() {
		return false
	}
	c.receive()
	return !c.holdsInput()
}
