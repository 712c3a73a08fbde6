// Package static answers requests with the files in a folder.
//
// Every byte that it sends was read through os.Root, so no path or symbolic
// link reaches outside the folder. The folder is never held open: a
// deploy may swap it, or a link to it, at any time.
package static

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/hlb/hlb/internal/compress"
	"github.com/hlb/hlb/internal/message"
)

// Why there is no file to send, beside fs.ErrNotExist and fs.ErrPermission.
var (
	ErrIsFolder = errors.New("the path names a folder")
	ErrNoIndex  = errors.New("the folder has no index")
)

// Folder is a tree of files and the manner in which they are served.
type Folder struct {
	Root  string
	Index []string
	// Types adds content types by extension in lower case, without the dot.
	Types         map[string]string
	DefaultType   string
	Precompressed bool
	Cache         *Cache
}

// Open finds the file at a decoded path, or the index if the path ends in a
// slash. On success the caller must Close the file.
func (f *Folder) Open(file *File, path []byte, request message.Header) error {
	if !visible(path) {
		return fs.ErrNotExist
	}
	file.Index = ""
	file.name = append(append(file.name[:0], f.Root...), path...)
	if path[len(path)-1] != '/' {
		return f.openFile(file, request)
	}
	folder := len(file.name)
	for _, index := range f.Index {
		file.name = append(file.name[:folder], index...)
		if err := f.openFile(file, request); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrIsFolder) {
			file.Index = index
			return err
		}
	}
	if seen := look(file.name[:folder]); seen.err != nil || seen.mode != syscall.S_IFDIR {
		return fs.ErrNotExist
	}
	// Even that a folder exists is not to be told of one outside the root.
	handle, err := f.openInRoot(string(path))
	if err != nil {
		return err
	}
	handle.Close()
	return ErrNoIndex
}

// visible reports whether a path is rooted and free of hidden names and dot segments.
func visible(path []byte) bool {
	for rest := path; ; {
		var found bool
		if _, rest, found = bytes.Cut(rest, []byte("/.")); !found {
			return len(path) > 0 && path[0] == '/' && bytes.IndexByte(path, 0) < 0
		}
		if name, _, _ := bytes.Cut(rest, []byte{'/'}); string(name) != "well-known" {
			return false
		}
	}
}

var precompressed = []struct {
	coding, suffix string
	field          message.Field
}{
	{"br", ".br", message.TextField("Content-Encoding", "br")},
	{"zstd", ".zst", message.TextField("Content-Encoding", "zstd")},
	{"gzip", ".gz", message.TextField("Content-Encoding", "gzip")},
}

func (f *Folder) openFile(file *File, request message.Header) error {
	file.contentType = append(file.contentType[:0], f.contentType(file.name)...)
	file.encoding, file.varies = nil, f.Precompressed
	if f.Precompressed {
		plain := len(file.name)
		for i := range precompressed {
			if variant := &precompressed[i]; compress.Accepts(request, variant.coding) {
				file.name = append(file.name, variant.suffix...)
				err := f.open(file)
				if file.name = file.name[:plain]; err == nil {
					file.encoding = &variant.field
					return nil
				}
			}
		}
	}
	return f.open(file)
}

// open fills in the file called file.name. A plain stat comes first because it
// settles the two commonest cases in one system call: there is no such file,
// or it is the very one that was opened through the root before.
func (f *Folder) open(file *File) error {
	seen := f.Cache.lookout.look(file.name)
	id := seen.identity
	switch {
	case seen.err != nil:
		return classify(seen.err)
	case seen.mode == syscall.S_IFDIR:
		return ErrIsFolder
	case seen.mode != syscall.S_IFREG:
		return fs.ErrNotExist
	}
	if file.entry = f.Cache.get(cacheKey{f.Root, id}); file.entry != nil {
		return nil
	}
	settled := id.settled() // before the read, or a write during it could go unseen
	handle, err := f.openInRoot(string(file.name[len(f.Root):]))
	if err != nil {
		return err
	}
	if file.entry, err = newEntry(handle); err == nil && settled && file.identity == id {
		f.Cache.put(f.Root, file.entry)
	}
	return err
}

func (f *Folder) openInRoot(path string) (*os.File, error) {
	root, err := os.OpenRoot(f.Root)
	if err != nil {
		return nil, classify(err)
	}
	defer root.Close()
	// Without O_NONBLOCK, a pipe put in the file's place would hang the open.
	handle, err := root.OpenFile("./"+strings.TrimLeft(path, "/"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, classify(err)
	}
	return handle, nil
}

// classify tells what a client can cause from trouble on the host.
func classify(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return fs.ErrNotExist // os.Root refused a link that leads outside
	}
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EINVAL, syscall.EILSEQ:
		return fs.ErrNotExist
	case syscall.EACCES, syscall.EPERM:
		return fs.ErrPermission
	}
	return fmt.Errorf("opening a static file: %w", err)
}
