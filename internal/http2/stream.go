package http2

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

var errReset = errors.New("the stream was reset")

// stream implements message.Stream, and most of Call. It is reused once its
// owner is done, so other goroutines reach it only through the connection,
// and only while they hold the lock.
type stream struct {
	conn *Conn
	id   uint32
	// section and trailer hold the fields that were received.
	section, trailer section
	request          message.Request
	fault            error
	timeout          atomic.Int64 // a time.Duration

	// head and held are the header block and the content that are kept back,
	// so that a small message joins the output in one step.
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
	// window is the content that the peer will take on this stream.
	window int64
	queued bool
	// The head, and the end, of what this side sends have joined the output.
	answered, ended bool
	// Why the stream was lost, if known.
	malformed, unprocessed bool

	// For a client's stream.
	left       bool
	watcher    message.Watcher
	fieldBytes int

	// For a call.
	interims []message.Response
	response message.Response
	bodiless bool
	woken    bool
}

func (c *Conn) newStream(id uint32) *stream {
	s, _ := c.endpoint.streams.Get().(*stream)
	if s == nil {
		s = new(stream)
	}
	s.conn, s.id = c, id
	s.head, s.held = s.head[:0], s.held[:0]
	s.streamState = streamState{body: body{window: defaultWindow, size: defaultWindow}}
	s.reset.Store(false)
	s.SetTimeout(c.timeouts.Idle)
	return s
}

// finishLocked ends the use of a stream, and resets it if it is still open.
func (s *stream) finishLocked() {
	c := s.conn
	if !s.ended || !s.body.ended {
		s.resetLocked()
	}
	c.extraWindow -= s.body.size - defaultWindow
	c.fieldBytes -= s.fieldBytes
	s.watcher = nil
	if c.running--; c.running == 0 {
		c.idleSince = time.Now()
		c.closeIfFinishedLocked()
		c.changed.Signal()
	}
}

func (s *stream) recycleLocked() {
	endpoint := s.conn.endpoint
	s.body.release()
	s.conn = nil
	endpoint.streams.Put(s)
}

// resetLocked ends the stream from this side, unless it is closed already.
func (s *stream) resetLocked() {
	code := http2.ErrCodeInternal
	if s.conn.node != nil {
		code = http2.ErrCodeCancel
	} else if s.ended {
		code = http2.ErrCodeNo // only the rest of the body is unwanted (RFC 9113 8.1)
	}
	if s.conn.streamLocked(s.id) != nil {
		s.conn.writeResetLocked(s.id, code, s.body.ended)
	}
	s.conn.forgetLocked(s)
	s.body.stop(errReset)
	s.failLocked()
}

// loseLocked ends the stream because of something that the peer did. What a
// node has sent can still be read, since it may be a whole answer.
func (s *stream) loseLocked() {
	s.conn.forgetLocked(s)
	s.failLocked()
	if s.conn.node == nil {
		s.body.stop(errReset)
		s.left = true
		s.tellLocked()
	}
}

func (s *stream) failLocked() {
	s.reset.Store(true)
	s.receiving.wake()
	s.sending.wake()
}

// closeIfDoneLocked frees the stream's place as soon as the peer will
// consider it free, which is before its owner is done.
func (s *stream) closeIfDoneLocked() {
	if s.ended && s.body.ended {
		s.conn.forgetLocked(s)
	}
}

func (s *stream) SetTimeout(d time.Duration) { s.timeout.Store(int64(d)) }

func (s *stream) patience() time.Duration { return time.Duration(s.timeout.Load()) }

// Cut leaves it to the stream's owner to tell the peer, and say why.
func (s *stream) Cut() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.body.stop(errReset)
	s.failLocked()
}

// waiter is where one direction of a stream waits. It may be woken for nothing.
type waiter struct {
	signal chan struct{}
	// timer is left running from one request to the next, and set again only
	// if it has fired or would be late.
	timer *time.Timer
	due   time.Time
}

func (w *waiter) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// waitLocked lets go of the lock until there may be news. It reports false in
// place of that once the silence that began at since has lasted for timeout.
func (s *stream) waitLocked(w *waiter, since time.Time, timeout time.Duration) bool {
	if w.signal == nil {
		w.signal, w.timer = make(chan struct{}, 1), time.AfterFunc(math.MaxInt64, w.wake)
		w.timer.Stop()
	}
	if timeout != sock.Forever {
		now, deadline := time.Now(), since.Add(timeout)
		if !now.Before(deadline) {
			return false
		}
		if !w.due.After(now) || w.due.After(deadline) {
			w.due = deadline
			w.timer.Reset(deadline.Sub(now))
		}
	}
	s.conn.mu.Unlock()
	<-w.signal
	s.conn.mu.Lock()
	return true
}
