package http3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// pieceSize is how much is read at once, and written within one timeout.
const pieceSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

var (
	errStopped = errors.New("the stream was stopped")
	longAgo    = time.Unix(1, 0)
)

// responseWriter is what quic-go hands to a handler.
type responseWriter interface {
	http.ResponseWriter
	FlushError() error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// stream implements message.Stream.
type stream struct {
	w       responseWriter
	r       *http.Request
	timeout atomic.Int64 // a time.Duration
	// Whoever stops a direction sets its flag and then a deadline in the past.
	// Whoever waits sets a deadline and then looks at the flag.
	readStopped, writeStopped atomic.Bool

	buffer    *[pieceSize]byte
	bodyEnded atomic.Bool
	ended     bool
	unwatch   func()
}

// request converts the head, and says why it cannot be served, if so. quic-go
// has checked the fields, but is more lenient about the target and the host.
func (s *stream) request() (*message.Request, error) {
	for name := range s.r.Trailer { // The library has taken the announcement out.
		s.r.Header.Add("Trailer", name)
	}
	r := &message.Request{Method: []byte(s.r.Method), Version: message.HTTP3, Header: message.FromStd(s.r.Header)}
	target, host := []byte(s.r.RequestURI), []byte(s.r.Host)
	switch {
	case s.r.Method == http.MethodConnect:
		return r, message.ErrConnect
	case !message.ValidTarget(target) || !message.ValidHost(host):
		return r, message.ErrMalformed
	case len(r.Header) > message.MaxFields:
		return r, message.ErrHeadTooLarge
	}
	r.Target, r.Host, r.Length = target, host, s.r.ContentLength
	// Only the end of the stream tells that there is no body. Methods that
	// usually have one are not kept waiting for it.
	expectsBody := s.r.Method == http.MethodPost || s.r.Method == http.MethodPut || s.r.Method == http.MethodPatch
	if r.Length == message.UnknownLength && !expectsBody {
		if _, err := s.read(nil); errors.Is(err, io.EOF) {
			r.Length = 0
		}
	}
	s.bodyEnded.Store(r.Length == 0)
	return r, nil
}

func (s *stream) SetTimeout(d time.Duration) { s.timeout.Store(int64(d)) }

func (s *stream) deadline() time.Time {
	if timeout := time.Duration(s.timeout.Load()); timeout > 0 {
		return time.Now().Add(timeout)
	}
	return time.Time{}
}

func (s *stream) read(p []byte) (int, error) {
	if err := s.w.SetReadDeadline(s.deadline()); err != nil || s.readStopped.Load() {
		return 0, errStopped
	}
	n, err := s.r.Body.Read(p)
	if s.readStopped.Load() {
		return 0, errStopped
	}
	return n, err
}

func (s *stream) Next() ([]byte, error) {
	if s.bodyEnded.Load() {
		return nil, io.EOF
	}
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[pieceSize]byte)
	}
	for {
		if n, err := s.read(s.buffer[:]); n > 0 || err != nil {
			s.bodyEnded.Store(errors.Is(err, io.EOF))
			return s.buffer[:n], err
		}
	}
}

func (s *stream) Trailer() message.Header { return message.FromStd(s.r.Trailer).AsTrailer() }

func (s *stream) StopBody() {
	s.readStopped.Store(true)
	_ = s.w.SetReadDeadline(longAgo)
}

// armWrite starts the timeout for the next write.
func (s *stream) armWrite() error {
	if err := s.w.SetWriteDeadline(s.deadline()); err != nil || s.writeStopped.Load() {
		return errStopped
	}
	return nil
}

// written notes a write's result. After a failure the answer cannot be ended.
func (s *stream) written(err error) error {
	if err != nil && s.writeStopped.Swap(true) {
		return errStopped
	}
	return err
}

func (s *stream) Interim(r *message.Response) error {
	defer clear(s.w.Header())
	return s.Head(r)
}

func (s *stream) Head(r *message.Response) error {
	if err := s.armWrite(); err != nil {
		return err
	}
	header := s.w.Header()
	// A name without values keeps the library from making up the field.
	header["Content-Type"], header["Content-Length"] = nil, nil
	r.Header.AddToStd(header, "")
	if r.StatesLength() {
		header["Content-Length"] = []string{strconv.FormatInt(r.Length, 10)}
	}
	s.w.WriteHeader(r.Status)
	return nil
}

func (s *stream) Write(p []byte) error {
	for len(p) > 0 {
		if err := s.armWrite(); err != nil {
			return err
		}
		n, err := s.w.Write(p[:min(len(p), pieceSize)])
		if err != nil {
			return s.written(err)
		}
		p = p[n:]
	}
	return nil
}

func (s *stream) Flush() error {
	if err := s.armWrite(); err != nil {
		return err
	}
	return s.written(s.w.FlushError())
}

// End leaves the last bytes to the library, which sends them together with the
// end of the stream, unless the handler may stay to read the rest of the body.
func (s *stream) End(trailer message.Header) error {
	err := s.armWrite()
	if err == nil && !s.bodyEnded.Load() {
		err = s.Flush()
	}
	trailer.AddToStd(s.w.Header(), http.TrailerPrefix)
	s.ended = err == nil
	return err
}

func (s *stream) Abort() { s.Cut() }

func (s *stream) Cut() {
	s.StopBody()
	s.writeStopped.Store(true)
	_ = s.w.SetWriteDeadline(longAgo)
}

func (s *stream) Watch(w message.Watcher) {
	told := make(chan struct{})
	stop := context.AfterFunc(s.r.Context(), func() {
		defer close(told)
		w.ClientLeft(true)
	})
	s.unwatch = func() {
		if !stop() {
			<-told
		}
	}
}

func (s *stream) Unwatch() {
	if s.unwatch != nil {
		s.unwatch()
		s.unwatch = nil
	}
}
