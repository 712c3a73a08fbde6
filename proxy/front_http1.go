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
	// An idle connection gives up its goroutine after parkAfter. Most of those
	// that go idle do so after one request, and their stacks are the largest,
	// having done the handshake.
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

// serveHTTP1 serves requests until the connection ends or is parked.
func (c *connection) serveHTTP1() {
	for {
		patience := parkAfter
		if c.served <= 1 {
			patience = parkNewAfter
		}
		_, err := c.conn.Peek(patience)
		switch {
		case err == nil:
		case errors.Is(err, sock.ErrInterrupted): // meant for a body that has ended since
			continue
		case errors.Is(err, os.ErrDeadlineExceeded) && c.park():
			return
		default:
			c.close()
			return
		}
		if then := c.serveRequest(); then != keepOpen {
			c.finish(then)
			return
		}
	}
}

// park reports false if the connection has been idle for too long.
func (c *connection) park() bool {
	clients := &c.server.table.Load().clients
	limit := clients.IdleTimeout
	if c.served == 0 {
		limit = clients.HeadTimeout
	}
	left := limit - c.idleFor(time.Now())
	if left > 0 {
		c.conn.Park(left, c.resumeHTTP1)
	}
	return left > 0
}

func (c *connection) resumeHTTP1() {
	defer c.server.contain(c.close)
	c.serveHTTP1()
}

func (c *connection) serveRequest() sequel {
	c.served++
	s := newHTTP1Stream(c)
	if err := c.readHead(&s.head); err == nil {
		s.begin()
		c.serve(&s.head.Request, s)
	} else if fault := headFault(err); fault != nil {
		s.then = closeLingering
		c.refuse(&s.head.Request, s, fault)
	} else {
		s.then = closeNow
	}
	return s.end()
}

// readHead allows HeadTimeout for the whole head, so dripping it gains nothing.
func (c *connection) readHead(head *http1.RequestReader) error {
	var deadline time.Time
	for patience := parkAfter; ; {
		input, err := c.conn.Peek(patience)
		if err != nil && !errors.Is(err, sock.ErrInterrupted) {
			return err
		}
		n, done, err := head.Feed(input)
		c.conn.Discard(n)
		c.conn.Release()
		if done || err != nil {
			return err
		}
		now := time.Now()
		if deadline.IsZero() {
			deadline = now.Add(c.server.table.Load().clients.HeadTimeout)
			c.touch(now)
		}
		if patience = deadline.Sub(now); patience <= 0 {
			return os.ErrDeadlineExceeded
		}
	}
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

func (c *connection) finish(then sequel) {
	switch then {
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

func (c *connection) linger() {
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
