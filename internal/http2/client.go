package http2

import (
	"errors"
	"time"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

const (
	// maxInterims bounds the 1xx answers that wait to be read.
	maxInterims = 16
	// maxStreamID is where a connection runs out of streams.
	maxStreamID = 1<<31 - 1
)

// ErrUnprocessed says that the node provably has not acted on a request
// (RFC 9113 8.7), which may thus be sent again whatever its method.
var ErrUnprocessed = errors.New("the node did not take the request")

// node is what only a connection with a node has.
type node struct {
	secure     bool
	maxStreams int
	// settled is closed once the node has sent SETTINGS, or never will.
	settled   chan struct{}
	isSettled bool
	greeted   bool // valid once settled
}

func (n *node) settle(greeted bool) {
	if n != nil && !n.isSettled {
		n.isSettled, n.greeted = true, greeted
		close(n.settled)
	}
}

// WithNode returns a connection with a node, over TLS if secure.
func (e *Endpoint) WithNode(t Transport, secure bool, timeouts message.Timeouts) *Conn {
	c := e.newConn(t, timeouts)
	c.node = &node{secure: secure, maxStreams: MaxStreams, settled: make(chan struct{})}
	c.input.trims = true
	_, _ = c.output.Write([]byte(Preface))
	c.greet(http2.Setting{ID: http2.SettingEnablePush, Val: 0})
	return c
}

// AwaitNode reports, within the head timeout from Serve on, whether the node
// speaks HTTP/2. It may be on its way out all the same.
func (c *Conn) AwaitNode() bool {
	<-c.node.settled
	return c.node.greeted
}

// leaveNodeLocked acts on a node's GOAWAY.
func (c *Conn) leaveNodeLocked(lastProcessed uint32) {
	for len(c.streams) > 0 && c.streams[len(c.streams)-1].id > lastProcessed {
		s := c.streams[len(c.streams)-1]
		s.unprocessed = true
		s.loseLocked()
	}
	c.warnLocked()
}

// Call is a request to a node, and its answer. One goroutine may send the
// body, with Write, Flush and End, while another reads the answer. Any may Wake
// or Cut.
type Call struct{ *stream }

// Start begins a call, unless the connection is full or on its way out. If the
// request has a body, the head may be kept back until a Flush or End.
// With trailers, it tells the node that the client takes them.
func (c *Conn) Start(r *message.Request, trailers bool) (call Call, started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// One upload that the node does not read can use up the window of all.
	if c.phase != serving || len(c.streams) >= c.node.maxStreams || r.Length != 0 && c.output.window <= 0 {
		return Call{}, false
	}
	c.lastID = (c.lastID + 1) | 1
	s := c.newStream(c.lastID)
	s.window, s.ended, s.bodiless = c.initialWindow, r.Length == 0, r.IsHead()
	c.streams = append(c.streams, s)
	c.running++

	block := appendRequest(s.head, r, c.node.secure)
	if trailers {
		block = append(block, teTrailers...)
	}
	s.head = block[:0]
	c.output.addBlock(s.id, block, s.ended)
	c.chatter.earn(chatterPerFrame)
	if s.ended {
		c.flushLocked()
	}
	if s.id == maxStreamID {
		c.warnLocked()
	}
	return Call{s}, true
}

func (s *stream) awaitsResponse() bool { return s.conn.node != nil && s.response.Status == 0 }

func (s *stream) receiveResponseLocked(fields *section, ended bool) error {
	r, valid := fields.response()
	interim := r.Status < 200
	missing := r.Length
	if s.bodiless || r.Status == 204 || r.Status == 304 {
		missing = 0
	} else if ended {
		r.Length = 0
	}
	switch {
	case !valid, interim && (ended || len(s.interims) == maxInterims), ended && missing > 0:
		return s.conn.rejectLocked(s, http2.ErrCodeProtocol)
	case interim:
		s.interims, *fields = append(s.interims, r), section{}
	default:
		s.section, *fields = *fields, s.section
		s.response, s.body.missing = r, missing
	}
	s.conn.chatter.earn(1)
	s.receiveLocked(nil, 0, ended)
	return nil
}

// Response waits for the next head, which may be that of a 1xx answer. It and
// Next fail with os.ErrDeadlineExceeded after patience, or a Wake, and may then
// be called again. Other errors include ErrUnprocessed and message.ErrMalformed.
func (c Call) Response(patience time.Duration) (*message.Response, error) {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	err := c.awaitLocked(patience, (*stream).hasHead)
	switch {
	case errors.Is(err, errReset) && c.body.stopped == nil && (c.unprocessed || c.neverLeaves()):
		return nil, ErrUnprocessed
	case err != nil:
		return nil, err
	case len(c.interims) > 0:
		interim := &c.interims[0]
		c.interims = c.interims[1:]
		return interim, nil
	}
	return &c.response, nil
}

// neverLeaves needs a closed connection, since one that is closing still writes.
func (s *stream) neverLeaves() bool { return s.conn.phase == closed && s.id > s.conn.output.lastSent }

func (s *stream) hasHead() bool { return len(s.interims) > 0 || s.response.Status != 0 }

// Next is that of a message.Body.
func (c Call) Next(patience time.Duration) ([]byte, error) { return c.next(patience) }

// Buffered reports whether Next has something to return at once.
func (c Call) Buffered() bool {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	return c.hasContent()
}

// Wake ends the wait that is under way in Response or Next, or else the next one.
func (c Call) Wake() {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.woken = true
	c.receiving.wake()
}

// Close ends the call, and cancels it if it is unfinished. Nothing of it may
// be in use any longer.
func (c Call) Close() {
	conn := c.conn
	conn.mu.Lock()
	defer conn.mu.Unlock()
	c.finishLocked()
	c.recycleLocked()
}
