package sock

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Dial connects to a "tcp" or "unix" address. Some servers keep no connection
// alive, so for a path or an IP address this is as lean as a request.
func Dial(ctx context.Context, network, address string, timeout time.Duration) (*Conn, error) {
	to, literal := parseTarget(network, address)
	if !literal {
		return dialWithNet(ctx, network, address, timeout)
	}
	c, err := to.dial(ctx, timeout)
	if err != nil {
		return nil, fmt.Errorf("dial %s %s: %w", network, address, err)
	}
	return c, nil
}

// target is an address as the kernel takes it.
type target struct {
	family   uint16
	sockaddr []byte
	ip       netip.AddrPort // unless it is a path
}

func parseTarget(network, address string) (t target, literal bool) {
	var rest []byte
	ip, err := netip.ParseAddrPort(address)
	switch host := ip.Addr().Unmap(); {
	case network == "unix" && strings.HasPrefix(address, "/"):
		t.family, rest = unix.AF_UNIX, []byte(address)
	case network == "unix" || err != nil || host.Zone() != "" || host.IsUnspecified():
		return t, false
	case host.Is4():
		t.family, t.ip, rest = unix.AF_INET, netip.AddrPortFrom(host, ip.Port()), make([]byte, unix.SizeofSockaddrInet4-2)
		binary.BigEndian.PutUint16(rest, ip.Port())
		copy(rest[2:], host.AsSlice())
	default:
		t.family, t.ip, rest = unix.AF_INET6, ip, make([]byte, unix.SizeofSockaddrInet6-2)
		binary.BigEndian.PutUint16(rest, ip.Port())
		copy(rest[6:], host.AsSlice())
	}
	t.sockaddr = append(binary.NativeEndian.AppendUint16(nil, t.family), rest...)
	return t, true
}

func (t target) dial(ctx context.Context, timeout time.Duration) (*Conn, error) {
	fd, err := unix.Socket(int(t.family), unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	errno := t.connect(fd)
	if errno == unix.EINPROGRESS { // On loopback it has usually ended by now.
		errno = t.connect(fd)
	}
	if errno != 0 && errno != unix.EALREADY {
		closeSocket(fd)
		return nil, os.NewSyscallError("connect", errno)
	}
	c, err := newConn(fd, false)
	if err != nil {
		return nil, err
	}
	if t.family != unix.AF_UNIX {
		c.nagles, c.tuneLater = true, tuneRemote
		if t.ip.Addr().IsLoopback() {
			c.tuneLater = tuneLocal
		}
	}
	if errno == unix.EALREADY {
		errno, err = t.awaitConnection(ctx, c, deadlineAfter(timeout))
	}
	if errno == 0 && t.reachedItself(fd) {
		errno = unix.ECONNREFUSED
	}
	if err == nil && errno != 0 {
		err = os.NewSyscallError("connect", errno)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// tuneRemote and tuneLocal are put off, so a short connection on loopback never
// pays for them.
func tuneRemote(fd int) { keepAlive(fd, 15) }

func tuneLocal(fd int) {
	tuneRemote(fd)
	// Nothing is congested within a host, so BBR's model and pacing would be wasted.
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, int32(binary.NativeEndian.Uint32([]byte("reno"))))
}

// connect starts the connection, or tells how that has gone.
func (t target) connect(fd int) syscall.Errno {
	_, _, errno := syscall.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&t.sockaddr[0])), uintptr(len(t.sockaddr)))
	return errno
}

func (t target) awaitConnection(ctx context.Context, c *Conn, deadline instant) (errno syscall.Errno, err error) {
	defer context.AfterFunc(ctx, c.Cut)()
	for last := false; !last; {
		if last, err = c.awaitRoom(deadline); err != nil {
			return unix.EALREADY, err
		}
		if errno = t.connect(c.fd); errno != unix.EALREADY {
			return errno, nil
		}
	}
	return errno, os.ErrDeadlineExceeded
}

// reachedItself reports whether nothing listens, and the kernel happened to pick
// the target's port as the source. TCP then connects the socket to itself.
func (t target) reachedItself(fd int) bool {
	if t.family == unix.AF_UNIX {
		return false
	}
	switch own, _ := syscall.Getsockname(fd); own := own.(type) {
	case *syscall.SockaddrInet4:
		return t.ip == netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port))
	case *syscall.SockaddrInet6:
		return t.ip == netip.AddrPortFrom(netip.AddrFrom16(own.Addr), uint16(own.Port))
	default:
		return false
	}
}
