package accesslog

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// Lines are written once the first has waited batchDelay, or they fill batchSize.
	batchDelay = 100 * time.Millisecond
	batchSize  = 128 << 10
	// maxPending bounds what waits for a slow destination. More is dropped.
	maxPending = 4 << 20
	// A buffer that has grown beyond maxSpare is kept only while batches need it.
	maxSpare    = 4 * batchSize
	syncTimeout = time.Second
)

var errBlocked = errors.New("the destination takes lines more slowly than they come")

// Sink collects lines and writes them in batches, away from the caller. When
// its destination blocks or fails, it drops whole lines and counts them, and
// it goes on as soon as the destination does. It is a zapcore.WriteSyncer.
//
// The writing is done by a timer's function, so a Sink at rest has no
// goroutine and never wakes up.
type Sink struct {
	log     *zap.Logger
	dropped *atomic.Uint64 // shared among the sinks of a Set
	lost    atomic.Uint64  // lines dropped since the last good write

	mu      sync.Mutex
	pending []byte
	timer   *time.Timer
	// flushed is non-nil while a flush is due or running, and closed at its end.
	flushed chan struct{}
	hurried bool // the flush is not waiting for batchDelay
	running bool

	// The rest belongs to the running flush.
	out   io.Writer
	spare []byte
	torn  []byte // the end of a line that a failed write left unfinished
}

// NewSink returns a sink that writes to w.
func NewSink(w io.Writer) *Sink {
	return &Sink{out: w, log: zap.NewNop(), dropped: new(atomic.Uint64)}
}

// Dropped returns the number of lines lost so far.
func (s *Sink) Dropped() uint64 { return s.dropped.Load() }

// Write queues whole lines for writing at once. It never blocks or fails.
func (s *Sink) Write(lines []byte) (int, error) {
	if s.begin() {
		s.commit(append(s.pending, lines...), 0)
	}
	return len(lines), nil
}

// Sync waits until the queued lines are written, for a second at most.
func (s *Sink) Sync() error {
	s.mu.Lock()
	flushed := s.flushed
	if flushed != nil {
		s.scheduleLocked(0)
	}
	s.mu.Unlock()
	if flushed == nil {
		return nil
	}
	select {
	case <-flushed:
		return nil
	case <-time.After(syncTimeout):
		return errBlocked
	}
}

// begin locks the sink for a line, which the caller appends to s.pending and
// hands to commit. It returns false if there is no room.
func (s *Sink) begin() bool {
	s.mu.Lock()
	if len(s.pending) < maxPending {
		return true
	}
	s.mu.Unlock()
	s.drop(1, errBlocked)
	return false
}

func (s *Sink) commit(pending []byte, delay time.Duration) {
	s.pending = pending
	if len(pending) >= batchSize {
		delay = 0
	}
	s.scheduleLocked(delay)
	s.mu.Unlock()
}

func (s *Sink) scheduleLocked(delay time.Duration) {
	if s.flushed == nil {
		s.flushed = make(chan struct{})
	} else if delay > 0 || s.hurried {
		return
	}
	s.hurried = delay == 0
	switch {
	case s.running:
	case s.timer == nil:
		s.timer = time.AfterFunc(delay, s.flush)
	default:
		s.timer.Reset(delay)
	}
}

// flush writes one batch, and sees to it that any later lines get their turn.
func (s *Sink) flush() {
	s.mu.Lock()
	if s.running || s.flushed == nil {
		s.mu.Unlock()
		return // The timer was reset just as it fired.
	}
	batch, flushed := s.pending, s.flushed
	s.pending, s.spare = s.spare[:0], nil
	s.running, s.hurried = true, false
	s.mu.Unlock()

	s.write(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = false
	if cap(batch) <= max(maxSpare, 8*len(batch)) {
		s.spare = batch
	}
	switch {
	case len(s.pending) == 0:
		s.flushed = nil
		close(flushed)
	case s.hurried:
		s.timer.Reset(0)
	default:
		s.timer.Reset(batchDelay)
	}
}

// write sends a batch. A full disk stops a write in the middle of a line; that
// line is finished later, so that the next one is not glued to its stump.
func (s *Sink) write(batch []byte) {
	if len(s.torn) > 0 {
		n, err := s.out.Write(s.torn)
		if s.torn = s.torn[n:]; err != nil {
			s.drop(bytes.Count(batch, newline), err)
			return
		}
	}
	n, err := s.out.Write(batch)
	if err == nil {
		s.recovered()
		return
	}
	rest := batch[n:]
	if n > 0 && batch[n-1] != '\n' {
		end := bytes.IndexByte(rest, '\n') + 1
		s.torn, rest = bytes.Clone(rest[:end]), rest[end:]
	}
	s.drop(bytes.Count(rest, newline), err)
}

var newline = []byte{'\n'}

func (s *Sink) drop(lines int, cause error) {
	s.dropped.Add(uint64(lines))
	if lines > 0 && s.lost.Add(uint64(lines)) == uint64(lines) {
		s.log.Warn("dropping access log lines", zap.Error(cause))
	}
}

func (s *Sink) recovered() {
	if lost := s.lost.Swap(0); lost > 0 {
		s.log.Info("access log is being written again", zap.Uint64("dropped", lost))
	}
}
