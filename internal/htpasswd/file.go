// Package htpasswd checks names and passwords against Apache's password files.
package htpasswd

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize bounds a password file: about 200,000 users.
const MaxFileSize = 16 << 20

// Users is the content of a password file.
type Users struct {
	hashes map[string]*secret
	// decoy is checked for unknown names, so that timing does not tell them apart.
	decoy *secret
}

// Parse reads lines of "name:hash", which may end in ":comment". Errors start
// with a line number and never quote a hash.
func Parse(content []byte) (*Users, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	users := &Users{hashes: map[string]*secret{}}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))
	number := 0
	for line := range strings.Lines(lines) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, rest, found := strings.Cut(line, ":")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("line %d: expected NAME:HASH, as `htpasswd -B FILE NAME` writes it", number)
		}
		text, _, _ := strings.Cut(rest, ":")
		parsed, err := parseSecret(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("line %d: the password of %q %w; set it again with `htpasswd -B FILE NAME`", number, name, err)
		}
		if users.hashes[name] == nil { // the first line counts, as in Apache and nginx
			users.hashes[name] = parsed
		}
		if users.decoy == nil || users.decoy.isLocked() {
			users.decoy = parsed
		}
	}
	return users, nil
}

// File follows a password file as it is edited.
type File struct {
	path    string
	current atomic.Pointer[version]
	reading sync.Mutex
}

type version struct {
	content []byte
	users   *Users
	err     error
	checked time.Time
}

// recheck is how long an edit may go unnoticed.
const recheck = time.Second

// Open reads a password file. It keeps nothing open.
func Open(path string) (*File, error) {
	f := &File{path: path}
	first := f.read(&version{}, time.Time{})
	f.current.Store(first)
	return f, first.err
}

// Users returns the file's content. While the file is missing or malformed it
// fails, since the old content could let in someone who was just removed.
func (f *File) Users(now time.Time) (*Users, error) {
	v := f.current.Load()
	if now.Sub(v.checked).Abs() >= recheck && f.reading.TryLock() {
		v = f.read(v, now)
		f.current.Store(v)
		f.reading.Unlock()
	}
	return v.users, v.err
}

func (f *File) read(previous *version, now time.Time) *version {
	next := &version{checked: now}
	if next.content, next.err = readBounded(f.path); next.err != nil {
		return next
	}
	if previous.users != nil && bytes.Equal(next.content, previous.content) {
		next.users = previous.users
	} else if next.users, next.err = Parse(next.content); next.err != nil {
		next.err = fmt.Errorf("%s, %w", f.path, next.err)
	}
	return next
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(content) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the %d MiB that a password file may be", path, MaxFileSize>>20)
	}
	return content, err
}
