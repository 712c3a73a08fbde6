// Package sock is a buffered connection, cleartext or TLS, made for the
// request path. It holds a buffer only while bytes are in it, needs no goroutine
// while it is idle, and makes no system call that could only find nothing.
//
// One goroutine may read while another writes. Interrupt, StopReading and Cut
// are safe from anywhere; Close is for whoever knows that both sides are done.
package sock

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The patience of a wait that has no timeout, and of one that never begins.
const (
	Forever time.Duration = 0
	NoWait  time.Duration = -1
)

var (
	// ErrInterrupted ends a read after Interrupt. Nothing is lost.
	ErrInterrupted = errors.New("read interrupted")
	// ErrCut ends every read and write after Cut.
	ErrCut = errors.New("connection cut")
)

// Conn is a connection.
type Conn struct {
	fd     int     // valid until Close
	serial int32   // given by the poller
	secure *secure // nil for cleartext
	// accepted is set if the peer made the connection.
	accepted bool
	// spent is set by Cut and Close, and closing by CloseWrite.
	spent, closing atomic.Bool
	// peerEnded is set once the peer has closed its side, or reset.
	peerEnded atomic.Bool

	reader
	writer

	mu sync.Mutex
	waits
}

// newConn takes over a descriptor that does not block.
func newConn(fd int, accepted bool) (*Conn, error) {
	c := &Conn{fd: fd, accepted: accepted}
	c.changed.L = &c.mu
	if err := poller.add(c); err != nil {
		closeSocket(fd)
		return nil, err
	}
	return c, nil
}

// Interrupt makes the read that waits now, or else the next one that would
// wait, fail with ErrInterrupted. It also resumes a parked connection.
func (c *Conn) Interrupt() { c.stop(interrupted) }

// StopReading is Cut for reads alone.
func (c *Conn) StopReading() { c.stop(cutOff) }

// Cut makes all reads and writes fail from now on, though one that has returned
// still gets its first try. It does not block.
func (c *Conn) Cut() {
	c.spent.Store(true)
	c.stop(cutOff)
}

// CloseWrite sends the output, and in the same packet tells the peer that
// nothing more will come. It may be called again.
func (c *Conn) CloseWrite() error {
	if c.spent.Load() {
		return ErrCut
	}
	if c.closing.Swap(true) {
		return nil
	}
	err := c.Flush()
	if err == nil && c.secure != nil {
		err = c.secure.conn.CloseWrite()
	}
	if err == nil {
		err = c.CatchUp()
	}
	if err != nil {
		return err
	}
	if errno := shutdownWrite(c.fd); errno != 0 {
		return os.NewSyscallError("shutdown", errno)
	}
	return nil
}

// Close releases the socket and the buffers. It waits for what was sent to reach
// the kernel, and drops what was not flushed.
func (c *Conn) Close() {
	c.input.drop()
	c.output.drop()
	if c.secure != nil {
		c.closing.Store(true)
		c.timeout = NoWait // The farewell is not worth a wait.
		_ = c.secure.conn.CloseWrite()
		c.secure.plain.drop()
	}
	_ = c.CatchUp()
	c.spent.Store(true)
	if c.endWaits() {
		poller.remove(c)
		closeSocket(c.fd)
	}
}

// Reset is Close in a way that the peer cannot take for the end of a message.
func (c *Conn) Reset() {
	_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	c.Cut()
	c.Close()
}

// OutOfResources reports whether err is this host's shortage of descriptors,
// ports or memory, which says nothing about the peer.
func OutOfResources(err error) bool {
	switch errnoOf(err) {
	case syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC:
		return true
	default:
		return false
	}
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}
