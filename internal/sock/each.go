package sock

import "time"

// Consumer takes input from Each.
type Consumer interface {
	// Consume is given what Peek would return, and must Discard some of it. It
	// may write, and Peek while bytes are Buffered. It must not wait for more
	// input nor Close; for that it returns false, which ends Each.
	Consume(input []byte) (more bool)
	// Patience is as for Peek, and is asked before each wait.
	Patience() time.Duration
}

// Each hands input to a consumer until that declines more, or a Peek would fail.
//
// It is cheaper than a loop of Peeks. Each of those starts with a read that
// usually finds nothing, because the runtime's poller forgets readiness between
// calls. Each stays inside one call, and so can wait first. The price is that
// an end of stream which arrives together with input shows only as a timeout;
// the next call finds it.
func (c *Conn) Each(consumer Consumer) error {
	if more, err := c.feed(consumer, true); !more {
		return err
	}
	c.consumer = consumer
	defer func() { c.consumer = nil }()
	return c.awaitCallback()
}

// consume is readable during Each.
func (c *Conn) consume(fd uintptr) bool {
	for c.receive(fd) {
		if c.readErr != nil {
			return true
		}
		drained := len(c.input.data) < len(c.input.space())
		more, err := c.feed(c.consumer, false)
		if c.readErr = err; !more {
			return true
		}
		if drained {
			break
		}
	}
	return false
}

// feed hands over the input that has already been read. A wait starts afresh
// only if there was some, which a part of a TLS record is not.
func (c *Conn) feed(consumer Consumer, afresh bool) (more bool, err error) {
	for {
		if s := c.secure; s != nil && len(s.plain.data) == 0 {
			if s.readErr != nil {
				return false, s.readErr
			}
			if len(c.input.data) > 0 {
				s.decrypt()
				continue
			}
		}
		unread := c.unread()
		if len(unread.data) == 0 {
			if unread.drop(); afresh {
				err = c.armRead(consumer.Patience())
			}
			return err == nil, err
		}
		afresh = true
		if !consumer.Consume(unread.data) {
			return false, nil
		}
	}
}
