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
	used bool // a request has begun
	then sequel
}

func (c *connection) serveHTTP1() { (&http1Front{connection: c}).serveArrived() }

// Run resumes a parked connection.
func (c *http1Front) Run() {
	defer c.server.contain(c.close)
	c.serveArrived()
}

// serveArrived returns when the connection has ended or is parked.
func (c *http1Front) serveArrived() {
	for c.then == keepOpen {
		var idle time.Duration
		switch input, err := c.conn.Peek(sock.NoWait); {
		case err == nil:
			s := newHTTP1Stream(c.connection)
			s.feedHead(input)
			c.awaitHead(s)
			c.serveRequest(s)
		case paused(err): // An interrupt was meant for a body that has ended since.
			idle = c.idleFor(time.Now())
		default:
			c.then = closeNow
		}
		if c.then == keepOpen && c.park(idle) {
			return
		}
	}
	c.finish()
}

// park reports false if there is more to read, or the connection has been idle
// for too long.
func (c *http1Front) park(idle time.Duration) bool {
	clients := &c.server.table.Load().clients
	limit := clients.HeadTimeout
	if c.used {
		limit = clients.IdleTimeout
	}
	if idle >= limit {
		c.then = closeNow
		return false
	}
	return c.conn.Park(limit-idle, c)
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
	c.used = true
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
		stillSending := errors.Is(err, os.ErrDeadlineExceeded) && c.conn.Unacknowledged() > 0
		if err != nil && !errors.Is(err, sock.ErrInterrupted) && !stillSending {
			return
		}
		c.conn.Discard(len(input))
	}
}
