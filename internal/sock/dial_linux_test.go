package sock

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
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
