package sock

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// copyLimit is the size up to which copying bytes behind those before them
// costs less than sending them from where they are.
const copyLimit = maxRecord

// writer is the state of the goroutine that writes.
type writer struct {
	output     window
	onWritable func(fd uintptr) bool
	timeout    time.Duration
	sent       uint64

	// The write that is under way.
	first, second []byte
	writeErr      error
	stalled       bool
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
func (c *Conn) Sent() uint64 { return c.sent }

func (c *Conn) send(first, second []byte) error {
	if c.spent.Load() {
		return ErrCut
	}
	c.first, c.second, c.writeErr = first, second, nil
	var err error
	if !c.transmit(c.fd) || c.stalled {
		err = c.untilSent(c.onWritable)
	}
	c.first, c.second = nil, nil
	if err != nil {
		return err
	}
	return c.writeErr
}

// untilSent runs a poller's callback until it is done or the peer is stuck.
func (c *Conn) untilSent(callback func(fd uintptr) bool) error {
	c.writeErr = nil
	err := c.raw.Write(callback)
	for errors.Is(err, os.ErrDeadlineExceeded) {
		if err = c.setWriteDeadline(Forever); err != nil {
			break
		}
		// The kernel reports room only once much of its buffer is free, so a
		// slow reader may have made progress unannounced.
		before, done := c.sent, false
		err = c.raw.Control(func(fd uintptr) { done = callback(fd) })
		if err != nil || done {
			break
		}
		if c.sent == before {
			err = os.ErrDeadlineExceeded
			break
		}
		err = c.raw.Write(callback)
	}
	if c.stalled {
		c.stalled = false
		stalls.Add(-1)
		_ = c.setWriteDeadline(Forever)
	}
	if err != nil {
		return err
	}
	return c.writeErr
}

// transmit is the poller's callback. It returns false to wait.
func (c *Conn) transmit(fd uintptr) bool {
	var flags uintptr
	if c.closing.Load() {
		flags = sendMore
	}
	for len(c.first)+len(c.second) > 0 {
		if len(c.first) == 0 {
			c.first, c.second = c.second, nil
		}
		n, errno := send(fd, c.first, c.second, flags)
		if errno != 0 {
			return c.refused(errno)
		}
		c.sent += uint64(n)
		fromFirst := min(n, len(c.first))
		c.first, c.second = c.first[fromFirst:], c.second[n-fromFirst:]
	}
	return true
}

// refused is a callback's result when the kernel took nothing. Only a write
// that has to wait is given a deadline.
func (c *Conn) refused(errno syscall.Errno) bool {
	if errno != syscall.EAGAIN {
		c.writeErr = os.NewSyscallError("write", errno)
		return true
	}
	if !c.stalled {
		c.stalled = true
		stalls.Add(1)
	}
	c.writeErr = c.setWriteDeadline(c.timeout)
	return c.writeErr != nil
}

func (c *Conn) setWriteDeadline(timeout time.Duration) error {
	var deadline time.Time
	if timeout != Forever {
		deadline = time.Now().Add(timeout)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.stopped, ErrCut) {
		return ErrCut
	}
	return c.socket.SetWriteDeadline(deadline)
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
