package sock

import (
	"errors"
	"syscall"
	"time"
)

// notice is the goroutine that watches for a hangup.
type notice struct{ stop, stopped chan struct{} }

// Park calls resume in another goroutine once a Peek might return, or limit has
// passed. The caller must then stop reading.
func (c *Conn) Park(limit time.Duration, resume func()) {
	go func() {
		if _, err := c.Peek(limit); errors.Is(err, ErrInterrupted) {
			c.Interrupt() // It was meant for the reader.
		}
		resume()
	}()
}

// WatchHangup calls f once if the peer closes its side or resets. f must not block.
func (c *Conn) WatchHangup(f func(reset bool)) {
	watch := notice{stop: make(chan struct{}), stopped: make(chan struct{})}
	c.notice = watch
	go func() {
		defer close(watch.stopped)
		for tick := time.Tick(50 * time.Millisecond); ; {
			var n int
			var errno syscall.Errno
			_ = c.raw.Control(func(fd uintptr) { n, errno = recv(fd, make([]byte, 1), syscall.MSG_PEEK) })
			if n <= 0 && errno != syscall.EAGAIN {
				f(errno != 0)
				return
			}
			select {
			case <-tick:
			case <-watch.stop:
				return
			}
		}
	}()
}

// StopWatching ends WatchHangup. After it, f is not running and will not run.
func (c *Conn) StopWatching() {
	if watch := c.notice; watch.stop != nil {
		c.notice = notice{}
		close(watch.stop)
		<-watch.stopped
	}
}
