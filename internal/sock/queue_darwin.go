package sock

import (
	"os"

	"golang.org/x/sys/unix"
)

// eventQueue is an edge-triggered kqueue.
type eventQueue struct {
	fd     int
	events [maxEvents]unix.Kevent_t
}

func newEventQueue() (*eventQueue, error) {
	fd, err := unix.Kqueue() // No child inherits it.
	return &eventQueue{fd: fd}, os.NewSyscallError("kqueue", err)
}

func (q *eventQueue) add(c *Conn) error       { return q.filter(c.fd, unix.EVFILT_READ) }
func (q *eventQueue) addWrites(c *Conn) error { return q.filter(c.fd, unix.EVFILT_WRITE) }

// concerns is always true, since closing a descriptor takes its events away.
func concerns(*unix.Kevent_t, *Conn) bool { return true }

func (q *eventQueue) filter(fd, kind int) error {
	var change [1]unix.Kevent_t
	unix.SetKevent(&change[0], fd, kind, unix.EV_ADD|unix.EV_CLEAR)
	_, err := unix.Kevent(q.fd, change[:], nil, nil)
	return os.NewSyscallError("kevent", err)
}

// whenever calls serve each time that there are events, and never returns.
func (q *eventQueue) whenever(serve func()) {
	for {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(q.fd), Events: unix.POLLIN}}, -1)
		serve()
	}
}

// take does not wait.
func (q *eventQueue) take() []unix.Kevent_t {
	n, _ := unix.Kevent(q.fd, nil, q.events[:], new(unix.Timespec))
	return q.events[:max(n, 0)]
}

func meaning(event *unix.Kevent_t) (fd int, what readiness) {
	switch fd = int(event.Ident); {
	case event.Flags&unix.EV_EOF != 0 && event.Fflags != 0: // the socket's error
		return fd, reset
	case event.Filter == unix.EVFILT_WRITE:
		return fd, writable
	case event.Flags&unix.EV_EOF != 0:
		return fd, hungUp
	default:
		return fd, readable
	}
}
