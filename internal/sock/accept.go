package sock

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Acceptor takes connections from a TCP listener, in fewer system calls than
// the listener's own Accept: they inherit their options, and a full accept is
// not spent on learning that the queue is empty.
type Acceptor struct {
	file *os.File // the listener's duplicate
	raw  syscall.RawConn
	port uint16
	// caughtUp is set once the connections from before the tuning are gone.
	caughtUp bool
}

// NewAcceptor returns an Acceptor that works until ctx ends or it is closed.
// The listener stays with its owner.
func NewAcceptor(ctx context.Context, l net.Listener) (*Acceptor, error) {
	listener, ok := l.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%T is not a TCP listener", l)
	}
	file, err := listener.File()
	if err != nil {
		return nil, err
	}
	a := &Acceptor{file: file, port: listener.Addr().(*net.TCPAddr).AddrPort().Port()}
	a.raw, _ = file.SyscallConn() // fails only for nil
	context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(epoch) })
	return a, a.raw.Control(func(fd uintptr) { tune(int(fd)) })
}

// Close releases the Acceptor's hold on the port.
func (a *Acceptor) Close() { a.file.Close() }

// Port returns the port that is listened on.
func (a *Acceptor) Port() uint16 { return a.port }

// Accept waits for a connection.
func (a *Acceptor) Accept() (*Conn, netip.Addr, error) {
	var fd int
	var peer netip.Addr
	var errno syscall.Errno
	err := a.raw.Read(func(listener uintptr) bool {
		// After a call that found nobody, the next comes only once somebody has.
		if errno == syscall.EAGAIN || mayAccept(int(listener)) {
			for errno = syscall.ECONNABORTED; errno == syscall.ECONNABORTED; {
				fd, peer, errno = accept(int(listener))
			}
		} else {
			errno = syscall.EAGAIN
		}
		a.caughtUp = a.caughtUp || errno == syscall.EAGAIN
		return errno != syscall.EAGAIN
	})
	if err != nil {
		return nil, peer, err
	}
	if errno != 0 {
		return nil, peer, os.NewSyscallError("accept", errno)
	}
	if !a.caughtUp {
		tune(fd)
	}
	conn, err := newConn(fd, true)
	return conn, peer, err
}

// tune sets the options of a client's socket, or of the listener that hands
// them down. None of them fails on a TCP socket.
func tune(fd int) {
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	keepAlive(fd, 60)
	// Do not queue megabytes for a client that is not reading.
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 2*largeRead)
}

// keepAlive has a dead peer found a minute after so many seconds of silence.
func keepAlive(fd int, seconds int32) {
	setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	setOption(fd, unix.IPPROTO_TCP, keepAliveIdle, seconds)
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15)
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4)
}
