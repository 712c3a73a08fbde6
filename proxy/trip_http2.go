package proxy

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/http2"
	"github.com/hlb/hlb/internal/message"
)

// sentAtOnce is a body that fits any usual flow-control window. A larger one is
// sent aside, since the node may answer, or be drained, before it takes all.
const sentAtOnce = 32 << 10

// http2Trip is a stream on one of the connections that a node's requests share.
type http2Trip struct {
	x    *exchange
	home *transport

	// mu orders wake and abort with the start of the call.
	mu      sync.Mutex
	call    http2.Call
	started bool
	woken   bool

	// sender counts the goroutine that sends a large whole body.
	sender sync.WaitGroup
	aside  bool
}

var http2Trips = sync.Pool{New: func() any { return new(http2Trip) }}

func newHTTP2Trip(x *exchange, home *transport) *http2Trip {
	t := http2Trips.Get().(*http2Trip)
	t.x, t.home = x, home
	return t
}

func (t *http2Trip) send(r *message.Request, body []byte, whole bool, timeout time.Duration) error {
	call, err := t.home.start(t.x, r)
	if err != nil {
		return err
	}
	call.SetTimeout(timeout)
	t.mu.Lock()
	t.call, t.started = call, true
	if t.woken {
		call.Wake()
	}
	t.mu.Unlock()

	// Why a stream failed shows when its answer is awaited.
	switch {
	case !whole:
		_ = call.Flush()
	case len(body) > sentAtOnce:
		t.aside = true
		t.sender.Go(func() { _ = t.sendWhole(body) })
	case len(body) > 0 && errors.Is(t.sendWhole(body), os.ErrDeadlineExceeded):
		return faultNodeTimeout
	}
	return nil
}

func (t *http2Trip) sendWhole(body []byte) error {
	if err := t.call.Write(body); err != nil {
		return err
	}
	return t.call.End(nil)
}

func (t *http2Trip) upload(piece []byte) error {
	if err := t.call.Write(piece); err != nil {
		return err
	}
	return t.call.Flush()
}

func (t *http2Trip) endUpload(trailer message.Header) error { return t.call.End(trailer) }

func (t *http2Trip) head(patience time.Duration) (*message.Response, error) {
	response, err := t.call.Response(patience)
	return response, t.explain(err)
}

func (t *http2Trip) next(patience time.Duration) ([]byte, error) {
	piece, err := t.call.Next(patience)
	return piece, t.explain(err)
}

// explain puts a call's error in the exchange's terms.
func (t *http2Trip) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errPaused
	case errors.Is(err, message.ErrMalformed):
		return errBadAnswer
	case !errors.Is(err, http2.ErrUnprocessed) || !t.x.collected: // a streamed body is spent
		return err
	case t.x.needFresh: // Once may be a GOAWAY that crossed the request, but not twice.
		return fmt.Errorf("%w: %w", errRefused, err)
	default:
		return errStale
	}
}

func (t *http2Trip) buffered() bool          { return t.call.Buffered() }
func (t *http2Trip) trailer() message.Header { return t.call.Trailer() }

func (t *http2Trip) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.woken = true; t.started {
		t.call.Wake()
	}
}

func (t *http2Trip) abort() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started {
		t.call.Cut()
	}
}

func (t *http2Trip) end(time.Time) {
	if t.aside {
		t.call.Cut()
		t.sender.Wait()
	}
	if t.started {
		t.call.Close()
	}
	*t = http2Trip{}
	http2Trips.Put(t)
}
