package proxy

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/sock"
)

const (
	// briefWait is how long an exchange waits for a node before it starts to
	// attend to anything else. Quick answers thus pay nothing for being
	// interruptible.
	briefWait = 100 * time.Millisecond
	// halfCloseGrace is how long the node may stay silent once the client has
	// closed its side. The client may have left, or may be waiting.
	halfCloseGrace = time.Second
)

// Bits of signals.raised.
const (
	signalCut uint32 = 1 << iota
	signalMove
	signalReset
	signalHalfClose
	// signalWriting is the exchange's own: it may block on its client, so that
	// a cut has to reach the stream.
	signalWriting
)

// signals is how other goroutines get an exchange's attention. They only raise
// a bit and wake it; every decision is made in its own goroutine.
type signals struct {
	raised atomic.Uint32
	// attending is set once the exchange can be woken. Only it reads this.
	attending bool

	mu         sync.Mutex
	trip       trip // the one to wake
	ctx        context.Context
	cancel     context.CancelFunc
	halfClosed time.Time
}

func (s *signals) has(signal uint32) bool { return s.raised.Load()&signal != 0 }

// Interrupt implements drain.Work.
func (x *exchange) Interrupt(signal drain.Signal) {
	switch signal {
	case drain.Cut:
		if x.signals.raised.Or(signalCut)&signalWriting != 0 {
			x.stream.Cut()
		}
	case drain.Move:
		x.signals.raised.Or(signalMove)
	case drain.Abandon: // The attempt has noted it.
	}
	x.signals.wake()
}

// beginWriting comes before a write that may block on the client.
func (x *exchange) beginWriting() {
	if x.signals.raised.Or(signalWriting)&signalCut != 0 {
		x.stream.Cut()
	}
}

// ClientLeft implements message.Watcher.
func (x *exchange) ClientLeft(certain bool) {
	s := &x.signals
	if certain {
		s.raised.Or(signalReset)
	} else {
		s.mu.Lock()
		s.halfClosed = time.Now()
		s.mu.Unlock()
		s.raised.Or(signalHalfClose)
	}
	s.wake()
}

func (s *signals) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trip != nil {
		s.trip.wake()
	}
	s.cancelIfDueLocked()
}

func (s *signals) cancelIfDueLocked() {
	switch {
	case s.cancel == nil:
	case s.has(signalCut | signalReset):
		s.cancel()
	case s.has(signalHalfClose):
		time.AfterFunc(time.Until(s.halfClosed.Add(halfCloseGrace)), s.cancel)
	}
}

func (s *signals) setTrip(t trip) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trip = t
}

// attend makes the exchange hear of its client leaving and of a shutdown.
func (x *exchange) attend() {
	if x.signals.attending {
		return
	}
	x.signals.attending = true
	x.signals.setTrip(x.trip)
	x.client.server.enlist(x, false)
	x.stream.Watch(x)
}

func (x *exchange) stopAttending() {
	if !x.signals.attending {
		return
	}
	x.signals.attending = false
	x.stream.Unwatch()
	x.client.server.delist(x)
	x.signals.setTrip(nil)
	if x.signals.cancel != nil {
		x.signals.cancel()
	}
}

// context is for the waits that come before a node has the request. It ends
// when there is no more point in waiting, and x.whyCancelled then says why.
func (x *exchange) context() context.Context {
	x.attend()
	s := &x.signals
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(context.Background())
		s.cancelIfDueLocked()
	}
	return s.ctx
}

func (x *exchange) whyCancelled() *fault {
	if x.signals.has(signalCut) {
		return faultDrainCut
	}
	return faultClientLeft
}

// clientFault names the cause of an error from the client's stream.
func (x *exchange) clientFault(err error, otherwise *fault) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	switch {
	case x.signals.has(signalCut), x.client.server.cut.Load():
		return faultDrainCut
	case errors.Is(err, os.ErrDeadlineExceeded):
		return faultClientTimeout
	default:
		return otherwise
	}
}

var (
	errAbandoned = errors.New("the node was taken out, and another is ready")
	errMoved     = errors.New("the stream is to move")
)

// patience is how long to wait for the node, which has been silent since then,
// before asking again. An error ends the wait.
func (x *exchange) patience(since time.Time) (time.Duration, error) {
	s := &x.signals
	if !s.attending && !s.has(signalCut) {
		return min(briefWait, x.limits.timeout), nil
	}
	uploading, since, failed := x.upload.state(since)
	// A write that the node has whole runs to its answer: cancelling it would
	// leave the application in a state that nobody knows.
	cancellable := x.answering || x.request.IsRead()
	switch {
	case s.has(signalCut):
		return 0, faultDrainCut
	case failed != nil:
		return 0, failed
	case s.has(signalReset) && (cancellable || uploading):
		return 0, faultClientLeft
	case s.has(signalMove) && x.events.movable():
		return 0, errMoved
	case x.current.abandoned.Swap(false) && !x.answering && x.abandon():
		return 0, errAbandoned
	case uploading: // The upload keeps the time.
		return sock.Forever, nil
	}
	limit, expiry := x.limits.timeout, faultNodeTimeout
	switch {
	case s.has(signalHalfClose) && cancellable:
		s.mu.Lock()
		since = latest(since, s.halfClosed)
		s.mu.Unlock()
		limit, expiry = halfCloseGrace, faultClientLeft
	case x.streaming:
		return sock.Forever, nil
	}
	if left := limit - time.Since(since); left > 0 {
		return left, nil
	}
	return 0, expiry
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
