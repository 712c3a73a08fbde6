package proxy

import (
	"errors"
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

// http1Stream is the message.Stream of one HTTP/1 request.
type http1Stream struct {
	head http1.RequestReader
	body http1.BodyReader
	http1Progress
}

// http1Progress is the part of a stream that starts from zero each time.
type http1Progress struct {
	c       *connection
	timeout time.Duration

	headDone bool
	headErr  error
	// These two are shared with the goroutine that reads the body.
	bodyPending, bodyStopped atomic.Bool

	framing framing
	// owed is how much content the head has promised and Write has not had.
	owed  int64
	ended bool
	then  sequel
}

// framing is how an answer's content is delimited.
type framing uint8

const (
	noContent framing = iota
	byLength
	byChunks
	byClosing
)

var (
	errBodyStopped = errors.New("the body is no longer wanted")
	errWrongLength = errors.New("the content does not have the declared length")
)

var http1Streams = sync.Pool{New: func() any { return new(http1Stream) }}

func newHTTP1Stream(c *connection) *http1Stream {
	s := http1Streams.Get().(*http1Stream)
	s.c = c
	return s
}

func (s *http1Stream) feedHead(input []byte) {
	var n int
	n, s.headDone, s.headErr = s.head.Feed(input)
	s.c.conn.Discard(n)
	s.c.conn.Release()
}

// begin is for once the head has been read.
func (s *http1Stream) begin() {
	s.body.Reset(s.head.Request.Length, s.head.Chunked)
	if !s.body.Done() {
		s.bodyPending.Store(true)
	}
	if s.head.Close {
		s.then = closeNow
	}
}

// end recycles the stream, and says what is to become of its connection.
func (s *http1Stream) end() sequel {
	then := s.then
	if then != tunnelled {
		if then == keepOpen && !s.ended {
			then = closeNow
		}
		if s.ended && (s.bodyPending.Load() || then == closeNow && s.mayBeReset()) {
			then = closeLingering
		}
	}
	s.head.Reset()
	s.http1Progress = http1Progress{}
	http1Streams.Put(s)
	return then
}

// mayBeReset reports whether closing at once could cost the client its answer:
// more input has come, may follow a body, or has time to come while it is sent.
func (s *http1Stream) mayBeReset() bool {
	conn := s.c.conn
	if s.head.Request.Length != 0 || conn.Sent() > 2*smallAnswer || conn.Unsent() > 0 {
		return true
	}
	input, _ := conn.Peek(sock.NoWait)
	return len(input) > 0
}

func (s *http1Stream) SetTimeout(d time.Duration) {
	s.timeout = d
	s.c.conn.SetWriteTimeout(d)
}

func (s *http1Stream) Next() (content []byte, err error) {
	for n := 0; n == 0 && !s.body.Done(); {
		if s.bodyStopped.Load() {
			return nil, errBodyStopped
		}
		input, err := s.c.conn.Peek(s.timeout)
		switch {
		case errors.Is(err, sock.ErrInterrupted):
			continue
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		}
		if content, n, err = s.body.Feed(input); err != nil {
			return nil, err
		}
		s.c.conn.Discard(n)
	}
	if !s.body.Done() {
		return content, nil
	}
	s.bodyPending.Store(false)
	if len(content) > 0 {
		return content, nil // The next call can then give the buffer back.
	}
	s.c.conn.Release()
	return nil, io.EOF
}

func (s *http1Stream) Trailer() message.Header { return s.body.Trailer }

func (s *http1Stream) StopBody() {
	s.bodyStopped.Store(true)
	s.c.conn.Interrupt()
}

func (s *http1Stream) Watch(w message.Watcher) { s.c.conn.WatchHangup(w.ClientLeft) }
func (s *http1Stream) Unwatch()                { s.c.conn.StopWatching() }
func (s *http1Stream) Cut()                    { s.c.conn.Cut() }

func (s *http1Stream) Interim(r *message.Response) error {
	if s.head.Request.Version == message.HTTP10 {
		return nil // RFC 9110 15.2
	}
	conn := s.c.conn
	conn.SetOutput(http1.AppendResponse(conn.Output(), r, false, http1.Persist))
	return conn.Flush()
}

func (s *http1Stream) Head(r *message.Response) error {
	request := &s.head.Request
	switch {
	case !r.HasBody(request):
		s.framing = noContent
	case r.Length != message.UnknownLength:
		s.framing, s.owed = byLength, r.Length
	case request.Version == message.HTTP10:
		s.framing, s.then = byClosing, max(s.then, closeNow)
	default:
		s.framing = byChunks
	}
	// Only a node that says yes may go on reading the body.
	unwanted := s.bodyPending.Load() && r.Status >= http.StatusMultipleChoices
	if s.then == keepOpen && (unwanted || s.c.server.retiring.Load()) {
		s.then = closeLingering
	}
	hop := http1.Persist
	switch {
	case r.Status == http.StatusSwitchingProtocols:
		hop = http1.WebSocket
	case s.then != keepOpen:
		hop = http1.Close
	case request.Version == message.HTTP10:
		hop = http1.KeepAlive
	}
	conn := s.c.conn
	conn.SetOutput(http1.AppendResponse(conn.Output(), r, s.framing == byChunks, hop))
	return nil
}

// skipBody drops what has arrived of a body that nobody will read. Unless that
// is all of it, the connection has to close, and the head must say so.
func (s *http1Stream) skipBody() {
	if !s.bodyPending.Load() {
		return
	}
	if conn := s.c.conn; !s.head.Chunked && conn.Buffered() > 0 {
		input, _ := conn.Peek(s.timeout) // Buffered bytes come without a fault, and have no framing.
		_, n, _ := s.body.Feed(input)
		conn.Discard(n)
	}
	if s.body.Done() {
		s.bodyPending.Store(false)
	} else {
		s.then = closeLingering
	}
}

func (s *http1Stream) Write(p []byte) error {
	switch s.framing {
	case noContent:
		return nil
	case byChunks:
		return writeChunk(s.c.conn, p)
	case byLength:
		if s.owed -= int64(len(p)); s.owed < 0 {
			return errWrongLength
		}
	case byClosing:
	}
	_, err := s.c.conn.Write(p)
	return err
}

// SendFile is Write for a part of a file, in an answer of known length.
func (s *http1Stream) SendFile(file *os.File, offset, length int64) error {
	if s.framing == noContent {
		return nil
	}
	if s.owed -= length; s.owed < 0 {
		return errWrongLength
	}
	return s.c.conn.SendFile(file, offset, length)
}

func (s *http1Stream) Flush() error { return s.c.conn.Flush() }

func (s *http1Stream) End(trailer message.Header) error {
	conn := s.c.conn
	if s.owed != 0 {
		return errWrongLength
	}
	if s.framing == byChunks {
		conn.SetOutput(http1.AppendLastChunk(conn.Output(), trailer))
	}
	flush := conn.Flush
	if s.then != keepOpen && !s.bodyPending.Load() {
		flush = conn.CloseWrite
	}
	err := flush()
	s.ended = err == nil
	return err
}

func (s *http1Stream) Abort() {
	s.then = closeWithReset
	// Other framings show by themselves that something is missing.
	if s.framing != byClosing && s.c.conn.Flush() == nil {
		s.then = closeNow
	}
}

// writeChunk flushes once the output is half full, so another like it fits.
func writeChunk(conn *sock.Conn, p []byte) error {
	output := http1.AppendChunk(conn.Output(), p)
	conn.SetOutput(output)
	if len(output) > cap(output)/2 {
		return conn.Flush()
	}
	return nil
}
