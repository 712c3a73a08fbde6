package http2

import (
	"errors"

	"golang.org/x/net/http2"
)

// What a frame that carries part of a message earns of Conn.chatter. A client
// may answer one with window updates, a PING and a change of priority.
const (
	chatterPerFrame = 8
	bytesPerChatter = 256
)

// readLaterBlock reads a header block that does not open a stream.
func (c *Conn) readLaterBlock(id uint32, block []byte, ended bool) error {
	if c.input.spare == nil {
		c.input.spare = spareSections.Get().(*section)
	}
	fields := c.input.spare
	if err := c.input.decode(block, fields); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopTimingHeadLocked()
	if !c.admitLocked() {
		return nil
	}
	switch s := c.streamLocked(id); {
	case s == nil && id <= c.lastID && c.ignoresLocked(id):
		return c.countChatterLocked()
	case s == nil && id == c.lastID:
		return errStreamClosed
	case s == nil:
		return errProtocol // it may as well be a new stream with too low an id
	case s.body.ended:
		return c.rejectLocked(s, http2.ErrCodeStreamClosed)
	case s.awaitsResponse():
		return s.receiveResponseLocked(fields, ended)
	case !ended || !fields.validTrailer() || !s.body.expect(0, true):
		return c.rejectLocked(s, http2.ErrCodeProtocol)
	case c.node == nil && !s.keepLocked(fields):
		return c.rejectLocked(s, http2.ErrCodeEnhanceYourCalm)
	default:
		s.trailer, *fields = *fields, s.trailer
		s.body.trailer = s.trailer.header.AsTrailer()
		s.receiveLocked(nil, 0, true)
		return nil
	}
}

func (c *Conn) readData(header http2.FrameHeader, payload []byte) error {
	data, err := unpad(header, payload)
	if err != nil {
		return err
	}
	ended := header.Flags.Has(http2.FlagDataEndStream)

	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admitLocked() {
		return nil
	}
	if c.input.received += header.Length; c.input.received >= connectionWindow/2 {
		_ = c.framer.WriteWindowUpdate(0, c.input.received)
		c.input.received = 0
		c.flushLocked()
	}
	switch s := c.streamLocked(header.StreamID); {
	case header.StreamID > c.lastID:
		return errProtocol
	case s == nil && !c.ignoresLocked(header.StreamID):
		c.writeResetLocked(header.StreamID, http2.ErrCodeStreamClosed, ended)
		return c.countResetLocked()
	case s == nil:
	case s.body.ended:
		return c.rejectLocked(s, http2.ErrCodeStreamClosed)
	case len(payload) > s.body.window:
		return c.rejectLocked(s, http2.ErrCodeFlowControl)
	case s.awaitsResponse() || !s.body.expect(len(data), ended):
		return c.rejectLocked(s, http2.ErrCodeProtocol)
	default:
		s.receiveLocked(data, len(payload)-len(data), ended)
		if len(data) > 0 || ended {
			c.chatter.earn(1)
			return nil
		}
	}
	if len(data) == 0 {
		return c.countChatterLocked()
	}
	return nil
}

func (c *Conn) readControl(header http2.FrameHeader, payload []byte) error {
	c.input.source.Reset(payload)
	frame, err := c.framer.ReadFrameForHeader(header)

	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admitLocked() {
		return nil
	}
	if header.Type == http2.FrameRSTStream || header.Type == http2.FrameWindowUpdate {
		if id := header.StreamID; id > c.lastID || id != 0 && id%2 == 0 {
			return errProtocol // the stream is idle
		}
	}
	if err == nil {
		err = c.controlLocked(frame)
	} else if streamError, ok := errors.AsType[http2.StreamError](err); ok {
		err = c.rejectLocked(c.streamLocked(streamError.StreamID), streamError.Code)
	}
	if err != nil {
		return err
	}
	return c.countChatterLocked()
}

func (c *Conn) controlLocked(frame http2.Frame) error {
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		return c.applySettingsLocked(frame)
	case *http2.WindowUpdateFrame:
		return c.widenLocked(frame.StreamID, int64(frame.Increment))
	case *http2.RSTStreamFrame:
		if s := c.streamLocked(frame.StreamID); s != nil {
			s.unprocessed = frame.ErrCode == http2.ErrCodeRefusedStream
			if s.loseLocked(); !s.answered {
				return c.countResetLocked()
			}
		}
	case *http2.PingFrame:
		if !frame.IsAck() {
			_ = c.framer.WritePing(true, frame.Data)
			c.flushLocked()
		} else if frame.Data == goAwayPing {
			c.nameLastStreamLocked()
		}
	case *http2.PriorityFrame:
		if frame.StreamDep == frame.StreamID {
			return errProtocol
		}
	case *http2.GoAwayFrame:
		if c.node != nil {
			c.leaveNodeLocked(frame.LastStreamID)
		}
	case *http2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}

func (c *Conn) applySettingsLocked(frame *http2.SettingsFrame) error {
	if frame.IsAck() {
		return nil
	}
	window := c.initialWindow
	for i := range frame.NumSettings() {
		setting := frame.Setting(i)
		if err := setting.Valid(); err != nil {
			return err
		}
		switch setting.ID {
		case http2.SettingInitialWindowSize:
			window = int64(setting.Val)
		case http2.SettingMaxConcurrentStreams:
			if c.node != nil {
				c.node.maxStreams = int(min(setting.Val, MaxStreams))
			}
		case http2.SettingHeaderTableSize:
			c.output.shrinkTable = true
		}
	}
	for _, s := range c.streams {
		if !s.widenLocked(window - c.initialWindow) {
			return errFlowControl
		}
	}
	c.initialWindow, c.input.settled = window, true
	c.stopTimingHeadLocked()
	c.node.settle(true)
	_ = c.framer.WriteSettingsAck()
	c.flushLocked()
	return nil
}

func (c *Conn) widenLocked(id uint32, increment int64) error {
	if id == 0 {
		if c.output.window += increment; c.output.window > maxWindow {
			return errFlowControl
		}
		c.output.wakeNext()
	} else if s := c.streamLocked(id); s != nil && !s.widenLocked(increment) {
		return c.rejectLocked(s, http2.ErrCodeFlowControl)
	}
	return nil
}

// rejectLocked resets a stream, if it is open, for an error of the peer's. That
// counts like a reset by the peer, which it could otherwise replace.
func (c *Conn) rejectLocked(s *stream, code http2.ErrCode) error {
	if s != nil {
		c.writeResetLocked(s.id, code, s.body.ended)
		s.malformed = true
		s.loseLocked()
	}
	return c.countResetLocked()
}

func (c *Conn) countResetLocked() error {
	if c.node == nil && !c.resets.spend() {
		return errFlood
	}
	return nil
}

func (c *Conn) countChatterLocked() error {
	if !c.chatter.spend() {
		return errFlood
	}
	return nil
}
