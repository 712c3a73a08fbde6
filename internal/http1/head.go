// Package http1 reads and writes HTTP/1.1 messages (RFC 9112).
//
// It does no I/O. Its readers are fed bytes, consume what belongs to them, and
// give the same result however the input is split. They refuse whatever two
// implementations could read differently, and the writers frame each message
// afresh, so the next hop never sees the sender's framing. Once its buffers
// have grown, nothing here allocates.
package http1

import (
	"bytes"
	"slices"

	"github.com/hlb/hlb/internal/message"
)

// Error is a fault in a message. Its text is fixed, and safe to show a client.
type Error struct {
	// Status is the answer that a request with this fault deserves.
	Status int
	text   string
}

func (e *Error) Error() string { return e.text }

var (
	errRequestLine = &Error{400, "the request line is malformed"}
	errStatusLine  = &Error{400, "the status line is malformed"}
	errVersion     = &Error{505, "the HTTP version is not supported"}
	errConnect     = &Error{501, "CONNECT is not supported"}
	errField       = &Error{400, "a header line is malformed"}
	errHost        = &Error{400, "the request needs exactly one valid Host header"}
	errLength      = &Error{400, "Content-Length must be one decimal number"}
	errFraming     = &Error{400, "Transfer-Encoding cannot come with Content-Length, or in HTTP/1.0"}
	errChunkedLast = &Error{400, "Transfer-Encoding must end with chunked, once"}
	errCoding      = &Error{501, "chunked is the only supported transfer coding"}
	errOptions     = &Error{400, "Connection names too many headers"}
	errChunk       = &Error{400, "the chunked body is malformed"}
	errLongLine    = &Error{414, "the first line is longer than 64 KiB"}
	errLargeHead   = &Error{431, "the headers exceed 64 KiB or 1000 lines"}
)

// maxOptions bounds the members of Connection, each of which costs a search.
const maxOptions = 32

// section collects lines into its own memory, so that what is parsed from them
// outlives the input.
type section struct {
	raw       []byte
	lineStart int
}

func (s *section) reset() { s.raw, s.lineStart = s.raw[:0], 0 }

// line consumes input up to the end of a line, and returns that line with its
// LF. It returns nil if the input ended first.
func (s *section) line(input []byte) (line []byte, n int, err error) {
	n = bytes.IndexByte(input, '\n') + 1
	whole := n > 0
	if !whole {
		n = len(input)
	}
	if len(s.raw)+n > message.MaxHead {
		return nil, 0, errLargeHead
	}
	// If raw moves, earlier lines stay valid in the array that it left.
	s.raw = append(s.raw, input[:n]...)
	if !whole {
		return nil, n, nil
	}
	line, s.lineStart = s.raw[s.lineStart:len(s.raw):len(s.raw)], len(s.raw)
	return line, n, nil
}

// trimEnding removes a line's LF or CRLF (RFC 9112 2.2).
func trimEnding(line []byte) []byte {
	line = line[:len(line)-1]
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		return line[:last]
	}
	return line
}

func appendField(header message.Header, line []byte) (message.Header, error) {
	colon := message.TokenLength(line)
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return header, errField
	}
	value := message.TrimSpace(line[colon+1:])
	if !message.ValidValue(value) {
		return header, errField
	}
	if len(header) == message.MaxFields {
		return header, errLargeHead
	}
	return append(header, message.NewField(line[:colon:colon], slices.Clip(value))), nil
}

// head reads what requests and answers have in common.
type head struct {
	section
	started bool // the first line has been read

	// Close is set if the connection ends with this message.
	Close bool
	// Chunked is set if the body comes in chunks.
	Chunked bool
	// upgrade is set if Connection names Upgrade.
	upgrade bool
}

func (h *head) reset() {
	h.section.reset()
	h.started, h.Close, h.Chunked, h.upgrade = false, false, false, false
}

// firstLine consumes input up to the end of the first line that is not empty.
func (h *head) firstLine(input []byte) (line []byte, n int, err error) {
	for len(line) == 0 {
		whole, used, err := h.line(input[n:])
		if err != nil {
			return nil, n, errLongLine
		}
		if n += used; whole == nil {
			return nil, n, nil
		}
		line = trimEnding(whole)
	}
	h.started = true
	return line, n, nil
}

// fields consumes input up to the empty line.
func (h *head) fields(header *message.Header, input []byte) (n int, done bool, err error) {
	for {
		line, used, err := h.line(input[n:])
		if n += used; line == nil {
			return n, false, err
		}
		if line = trimEnding(line); len(line) == 0 {
			return n, true, nil
		}
		if *header, err = appendField(*header, line); err != nil {
			return n, false, err
		}
	}
}

// interpret reads the fields that govern the connection and the body. It
// returns the declared length, or UnknownLength.
func (h *head) interpret(header message.Header, version message.Version) (length int64, err error) {
	length = message.UnknownLength
	var coded, options bool
	for i := range header {
		switch header[i].Kind {
		case message.ContentLength:
			n, valid := message.ParseLength(header[i].Value)
			if !valid || length != message.UnknownLength && length != n {
				return 0, errLength
			}
			length = n
		case message.TransferEncoding:
			coded = true
		case message.Connection:
			options = true
		default:
		}
	}
	h.Close = version == message.HTTP10
	if options {
		if err := h.applyOptions(header); err != nil {
			return 0, err
		}
	}
	if !coded {
		return length, nil
	}
	if length != message.UnknownLength || version == message.HTTP10 {
		return 0, errFraming
	}
	h.Chunked = true
	return length, checkCodings(header)
}

// applyOptions acts on Connection, and marks the fields that it names as
// ending here (RFC 9110 7.6.1).
func (h *head) applyOptions(header message.Header) error {
	count, closing := 0, false
	for option := range header.Tokens(message.Connection) {
		switch count++; {
		case count > maxOptions:
			return errOptions
		case message.EqualFold(option, "keep-alive"):
			h.Close = closing
		case message.EqualFold(option, "close"):
			h.Close, closing = true, true
		case message.EqualFold(option, "upgrade"):
			h.upgrade = true
		default:
			for i := range header {
				field := &header[i]
				if !field.Kind.HopByHop() && field.Kind != message.Host && message.EqualFold(field.Name, option) {
					field.Kind = message.Hop
				}
			}
		}
	}
	return nil
}

func checkCodings(header message.Header) error {
	var chunked, other bool
	for coding := range header.Tokens(message.TransferEncoding) {
		if chunked {
			return errChunkedLast
		}
		chunked = message.EqualFold(coding, "chunked")
		other = other || !chunked
	}
	switch {
	case !chunked:
		return errChunkedLast
	case other:
		return errCoding
	default:
		return nil
	}
}

// webSocket reports whether the head asks for, or agrees to, a WebSocket.
func (h *head) webSocket(header message.Header) bool {
	return h.upgrade && header.HasToken(message.Upgrade, "websocket")
}

func parseVersion(text []byte) (message.Version, error) {
	const prefix = "HTTP/"
	if len(text) != len("HTTP/1.1") || string(text[:len(prefix)]) != prefix {
		return 0, errRequestLine
	}
	major, dot, minor := text[5], text[6], text[7]
	switch {
	case !isDigit(major) || dot != '.' || !isDigit(minor):
		return 0, errRequestLine
	case major != '1':
		return 0, errVersion
	case minor == '0':
		return message.HTTP10, nil
	default:
		return message.HTTP11, nil
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
