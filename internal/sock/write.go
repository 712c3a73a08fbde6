package sock

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// copyLimit is the size up to which copying bytes behind those before them
// costs less than sending them from where they are.
const copyLimit = maxRecord

// writer is the state of the goroutine that writes.
type writer struct {
	output  window
	timeout time.Duration
	// behind is held during a write, and guards what follows. If the outbox takes
	// the write, it takes the lock with it.
	behind sync.Mutex
	sent   uint64
	// A write in the outbox has the timeout that it was sent with, and leaves its error here.
	lateTimeout time.Duration
	lateErr     error
	// watchesRoom is set once the poller has been asked about writing.
	watchesRoom bool
	// nagles is set until Nagle's algorithm is turned off. It cannot hold back a
	// first small write, which is all that a short connection makes.
	nagles bool
}

// SetWriteTimeout bounds how long the peer may take none of what is written.
// The write then fails with os.ErrDeadlineExceeded, and the connection is spent.
func (c *Conn) SetWriteTimeout(d time.Duration) { c.timeout = d }

// Output returns the bytes that await a Flush, with room to append to them.
// Pass the result to SetOutput.
func (c *Conn) Output() []byte { return c.output.tail() }

// SetOutput takes back what Output returned, with more appended.
func (c *Conn) SetOutput(b []byte) { c.output.data = b }

// Write adds p to the output. It flushes only if there is much to send.
func (c *Conn) Write(p []byte) (int, error) {
	if len(p) <= copyLimit && len(p) <= cap(c.output.tail())-len(c.output.data) {
		c.output.data = append(c.output.data, p...)
		return len(p), nil
	}
	return len(p), c.Send(p)
}

// Flush sends the output.
func (c *Conn) Flush() error { return c.Send(nil) }

// Send sends the output and then p, in one system call if the peer keeps up.
// Under load a small write may be made just after Send has returned. If that one
// fails, the next write reports why.
func (c *Conn) Send(p []byte) (err error) {
	switch {
	case len(c.output.data)+len(p) == 0:
	case c.secure != nil:
		err = c.secure.send(c.output.data, p)
	default:
		err = c.send(c.output.data, p)
	}
	c.output.drop()
	return err
}

// Sent returns how many bytes the kernel has taken so far.
func (c *Conn) Sent() uint64 {
	c.behind.Lock()
	defer c.behind.Unlock()
	return c.sent
}

// CatchUp waits until the kernel has all that was sent, or that has failed.
func (c *Conn) CatchUp() error {
	c.behind.Lock()
	defer c.behind.Unlock()
	return c.lateErr
}

func (c *Conn) send(first, second []byte) error {
	c.behind.Lock()
	if c.nagles && !c.spent.Load() && (c.sent > 0 || len(first)+len(second) > maxLetter) {
		c.nagles = false
		setOption(c.fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1)
	}
	err, flags := c.writeFault(), 0
	if c.closing.Load() {
		flags = sendMore
	} else if err == nil && !c.peerEnded.Load() && poller.outbox.take(c, first, second) {
		return nil
	}
	defer c.behind.Unlock()
	if err != nil {
		return err
	}
	return c.transmit(first, second, flags, c.timeout)
}

// writeFault returns why nothing can be written any more, or nil.
func (c *Conn) writeFault() error {
	if c.lateErr == nil && c.spent.Load() {
		return ErrCut
	}
	return c.lateErr
}

func (c *Conn) transmit(first, second []byte, flags int, timeout time.Duration) error {
	return c.untilSent(int64(len(first)+len(second)), timeout, func() (int, syscall.Errno) {
		if len(first) == 0 {
			first, second = second, nil
		}
		n, errno := send(c.fd, first, second, flags)
		if errno == 0 {
			fromFirst := min(n, len(first))
			first, second = first[fromFirst:], second[n-fromFirst:]
		}
		return n, errno
	})
}

// untilSent repeats a system call until it has sent length bytes, or the peer
// has taken none for the timeout.
func (c *Conn) untilSent(length int64, timeout time.Duration, call func() (int, syscall.Errno)) (err error) {
	for last := timeout == NoWait; length > 0 && err == nil; {
		switch n, errno := call(); {
		case errno == syscall.EAGAIN && last:
			return os.ErrDeadlineExceeded
		case errno == syscall.EAGAIN:
			last, err = c.awaitRoom(deadlineAfter(timeout))
		case errno != 0:
			return os.NewSyscallError("write", errno)
		case n == 0:
			return io.ErrUnexpectedEOF // of a file
		default:
			c.sent, length, last = c.sent+uint64(n), length-int64(n), timeout == NoWait
		}
	}
	return err
}

// awaitRoom returns once a write is worth trying, which may be the last try.
func (c *Conn) awaitRoom(deadline instant) (last bool, err error) {
	if !c.watchesRoom {
		c.watchesRoom = true
		if err := poller.queue.addWrites(c); err != nil {
			return true, err
		}
	}
	stalls.Add(1)
	defer stalls.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writes.ready && !c.spent.Load() {
		c.awaitLocked(&c.writes, deadline)
		last = c.writes.expired
	}
	c.writes.ready = false
	if c.spent.Load() {
		return true, ErrCut
	}
	return last, nil
}

// copyFile is SendFile where the kernel cannot do it.
func (c *Conn) copyFile(file *os.File, offset, length int64) error {
	var piece window
	defer piece.drop()
	for space := piece.space(); length > 0; {
		n, err := file.ReadAt(space[:min(int64(len(space)), length)], offset)
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		if _, err := c.Write(space[:n]); err != nil {
			return err
		}
		offset, length = offset+int64(n), length-int64(n)
	}
	return c.Flush()
}
