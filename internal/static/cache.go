package static

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Bounds on the cache.
const (
	MaxCachedFile = 16 << 10
	MaxCacheSize  = 32 << 20
	MaxOpenFiles  = 128

	entryOverhead = 256
	// keptOpen is short, since an open file keeps its space after it is deleted.
	keptOpen = 2 * time.Second
)

// identity changes whenever a file is replaced, written to or has its rights changed.
type identity struct {
	device, inode     uint64
	size              int64
	modified, changed unix.Timespec
}

// settled reports whether the file's next change will show in its timestamps.
// They move in ticks of the kernel's clock or, on old file systems, in seconds.
func (id identity) settled() bool {
	age := time.Since(time.Unix(id.changed.Unix()))
	return age > 2*time.Second || id.changed.Nsec != 0 && age > 50*time.Millisecond
}

func identityOf(stat *unix.Stat_t) identity {
	return identity{uint64(stat.Dev), stat.Ino, stat.Size, stat.Mtim, stat.Ctim} //nolint:unconvert // Dev is narrower on macOS
}

// entry is what is known of one version of a file, and its content: in memory,
// or behind a handle that the last holder closes.
type entry struct {
	identity
	etag, lastModified []byte
	content            []byte
	handle             *os.File
	holders            atomic.Int32
}

func (e *entry) hold() {
	if e.handle != nil {
		e.holders.Add(1)
	}
}

func (e *entry) release() {
	if e.handle != nil && e.holders.Add(-1) == 0 {
		e.handle.Close()
	}
}

// newEntry takes over a handle. The caller holds the entry.
func newEntry(handle *os.File) (*entry, error) {
	e := &entry{handle: handle}
	e.hold()
	var stat unix.Stat_t
	err := unix.Fstat(int(handle.Fd()), &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = unix.ENOENT // it was replaced a moment ago
	}
	if e.identity = identityOf(&stat); err == nil && e.size <= MaxCachedFile {
		e.content = make([]byte, e.size)
		var n int
		if n, err = handle.ReadAt(e.content, 0); errors.Is(err, io.EOF) {
			e.content, e.size, err = e.content[:n], int64(n), nil // it is being rewritten
		}
	}
	if err != nil || e.content != nil {
		e.release()
		e.handle = nil
	}
	if err != nil {
		return nil, classify(err)
	}
	// This is nginx's form, so what browsers have cached stays valid after a move.
	e.etag = fmt.Appendf(nil, `"%x-%x"`, e.modified.Sec, e.size)
	if e.content != nil {
		// A page that names hashed assets keeps its size from one build to the
		// next, and a reproducible build gives it the same date too.
		e.etag = fmt.Appendf(e.etag[:len(e.etag)-1], `-%x"`, crc32.ChecksumIEEE(e.content))
	}
	e.lastModified = time.Unix(e.modified.Unix()).UTC().AppendFormat(nil, http.TimeFormat)
	return e, nil
}

// Cache keeps small files in memory, and large ones open for a moment. It
// needs no invalidation, as an entry is found by the identity that the file has
// on the disk. The zero value is empty, and a Cache needs no closing.
type Cache struct {
	lookout lookout

	mu          sync.RWMutex
	small, open map[cacheKey]*entry
	size        int // of small
}

// cacheKey holds the root, or a link could reach what another root has cached.
type cacheKey struct {
	root string
	identity
}

// get returns nil, or an entry that the caller holds.
func (c *Cache) get(key cacheKey) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if key.size <= MaxCachedFile {
		return c.small[key]
	}
	e := c.open[key]
	if e != nil {
		e.hold()
	}
	return e
}

func (c *Cache) put(root string, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.small == nil {
		c.small, c.open = map[cacheKey]*entry{}, map[cacheKey]*entry{}
	}
	switch key := (cacheKey{root, e.identity}); {
	case e.handle == nil && c.small[key] == nil:
		c.makeRoomLocked(entryOverhead + len(e.content))
		c.small[key] = e
	case e.handle != nil && c.open[key] == nil && len(c.open) < MaxOpenFiles:
		e.hold()
		c.open[key] = e
		time.AfterFunc(keptOpen, func() { c.expire(key) })
	}
}

// makeRoomLocked drops entries at random, which costs hits nothing.
func (c *Cache) makeRoomLocked(size int) {
	c.size += size
	for key, old := range c.small {
		if c.size <= MaxCacheSize {
			break
		}
		delete(c.small, key)
		c.size -= entryOverhead + len(old.content)
	}
}

func (c *Cache) expire(key cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[key].release()
	delete(c.open, key)
}
