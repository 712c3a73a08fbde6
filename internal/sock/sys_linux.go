package sock

import (
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls need not tell the scheduler, whose
// monitor thread would wake and poll for a while. recvfrom and sendto also
// skip the file layer that read and write pass through.

func recv(fd int, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

// sendMore has the kernel hold back a last partial segment.
const sendMore = unix.MSG_MORE

func send(fd int, first, second []byte, flags int) (int, syscall.Errno) {
	if flags |= unix.MSG_NOSIGNAL; len(second) == 0 {
		n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&first[0])), uintptr(len(first)), uintptr(flags), 0, 0)
		return int(n), errno
	}
	parts := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(len(second))
	header := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), uintptr(flags))
	return int(n), errno
}

func shutdownWrite(fd int) syscall.Errno {
	_, _, errno := syscall.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0)
	return errno
}

func closeSocket(fd int) { _, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func setOption(fd, level, name int, value int32) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name),
		uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
}

const keepAliveIdle = unix.TCP_KEEPIDLE

// mayAccept is worth its call, since accept4 builds a whole socket before it
// looks at the queue.
func mayAccept(listener int) bool {
	waiting, noWait := unix.PollFd{Fd: int32(listener), Events: unix.POLLIN}, unix.Timespec{}
	n, _, _ := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&waiting)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return n != 0
}

func accept(listener int) (_ int, peer netip.Addr, errno syscall.Errno) {
	var address unix.RawSockaddrInet6
	size := uint32(unix.SizeofSockaddrInet6)
	fd, _, errno := syscall.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener),
		uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	if address.Family == unix.AF_INET {
		return int(fd), netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&address)).Addr), errno
	}
	return int(fd), netip.AddrFrom16(address.Addr), errno
}

// SendFile sends the output and then a part of a file.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	if c.secure != nil || length <= copyLimit {
		return c.copyFile(file, offset, length)
	}
	defer c.output.drop()
	c.behind.Lock()
	defer c.behind.Unlock()
	err := c.writeFault()
	if err == nil {
		err = c.transmit(c.output.data, nil, sendMore, c.timeout)
	}
	if err != nil {
		return err
	}
	source, end := int(file.Fd()), offset+length
	return c.untilSent(length, c.timeout, func() (int, syscall.Errno) {
		n, err := unix.Sendfile(c.fd, source, &offset, int(min(end-offset, 1<<30)))
		return n, errnoOf(err)
	})
}

// Unacknowledged returns how much of what was sent the kernel still holds.
func (c *Conn) Unacknowledged() int { return c.count(unix.SIOCOUTQ) }

// Unsent returns how much of that has not even left, for want of window.
func (c *Conn) Unsent() int { return c.count(unix.SIOCOUTQNSD) }

// count returns zero where the kind of socket has no such count.
func (c *Conn) count(request uintptr) int {
	var n int32
	_, _, _ = syscall.RawSyscall(unix.SYS_IOCTL, uintptr(c.fd), request, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// ClosedBefore reports whether the peer had closed its socket before any byte
// past the first sent reached it. Call it after a read found the end of the
// stream. A peer's FIN acknowledges all that it had received, and a closed
// socket answers later bytes with a reset.
func (c *Conn) ClosedBefore(sent uint64) bool {
	// A distant peer's reset is a round trip behind its FIN.
	for pause := time.Millisecond; pause < 200*time.Millisecond; pause *= 2 {
		info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || uint64(c.Unacknowledged()) < c.Sent()-sent {
			return false
		}
		if info.State == unix.BPF_TCP_CLOSE {
			return true
		}
		time.Sleep(pause)
	}
	return false
}

// nap keeps the thread, since the runtime's sleep lasts a millisecond at least.
// The kernel may be late by the thread's timer slack.
func nap(d time.Duration) {
	const slack = 50 * time.Microsecond
	if d > slack {
		span := unix.NsecToTimespec(int64(d - slack))
		_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
	}
}
