package sock

import (
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hlb/hlb/internal/workers"
)

// notice is a connection's entry with the lookout. It has one at a time.
type notice struct {
	key        uint64 // guarded by lookout.mu
	registered bool
}

// lookout waits for events on connections that no goroutine is reading, so
// that an idle connection needs no stack. Like the runtime's own poller, it
// lasts as long as the process.
var lookout struct {
	epoll int

	mu      sync.Mutex
	lastKey uint64
	waiting map[uint64]func(events uint32) // called under mu
}

// The descriptor is taken at once: later there may be none to spare.
func init() {
	var err error
	if lookout.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err == nil {
		err = unix.SetNonblock(lookout.epoll, true)
	}
	if err != nil {
		panic(os.NewSyscallError("epoll_create1", err))
	}
	lookout.waiting = make(map[uint64]func(uint32))
}

var startLookout = sync.OnceFunc(func() {
	raw, _ := os.NewFile(uintptr(lookout.epoll), "lookout").SyscallConn() // fails only for nil
	events := make([]unix.EpollEvent, 128)
	go func() {
		_ = raw.Read(func(fd uintptr) bool {
			for dispatch(fd, events) == len(events) { //nolint:revive // The condition does the work.
			}
			return false
		})
	}()
})

func dispatch(epoll uintptr, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	lookout.mu.Lock()
	defer lookout.mu.Unlock()
	for _, event := range events[:n] {
		fireLocked(uint64(uint32(event.Pad))<<32|uint64(uint32(event.Fd)), event.Events)
	}
	return int(n)
}

func fireLocked(key uint64, events uint32) {
	if f := lookout.waiting[key]; f != nil {
		delete(lookout.waiting, key)
		f(events)
	}
}

// noticeLocked has f called once, when one of the events happens.
func (c *Conn) noticeLocked(events uint32, f func(events uint32)) error {
	startLookout()
	lookout.lastKey++
	key, op := lookout.lastKey, unix.EPOLL_CTL_ADD
	if c.notice.registered {
		op = unix.EPOLL_CTL_MOD
	}
	event := unix.EpollEvent{Events: events | unix.EPOLLONESHOT, Fd: int32(key), Pad: int32(key >> 32)}
	if err := c.control(func(fd int) error { return unix.EpollCtl(lookout.epoll, op, fd, &event) }); err != nil {
		return err
	}
	c.notice = notice{key: key, registered: true}
	lookout.waiting[key] = f
	return nil
}

// Park calls resume in another goroutine once a Peek might return, or limit has
// passed. The caller must then stop reading.
func (c *Conn) Park(limit time.Duration, resume func()) {
	if c.Release(); c.Buffered() > 0 || len(c.input.data) > 0 {
		workers.Go(workers.Func(resume))
		return
	}
	lookout.mu.Lock()
	defer lookout.mu.Unlock()
	var timer *time.Timer
	err := c.noticeLocked(unix.EPOLLIN|unix.EPOLLRDHUP, func(uint32) {
		if timer != nil {
			timer.Stop()
		}
		c.mu.Lock()
		c.unpark = nil
		c.mu.Unlock()
		workers.Go(workers.Func(resume))
	})
	if err != nil {
		workers.Go(workers.Func(resume))
		return
	}
	key := c.notice.key
	unpark := func() {
		lookout.mu.Lock()
		defer lookout.mu.Unlock()
		fireLocked(key, 0)
	}
	if limit != Forever {
		timer = time.AfterFunc(limit, unpark)
	}
	c.mu.Lock()
	c.unpark = unpark
	stopped := c.stopped != nil
	c.mu.Unlock()
	if stopped {
		fireLocked(key, 0)
	}
}

// WatchHangup calls f once if the peer closes its side or resets, whatever
// input is unread. f must not block, nor call Interrupt or Cut on a connection
// that may be parked.
func (c *Conn) WatchHangup(f func(reset bool)) {
	lookout.mu.Lock()
	defer lookout.mu.Unlock()
	// Without the watch, timeouts still end the wait.
	_ = c.noticeLocked(unix.EPOLLRDHUP, func(events uint32) { f(events&(unix.EPOLLERR|unix.EPOLLHUP) != 0) })
}

// StopWatching ends WatchHangup. After it, f is not running and will not run.
func (c *Conn) StopWatching() {
	lookout.mu.Lock()
	defer lookout.mu.Unlock()
	delete(lookout.waiting, c.notice.key)
}
