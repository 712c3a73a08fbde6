package http2

import (
	"errors"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

// maxFieldBytes bounds the heads and trailers of a client's running requests
// together. With HPACK, a few bytes can stand for the largest of heads.
const maxFieldBytes = 4 << 20

// WithClient returns a connection with a client, which is to send the Preface.
func (e *Endpoint) WithClient(t Transport, h message.Handler, timeouts message.Timeouts) *Conn {
	c := e.newConn(t, timeouts)
	c.handler = h
	c.greet(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: MaxStreams})
	return c
}

func (c *Conn) readRequest(id uint32, block []byte, ended bool) error {
	s := c.newStream(id)
	if err := c.input.decode(block, &s.section); err != nil {
		return err
	}
	s.fault = s.section.request(&s.request, ended)
	s.body.ended, s.body.missing = ended, s.request.Length
	if s.fault != nil {
		s.body.stop(s.fault)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopTimingHeadLocked()
	if !c.admitLocked() {
		return nil
	}
	c.lastID = id
	if c.phase == finishing || len(c.streams) >= MaxStreams || c.running >= 2*MaxStreams || !s.keepLocked(&s.section) {
		c.writeResetLocked(id, http2.ErrCodeRefusedStream, ended)
		return c.countResetLocked()
	}
	c.lastServed, s.window = id, c.initialWindow
	c.streams = append(c.streams, s)
	c.running++
	if s.request.Length == message.UnknownLength {
		c.input.unstarted = s
	} else {
		c.endpoint.start(s)
	}
	if errors.Is(s.fault, message.ErrMalformed) {
		return c.rejectLocked(s, http2.ErrCodeProtocol)
	}
	return nil
}

// keepLocked counts fields as the stream's, and reports whether they have room.
func (s *stream) keepLocked(fields *section) bool {
	c := s.conn
	if c.fieldBytes+fields.size > maxFieldBytes {
		return false
	}
	c.fieldBytes += fields.size
	s.fieldBytes += fields.size
	return true
}

// startUnstarted starts a request of unknown length once no more of it is at
// hand. Often that was all, as in a unary gRPC call, and with a known length the
// request can be retried and needs no second goroutine.
func (c *Conn) startUnstarted() {
	if s := c.input.unstarted; s != nil {
		c.input.unstarted = nil
		c.mu.Lock()
		defer c.mu.Unlock()
		if s.body.ended && !s.reset.Load() {
			s.request.Length = s.body.stored()
		}
		c.endpoint.start(s)
	}
}

// Run is a client's stream as a worker's job.
func (s *stream) Run() {
	c := s.conn
	survived := s.serve()

	c.mu.Lock()
	defer c.mu.Unlock()
	mustDrain := c.claimOutputLocked()
	s.finishLocked()
	// After a panic, a goroutine of the handler's may still be using s.
	if survived {
		s.recycleLocked()
	}
	if mustDrain {
		c.drainLocked()
	}
}

func (s *stream) serve() (survived bool) {
	defer s.conn.endpoint.contain()
	switch handler := s.conn.handler; {
	case errors.Is(s.fault, message.ErrMalformed):
		handler.Refuse(&s.request, unheard{s}, s.fault)
	case s.fault != nil:
		handler.Refuse(&s.request, s, s.fault)
	case !s.reset.Load():
		handler.Serve(&s.request, s)
	}
	return true
}

// unheard is a stream whose reset was the answer. It takes the handler's all
// the same, so that the client does not seem to have left.
type unheard struct{ *stream }

func (unheard) Head(*message.Response) error { return nil }
func (unheard) Write([]byte) error           { return nil }
func (unheard) End(message.Header) error     { return nil }

func (s *stream) Interim(r *message.Response) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := s.err(); err != nil {
		return err
	}
	s.conn.output.addBlock(s.id, appendResponse(nil, r), false)
	s.conn.flushLocked()
	return nil
}

func (s *stream) Head(r *message.Response) error {
	s.head = appendResponse(s.head, r)
	return s.err()
}

func (s *stream) Abort() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.resetLocked()
}

// AbortWith is Abort for a protocol, such as gRPC, in which a trailer tells that
// an answer is incomplete. It works after Cut, and does not wait.
func (s *stream) AbortWith(trailer message.Header) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.answered && !s.ended && c.streamLocked(s.id) != nil {
		c.output.addBlock(s.id, appendFields(nil, trailer), true)
		c.flushLocked()
		s.ended = true
		s.closeIfDoneLocked()
	}
	s.resetLocked()
}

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

// tellLocked calls the watcher on a goroutine of its own, which leaves it
// free to take its own locks and to call the stream.
func (s *stream) tellLocked() {
	if w := s.watcher; w != nil && s.left {
		s.watcher = nil
		s.telling.Go(func() { w.ClientLeft(true) })
	}
}
