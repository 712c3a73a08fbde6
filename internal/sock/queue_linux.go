package sock

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// eventQueue is an edge-triggered epoll.
type eventQueue struct {
	fd     int
	events [maxEvents]unix.EpollEvent
}

func newEventQueue() (*eventQueue, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	return &eventQueue{fd: fd}, os.NewSyscallError("epoll_create1", err)
}

const readEvents = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET

func (q *eventQueue) add(c *Conn) error { return q.control(unix.EPOLL_CTL_ADD, c, readEvents) }

func (q *eventQueue) addWrites(c *Conn) error {
	return q.control(unix.EPOLL_CTL_MOD, c, readEvents|unix.EPOLLOUT)
}

func (q *eventQueue) control(op int, c *Conn, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(c.fd), Pad: c.serial}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(q.fd, op, c.fd, &event))
}

// concerns tells a descriptor's owner from an earlier one. A socket leaves the
// queue when it is closed, but a child that is being started holds it open.
func concerns(event *unix.EpollEvent, c *Conn) bool { return event.Pad == c.serial }

// whenever calls serve each time that events come, and never returns. It waits
// in the runtime's poller, so it holds no thread and starves no other socket.
func (q *eventQueue) whenever(serve func()) {
	raw, _ := os.NewFile(uintptr(q.fd), "poller").SyscallConn() // fails only for nil
	panic(raw.Read(func(uintptr) bool {
		serve()
		return false
	}))
}

// take does not wait, and so is never interrupted.
func (q *eventQueue) take() []unix.EpollEvent {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(q.fd), uintptr(unsafe.Pointer(&q.events)), maxEvents, 0, 0, 0)
	return q.events[:max(int(n), 0)]
}

func meaning(event *unix.EpollEvent) (fd int, what readiness) {
	if event.Events&unix.EPOLLIN != 0 {
		what |= readable
	}
	if event.Events&unix.EPOLLOUT != 0 {
		what |= writable
	}
	if event.Events&unix.EPOLLRDHUP != 0 {
		what |= hungUp
	}
	if event.Events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		what |= reset
	}
	return int(event.Fd), what
}
