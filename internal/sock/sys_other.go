//go:build !linux

package sock

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, err := unix.Recvfrom(int(fd), p, int(flags))
	return n, errnoOf(err)
}

// send may send less than it is given, and so may leave second for later.
func send(fd uintptr, first, _ []byte) (int, syscall.Errno) {
	n, err := unix.Write(int(fd), first)
	return n, errnoOf(err)
}

func tuneListener(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1) }

// SendFile sends the output and then a part of a file.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	return c.copyFile(file, offset, length)
}

// ClosedBefore reports whether the peer provably had closed its socket before
// any byte past the first sent reached it. Only Linux offers the proof.
func (c *Conn) ClosedBefore(sent uint64) bool { return c.sent == sent }
