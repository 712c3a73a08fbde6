package sock

import (
	"fmt"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hlb/hlb/internal/workers"
)

func TestASocketThatReachesItselfIsNoticed(t *testing.T) {
	t.Parallel()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	defer closeSocket(fd)
	check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	own, err := unix.Getsockname(fd)
	check(t, err)
	to, _ := parseTarget("tcp", fmt.Sprint("127.0.0.1:", own.(*unix.SockaddrInet4).Port))
	if errno := to.connect(fd); errno != 0 || !to.reachedItself(fd) {
		t.Errorf("errno %d, and it went unnoticed", errno)
	}
}

func TestOnlyAFirstSmallWriteIsLeftToNagle(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	for _, sizes := range [][]int{{1, 1}, {maxLetter + 1}} {
		c, err := Dial(t.Context(), "tcp", l.Addr().String(), generous)
		check(t, err)
		for _, size := range sizes {
			check(t, c.Send(make([]byte, size)))
		}
		if on, err := unix.GetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY); on == 0 {
			t.Errorf("writes of %v bytes were held back: %v", sizes, err)
		}
		c.Close()
	}
}

func TestALongWaitForANodeHasKeepAlive(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	c, err := Dial(t.Context(), "tcp", l.Addr().String(), generous)
	check(t, err)
	defer c.Close()
	resumed := make(chan struct{})
	c.Park(Forever, workers.Func(func() { close(resumed) }))
	if on, err := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE); on == 0 {
		t.Errorf("it is off: %v", err)
	}
	c.Cut()
	await(t, "the connection to resume", resumed)
}
