package sock

import (
	"io"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls need not tell the scheduler. recvfrom
// and sendto also skip the file layer that read and write pass through.

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

// sendMore has the kernel hold back a last partial segment.
const sendMore = unix.MSG_MORE

func send(fd uintptr, first, second []byte, flags uintptr) (int, syscall.Errno) {
	if flags |= unix.MSG_NOSIGNAL; len(second) == 0 {
		n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&first[0])), uintptr(len(first)), flags, 0, 0)
		return int(n), errno
	}
	parts := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(len(second))
	header := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), flags)
	return int(n), errno
}

func shutdownWrite(fd uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall(unix.SYS_SHUTDOWN, fd, unix.SHUT_WR, 0)
	return errno
}

const keepAliveIdle = unix.TCP_KEEPIDLE

func accept(listener uintptr) (fd uintptr, peer netip.Addr, errno syscall.Errno) {
	// accept4 builds a whole socket before it looks at the queue.
	waiting, noWait := unix.PollFd{Fd: int32(listener), Events: unix.POLLIN}, unix.Timespec{}
	if n, _, _ := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&waiting)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0); n == 0 {
		return 0, peer, unix.EAGAIN
	}
	var address unix.RawSockaddrInet6
	size := uint32(unix.SizeofSockaddrInet6)
	fd, _, errno = syscall.RawSyscall6(unix.SYS_ACCEPT4, listener,
		uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	if address.Family == unix.AF_INET {
		return fd, netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&address)).Addr), errno
	}
	return fd, netip.AddrFrom16(address.Addr), errno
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
			n, errno := send(fd, c.output.data, nil, sendMore)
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
