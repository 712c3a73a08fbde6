package proxy

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/internal/websocket"
	"github.com/hlb/hlb/internal/workers"
)

// farewell is how long the two ends of a WebSocket get to finish closing.
const farewell = 2 * time.Second

// tunnel is an open WebSocket. It needs nothing of the exchange that opened it,
// and has neither a buffer nor a goroutine while it is quiet.
type tunnel struct {
	client  *connection
	node    *sock.Conn
	attempt *attempt
	held    []releaser

	moving atomic.Bool
	// A move may get no further for timeout, and advanced says that it has.
	timeout  time.Duration
	advanced atomic.Bool
	// asked is when the client last spoke, unless the node has since.
	asked atomic.Int64
	// open counts the directions that have not ended. The last one cleans up.
	open atomic.Int32
	// frames and told belong to the direction from the node to the client.
	frames websocket.Frames
	told   bool // the client has had hlb's Close frame
}

// openTunnel passes on a 101, which only comes on an HTTP/1 trip and stream.
func (x *exchange) openTunnel(response *message.Response) {
	err := x.sendHead(response)
	if err == nil {
		err = x.out.Flush()
	}
	if err != nil {
		x.end(nil, err)
		return
	}
	x.stopAttending()
	stream := x.stream.(*http1Stream)
	t := &tunnel{client: stream.c, node: x.trip.(*http1Trip).conn, attempt: x.current, held: slices.Clone(x.held)}
	t.timeout = x.limits.timeout
	x.attempts[slices.Index(x.attempts[:], x.current)] = nil
	x.trip, x.current, x.held = nil, nil, x.held[:0]
	x.tunnelled, stream.then = true, tunnelled

	t.attempt.mu.Lock()
	t.attempt.work = t
	t.attempt.mu.Unlock()
	if x.signals.has(signalCut) {
		t.cut()
	}
	t.attempt.lease.Stream()
	t.client.server.enlist(t, true)
	// Like its silence, a peer's pace of reading is the application's business.
	t.client.conn.SetWriteTimeout(sock.Forever)
	t.node.SetWriteTimeout(sock.Forever)
	t.open.Store(2)
	workers.Go(&direction{tunnel: t, from: t.client.conn, to: t.node})
	workers.Go(&direction{tunnel: t, from: t.node, to: t.client.conn})
}

// Interrupt implements drain.Work.
func (t *tunnel) Interrupt(signal drain.Signal) {
	switch signal {
	case drain.Cut:
		t.cut()
	case drain.Move:
		if !t.moving.Swap(true) {
			time.AfterFunc(t.timeout, t.cutIfStalled)
			t.node.Interrupt()
		}
	case drain.Abandon:
	}
}

// cutIfStalled keeps a client that reads nothing, or a node that stops inside a
// message, from holding up a drain that has no deadline.
func (t *tunnel) cutIfStalled() {
	if t.advanced.Swap(false) {
		time.AfterFunc(t.timeout, t.cutIfStalled)
	} else {
		t.cut()
	}
}

func (t *tunnel) cut() {
	t.client.conn.Cut()
	t.node.Cut()
}

// direction carries a tunnel's bytes one way.
type direction struct {
	tunnel   *tunnel
	from, to *sock.Conn
}

// Run returns when the direction has ended or is parked.
func (d *direction) Run() {
	defer d.tunnel.client.server.contain(func() { d.tunnel.endDirection(faultInternal, d.to) })
	for {
		if err := d.pass(); err != nil {
			d.tunnel.endDirection(err, d.to)
			return
		}
		if d.from.Park(sock.Forever, d) {
			return
		}
	}
}

// pass carries what has arrived. A move is noticed even if that is nothing.
func (d *direction) pass() error {
	input, err := d.from.Peek(sock.NoWait)
	if err != nil && !paused(err) {
		return err
	}
	d.from.Discard(len(input))
	t := d.tunnel
	if len(input) > 0 {
		t.timeReply(d.from == t.node)
	}
	if d.from == t.node {
		return t.passToClient(input)
	}
	return d.to.Send(input)
}

// timeReply takes what the node says after the client for an answer.
func (t *tunnel) timeReply(fromNode bool) {
	now := time.Since(t.client.server.born)
	if !fromNode {
		t.asked.Store(int64(now))
	} else if asked := time.Duration(t.asked.Swap(0)); asked != 0 {
		sock.NoteAnswer(now - asked)
	}
}

// passToClient ends a WebSocket that is to move with a Close frame between two
// messages. The client's reply goes to the node, which thus closes in order too.
func (t *tunnel) passToClient(input []byte) error {
	conn := t.client.conn
	switch {
	case t.told:
		return nil // Nothing may follow a Close frame.
	case !t.moving.Load():
		t.frames.Follow(input)
		return conn.Send(input)
	}
	t.advanced.Store(true)
	n := t.frames.FinishMessage(input)
	if !t.frames.BetweenMessages() {
		return conn.Send(input)
	}
	t.told = true
	conn.SetOutput(append(conn.Output(), input[:n]...))
	if !t.frames.Closed() {
		conn.SetOutput(append(conn.Output(), websocket.CloseRestart...))
	}
	err := cmp.Or(conn.Flush(), conn.CatchUp())
	time.AfterFunc(farewell, t.cut)
	return err
}

func (t *tunnel) endDirection(why error, to *sock.Conn) {
	if !errors.Is(why, io.EOF) || to.CloseWrite() != nil {
		t.cut()
	}
	if t.open.Add(-1) > 0 {
		// A WebSocket has no use for a half-open connection.
		time.AfterFunc(farewell, t.cut)
		return
	}
	t.client.server.delist(t)
	t.node.Close()
	t.attempt.lease.Release()
	releaseAll(t.held)
	t.client.close()
}
