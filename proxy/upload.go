package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
)

const expectContinue = "100-continue"

// takeBody collects the body before a node is chosen, if it is small or the
// route asks for that. A slow client then occupies no worker of the
// application's, and the request can be sent again.
func (x *exchange) takeBody() *fault {
	length := x.request.Length
	if x.collected = length == 0; x.collected {
		return nil
	}
	if x.limits.body > 0 && length > x.limits.body {
		return faultBodyTooLarge
	}
	if !x.limits.bufferRequests && (length == message.UnknownLength || length > spoolMemory) {
		return nil
	}
	x.inviteBody()
	for {
		piece, err := x.nextPiece()
		if errors.Is(err, io.EOF) && x.body.size == 0 {
			x.body.borrow(piece)
			break
		}
		if spoolErr := x.body.add(piece, x.spoolPlace()); spoolErr != nil {
			x.client.server.complain("Cannot buffer a request's body", zap.Error(spoolErr))
			return faultSpoolFull
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return x.clientFault(err, faultBadBody)
		}
	}
	if x.outgoing.Length = x.body.size; len(x.stream.Trailer()) > 0 {
		x.outgoing.Length = message.UnknownLength // Only chunks can carry it.
	}
	x.collected, x.clock = true, x.now()
	return nil
}

func (x *exchange) spoolPlace() spoolPlace {
	return spoolPlace{dir: x.table.spoolDir, used: &x.client.server.spooled}
}

// inviteBody answers Expect, once the body is really wanted (RFC 9110 10.1.1).
func (x *exchange) inviteBody() {
	if !x.continued && x.request.Header.HasToken(message.Expect, expectContinue) {
		x.continued = true
		_ = x.stream.Interim(&message.Response{Status: http.StatusContinue}) // Reading the body will fail too.
	}
}

// A timeout on silence alone would let a client hold a node for ever with a
// byte a minute. So after a grace, a body must have averaged minBodyRate.
const (
	minBodyRate  = 100 // bytes a second
	minRateGrace = 30 * time.Second
)

func dripping(bytes int64, took, timeout time.Duration) bool {
	return took > max(timeout, minRateGrace) && float64(bytes) < minBodyRate*took.Seconds()
}

// nextPiece is the stream's Next, counted and held to the limits on a body. One
// that is a side of a conversation may take its time.
func (x *exchange) nextPiece() ([]byte, error) {
	switch received := x.entry.BytesIn; {
	case x.bodyBegan == 0:
		x.bodyBegan = time.Since(x.entry.Time)
	case received == x.request.Length:
	case dripping(received, time.Since(x.entry.Time)-x.bodyBegan, x.limits.timeout):
		if !x.signals.has(signalWriting) && !isGRPC(x.request) {
			return nil, faultClientTimeout
		}
	}
	piece, err := x.stream.Next()
	if x.entry.BytesIn += int64(len(piece)); x.limits.body > 0 && x.entry.BytesIn > x.limits.body {
		return nil, faultBodyTooLarge
	}
	return piece, err
}

func (x *exchange) sendRequest() error {
	whole := x.collected && x.outgoing.Length == int64(len(x.body.memory))
	if whole {
		return x.trip.send(&x.outgoing, x.body.memory, true, x.limits.timeout)
	}
	if err := x.trip.send(&x.outgoing, nil, false, x.limits.timeout); err != nil {
		return err
	}
	next := x.nextPiece
	if x.collected {
		next = x.body.replay()
	} else {
		x.inviteBody()
	}
	x.attend()
	x.upload = &upload{done: make(chan struct{})}
	go x.upload.run(x, x.trip, next)
	return nil
}

// upload sends a body in its own goroutine, so that the answer can flow at the
// same time. The exchange stops it and waits for it.
type upload struct {
	// answerMoved is set by the exchange whenever the answer makes progress.
	answerMoved atomic.Bool
	// endless is set once the answer has turned out to be a stream.
	endless atomic.Bool

	// over is set before the exchange is woken, and done is closed after that,
	// when the upload has no more use for the exchange.
	over atomic.Bool
	done chan struct{}
	// These are valid once over is set. fault stays nil if the node just
	// stopped reading, since it may have answered.
	ended time.Time
	fault *fault
}

func (u *upload) run(x *exchange, t trip, next func() ([]byte, error)) {
	defer func() {
		u.ended = time.Now()
		u.over.Store(true)
		x.signals.wake()
		close(u.done)
	}()
	defer x.client.server.contain(func() { u.fault = faultInternal })
	for ended := false; !ended; {
		piece, err := next()
		ended = errors.Is(err, io.EOF)
		if err != nil && !ended {
			if errors.Is(err, os.ErrDeadlineExceeded) && (u.answerMoved.Swap(false) || u.endless.Load()) {
				continue
			}
			u.fault = x.clientFault(err, faultBadBody)
			return
		}
		if err = nil; len(piece) > 0 {
			err = t.upload(piece)
		}
		switch {
		case err != nil:
		case ended:
			err = t.endUpload(x.stream.Trailer())
		default:
			err = x.siphonUpload(t)
		}
		if err != nil {
			// An answer may finish without the rest, but a stream would wait for ever.
			if errors.Is(err, os.ErrDeadlineExceeded) && (!u.answerMoved.Load() || u.endless.Load()) {
				u.fault = faultNodeTimeout
			}
			return
		}
	}
}

// noteAnswer does nothing for a nil upload.
func (u *upload) noteAnswer() {
	if u != nil {
		u.answerMoved.Store(true)
	}
}

// running is false for a nil upload.
func (u *upload) running() bool { return u != nil && !u.over.Load() }

// state reports on an upload, which may be nil. The node cannot be called
// silent before the upload has ended, so since is moved up to that.
func (u *upload) state(since time.Time) (running bool, _ time.Time, failed *fault) {
	if running = u.running(); running || u == nil {
		return running, since, nil
	}
	return false, latest(since, u.ended), u.fault
}

// awaitUpload lets a node that has said yes read the rest of the body.
func (x *exchange) awaitUpload() {
	if !x.upload.running() || x.entry.Status >= http.StatusMultipleChoices || x.request.Version >= message.HTTP2 {
		return
	}
	select {
	case <-x.upload.done:
	case <-x.context().Done():
	}
}

// lastPieceGrace lets an upload that the node has just read whole come to its
// end, so that the connection can be used again.
const lastPieceGrace = 10 * time.Millisecond

func (x *exchange) stopUpload() {
	u := x.upload
	if u == nil {
		return
	}
	if u.running() {
		select {
		case <-u.done:
		case <-time.After(lastPieceGrace):
			x.trip.abort()
			if !x.collected {
				x.stream.StopBody()
			}
		}
	}
	<-u.done
	x.upload = nil
}
