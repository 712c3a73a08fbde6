package sock

import (
	"os"
	"sync"
	"sync/atomic"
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
		key := uint64(uint32(event.Pad))<<32 | uint64(uint32(event.Fd))
		if f := lookout.waiting[key]; f != nil {
			delete(lookout.waiting, key)
			f(event.Events)
		}
	}
	return int(n)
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
	p := &parking{conn: c, resume: resume}
	lookout.mu.Lock()
	defer lookout.mu.Unlock()
	if limit != Forever {
		p.timer = time.AfterFunc(limit, p.end)
	}
	err := c.noticeLocked(unix.EPOLLIN|unix.EPOLLRDHUP, func(uint32) { p.end() })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unpark = p.end; err != nil || c.stopped != nil {
		p.end()
	}
}

// parking is one call of Park, which the first of several causes ends.
type parking struct {
	conn   *Conn
	resume func()
	timer  *time.Timer
	ended  atomic.Bool
}

// end must not wait for the lookout: a watcher runs under the lookout's lock,
// and may need one that the caller of Interrupt or Cut holds.
func (p *parking) end() {
	if !p.ended.Swap(true) {
		workers.Go(p)
	}
}

// Run implements workers.Job.
func (p *parking) Run() {
	p.conn.StopWatching() // This also waits until Park has returned.
	if p.timer != nil {
		p.timer.Stop()
	}
	p.resume()
}

// WatchHangup calls f once if the peer closes its side or resets, whatever
// input is unread. f must not block.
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
