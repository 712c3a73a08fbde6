package sock

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	recordHeader = 5
	maxRecord    = 16 << 10 // of plaintext
)

// secure stands between a tls.Conn and the socket. It hands over one record at
// a time, so that crypto/tls keeps nothing back and its buffer stays small, and
// it gathers the records of a large write into one system call.
type secure struct {
	c    *Conn
	conn *tls.Conn

	plain   window
	readErr error
	// handshakeEnd is set only during the handshake, whose reads must block.
	handshakeEnd instant
	header       [recordHeader]byte
	headerSeen   int
	recordLeft   int

	// mu is needed because a read may write, to answer a key update.
	mu        sync.Mutex
	gathering bool
	gathered  window
}

// Handshake turns c into the TLS connection that start makes, where start is a
// call of tls.Server or tls.Client. Bytes that were peeked but not consumed
// count as its first. The context only carries values to the TLS callbacks.
func (c *Conn) Handshake(ctx context.Context, limit time.Duration, start func(net.Conn) *tls.Conn) (*tls.Conn, error) {
	s := &secure{c: c, handshakeEnd: deadlineAfter(limit)}
	s.conn = start(s)
	c.timeout = limit
	if err := s.conn.HandshakeContext(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	s.handshakeEnd = 0
	c.input.dropIfEmpty()
	c.secure = s
	return s.conn, nil
}

// peek has one deadline for a whole record, so dripping one gains nothing.
func (s *secure) peek(deadline instant) ([]byte, error) {
	for ; len(s.plain.data) == 0; s.decrypt() {
		if s.readErr != nil {
			return nil, s.readErr
		}
		if len(s.c.input.data) > 0 {
			continue
		}
		s.plain.drop()
		err := s.c.fill(deadline)
		if errors.Is(err, io.EOF) && s.headerSeen+s.recordLeft > 0 {
			return nil, io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
	}
	return s.plain.data, nil
}

// decrypt moves records from the input to the empty plain window.
func (s *secure) decrypt() {
	space, filled := s.plain.space(), 0
	for len(s.c.input.data) > 0 && len(space)-filled >= maxRecord {
		n, err := s.conn.Read(space[filled:])
		filled += n
		if err != nil {
			if !errors.Is(err, starved{}) {
				s.readErr = err
			}
			break
		}
	}
	s.plain.data = space[:filled]
	s.c.input.dropIfEmpty()
}

// starved tells crypto/tls that the input ends inside a record. Since it is
// temporary, the read can be resumed.
type starved struct{}

func (starved) Error() string   { return "no more input yet" }
func (starved) Timeout() bool   { return false }
func (starved) Temporary() bool { return true }

// Read gives crypto/tls the input up to the end of the current record.
func (s *secure) Read(p []byte) (int, error) {
	input := &s.c.input
	if len(input.data) == 0 {
		if s.handshakeEnd == 0 {
			return 0, starved{}
		}
		if now() >= s.handshakeEnd {
			return 0, os.ErrDeadlineExceeded
		}
		if err := s.c.fill(s.handshakeEnd); err != nil {
			return 0, err
		}
	}
	offered, n := input.data[:min(len(p), len(input.data))], 0
	if s.recordLeft == 0 {
		n = copy(s.header[s.headerSeen:], offered)
		if s.headerSeen += n; s.headerSeen == recordHeader {
			s.headerSeen, s.recordLeft = 0, int(binary.BigEndian.Uint16(s.header[3:]))
		}
	}
	payload := min(s.recordLeft, len(offered)-n)
	s.recordLeft -= payload
	n = copy(p, offered[:n+payload])
	input.data = input.data[n:]
	return n, nil
}

func (s *secure) send(first, second []byte) error {
	if len(first) == 0 {
		first, second = second, nil
	}
	if len(first)+len(second) <= maxRecord { // The output has room for that.
		_, err := s.conn.Write(append(first, second...))
		return err
	}
	s.mu.Lock()
	s.gathering = true
	s.mu.Unlock()
	_, err := s.conn.Write(first)
	if err == nil {
		_, err = s.conn.Write(second)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		err = s.c.send(s.gathered.data, nil)
	}
	s.gathering = false
	s.gathered.drop()
	return err
}

// Write takes records from crypto/tls.
func (s *secure) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.gathering {
		return len(p), s.c.send(p, nil)
	}
	gathered := s.gathered.tail()
	if len(p) > cap(gathered)-len(gathered) {
		s.gathered.data = gathered[:0]
		return len(p), s.c.send(gathered, p)
	}
	s.gathered.data = append(s.gathered.data, p...)
	return len(p), nil
}

// The rest of net.Conn does nothing: Conn keeps the time, and closes.

func (*secure) Close() error                     { return nil }
func (*secure) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*secure) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*secure) SetDeadline(time.Time) error      { return nil }
func (*secure) SetReadDeadline(time.Time) error  { return nil }
func (*secure) SetWriteDeadline(time.Time) error { return nil }
