package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// pipeAtom is the most that Linux writes to a pipe without letting another
// writer in between: hlb's own log, or the old process after an upgrade.
const pipeAtom = 4096

// file is a destination that can be replaced while it is being written to.
type file struct {
	path string

	mu sync.Mutex
	// current is nil once no log in use names the path. A request that outlived
	// the reload still gets its line: the file is then opened for that write.
	current *handle
}

type handle struct {
	*os.File
	pipe bool
	// writing is held during a write, so that closing can wait for it.
	writing sync.Mutex
}

func (f *file) Write(lines []byte) (int, error) {
	f.mu.Lock()
	h := f.current
	if h != nil {
		h.writing.Lock()
		defer h.writing.Unlock()
	}
	f.mu.Unlock()
	if h == nil {
		var err error
		if h, err = open(f.path); err != nil {
			return 0, err
		}
		defer h.Close()
	}
	return h.writeLines(lines)
}

// replace makes next the destination. It does not wait for a blocked write.
func (f *file) replace(next *handle) {
	f.mu.Lock()
	old := f.current
	f.current = next
	f.mu.Unlock()
	if old != nil {
		go func() { // ends when the write in progress does
			old.writing.Lock()
			defer old.writing.Unlock()
			old.Close()
		}()
	}
}

func (f *file) reopen() error {
	h, err := open(f.path)
	if err == nil {
		f.replace(h)
	}
	return err
}

func (h *handle) writeLines(lines []byte) (written int, err error) {
	for written < len(lines) && err == nil {
		piece := lines[written:]
		if h.pipe && len(piece) > pipeAtom {
			end := bytes.LastIndexByte(piece[:pipeAtom], '\n')
			if end < 0 {
				end = bytes.IndexByte(piece, '\n')
			}
			if end >= 0 {
				piece = piece[:end+1]
			}
		}
		var n int
		n, err = h.Write(piece)
		written += n
	}
	return written, err
}

func open(path string) (*handle, error) {
	f, err := openPath(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("access log: %w; create its folder", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return nil, fmt.Errorf("access log: %w; let hlb's user write there, or choose another path", err)
	case errors.Is(err, syscall.ENXIO):
		return nil, fmt.Errorf("access log: %w; if it is a named pipe, start its reader first", err)
	case err != nil:
		return nil, fmt.Errorf("access log: %w", err)
	}
	info, err := f.Stat()
	return &handle{File: f, pipe: err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0}, nil
}

func openPath(path string) (*os.File, error) {
	switch path {
	case Stdout, "/dev/stdout":
		return duplicate(os.Stdout)
	case Stderr, "/dev/stderr":
		return duplicate(os.Stderr)
	}
	// Without O_NONBLOCK, opening a named pipe waits for a reader.
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
}

// duplicate gives a standard stream a descriptor that can be closed, and on
// which a broken pipe is an error: on 1 and 2, Go ends the process for it.
func duplicate(stream *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(stream.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, &fs.PathError{Op: "dup", Path: stream.Name(), Err: err}
	}
	return os.NewFile(uintptr(fd), stream.Name()), nil
}
