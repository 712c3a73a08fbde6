// Package websocket follows the frames of a WebSocket (RFC 6455 5.2) to find
// where a Close can be put in. It only observes: any bytes are accepted.
package websocket

import "encoding/binary"

// CloseRestart is a server's Close frame with code 1012, Service Restart, which
// asks the client to connect again.
const CloseRestart = "\x88\x02\x03\xf4"

const (
	finalBit   = 0x80
	controlBit = 0x08
	maskBit    = 0x80
	opClose    = 0x08
)

// Frames follows one direction of a connection, from its first byte.
type Frames struct {
	payloadLeft uint64
	header      [14]byte
	headerSeen  uint8
	inMessage   bool // a fragmented message has begun and not ended
	closed      bool
}

// BetweenMessages reports whether the bytes so far end with a whole message.
func (f *Frames) BetweenMessages() bool {
	return f.headerSeen == 0 && f.payloadLeft == 0 && !f.inMessage
}

// Closed reports whether a Close frame has begun.
func (f *Frames) Closed() bool { return f.closed }

// Follow takes note of all of p.
func (f *Frames) Follow(p []byte) {
	for len(p) > 0 {
		p = p[f.step(p):]
	}
}

// FinishMessage takes note of p up to the next point between messages, and
// returns how many bytes that was.
func (f *Frames) FinishMessage(p []byte) (n int) {
	for n < len(p) && !f.BetweenMessages() {
		n += f.step(p[n:])
	}
	return n
}

// step consumes payload, or one byte of a header.
func (f *Frames) step(p []byte) int {
	if f.payloadLeft > 0 {
		n := min(f.payloadLeft, uint64(len(p)))
		f.payloadLeft -= n
		return int(n)
	}
	f.header[f.headerSeen] = p[0]
	if f.headerSeen++; f.headerSeen < 2 {
		return 1
	}
	size, length := uint8(2), uint64(f.header[1]&^maskBit)
	switch length {
	case 126:
		size, length = 4, uint64(binary.BigEndian.Uint16(f.header[2:]))
	case 127:
		size, length = 10, binary.BigEndian.Uint64(f.header[2:])
	}
	if f.header[1]&maskBit != 0 {
		size += 4
	}
	if f.headerSeen == size {
		f.headerSeen, f.payloadLeft = 0, length
		f.closed = f.closed || f.header[0]&0x0f == opClose
		if f.header[0]&controlBit == 0 {
			f.inMessage = f.header[0]&finalBit == 0
		}
	}
	return 1
}
