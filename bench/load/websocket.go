package load

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
)

// The first bytes of the only frames in use, which are whole and shorter than
// 126 bytes (RFC 6455, section 5.2).
const (
	textFrame  = 0x81
	closeFrame = 0x88
	maskBit    = 0x80
)

// socket is one end of a WebSocket.
type socket struct {
	net.Conn
	r       *bufio.Reader
	client  bool
	in, out [2 + 4 + 125]byte
}

func (s *socket) write(kind byte, payload []byte) error {
	frame := append(s.out[:0], kind, byte(len(payload)))
	if s.client {
		// A key of zeros is valid, and leaves the payload as it is.
		frame[1] |= maskBit
		frame = append(frame, 0, 0, 0, 0)
	}
	_, err := s.Write(append(frame, payload...))
	return err
}

// read returns the next frame, whose payload is good until the next call.
func (s *socket) read() (kind byte, payload []byte, err error) {
	if _, err := io.ReadFull(s.r, s.in[:2]); err != nil {
		return 0, nil, err
	}
	kind, size, keySize := s.in[0], int(s.in[1]&^maskBit), 0
	if s.in[1]&maskBit != 0 {
		keySize = 4
	}
	if size > 125 {
		return 0, nil, errors.New("a frame is longer than any that was sent")
	}
	_, err = io.ReadFull(s.r, s.in[:keySize+size])
	key, payload := s.in[:keySize], s.in[keySize:keySize+size]
	for i := 0; keySize > 0 && i < size; i++ {
		payload[i] ^= key[i%keySize]
	}
	return kind, payload, err
}

// EchoWebSocket accepts the upgrade whose request had this key, and sends each
// frame back, up to and including a Close.
func EchoWebSocket(conn net.Conn, r *bufio.Reader, key string) error {
	accept := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	_, err := fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"+
		"Upgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n", base64.StdEncoding.EncodeToString(accept[:]))
	s := &socket{Conn: conn, r: r}
	for kind := byte(0); err == nil && kind != closeFrame; {
		var payload []byte
		if kind, payload, err = s.read(); err == nil {
			err = s.write(kind, payload)
		}
	}
	return err
}

// CloseFrame is the error of a WebSocket that was closed politely, and holds
// the status code.
type CloseFrame uint16

func (c CloseFrame) Error() string {
	return fmt.Sprintf("the WebSocket was closed with status %d", uint16(c))
}

// WebSocket opens WebSockets on which each call is a message and its echo.
func WebSocket(t Target) Dialer {
	return func(ctx context.Context) (Client, error) {
		c := &http1Client{ctx: ctx, target: t, status: "101", request: Request{
			Path: "/socket",
			Header: []string{
				"Connection: Upgrade", "Upgrade: websocket",
				"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
			},
		}}
		c.text = c.request.http1()
		if err := c.Call(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
		return &socket{Conn: c.conn, r: c.r, client: true}, nil
	}
}

func (s *socket) Call() error {
	// A Close frame may be waiting even if the write fails.
	unsent := s.write(textFrame, Small)
	kind, payload, err := s.read()
	switch {
	case err != nil:
		return errors.Join(unsent, err)
	case kind == closeFrame && len(payload) >= 2:
		_ = s.write(closeFrame, payload[:2])
		return CloseFrame(binary.BigEndian.Uint16(payload))
	case kind != textFrame || !bytes.Equal(payload, Small):
		return fmt.Errorf("the echo was frame %#x with %q", kind, payload)
	}
	return nil
}
