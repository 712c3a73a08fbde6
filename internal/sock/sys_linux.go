package sock

import (
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls need not tell the scheduler. recvfrom
// and sendto also skip the file layer that read and write pass through.

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func send(fd uintptr, first, second []byte) (int, syscall.Errno) {
	if len(second) == 0 {
		return sendWith(fd, first, 0)
	}
	parts := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(len(second))
	header := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), unix.MSG_NOSIGNAL)
	return int(n), errno
}

func sendWith(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// tuneListener sets what accepted connections inherit. The kernel is to find a
// dead peer within about two minutes, and not to queue megabytes for one that
// does not read.
func tuneListener(fd uintptr) {
	// None of these fails on a TCP socket.
	_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 60)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 2*largeRead)
}

// SendFile sends the output and then a part of a file.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	if c.secure != nil || length <= copyLimit {
		return c.copyFile(file, offset, length)
	}
	defer c.output.drop()
	source, end := int(file.Fd()), offset+length
	return c.untilSent(func(fd uintptr) bool {
		for len(c.output.data) > 0 {
			n, errno := sendWith(fd, c.output.data, unix.MSG_MORE)
			if errno != 0 {
				return c.refused(errno)
			}
			c.sent, c.output.data = c.sent+uint64(n), c.output.data[n:]
		}
		for offset < end {
			n, err := unix.Sendfile(int(fd), source, &offset, int(min(end-offset, 1<<30)))
			if err != nil {
				return c.refused(errnoOf(err))
			}
			if n == 0 {
				c.writeErr = io.ErrUnexpectedEOF
				break
			}
			c.sent += uint64(n)
		}
		return true
	})
}

// ClosedBefore reports whether the peer had closed its socket before any byte
// past the first sent reached it. Call it after a read found the end of the
// stream. A peer's FIN acknowledges all that it had received, and a closed
// socket answers later bytes with a reset.
func (c *Conn) ClosedBefore(sent uint64) bool {
	// A distant peer's reset is a round trip behind its FIN.
	for pause := time.Millisecond; pause < 200*time.Millisecond; pause *= 2 {
		var info *unix.TCPInfo
		var unacknowledged int
		err := c.control(func(fd int) (err error) {
			if info, err = unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				unacknowledged, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
			}
			return err
		})
		if err != nil || uint64(unacknowledged) < c.sent-sent {
			return false
		}
		if info.State == unix.BPF_TCP_CLOSE {
			return true
		}
		time.Sleep(pause)
	}
	return false
}
