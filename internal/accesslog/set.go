package accesslog

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Set holds the open destinations across reloads. Logs that name the same
// path share one.
type Set struct {
	log     *zap.Logger
	dropped atomic.Uint64

	mu   sync.Mutex
	open map[string]destination
}

type destination struct {
	file *file
	sink *Sink
}

// NewSet returns an empty set, which reports lost lines to log.
func NewSet(log *zap.Logger) *Set {
	// A reader that is just too slow would else be reported at every batch.
	log = log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0)
	}))
	return &Set{log: log, open: map[string]destination{}}
}

// StderrSink returns a sink for hlb's own log.
func StderrSink() (*Sink, error) {
	f := &file{path: Stderr}
	return NewSink(f), f.reopen()
}

// Open returns the log that settings describe, or nil if it is off. Its file
// stays open until a call to Keep leaves it out.
func (s *Set) Open(settings Settings) (*Log, error) {
	if settings.Path == Off {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d, found := s.open[settings.Path]
	if !found {
		d.file = &file{path: settings.Path}
		if err := d.file.reopen(); err != nil {
			return nil, err
		}
		d.sink = &Sink{out: d.file, dropped: &s.dropped, log: s.log.With(zap.String("path", settings.Path))}
		s.open[settings.Path] = d
	}
	return New(d.sink, settings), nil
}

// Keep flushes and closes the files that none of used names. Their logs go on
// working, more slowly, for requests that are still in flight.
func (s *Set) Keep(used []Settings) {
	paths := map[string]bool{}
	for _, settings := range used {
		paths[settings.Path] = true
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, d := range s.open {
		if !paths[path] {
			delete(s.open, path)
			closing.Go(func() {
				_ = d.sink.Sync() // A blocked destination is not worth more waiting.
				d.file.replace(nil)
			})
		}
	}
}

// Close flushes and closes every file. It waits for a second at most.
func (s *Set) Close() { s.Keep(nil) }

// Reopen opens each path anew, after logrotate has moved the files. Where that
// fails, lines go on to the old file.
func (s *Set) Reopen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, d := range s.open {
		errs = append(errs, d.file.reopen())
	}
	return errors.Join(errs...)
}

// Dropped returns the number of lines that all logs have lost so far.
func (s *Set) Dropped() uint64 { return s.dropped.Load() }
