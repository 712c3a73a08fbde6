package http2

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// Only the streams' own windows hold a peer back, since one stalled stream
// could use up a window that all share. Each starts at defaultWindow, and
// grows while its content is being taken.
const (
	connectionWindow = 1 << 30
	maxStreamWindow  = 2 << 20
	// maxExtraWindow bounds the growth of all windows on a connection together.
	maxExtraWindow = 4 << 20
)

var errBodyStopped = errors.New("the body is no longer read")

// Most messages are small, and would waste a large chunk and the cache with it.
const smallChunk, largeChunk = 1 << 10, 32 << 10

var smallChunks, largeChunks sync.Pool

// chunk is a link in a list of content.
type chunk struct {
	next *chunk
	data []byte
	home *sync.Pool
}

func takeChunk(wanted int) *chunk {
	home, size := &smallChunks, smallChunk
	if wanted > smallChunk {
		home, size = &largeChunks, largeChunk
	}
	if c, ok := home.Get().(*chunk); ok {
		return c
	}
	return &chunk{data: make([]byte, 0, size), home: home}
}

func (c *chunk) release() {
	if c != nil {
		c.next, c.data = nil, c.data[:0]
		c.home.Put(c)
	}
}

// body is content on its way from the peer to the stream's owner.
type body struct {
	first, last *chunk
	// lent holds the piece that Next returned last.
	lent    *chunk
	trailer message.Header
	// missing is what Content-Length still promises, or UnknownLength.
	missing int64
	// Of the window's size, the peer may still send window, and taken has
	// left the buffer without the peer having been told.
	size, window, taken int
	ended               bool
	// stopped is why content is no longer taken, or nil.
	stopped error
}

// expect counts n more bytes, and reports whether Content-Length allows them.
func (b *body) expect(n int, ended bool) bool {
	if b.missing == message.UnknownLength || b.stopped != nil {
		return true
	}
	b.missing -= int64(n)
	return b.missing == 0 || b.missing > 0 && !ended
}

// stored returns how much content waits to be read.
func (b *body) stored() (n int64) {
	for c := b.first; c != nil; c = c.next {
		n += int64(len(c.data))
	}
	return n
}

func (b *body) store(data []byte) {
	for len(data) > 0 {
		if b.first == nil {
			b.first = takeChunk(len(data))
			b.last = b.first
		} else if len(b.last.data) == cap(b.last.data) {
			b.last.next = takeChunk(largeChunk)
			b.last = b.last.next
		}
		n := min(len(data), cap(b.last.data)-len(b.last.data))
		b.last.data, data = append(b.last.data, data[:n]...), data[n:]
	}
}

// stop drops what has not been read, and all that follows.
func (b *body) stop(why error) {
	b.stopped = why
	for b.first != nil {
		unread := b.first
		b.first = unread.next
		unread.release()
	}
	b.last = nil
}

func (b *body) release() {
	b.stop(errBodyStopped)
	b.lent.release()
	b.lent = nil
}

func (s *stream) receiveLocked(data []byte, padding int, ended bool) {
	b := &s.body
	b.window -= len(data) + padding
	b.ended = ended
	if b.stopped == nil {
		b.store(data)
	}
	s.creditLocked(padding)
	s.receiving.wake()
	s.closeIfDoneLocked()
}

// creditLocked lets the peer replace n bytes that have left the buffer.
func (s *stream) creditLocked(n int) {
	b, c := &s.body, s.conn
	if b.taken += n; b.ended || b.taken < b.size/4 || s.reset.Load() {
		return
	}
	growth := min(b.taken, maxStreamWindow-b.size, maxExtraWindow-c.extraWindow)
	_ = c.framer.WriteWindowUpdate(s.id, uint32(b.taken+growth))
	c.flushLocked()
	c.extraWindow += growth
	b.size += growth
	b.window += b.taken + growth
	b.taken = 0
}

func (s *stream) Next() ([]byte, error) { return s.next(s.patience()) }

func (s *stream) next(patience time.Duration) ([]byte, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	b := &s.body
	b.lent.release()
	b.lent = nil
	if err := s.awaitLocked(patience, (*stream).hasContent); err != nil {
		return nil, err
	}
	var piece []byte
	if b.first != nil {
		b.lent, b.first = b.first, b.first.next
		piece = b.lent.data
		s.creditLocked(len(piece))
	}
	if b.ended && b.first == nil {
		return piece, io.EOF
	}
	return piece, nil
}

func (s *stream) hasContent() bool { return s.body.first != nil || s.body.ended }

// awaitLocked waits until something has arrived.
func (s *stream) awaitLocked(patience time.Duration, arrived func(*stream) bool) error {
	for since := (time.Time{}); ; {
		switch {
		case s.body.stopped != nil:
			return s.body.stopped
		case arrived(s):
			return nil
		case s.malformed:
			return message.ErrMalformed
		case s.reset.Load():
			return errReset
		case since.IsZero():
			since = time.Now()
		}
		if s.woken || !s.waitLocked(&s.receiving, since, patience) {
			s.woken = false
			return os.ErrDeadlineExceeded
		}
	}
}

func (s *stream) Trailer() message.Header { return s.body.trailer }

func (s *stream) StopBody() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.body.stop(errBodyStopped)
	s.receiving.wake()
}
