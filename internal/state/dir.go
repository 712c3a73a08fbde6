// Package state keeps what must outlast the process in a folder that one
// daemon owns.
//
// A folder that is missing, full or read-only never stops hlb from serving:
// only the writes fail, and each one tries afresh.
package state

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("in use by another hlb")

// scratchName is the subfolder in which files are written before they are
// renamed into place.
const scratchName = "tmp"

// Dir is the state folder. Its owner serialises the calls.
type Dir struct {
	path string
	// lock is the folder itself, since locking that needs no write. It is nil
	// while the folder cannot be made.
	lock *os.File
	// unkept is set while a damaged state file has no copy, and so must not be
	// overwritten.
	unkept bool
}

// Open makes the folder and locks it. It fails only with ErrLocked.
func Open(path string) (*Dir, error) {
	d := &Dir{path: path}
	if err := d.claim(); errors.Is(err, ErrLocked) {
		return nil, err
	}
	return d, nil
}

// Inherit returns a folder whose LockFile came from the process before.
func Inherit(path string, lock *os.File) *Dir { return &Dir{path: path, lock: lock} }

// Path returns where the folder is.
func (d *Dir) Path() string { return d.path }

// LockFile returns the descriptor that holds the lock, if any. The lock lasts
// until every process that was given it has closed it.
func (d *Dir) LockFile() *os.File { return d.lock }

// Close lets go of the lock. Nothing may be written afterwards.
func (d *Dir) Close() {
	if d.lock != nil {
		d.lock.Close()
	}
}

// claim locks the folder, and does so anew if someone has deleted it.
func (d *Dir) claim() error {
	if d.lock != nil {
		locked, _ := d.lock.Stat()
		if present, err := os.Stat(d.path); err == nil && os.SameFile(locked, present) {
			return nil
		}
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	lock, err := Lock(d.path, os.O_RDONLY)
	if errors.Is(err, ErrLocked) {
		return fmt.Errorf("the state folder %s is %w; stop that one, or give this one its own state_dir", d.path, err)
	}
	if err != nil {
		return err
	}
	d.Close()
	d.lock = lock
	_ = os.RemoveAll(filepath.Join(d.path, scratchName)) // what a crash left half written
	return nil
}

// Lock opens path and takes its lock, which the kernel frees however the
// process ends. It does not wait.
func Lock(path string, flag int) (*os.File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return f, nil
}

// write replaces a file, and returns once the new one would outlast a power cut.
func (d *Dir) write(name string, data []byte) error {
	if err := d.claim(); err != nil {
		return err
	}
	scratch := filepath.Join(d.path, scratchName)
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(d.path, name), data, 0o600, renameio.WithTempDir(scratch)); err != nil {
		// The temporary file's name would mean nothing to the reader.
		return &fs.PathError{Op: "write", Path: filepath.Join(d.path, name), Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return d.lock.Sync()
}

// Spool returns a folder for large temporary files. The system's own is second
// choice, as it may be held in memory.
func (d *Dir) Spool() string {
	path := filepath.Join(d.path, "spool")
	if os.MkdirAll(path, 0o700) != nil || unix.Access(path, unix.W_OK) != nil {
		return os.TempDir()
	}
	return path
}

// minSecretLength keeps a truncated file from becoming a guessable secret.
const minSecretLength = 16

// Secret returns the random text kept in the named file, and makes it on first
// use. If it cannot be kept, the error comes with a secret that is good for as
// long as the caller remembers it.
func (d *Dir) Secret(name string) (string, error) {
	path := filepath.Join(d.path, name)
	data, err := os.ReadFile(path)
	if secret := strings.TrimSpace(string(data)); len(secret) >= minSecretLength {
		return secret, nil
	}
	secret := rand.Text()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	return secret, d.write(name, []byte(secret+"\n"))
}
