package http1

import (
	"bytes"
	"io"

	"github.com/hlb/hlb/internal/message"
)

// maxChunkLine bounds a chunk's size line, extensions included.
const maxChunkLine = 4 << 10

type bodyState uint8

const (
	ended bodyState = iota
	counted
	untilClose
	chunkSize
	chunkData
	chunkEnd
	trailerLines
)

// BodyReader takes the framing off a body. The zero value is an empty body.
type BodyReader struct {
	state bodyState
	left  int64 // of the body or of the chunk
	lines section
	// Trailer is valid from when the body is done until Reset.
	Trailer message.Header
}

// Reset starts a body. One that is not chunked and of unknown length runs
// until the connection closes.
func (b *BodyReader) Reset(length int64, chunked bool) {
	b.lines.reset()
	b.left, b.Trailer = length, b.Trailer[:0]
	switch {
	case chunked:
		b.state = chunkSize
	case length == message.UnknownLength:
		b.state = untilClose
	case length > 0:
		b.state = counted
	default:
		b.state = ended
	}
}

// Done reports whether the whole body has been read.
func (b *BodyReader) Done() bool { return b.state == ended }

// Unframed returns how much is left of a body of known length, or else zero.
func (b *BodyReader) Unframed() int64 {
	if b.state != counted {
		return 0
	}
	return b.left
}

// Skip stands for feeding n of the Unframed bytes.
func (b *BodyReader) Skip(n int64) {
	if b.left -= n; b.left == 0 {
		b.state = ended
	}
}

// Closed tells the reader that the input has ended. It returns io.EOF if that
// ends the body, and io.ErrUnexpectedEOF if it cuts the body short.
func (b *BodyReader) Closed() error {
	if b.state != untilClose && b.state != ended {
		return io.ErrUnexpectedEOF
	}
	return io.EOF
}

// Feed consumes the first n bytes of input, which is all of it unless the body
// is done or faulty. It returns their content as a part of input, which it
// overwrites to close the gaps between chunks.
func (b *BodyReader) Feed(input []byte) (content []byte, n int, err error) {
	if b.state == untilClose {
		return input, len(input), nil
	}
	for n < len(input) && b.state != ended && err == nil {
		if b.state != counted && b.state != chunkData {
			var used int
			used, err = b.framing(input[n:])
			n += used
			continue
		}
		size := int(min(b.left, int64(len(input)-n)))
		if content == nil {
			content = input[n : n+size]
		} else {
			content = append(content, input[n:n+size]...)
		}
		n += size
		if b.left -= int64(size); b.left > 0 {
			break
		}
		if b.state == counted {
			b.state = ended
		} else {
			b.state = chunkEnd
		}
	}
	return content, n, err
}

// framing consumes up to one line of the chunked coding (RFC 9112 7.1). Only
// CRLF ends such a line: leniency here is how requests get smuggled.
func (b *BodyReader) framing(input []byte) (n int, err error) {
	if b.state != trailerLines {
		input = input[:min(len(input), maxChunkLine-len(b.lines.raw))]
	}
	line, n, err := b.lines.line(input)
	if err != nil || n == 0 {
		return 0, errChunk
	}
	if line == nil {
		return n, nil
	}
	line, crlf := bytes.CutSuffix(line, []byte("\r\n"))
	switch {
	case !crlf:
		return n, errChunk
	case b.state == trailerLines:
		return n, b.trailerLine(line)
	case b.state == chunkEnd && len(line) == 0:
		b.state = chunkSize
	case b.state == chunkEnd || !b.sizeLine(line):
		return n, errChunk
	}
	b.lines.reset()
	return n, nil
}

func (b *BodyReader) sizeLine(line []byte) (valid bool) {
	size, digits := int64(0), 0
	for ; digits < len(line); digits++ {
		c := line[digits]
		if letter := c | 0x20; 'a' <= letter && letter <= 'f' {
			c = letter - 'a' + 10
		} else if c -= '0'; c > 9 {
			break
		}
		if size >= 1<<58 {
			return false
		}
		size = size<<4 | int64(c)
	}
	extensions := message.TrimSpace(line[digits:])
	if digits == 0 || len(extensions) > 0 && extensions[0] != ';' || !message.ValidValue(extensions) {
		return false
	}
	if b.left, b.state = size, chunkData; size == 0 {
		b.state = trailerLines
	}
	return true
}

func (b *BodyReader) trailerLine(line []byte) (err error) {
	if len(line) == 0 {
		b.state = ended
		return nil
	}
	if b.Trailer, err = appendField(b.Trailer, line); err != nil {
		return errChunk
	}
	// A server that merges trailers into the head must not find framing,
	// routing or a client's identity among them (RFC 9110 6.5.1).
	if last := len(b.Trailer) - 1; b.Trailer[last].Kind != message.Other {
		b.Trailer = b.Trailer[:last]
	}
	return nil
}
