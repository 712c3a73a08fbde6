// Package sock is a buffered connection, cleartext or TLS, made for the
// request path. It holds a buffer only while bytes are in it, spends one system
// call on each batch of bytes, and rarely touches a timer.
//
// One goroutine may read while another writes. Interrupt and Cut are safe from
// anywhere; Close is for whoever knows that both sides are done.
package sock

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Forever is the patience of a wait that has no timeout.
const Forever time.Duration = 0

var (
	// ErrInterrupted ends a read after Interrupt. Nothing is lost.
	ErrInterrupted = errors.New("read interrupted")
	// ErrCut ends every read and write after Cut.
	ErrCut = errors.New("connection cut")
)

// Socket is a stream socket known to the runtime's poller, such as a
// *net.TCPConn or a *net.UnixConn.
type Socket interface {
	syscall.Conn
	io.Closer
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Conn is a connection.
type Conn struct {
	socket Socket
	raw    syscall.RawConn
	secure *secure // nil for cleartext
	// fd is for a write's first try, which needs no poller. It is valid while
	// the Conn is in use, since only Close releases it.
	fd uintptr
	// spent is set by Cut and Close, and closing by CloseWrite.
	spent, closing atomic.Bool

	reader
	writer
	notice notice

	// mu orders changes of the socket's deadlines, and guards what is below.
	mu      sync.Mutex
	stopped error  // nil, ErrInterrupted or ErrCut
	unpark  func() // ends the last Park, if that has not ended
}

// New takes over a socket.
func New(socket Socket) (*Conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("taking over a socket: %w", err)
	}
	c := &Conn{socket: socket, raw: raw}
	if err := raw.Control(func(fd uintptr) { c.fd = fd }); err != nil {
		return nil, err
	}
	// Bound once, since a method value allocates.
	c.onReadable, c.onWritable = c.readable, c.transmit
	return c, nil
}

// Wrap is New for the result of a Dial or an Accept.
func Wrap(conn net.Conn) (*Conn, error) {
	socket, ok := conn.(Socket)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("%T is not a socket", conn)
	}
	return New(socket)
}

// Interrupt makes the read that waits now, or else the next one that would
// wait, fail with ErrInterrupted. It also resumes a parked connection.
func (c *Conn) Interrupt() { c.stop(ErrInterrupted) }

// Cut makes all reads and writes fail from now on. It does not block.
func (c *Conn) Cut() {
	c.spent.Store(true)
	c.stop(ErrCut)
}

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

func (c *Conn) stop(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !errors.Is(c.stopped, ErrCut) {
		c.stopped = why
	}
	// Setting a deadline fails only on a closed socket, where nothing waits.
	_ = c.socket.SetReadDeadline(longAgo)
	if errors.Is(why, ErrCut) {
		_ = c.socket.SetWriteDeadline(longAgo)
	}
	if c.unpark != nil {
		c.unpark()
	}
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
	if err != nil {
		return err
	}
	if errno := shutdownWrite(c.fd); errno != 0 {
		return os.NewSyscallError("shutdown", errno)
	}
	return nil
}

// Close releases the socket and the buffers, dropping what was not flushed.
func (c *Conn) Close() {
	c.input.drop()
	c.output.drop()
	if c.secure != nil {
		c.timeout = time.Nanosecond // The farewell is not worth a wait.
		_ = c.secure.conn.CloseWrite()
		c.secure.plain.drop()
	}
	if cut := c.spent.Swap(true); c.closing.Load() && !cut {
		closeSoon(c.socket)
	} else {
		c.socket.Close()
	}
}

// Reset is Close in a way that the peer cannot take for the end of a message.
func (c *Conn) Reset() {
	_ = c.control(func(fd int) error {
		return syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
	})
	c.Cut()
	c.Close()
}

func (c *Conn) control(f func(fd int) error) (err error) {
	if closed := c.raw.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// OutOfResources reports whether err is this host's shortage of descriptors,
// ports or memory, which says nothing about the peer.
func OutOfResources(err error) bool {
	switch errnoOf(err) {
	case syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM:
		return true
	default:
		return false
	}
}

func errnoOf(err error) (errno syscall.Errno) {
	errors.As(err, &errno)
	return errno
}
