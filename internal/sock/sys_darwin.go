package sock

import (
	"context"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func recv(fd int, p []byte) (int, syscall.Errno) {
	n, err := unix.Read(fd, p)
	return n, errnoOf(err)
}

const sendMore = 0

func shutdownWrite(fd int) syscall.Errno { return errnoOf(unix.Shutdown(fd, unix.SHUT_WR)) }

func closeSocket(fd int) { _ = unix.Close(fd) }

// send may send less than it is given, and so may leave second for later.
func send(fd int, first, _ []byte, _ int) (int, syscall.Errno) {
	n, err := unix.Write(fd, first)
	return n, errnoOf(err)
}

const keepAliveIdle = unix.TCP_KEEPALIVE

func mayAccept(int) bool { return true }

func accept(listener int) (_ int, peer netip.Addr, _ syscall.Errno) {
	// No process may be started between the accept and the flag.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, address, err := unix.Accept(listener)
	if err != nil {
		return 0, peer, errnoOf(err)
	}
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		peer = netip.AddrFrom4(address.Addr)
	case *unix.SockaddrInet6:
		peer = netip.AddrFrom16(address.Addr)
	}
	return fd, peer, 0
}

// SendFile sends the output and then a part of a file.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	return c.copyFile(file, offset, length)
}

// Siphon takes nothing, since only Linux has splice.
func (*Conn) Siphon(*Conn, int64, func(int64)) error { return nil }

// Unacknowledged returns how much of what was sent the kernel still holds.
func (c *Conn) Unacknowledged() int {
	n, _ := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_NWRITE) // fails only for a bad descriptor
	return n
}

// Unsent returns how much of that may not even have left.
func (c *Conn) Unsent() int { return c.Unacknowledged() }

// ClosedBefore reports whether the peer provably had closed its socket before
// any byte past the first sent reached it. Only Linux offers the proof.
func (c *Conn) ClosedBefore(sent uint64) bool { return c.Sent() == sent }

func nap(d time.Duration) { time.Sleep(d) }

func setOption(fd, level, name int, value int32) { _ = unix.SetsockoptInt(fd, level, name, int(value)) }

// Dial connects to a "tcp" or "unix" address.
func Dial(ctx context.Context, network, address string, timeout time.Duration) (*Conn, error) {
	return dialWithNet(ctx, network, address, timeout)
}

// ring is Linux's alone.
type ring struct{}

func newRing() *ring                                   { return nil }
func (*ring) submit(direction, []transfer) (tried int) { return 0 }
