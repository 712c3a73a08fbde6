package sock

import (
	"errors"
	"io"
	"math"
	"os"
	"syscall"
	"time"
)

// reader is the state of the goroutine that reads.
type reader struct {
	input      window // as it came off the socket
	onReadable func(fd uintptr) bool
	readErr    error
	// deadline is the socket's read deadline, as time since epoch.
	deadline time.Duration
	// flushFirst has the next wait begin by sending the output and flushWith.
	flushFirst bool
	flushWith  []byte
	consumer   Consumer // set during Each
	// onCheck sets quiet.
	onCheck func(fd uintptr)
	quiet   bool
}

// epoch makes the clock a single monotonic reading.
var epoch = time.Now()

const noDeadline = math.MaxInt64

// Peek returns the bytes that have arrived, and waits for some if there are
// none. After a silence of patience, or up to a quarter more, it fails with
// os.ErrDeadlineExceeded and may be called again. The bytes may be changed in
// place, and are valid until the next Peek, Release or Close.
func (c *Conn) Peek(patience time.Duration) ([]byte, error) {
	if c.secure != nil {
		return c.secure.peek(patience)
	}
	if len(c.input.data) == 0 {
		if err := c.fill(patience); err != nil {
			return nil, err
		}
	}
	return c.input.data, nil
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

// SendOnPeek leaves Send(p) for the next Peek to do. That Peek then
// waits without first making the read that could only find nothing. The input
// must be empty, and the peer must have nothing to say until it gets the output.
func (c *Conn) SendOnPeek(p []byte) { c.flushFirst, c.flushWith = true, p }

// fill waits for bytes from the socket. The input must be empty.
func (c *Conn) fill(patience time.Duration) error {
	if err := c.armRead(patience); err != nil {
		return err
	}
	return c.awaitCallback()
}

// awaitCallback has the poller call readable until that is done.
func (c *Conn) awaitCallback() error {
	err := c.raw.Read(c.onReadable)
	switch {
	case err == nil:
		return c.readErr
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.mu.Lock()
		defer c.mu.Unlock()
		c.deadline = 0
		if err := c.takeStopLocked(); err != nil {
			return err
		}
		return os.ErrDeadlineExceeded
	default:
		return err
	}
}

// readable is the poller's callback. It returns false to wait.
func (c *Conn) readable(fd uintptr) bool {
	switch {
	case c.consumer != nil:
		return c.consume(fd)
	case c.flushFirst:
		// The poller forgot earlier readiness before this call, so the
		// answer to what is sent from here cannot be missed.
		c.readErr = c.Send(c.flushWith)
		c.flushFirst, c.flushWith = false, nil
		return c.readErr != nil
	default:
		return c.receive(fd)
	}
}

// receive reads once, and reports false if there is nothing yet.
func (c *Conn) receive(fd uintptr) bool {
	space := c.input.space()
	n, errno := recv(fd, space, 0)
	switch {
	case errno == syscall.EAGAIN:
		c.input.drop()
		return false
	case errno != 0:
		c.readErr = os.NewSyscallError("read", errno)
	case n == 0:
		c.readErr = io.EOF
	default:
		c.input.data, c.readErr = space[:n], nil
	}
	return true
}

// armRead leaves the socket's deadline alone while it is near enough, so that
// a busy connection sets a timer a few times a second and not for each read.
func (c *Conn) armRead(patience time.Duration) error {
	earliest, latest := time.Duration(noDeadline), time.Duration(noDeadline)
	if patience != Forever {
		earliest = time.Since(epoch) + patience
		latest = earliest + min(patience/4, time.Second)
	}
	if earliest <= c.deadline && c.deadline <= latest {
		return nil
	}
	var deadline time.Time
	if patience != Forever {
		deadline = epoch.Add(latest)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.takeStopLocked(); err != nil {
		c.deadline = 0
		return err
	}
	c.deadline = latest
	return c.socket.SetReadDeadline(deadline)
}

func (c *Conn) takeStopLocked() error {
	err := c.stopped
	if errors.Is(err, ErrInterrupted) {
		c.stopped = nil
	}
	return err
}

// Quiet reports, without waiting, whether the connection is still open and the
// peer has sent nothing. If not, the connection is only good for closing.
func (c *Conn) Quiet() bool {
	if c.Buffered() > 0 || len(c.input.data) > 0 || c.secure != nil && c.secure.readErr != nil {
		return false
	}
	if c.onCheck == nil { // Bound once, since a closure allocates.
		c.onCheck = func(fd uintptr) { c.quiet = !c.receive(fd) }
	}
	return c.raw.Control(c.onCheck) == nil && c.quiet
}
