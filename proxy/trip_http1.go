package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/internal/http1"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

// http1Trip is a connection to a node, which makes one trip after another.
type http1Trip struct {
	conn  *sock.Conn
	home  *transport
	setup *upstream // what it was dialled by

	answer http1.ResponseReader
	body   http1.BodyReader

	// idleSince is zero until the connection has made a trip.
	idleSince time.Time
	// idled is how long it had been idle when this trip began.
	idled time.Duration
	// suspect is set after an answer that unseen bytes may follow: one that was
	// siphoned, or may not have a body. Careless servers send one all the same.
	suspect bool

	request    *message.Request
	webSocket  bool
	sentBefore uint64
	whole      bool // the request goes out at once, with no upload
	sent       bool // all of the request is out
	heard      bool // the node has sent something
	interim    bool // the last head was a 1xx
	answered   bool // the final head has come
	aborted    atomic.Bool
}

// spentTrips keeps the memory for an answer's head, since some nodes close
// every connection.
var spentTrips = sync.Pool{New: func() any { return new(http1Trip) }}

func newHTTP1Trip(conn *sock.Conn, home *transport, setup *upstream) *http1Trip {
	t := spentTrips.Get().(*http1Trip)
	t.conn, t.home, t.setup = conn, home, setup
	return t
}

func (t *http1Trip) send(r *message.Request, body []byte, whole bool, timeout time.Duration) error {
	conn := t.conn
	t.request, t.sentBefore = r, conn.Sent()
	t.whole, t.sent, t.heard, t.interim, t.answered = whole, whole, false, false, false
	t.answer.Reset()
	hop := http1.Persist
	if t.webSocket {
		hop = http1.WebSocket
	}
	conn.SetWriteTimeout(timeout)
	conn.SetOutput(http1.AppendRequest(conn.Output(), r, hop))
	switch err := conn.Send(body); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return faultNodeTimeout
	case err != nil:
		return t.broke(err)
	default:
		return nil
	}
}

func (t *http1Trip) upload(piece []byte) error {
	if t.request.Length != message.UnknownLength {
		return t.conn.Send(piece)
	}
	t.conn.SetOutput(http1.AppendChunk(t.conn.Output(), piece))
	return t.conn.Flush()
}

func (t *http1Trip) endUpload(trailer message.Header) error {
	if t.request.Length == message.UnknownLength {
		t.conn.SetOutput(http1.AppendLastChunk(t.conn.Output(), trailer))
	}
	err := cmp.Or(t.conn.Flush(), t.conn.CatchUp())
	t.sent = err == nil
	return err
}

func (t *http1Trip) head(patience time.Duration) (*message.Response, error) {
	input, err := t.conn.Peek(patience)
	if err != nil {
		if paused(err) {
			return nil, errPaused
		}
		return nil, t.broke(err)
	}
	if t.interim {
		t.answer.Reset()
	}
	t.heard, t.interim = true, false
	n, done, err := t.answer.Feed(input)
	t.conn.Discard(n)
	response := &t.answer.Response
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errBadAnswer, err)
	case !done:
		return nil, errPaused
	case response.Status == http.StatusSwitchingProtocols:
		if !t.webSocket || !t.answer.WebSocket() {
			return nil, fmt.Errorf("%w: a change of protocol that was not asked for", errBadAnswer)
		}
	case response.Status < http.StatusOK:
		t.interim = true
	default:
		t.answered, t.suspect = true, !response.HasBody(t.request)
		if t.suspect {
			t.body.Reset(0, false)
		} else {
			t.body.Reset(response.Length, t.answer.Chunked)
		}
	}
	return response, nil
}

func paused(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, sock.ErrInterrupted)
}

// broke works out what a failed connection means for the request.
func (t *http1Trip) broke(err error) error {
	if t.heard || errors.Is(err, sock.ErrCut) {
		return err
	}
	unsent := t.whole && (t.conn.Sent() == t.sentBefore || errors.Is(err, io.EOF) && t.conn.ClosedBefore(t.sentBefore))
	reused := !t.idleSince.IsZero()
	if reused && t.idled >= minIdleLimit {
		t.home.closedAfter(t.idled, time.Now())
	}
	switch {
	case unsent && reused:
		return errStale
	case unsent:
		return fmt.Errorf("%w: %w", errRefused, err)
	case reused && t.idled >= minIdleLimit:
		return errRaced
	default:
		return err
	}
}

func (t *http1Trip) next(patience time.Duration) ([]byte, error) {
	if t.body.Done() {
		return nil, io.EOF
	}
	input, err := t.conn.Peek(patience)
	if err != nil {
		switch {
		case paused(err):
			return nil, errPaused
		case errors.Is(err, io.EOF):
			return nil, t.body.Closed()
		default:
			return nil, err
		}
	}
	content, n, err := t.body.Feed(input)
	t.conn.Discard(n)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errBadAnswer, err)
	case t.body.Done():
		return content, io.EOF
	default:
		return content, nil
	}
}

func (t *http1Trip) buffered() bool          { return t.body.Done() || t.conn.Buffered() > 0 }
func (t *http1Trip) trailer() message.Header { return t.body.Trailer }
func (t *http1Trip) wake()                   { t.conn.Interrupt() }

func (t *http1Trip) abort() {
	t.aborted.Store(true)
	t.conn.Cut()
}

func (t *http1Trip) end(now time.Time) {
	if !t.sent {
		t.conn.Cut() // Closing would wait for a node that has stopped reading.
	}
	// Bytes beyond the answer would be taken for the next client's.
	if !t.sent || !t.answered || !t.body.Done() || t.answer.Close || t.conn.Buffered() > 0 || t.aborted.Load() {
		t.conn.Close()
		*t = http1Trip{answer: t.answer}
		spentTrips.Put(t)
		return
	}
	t.conn.Release()
	t.request, t.idleSince = nil, now
	t.home.put(t, t.answer.IdleTimeout())
}
