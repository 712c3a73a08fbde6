package proxy

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/hlb/hlb/internal/http1"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/internal/traffic"
)

const (
	parkAfter    = 2 * time.Second
	parkNewAfter = 20 * time.Millisecond

	// Closing a socket with unread input resets it, which can destroy the
	// answer on its way (RFC 9112 9.6). So that input is read first.
	lingerSilence = 2 * time.Second
	lingerLimit   = 30 * time.Second
)

// sequel is what becomes of a connection after a request.
type sequel uint8

const (
	keepOpen sequel = iota
	closeNow
	closeLingering
	closeWithReset
	tunnelled
)

// http1Front serves a connection's requests, one after another.
type http1Front struct {
	*connection
	// served counts the requests, and parkedAt is what it was at the last parking.
	served, parkedAt int
	// begun is a request whose head, or more, is still to be waited for.
	begun *http1Stream
	then  sequel
}

func (c *connection) serveHTTP1() { (&http1Front{connection: c}).run() }

// run returns when the connection has ended or is parked.
func (c *http1Front) run() {
	for c.then == keepOpen {
		switch err := c.conn.Each(c); {
		case c.begun != nil:
			s := c.begun
			c.begun = nil
			c.awaitHead(s)
			c.serveRequest(s)
		case err == nil, errors.Is(err, sock.ErrInterrupted): // meant for a body that has ended since
		case errors.Is(err, os.ErrDeadlineExceeded) && c.park():
			return
		default:
			c.then = closeNow
		}
	}
	c.finish()
}

// Consume implements sock.Consumer. It serves a request that has arrived whole,
// and leaves any other to run.
func (c *http1Front) Consume(input []byte) bool {
	s := newHTTP1Stream(c.connection)
	s.feedHead(input)
	length := s.head.Request.Length
	if !s.headDone || s.head.Chunked || length > int64(c.conn.Buffered()) || s.head.WebSocket() {
		c.begun = s
		return false
	}
	c.serveRequest(s)
	return c.then == keepOpen
}

// Patience implements sock.Consumer.
func (c *http1Front) Patience() time.Duration {
	if c.served == c.parkedAt {
		return parkNewAfter // What resumed it may have been its timeout.
	}
	return min(parkPatience(c.served), c.server.table.Load().clients.IdleTimeout)
}

// parkPatience is how long a connection stays idle before it gives up its
// goroutine. Most that go idle do so after their first use.
func parkPatience(uses int) time.Duration {
	if uses <= 1 {
		return parkNewAfter
	}
	return parkAfter
}

// park reports false if the connection has been idle for too long.
func (c *http1Front) park() bool {
	clients := &c.server.table.Load().clients
	limit := clients.IdleTimeout
	if c.served == 0 {
		limit = clients.HeadTimeout
	}
	left := limit - c.idleFor(time.Now())
	if left > 0 {
		c.parkedAt = c.served
		c.conn.Park(left, c.resume)
	}
	return left > 0
}

func (c *http1Front) resume() {
	defer c.server.contain(c.close)
	c.run()
}

// awaitHead allows HeadTimeout for the whole head, so dripping it gains nothing.
func (c *http1Front) awaitHead(s *http1Stream) {
	if s.headDone || s.headErr != nil {
		return
	}
	began, limit := time.Now(), c.server.table.Load().clients.HeadTimeout
	c.touch(began)
	for !s.headDone && s.headErr == nil {
		left := limit - time.Since(began)
		if left <= 0 {
			s.headErr = os.ErrDeadlineExceeded
		} else if input, err := c.conn.Peek(left); err == nil {
			s.feedHead(input)
		} else if !paused(err) {
			s.headErr = err
		}
	}
}

func (c *http1Front) serveRequest(s *http1Stream) {
	c.served++
	if s.headDone {
		s.begin()
		c.serve(&s.head.Request, s)
	} else if fault := headFault(s.headErr); fault != nil {
		s.then = closeLingering
		c.refuse(&s.head.Request, s, fault)
	}
	c.then = s.end()
}

// headFault returns the answer to a head that could not be read, or nil if
// nobody is there to take one.
func headFault(err error) *fault {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return faultClientTimeout
	}
	syntax, ok := errors.AsType[*http1.Error](err)
	if !ok {
		return nil
	}
	reason := traffic.BadRequest
	switch syntax.Status {
	case http.StatusRequestURITooLong:
		reason = traffic.TargetTooLong
	case http.StatusRequestHeaderFieldsTooLarge:
		reason = traffic.HeadTooLarge
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		reason = traffic.UnsupportedRequest
	}
	return &fault{syntax.Status, reason, "The request is not valid: " + syntax.Error() + "."}
}

func (c *http1Front) finish() {
	switch c.then {
	case tunnelled:
		return
	case closeWithReset:
		c.conn.Reset()
	case closeLingering:
		c.linger()
	default:
	}
	c.close()
}

func (c *http1Front) linger() {
	if c.conn.CloseWrite() != nil {
		return
	}
	for began := time.Now(); time.Since(began) < lingerLimit; {
		input, err := c.conn.Peek(lingerSilence)
		if err != nil && !errors.Is(err, sock.ErrInterrupted) {
			return
		}
		c.conn.Discard(len(input))
	}
}
