package http2

import (
	"os"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// maxHeld bounds the content that a stream keeps back.
const maxHeld = 4 << 10

func (s *stream) Write(p []byte) error {
	if len(s.held)+len(p) <= maxHeld {
		s.held = append(s.held, p...)
		return s.err()
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := s.sendHeldLocked(false); err != nil {
		return err
	}
	return s.sendDataLocked(p, false)
}

func (s *stream) Flush() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	err := s.sendHeldLocked(false)
	s.conn.flushLocked()
	return err
}

// End leaves the writing of an answer to the stream's own worker, which is about
// to be free, unless there is more to receive.
func (s *stream) End(trailer message.Header) error {
	var space [128]byte
	block := appendFields(space[:0], trailer)
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := s.sendHeldLocked(len(block) == 0); err != nil {
		return err
	}
	if len(block) > 0 {
		c.output.addBlock(s.id, block, true)
	}
	s.ended = true
	s.closeIfDoneLocked()
	c.resets.earn(1)
	if !s.body.ended || c.node != nil {
		c.flushLocked()
	}
	return nil
}

func (s *stream) err() error {
	if s.reset.Load() {
		return errReset
	}
	return nil
}

// sendHeldLocked adds what was kept back to the output. With end, the last
// frame ends the stream.
func (s *stream) sendHeldLocked(end bool) error {
	if err := s.err(); err != nil {
		return err
	}
	c, head, held := s.conn, s.head, s.held
	s.head, s.held = head[:0], held[:0]
	if len(head) > 0 {
		c.output.addBlock(s.id, head, end && len(held) == 0)
		c.chatter.earn(chatterPerFrame)
		s.answered = true
	} else if end && len(held) == 0 {
		c.output.addData(s.id, nil, true)
	}
	return s.sendDataLocked(held, end)
}

func (s *stream) sendDataLocked(data []byte, end bool) error {
	c := s.conn
	for len(data) > 0 {
		if err := s.awaitTurnLocked(); err != nil {
			return err
		}
		n := int(min(int64(len(data)), fullBatch, s.window, c.output.window))
		c.output.addData(s.id, data[:n], end && n == len(data))
		c.chatter.earn(chatterPerFrame + n/bytesPerChatter)
		s.window -= int64(n)
		data = data[n:]
	}
	if c.output.size() >= fullBatch {
		c.flushLocked()
	}
	return nil
}

// awaitTurnLocked waits until the stream may add content to the output.
func (s *stream) awaitTurnLocked() error {
	out := &s.conn.output
	if s.window > 0 && out.hasRoom() && len(out.queue) == 0 {
		return nil
	}
	defer out.leave(s)
	for since, turns := time.Now(), out.turns; !s.reset.Load(); turns = out.turns {
		if s.window <= 0 {
			out.leave(s)
		} else if out.join(s); out.queue[0] == s && out.hasRoom() {
			return nil
		}
		s.conn.flushLocked()
		if !s.waitLocked(&s.sending, since, s.patience()) {
			if s.conn.node == nil { // a node may yet answer
				s.resetLocked()
			}
			return os.ErrDeadlineExceeded
		}
		if s.queued && out.turns != turns {
			since = time.Now() // the peer is reading, if only other streams
		}
	}
	return errReset
}

// widenLocked changes the window, and reports whether it is still in range.
func (s *stream) widenLocked(change int64) bool {
	s.window += change
	s.sending.wake()
	return s.window <= maxWindow
}
