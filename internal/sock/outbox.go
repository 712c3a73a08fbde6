package sock

import (
	"bytes"
	"errors"
	"os"
	"sync"
)

// Limits on what the outbox takes: of one write, and of all together.
const (
	maxLetter = 4 << 10
	maxPost   = 256 << 10
)

// outbox gathers the small writes of a busy round, to be made in one system call.
// It pays without a ring too: the kernel's path for a write and the proxy's own
// code push each other out of the processor's caches, so both are faster in runs.
type outbox struct {
	mu        sync.Mutex
	accepting bool
	filling   post

	// spare belongs to the poller.
	spare post
}

// post has at most one letter for each connection.
type post struct {
	letters []transfer
	text    []byte
}

func (o *outbox) open() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.accepting = true
}

// take reports whether it will see to a write, of which it then has a copy. It
// then also releases c.behind.
func (o *outbox) take(c *Conn, first, second []byte) bool {
	if size := len(first) + len(second); size == 0 || size > maxLetter {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	p, start := &o.filling, len(o.filling.text)
	if !o.accepting || start > maxPost {
		return false
	}
	p.text = append(append(p.text, first...), second...)
	p.letters = append(p.letters, transfer{conn: c, bytes: p.text[start:]})
	c.lateTimeout = c.timeout
	return true
}

// flush makes the writes. The outbox stays open only if it may, and there were some.
func (o *outbox) flush(r *ring, mayStayOpen bool) (open bool) {
	o.mu.Lock()
	p := o.filling
	open = mayStayOpen && len(p.letters) > 0
	o.filling, o.accepting = o.spare, open
	o.mu.Unlock()
	r.perform(sending, p.letters)
	for _, l := range p.letters {
		l.conn.sent += uint64(l.moved)
		if l.moved == len(l.bytes) {
			l.conn.behind.Unlock()
		} else {
			go l.conn.finishLate(bytes.Clone(l.bytes[l.moved:]))
		}
	}
	clear(p.letters)
	o.spare = post{p.letters[:0], p.text[:0]}
	return open
}

// finishLate sends what a letter left, which is rare, or finds out why it cannot.
func (c *Conn) finishLate(rest []byte) {
	defer c.behind.Unlock()
	c.lateErr = c.transmit(rest, nil, 0, c.lateTimeout)
	// A client that takes nothing is finished with, but a node may yet answer.
	if c.accepted && errors.Is(c.lateErr, os.ErrDeadlineExceeded) {
		c.StopReading()
	}
}
