package static

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Bounds on the cache.
const (
	MaxCachedFile = 64 << 10
	MaxCacheSize  = 32 << 20

	entryOverhead = 256
	// settled is the age from which a file's timestamps can be trusted to show
	// its next change, on file systems that count them in ticks or seconds.
	settled = 2 * time.Second
)

// identity changes whenever a file is replaced, written to or has its rights changed.
type identity struct {
	device, inode     uint64
	size              int64
	modified, changed unix.Timespec
}

func identityOf(stat *unix.Stat_t) identity {
	return identity{uint64(stat.Dev), stat.Ino, stat.Size, stat.Mtim, stat.Ctim} //nolint:unconvert // Dev is narrower on macOS
}

func identify(name string) (id identity, mode uint32, err error) {
	var stat unix.Stat_t
	err = unix.Stat(name, &stat)
	return identityOf(&stat), uint32(stat.Mode) & unix.S_IFMT, err //nolint:unconvert // Mode is narrower on macOS
}

// entry is what is known of one version of a file. It never changes.
type entry struct {
	identity
	etag, lastModified []byte
	content            []byte // nil for a large file
}

func (e *entry) inMemory() bool { return e.content != nil }

// Cache keeps small files in memory. It is never stale, as an entry is found by
// the identity that the file has at the time of the request. The zero value is empty.
type Cache struct {
	mu      sync.RWMutex
	entries map[cacheKey]*entry
	size    int
}

// cacheKey holds the root, or a link could reach what another root has cached.
type cacheKey struct {
	root string
	identity
}

func (c *Cache) get(root string, id identity) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[cacheKey{root, id}]
}

// load describes an open file, with known if that is still true of it.
func (c *Cache) load(root string, handle *os.File, known *entry) (*entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(handle.Fd()), &stat); err != nil {
		return nil, classify(err)
	}
	id := identityOf(&stat)
	switch {
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		return nil, ErrIsFolder
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil, fs.ErrNotExist
	case known != nil && known.identity == id:
		return known, nil
	}
	e := &entry{
		identity: id,
		// This is nginx's form, so what browsers have cached stays valid after a move.
		etag:         fmt.Appendf(nil, `"%x-%x"`, id.modified.Sec, id.size),
		lastModified: time.Unix(id.modified.Unix()).UTC().AppendFormat(nil, http.TimeFormat),
	}
	if time.Since(time.Unix(id.changed.Unix())) < settled {
		return e, nil
	}
	if id.size <= MaxCachedFile {
		e.content = make([]byte, id.size)
		if _, err := io.ReadFull(handle, e.content); err != nil {
			return nil, fmt.Errorf("reading %s: %w", handle.Name(), err)
		}
	}
	c.put(cacheKey{root, id}, e)
	return e, nil
}

// put makes room by dropping entries at random, which costs hits nothing.
func (c *Cache) put(key cacheKey, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[cacheKey]*entry{}
	}
	if c.entries[key] != nil {
		return
	}
	c.size += entryOverhead + len(e.content)
	for key, old := range c.entries {
		if c.size <= MaxCacheSize {
			break
		}
		delete(c.entries, key)
		c.size -= entryOverhead + len(old.content)
	}
	c.entries[key] = e
}
