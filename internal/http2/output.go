package http2

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	frameHeaderSize = 9
	// maxFrameSize is the protocol's default, and is used in both directions.
	maxFrameSize = 16 << 10
	// defaultWindow is where every flow-control window starts.
	defaultWindow = 65535
	maxWindow     = 1<<31 - 1

	// Content waits while fullBatch bytes do. Other frames are always taken,
	// but beyond maxBatch bytes a client is no longer read.
	fullBatch = 64 << 10
	maxBatch  = 4 * fullBatch
)

// output is the frames that wait to be written, and the streams that wait to
// add theirs. It is guarded by the connection's lock.
type output struct {
	// batch is nil while nothing waits.
	batch *[]byte
	// flushing says that a worker is on its way to write every batch.
	flushing bool
	// window is the content that the peer will take on all streams together.
	window int64
	// queue holds the streams that lack only room or window on the connection.
	// They take turns, so that a large answer cannot starve the others.
	queue []*stream
	turns uint64
	// lastSent is the highest stream of which anything may have left.
	lastSent uint32
	// shrinkTable says that the peer has set the size of its HPACK table,
	// which the next block must acknowledge (RFC 7541 4.2).
	shrinkTable bool
}

var batches = sync.Pool{New: func() any { return new([]byte) }}

func (o *output) size() int {
	if o.batch == nil {
		return 0
	}
	return len(*o.batch)
}

// Write adds p to the batch.
func (o *output) Write(p []byte) (int, error) {
	batch := o.open()
	*batch = append(*batch, p...)
	return len(p), nil
}

func (o *output) open() *[]byte {
	if o.batch == nil {
		o.batch = batches.Get().(*[]byte)
	}
	return o.batch
}

// addFrame serves the frames that carry messages. The framer would copy them
// once more, through a buffer that it keeps while the connection is idle.
func (o *output) addFrame(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	batch := o.open()
	b := binary.BigEndian.AppendUint32(*batch, uint32(len(payload))<<8|uint32(kind))
	b = binary.BigEndian.AppendUint32(append(b, byte(flags)), id)
	b = append(b, payload...)
	*batch = b
}

func (o *output) addBlock(id uint32, block []byte, end bool) {
	if o.shrinkTable {
		o.shrinkTable = false
		block = append([]byte{tableSizeUpdate}, block...)
	}
	kind, flags := http2.FrameHeaders, http2.Flags(0)
	if end {
		flags = http2.FlagHeadersEndStream
	}
	for ; len(block) > maxFrameSize; block = block[maxFrameSize:] {
		o.addFrame(kind, flags, id, block[:maxFrameSize])
		kind, flags = http2.FrameContinuation, 0
	}
	o.addFrame(kind, flags|http2.FlagHeadersEndHeaders, id, block)
}

func (o *output) addData(id uint32, data []byte, end bool) {
	o.window -= int64(len(data))
	o.turns++
	for ; len(data) > maxFrameSize; data = data[maxFrameSize:] {
		o.addFrame(http2.FrameData, 0, id, data[:maxFrameSize])
	}
	var flags http2.Flags
	if end {
		flags = http2.FlagDataEndStream
	}
	o.addFrame(http2.FrameData, flags, id, data)
}

func (o *output) hasRoom() bool { return o.window > 0 && o.size() < fullBatch }

func (o *output) wakeNext() {
	if len(o.queue) > 0 && o.hasRoom() {
		o.queue[0].sending.wake()
	}
}

func (o *output) join(s *stream) {
	if !s.queued {
		s.queued = true
		o.queue = append(o.queue, s)
	}
}

func (o *output) leave(s *stream) {
	if s.queued {
		s.queued = false
		i := slices.Index(o.queue, s)
		o.queue = slices.Delete(o.queue, i, i+1)
		o.wakeNext()
	}
}

// flusher is a connection as the job of writing its output.
type flusher Conn

func (f *flusher) Run() {
	c := (*Conn)(f)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drainLocked()
}

// flushLocked sees to it that the output is written, without waiting.
func (c *Conn) flushLocked() {
	if c.claimOutputLocked() {
		c.endpoint.start((*flusher)(c))
	}
}

// claimOutputLocked reports whether the caller must have drainLocked called.
func (c *Conn) claimOutputLocked() bool {
	if c.output.flushing || c.output.batch == nil && c.phase != closing {
		return false
	}
	c.output.flushing = true
	return true
}

// drainLocked writes until no output is left. It lets go of the lock meanwhile.
func (c *Conn) drainLocked() {
	for c.output.batch != nil && c.phase < lingering {
		if c.running > 0 && c.output.size() < fullBatch {
			// Streams that can run right now get to join this write.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		c.writeBatchLocked()
	}
	if c.phase == closing {
		c.mu.Unlock()
		_ = c.transport.CloseWrite() // if it fails, the next read or the lingering ends it
		c.mu.Lock()
		if c.phase == closing {
			c.idleSince = time.Now()
			c.enterLocked(lingering)
		}
	}
	c.output.flushing = false
	c.changed.Signal()
}

func (c *Conn) writeBatchLocked() {
	batch := c.output.batch
	c.output.batch, c.output.lastSent = nil, c.lastID
	c.output.wakeNext()
	c.changed.Signal()

	c.mu.Unlock()
	err := c.transport.Send(*batch)
	if *batch = (*batch)[:0]; cap(*batch) <= maxBatch {
		batches.Put(batch)
	}
	c.mu.Lock()

	if err != nil {
		c.closeLocked()
	}
}
