package proxy

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
)

const (
	// spoolMemory is how much of a body is kept in memory. Requests that
	// declare no more than this are always collected.
	spoolMemory = 64 << 10
	// spoolQuota bounds all the bodies on disk together.
	spoolQuota = 4 << 30
)

var errSpoolQuota = errors.New("buffered bodies have reached their quota of 4 GiB")

// spoolPlace is where bodies spill to, and how much of the quota is taken.
type spoolPlace struct {
	dir  string
	used *atomic.Int64
}

// spool holds a body: its start in memory, and the rest in a file that has no
// name, so that nothing is left behind. The zero value is empty.
type spool struct {
	// memory is in buffer, unless it was borrowed.
	memory []byte
	buffer []byte
	size   int64
	file   *os.File
	used   *atomic.Int64
}

// add appends all of p, or none of it.
func (s *spool) add(p []byte, place spoolPlace) error {
	if s.file == nil && len(s.memory)+len(p) <= spoolMemory {
		s.buffer = append(s.buffer, p...)
		s.memory = s.buffer
	} else if err := s.spill(p, place); err != nil {
		return err
	}
	s.size += int64(len(p))
	return nil
}

// borrow makes p the whole of an empty spool's body, without a copy.
func (s *spool) borrow(p []byte) { s.memory, s.size = p, int64(len(p)) }

func (s *spool) spill(p []byte, place spoolPlace) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(place.dir, "body-"); err != nil {
			return err
		}
		s.used = place.used
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	if s.used.Add(int64(len(p))) > spoolQuota {
		err = errSpoolQuota
	} else {
		_, err = s.file.Write(p)
	}
	if err != nil {
		s.used.Add(-int64(len(p)))
	}
	return err
}

func (s *spool) onDisk() int64 { return s.size - int64(len(s.memory)) }

// replay returns a function that yields the body from its start, in the manner
// of message.Body's Next.
func (s *spool) replay() func() ([]byte, error) {
	first, rest := s.memory, io.NewSectionReader(s.file, 0, s.onDisk())
	part := make([]byte, min(s.onDisk(), spoolMemory))
	return func() (piece []byte, err error) {
		if len(first) > 0 {
			piece, first = first, nil
			return piece, nil
		}
		n, err := rest.Read(part)
		return part[:n], err
	}
}

func (s *spool) reset() {
	if s.file != nil {
		s.used.Add(-s.onDisk())
		s.file.Close()
	}
	*s = spool{buffer: s.buffer[:0]}
}
