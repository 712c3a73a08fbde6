// Package load has the clients that put a proxy under load, and the backend
// that answers them.
//
// Both ends share one core while the proxy has another, so together they must
// cost no more than the fastest proxy does. That rules out net/http for
// HTTP/1.1, and they do not borrow the codec of the program that they judge.
package load

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"sync"
)

// head is what the ends need to know of an HTTP/1.1 message's header.
type head struct {
	length         int
	chunked, close bool
	gzip           bool
	websocketKey   string
}

// readHead reads the header lines that follow a start line, or a trailer.
func readHead(r *bufio.Reader) (h head, err error) {
	for {
		line, err := r.ReadSlice('\n')
		if err != nil || len(line) <= len("\r\n") {
			return h, err
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimSpace(value); {
		case is(name, "content-length"):
			if h.length, err = strconv.Atoi(string(value)); err != nil {
				return h, err
			}
		case is(name, "transfer-encoding"):
			h.chunked = true
		case is(name, "connection"):
			h.close = is(value, "close")
		case is(name, "content-encoding"):
			h.gzip = is(value, "gzip")
		case is(name, "sec-websocket-key"):
			h.websocketKey = string(value)
		}
	}
}

func is(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

// skipBody reads past the body, and returns its length.
func (h head) skipBody(r *bufio.Reader) (total int, err error) {
	if !h.chunked {
		return h.length, skip(r, h.length)
	}
	for {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return total, err
		}
		size, err := strconv.ParseUint(string(bytes.TrimSpace(line)), 16, 31)
		if err != nil {
			return total, err
		}
		if size == 0 {
			_, err = readHead(r)
			return total, err
		}
		if err := skip(r, int(size)+len("\r\n")); err != nil {
			return total, err
		}
		total += int(size)
	}
}

const scratchSize = 256 << 10

var scratches = sync.Pool{New: func() any { return new([scratchSize]byte) }}

// skip discards n bytes, in reads larger than r's buffer where n is.
func skip(r *bufio.Reader, n int) error {
	if n <= r.Size() {
		_, err := r.Discard(n)
		return err
	}
	scratch := scratches.Get().(*[scratchSize]byte)
	defer scratches.Put(scratch)
	for ; n > 0; n -= scratchSize {
		if _, err := io.ReadFull(r, scratch[:min(n, scratchSize)]); err != nil {
			return err
		}
	}
	return nil
}
