package http2

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/internal/workers"
)

// Transport is the byte stream under a connection, as a *sock.Conn provides
// it. Send must fail once the peer has stopped reading for too long.
type Transport interface {
	Peek(patience time.Duration) ([]byte, error)
	Buffered() int
	Discard(n int)
	Park(limit time.Duration, resume workers.Job) (parked bool)
	Send([]byte) error
	CloseWrite() error
	Cut()
}

// phase is how far a connection is on its way out. It only ever advances.
type phase uint8

const (
	serving   phase = iota
	warned          // told to go away, but requests may be on their way
	finishing       // no further stream is opened
	closing         // no frame is taken or added; the output is being written
	lingering       // all is written; closing now could destroy it unread
	closed
)

const (
	// goAwayGrace is how long a warned client has to answer the PING that
	// shows it has seen the warning.
	goAwayGrace = time.Second
	// A lingering connection is closed after so much silence, or so long.
	lingerSilence = 2 * time.Second
	lingerLimit   = 30 * time.Second
	// maxIgnored bounds what is read from a peer after its error.
	maxIgnored = 4 << 20
)

var goAwayPing = [8]byte{'g', 'o', ' ', 'a', 'w', 'a', 'y', '.'}

// Conn is a connection with a client or with a node.
type Conn struct {
	endpoint  *Endpoint
	transport Transport
	// A connection has a handler if the peer is a client, and else a node.
	handler  message.Handler
	node     *node
	timeouts message.Timeouts
	done     func()
	// framer is read from by the reader alone, and written to under mu.
	framer *http2.Framer
	input  input

	mu sync.Mutex
	// changed wakes the reader when output has left or a worker has finished.
	changed sync.Cond
	phase   phase
	// streams are those that are open in the protocol's sense, by rising id.
	streams []*stream
	// running counts handlers or calls, which outlast their streams after a reset.
	running int
	// The highest stream that was seen, and that was given to the handler.
	lastID, lastServed uint32
	// abandoned are the streams last reset while the peer could still send.
	abandoned []uint32

	output output
	// initialWindow is what the peer lets a new stream send.
	initialWindow int64
	// extraWindow is what streams have borrowed of maxExtraWindow.
	extraWindow int
	// fieldBytes is what the running streams have of maxFieldBytes.
	fieldBytes int
	// resets are streams that end without an answer, and chatter is frames
	// that carry no part of a message.
	resets, chatter allowance

	// timer is due no later than deadlineLocked. Requests do not touch it.
	timer *time.Timer
	// When the phase began, when there was last something to do, and when the
	// header block that is being waited for began.
	phaseSince, idleSince, headSince time.Time
}

func (e *Endpoint) newConn(t Transport, timeouts message.Timeouts) *Conn {
	c := &Conn{endpoint: e, transport: t, timeouts: timeouts, initialWindow: defaultWindow}
	c.changed.L = &c.mu
	c.output.window = defaultWindow
	c.input.init()
	c.framer = http2.NewFramer(&c.output, &c.input.source)
	c.framer.SetMaxReadFrameSize(maxFrameSize)
	return c
}

// greet adds the frames with which either side begins.
func (c *Conn) greet(setting http2.Setting) {
	// The framer fails only if its writer does, and output never does.
	_ = c.framer.WriteSettings(setting, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: message.MaxHead})
	_ = c.framer.WriteWindowUpdate(0, connectionWindow-defaultWindow)
}

// Serve runs the connection. An idle one keeps no goroutine, so Serve may
// return long before the end. It calls done once every handler has returned,
// or every call is closed, and the transport is only good for closing.
func (c *Conn) Serve(done func()) {
	c.mu.Lock()
	c.done = done
	c.idleSince = time.Now()
	c.headSince = c.idleSince
	c.timer = time.AfterFunc(time.Until(c.deadlineLocked()), c.expire)
	c.flushLocked()
	c.mu.Unlock()
	c.read(c.readPreface())
}

// reader is a connection as the job of reading its frames.
type reader Conn

func (r *reader) Run() { (*Conn)(r).read(nil) }

// read acts on frames until the connection ends or is parked.
func (c *Conn) read(err error) {
	for err == nil {
		err = cmp.Or(c.readFrames(), errInternal)
		c.startUnstarted()
		if errors.Is(err, errSilent) {
			c.input.letGo()
			if c.transport.Park(sock.Forever, (*reader)(c)) {
				return
			}
			err = nil
		}
	}
	if !errors.Is(err, errGone) {
		c.fail(err)
	}
	c.mu.Lock()
	c.closeLocked()
	for c.running > 0 || c.output.flushing {
		c.changed.Wait()
	}
	c.mu.Unlock()
	c.done()
}

// readFrames returns nil only after a panic.
func (c *Conn) readFrames() (err error) {
	defer c.endpoint.contain()
	for err == nil {
		err = c.readFrame()
	}
	return err
}

// fail tells the peer of its error.
func (c *Conn) fail(err error) {
	code := http2.ConnectionError(http2.ErrCodeProtocol)
	errors.As(err, &code)
	c.mu.Lock()
	if c.phase < closing {
		_ = c.framer.WriteGoAway(c.lastServed, http2.ErrCode(code), nil)
		c.enterLocked(closing)
		c.dropStreamsLocked()
	}
	c.mu.Unlock()

	// A peer that is still sending would lose the GOAWAY to a TCP reset.
	for ignored := 0; ignored < maxIgnored; {
		unread, err := c.transport.Peek(sock.Forever)
		if err != nil {
			break
		}
		c.transport.Discard(len(unread))
		ignored += len(unread)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.phase == closing {
		c.changed.Wait()
	}
}

// GoAway ends the connection without losing a request (RFC 9113 6.8). It
// does not block.
func (c *Conn) GoAway() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.warnLocked()
}

// Cut ends the connection now. It does not block.
func (c *Conn) Cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked()
}

func (c *Conn) warnLocked() {
	if c.phase != serving {
		return
	}
	if c.node != nil {
		c.enterLocked(finishing) // it opens no streams, so none can be on its way
		c.closeIfFinishedLocked()
		return
	}
	_ = c.framer.WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil)
	_ = c.framer.WritePing(false, goAwayPing)
	c.enterLocked(warned)
}

func (c *Conn) nameLastStreamLocked() {
	if c.phase != warned {
		return
	}
	_ = c.framer.WriteGoAway(c.lastServed, http2.ErrCodeNo, nil)
	c.enterLocked(finishing)
	c.closeIfFinishedLocked()
}

func (c *Conn) closeIfFinishedLocked() {
	if c.phase != finishing || c.running > 0 {
		return
	}
	if c.node != nil { // No sooner, since some servers drop their streams at a GOAWAY.
		_ = c.framer.WriteGoAway(0, http2.ErrCodeNo, nil)
	}
	c.enterLocked(closing)
}

func (c *Conn) closeLocked() {
	if c.phase == closed {
		return
	}
	c.phase = closed
	if c.timer != nil {
		c.timer.Stop()
	}
	c.dropStreamsLocked()
	c.node.settle(false)
	c.changed.Signal()
	c.transport.Cut()
}

func (c *Conn) dropStreamsLocked() {
	for len(c.streams) > 0 {
		c.streams[len(c.streams)-1].loseLocked()
	}
}

func (c *Conn) enterLocked(next phase) {
	c.phase, c.phaseSince = next, time.Now()
	c.rearmLocked()
	c.flushLocked()
}

func (c *Conn) rearmLocked() {
	if c.timer != nil && c.phase != closed {
		c.timer.Reset(time.Until(c.deadlineLocked()))
	}
}

// deadlineLocked returns when the connection runs out of time if nothing
// happens. A busy one is merely looked at again.
func (c *Conn) deadlineLocked() time.Time {
	switch {
	case c.phase == warned:
		return c.phaseSince.Add(goAwayGrace)
	case c.phase == lingering:
		return c.idleSince.Add(lingerSilence)
	case c.phase != closing && !c.headSince.IsZero():
		return c.headSince.Add(c.timeouts.Head)
	case c.phase == serving && c.running == 0:
		return c.idleSince.Add(c.timeouts.Idle)
	}
	return time.Now().Add(c.timeouts.Idle)
}

func (c *Conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case time.Now().Before(c.deadlineLocked()):
		c.rearmLocked()
	case c.phase == warned:
		c.nameLastStreamLocked()
	case c.phase == serving && c.headSince.IsZero():
		c.warnLocked()
	default:
		c.closeLocked()
	}
}

func (c *Conn) searchLocked(id uint32) (int, bool) {
	return slices.BinarySearchFunc(c.streams, id, func(s *stream, id uint32) int { return cmp.Compare(s.id, id) })
}

// streamLocked returns an open stream, or nil.
func (c *Conn) streamLocked(id uint32) *stream {
	if i, found := c.searchLocked(id); found {
		return c.streams[i]
	}
	return nil
}

// ignoresLocked reports whether frames on a closed stream are no error.
func (c *Conn) ignoresLocked(id uint32) bool {
	return c.node != nil || slices.Contains(c.abandoned, id)
}

func (c *Conn) forgetLocked(s *stream) {
	if i, found := c.searchLocked(s.id); found {
		c.streams = slices.Delete(c.streams, i, i+1)
	}
}

// writeResetLocked resets a stream. If the peer may have sent more of it,
// that must be ignored when it comes (RFC 9113 5.1).
func (c *Conn) writeResetLocked(id uint32, code http2.ErrCode, peerEnded bool) {
	_ = c.framer.WriteRSTStream(id, code)
	if !peerEnded && c.node == nil {
		if len(c.abandoned) == 2*MaxStreams {
			c.abandoned = c.abandoned[1:]
		}
		c.abandoned = append(c.abandoned, id)
	}
	c.flushLocked()
}
