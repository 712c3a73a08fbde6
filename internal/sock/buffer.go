package sock

import (
	"sync"
	"sync/atomic"
)

const (
	// largeRead is the most that one read takes in.
	largeRead = 128 << 10
	// smallRead is the same when many buffers are held at once: for a round's
	// reads, and while many writers are stalled with bytes that they could not send.
	smallRead  = maxRecord
	manyStalls = 64
	// headroom lets a whole read go out with a head and framing around it.
	headroom = 8 << 10
)

// stalls counts the writers that are waiting for their peer.
var stalls atomic.Int32

type buffer struct {
	bytes []byte
	home  *sync.Pool
}

var largeBuffers, smallBuffers sync.Pool

func takeBuffer() *buffer {
	if stalls.Load() >= manyStalls {
		return takeSmallBuffer()
	}
	return takeFrom(&largeBuffers, largeRead)
}

func takeSmallBuffer() *buffer { return takeFrom(&smallBuffers, smallRead) }

func takeFrom(home *sync.Pool, size int) *buffer {
	if b, ok := home.Get().(*buffer); ok {
		return b
	}
	return &buffer{bytes: make([]byte, size+headroom), home: home}
}

// window is some bytes and the borrowed buffer that they started out in.
type window struct {
	data     []byte
	borrowed *buffer
}

// space returns the buffer to read into. The window must be empty.
func (w *window) space() []byte {
	if w.borrowed == nil {
		w.borrowed = takeBuffer()
	}
	return w.borrowed.bytes[:len(w.borrowed.bytes)-headroom]
}

// tail returns the bytes to append to.
func (w *window) tail() []byte {
	if w.borrowed == nil {
		w.data = w.space()[:0]
	}
	return w.data
}

func (w *window) drop() {
	if w.borrowed != nil {
		w.borrowed.home.Put(w.borrowed)
	}
	*w = window{}
}

func (w *window) dropIfEmpty() {
	if len(w.data) == 0 && w.borrowed != nil {
		w.drop()
	}
}
