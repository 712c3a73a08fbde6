package http2

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

var errReset = errors.New("the stream was reset")

// stream implements message.Stream. Its worker reuses it once the handler has
// returned, so other goroutines reach it only through the connection, and
// only while they hold the lock.
type stream struct {
	conn    *Conn
	id      uint32
	section section
	request message.Request
	fault   error
	timeout atomic.Int64 // a time.Duration

	// head and held are the header block and the content that are kept back,
	// so that a small answer joins the output in one step.
	head, held []byte

	// The rest is guarded by conn.mu.
	streamState
	// reset is also read without the lock.
	reset              atomic.Bool
	receiving, sending waiter
	// telling counts the call to the watcher.
	telling sync.WaitGroup
}

// streamState is what starts afresh with each request.
type streamState struct {
	body body
	// window is the content that the client will take on this stream.
	window int64
	queued bool
	// The answer's head, and its end, have joined the output.
	answered, ended bool
	left            bool
	watcher         message.Watcher
}

func (s *Server) newStream(c *Conn, id uint32) *stream {
	st, _ := s.streams.Get().(*stream)
	if st == nil {
		st = new(stream)
	}
	st.conn, st.id = c, id
	st.head, st.held = st.head[:0], st.held[:0]
	st.streamState = streamState{body: body{window: defaultWindow, size: defaultWindow}}
	st.reset.Store(false)
	st.SetTimeout(c.timeouts.Idle)
	return st
}

func (s *stream) run() {
	c := s.conn
	survived := s.serve()

	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.ended || !s.body.ended {
		s.resetLocked(http2.ErrCodeInternal)
	}
	c.extraWindow -= s.body.size - defaultWindow
	s.watcher = nil
	// After a panic, a goroutine of the handler's may still be using s.
	if survived {
		s.body.release()
		s.conn = nil
		c.server.streams.Put(s)
	}
	mustDrain := c.claimOutputLocked()
	if c.running--; c.running == 0 {
		c.idleSince = time.Now()
		c.closeIfFinishedLocked()
		c.changed.Signal()
	}
	if mustDrain {
		c.drainLocked()
	}
}

func (s *stream) serve() (survived bool) {
	defer func() {
		if !survived {
			s.conn.server.log.Error("a request ended in a panic", zap.Any("panic", recover()), zap.Stack("stack"))
		}
	}()
	if s.fault != nil {
		s.conn.handler.Refuse(&s.request, s, s.fault)
	} else if !s.reset.Load() {
		s.conn.handler.Serve(&s.request, s)
	}
	return true
}

// resetLocked ends the stream from this side, unless it is closed already.
func (s *stream) resetLocked(code http2.ErrCode) {
	if s.ended {
		code = http2.ErrCodeNo // only the rest of the body is unwanted (RFC 9113 8.1)
	}
	if s.conn.streamLocked(s.id) != nil {
		s.conn.writeResetLocked(s.id, code, s.body.ended)
	}
	s.failLocked()
}

// loseLocked ends the stream because of something that the client did.
func (s *stream) loseLocked() {
	s.failLocked()
	s.left = true
	s.tellLocked()
}

func (s *stream) failLocked() {
	s.reset.Store(true)
	s.conn.forgetLocked(s)
	s.body.discard()
	s.receiving.wake()
	s.sending.wake()
}

// closeIfDoneLocked frees the stream's place as soon as the client will
// consider it free, which is before the handler returns.
func (s *stream) closeIfDoneLocked() {
	if s.ended && s.body.ended {
		s.conn.forgetLocked(s)
	}
}

// tellLocked calls the watcher on a goroutine of its own, which leaves it
// free to take its own locks and to call the stream.
func (s *stream) tellLocked() {
	if w := s.watcher; w != nil && s.left {
		s.watcher = nil
		s.telling.Go(func() { w.ClientLeft(true) })
	}
}

func (s *stream) SetTimeout(d time.Duration) { s.timeout.Store(int64(d)) }

func (s *stream) Watch(w message.Watcher) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.watcher = w
	s.tellLocked()
}

func (s *stream) Unwatch() {
	s.conn.mu.Lock()
	s.watcher = nil
	s.conn.mu.Unlock()
	s.telling.Wait()
}

func (s *stream) Cut() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.resetLocked(http2.ErrCodeCancel)
}

// waiter is where one direction of a stream waits. Most streams never do, and
// get neither channel nor timer.
type waiter struct {
	signal chan struct{}
	timer  *time.Timer
}

func (w *waiter) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// waitLocked lets go of the lock until there may be news, and reports false
// in place of that if the silence that began at since has lasted too long.
func (s *stream) waitLocked(w *waiter, since time.Time) bool {
	timeout := time.Duration(s.timeout.Load())
	left := timeout - time.Since(since)
	if timeout > 0 && left <= 0 {
		return false
	}
	if w.signal == nil {
		w.signal, w.timer = make(chan struct{}, 1), time.NewTimer(left)
	}
	s.conn.mu.Unlock()
	defer s.conn.mu.Lock()
	if timeout <= 0 {
		w.timer.Stop()
	} else {
		w.timer.Reset(left)
	}
	select {
	case <-w.signal:
		w.timer.Stop()
	case <-w.timer.C:
	}
	return true
}
