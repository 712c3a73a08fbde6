package sock

import (
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, err := unix.Recvfrom(int(fd), p, int(flags))
	return n, errnoOf(err)
}

const sendMore = 0

func shutdownWrite(fd uintptr) syscall.Errno { return errnoOf(unix.Shutdown(int(fd), unix.SHUT_WR)) }

// send may send less than it is given, and so may leave second for later.
func send(fd uintptr, first, _ []byte, _ uintptr) (int, syscall.Errno) {
	n, err := unix.Write(int(fd), first)
	return n, errnoOf(err)
}

const keepAliveIdle = unix.TCP_KEEPALIVE

func accept(listener uintptr) (_ uintptr, peer netip.Addr, _ syscall.Errno) {
	// No process may be started between the accept and the flag.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, address, err := unix.Accept(int(listener))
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
	return uintptr(fd), peer, 0
}

// SendFile sends the output and then a part of a file.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	return c.copyFile(file, offset, length)
}

// ClosedBefore reports whether the peer provably had closed its socket before
// any byte past the first sent reached it. Only Linux offers the proof.
func (c *Conn) ClosedBefore(sent uint64) bool { return c.sent == sent }
