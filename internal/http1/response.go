package http1

import (
	"bytes"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// ResponseReader reads the head of an answer. The zero value is ready.
type ResponseReader struct {
	head
	// Response is valid from when Feed reports done until Reset.
	Response message.Response
	version  message.Version
}

// Reset makes the reader ready for another answer.
func (r *ResponseReader) Reset() {
	r.reset()
	r.Response = message.Response{Header: r.Response.Header[:0]}
}

// Feed consumes the first n bytes of input, which is all of it unless the head
// is done or faulty. The error is an *Error.
func (r *ResponseReader) Feed(input []byte) (n int, done bool, err error) {
	if !r.started {
		var line []byte
		if line, n, err = r.firstLine(input); line == nil {
			return n, false, err
		}
		if err := r.statusLine(line); err != nil {
			return n, false, err
		}
	}
	used, done, err := r.fields(&r.Response.Header, input[n:])
	if done {
		r.Response.Length, err = r.interpret(r.Response.Header, r.version)
	}
	return n + used, done && err == nil, err
}

// WebSocket reports whether the answer agrees to a WebSocket.
func (r *ResponseReader) WebSocket() bool {
	return r.Response.Status == 101 && r.webSocket(r.Response.Header)
}

// IdleTimeout returns how long the sender says that it keeps an idle
// connection, or zero.
func (r *ResponseReader) IdleTimeout() time.Duration {
	for parameter := range r.Response.Header.Tokens(message.KeepAlive) {
		if name, value, _ := bytes.Cut(parameter, []byte{'='}); message.EqualFold(name, "timeout") {
			return parseSeconds(value)
		}
	}
	return 0
}

// parseSeconds reads a decimal number, rounding "0" up to what still counts as
// a hint: servers round a timeout below a second down to it.
func parseSeconds(text []byte) time.Duration {
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	seconds, valid := message.ParseLength(whole)
	if !valid {
		return 0
	}
	d, unit := time.Duration(min(seconds, 86400))*time.Second, time.Second
	for _, digit := range fraction {
		if !isDigit(digit) {
			return 0
		}
		unit /= 10
		d += time.Duration(digit-'0') * unit
	}
	return max(d, time.Nanosecond)
}

func (r *ResponseReader) statusLine(line []byte) (err error) {
	const codeStart, codeEnd = len("HTTP/1.1 "), len("HTTP/1.1 200")
	if len(line) < codeEnd || line[codeStart-1] != ' ' || len(line) > codeEnd && line[codeEnd] != ' ' {
		return errStatusLine
	}
	status, valid := message.ParseLength(line[codeStart:codeEnd])
	reason := line[min(codeEnd+1, len(line)):]
	if r.version, err = parseVersion(line[:codeStart-1]); err != nil || !valid || status < 100 || !message.ValidValue(reason) {
		return errStatusLine
	}
	r.Response.Status, r.Response.Reason = int(status), reason
	return nil
}
