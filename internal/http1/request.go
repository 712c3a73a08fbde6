package http1

import (
	"bytes"

	"github.com/hlb/hlb/internal/message"
)

// RequestReader reads the head of a request. The zero value is ready.
type RequestReader struct {
	head
	// Request is valid from when Feed reports done until Reset.
	Request message.Request
	// absolute is set if the target named the host.
	absolute bool
	rooted   []byte // holds a target that had to be given its "/"
}

// Reset makes the reader ready for another request.
func (r *RequestReader) Reset() {
	r.reset()
	r.Request, r.absolute = message.Request{Header: r.Request.Header[:0]}, false
}

// Feed consumes the first n bytes of input, which is all of it unless the head
// is done or faulty. The error is an *Error.
func (r *RequestReader) Feed(input []byte) (n int, done bool, err error) {
	if !r.started {
		// A TLS handshake on the wrong port may never bring a line's end.
		if len(r.raw) == 0 && len(input) > 0 && input[0] < ' ' && input[0] != '\r' && input[0] != '\n' {
			return 0, false, errRequestLine
		}
		var line []byte
		if line, n, err = r.firstLine(input); line == nil {
			return n, false, err
		}
		if err := r.requestLine(line); err != nil {
			return n, false, err
		}
	}
	used, done, err := r.fields(&r.Request.Header, input[n:])
	if done {
		err = r.finish()
	}
	return n + used, done && err == nil, err
}

// WebSocket reports whether the request asks to become a WebSocket.
func (r *RequestReader) WebSocket() bool {
	request := &r.Request
	return r.webSocket(request.Header) && request.Version == message.HTTP11 &&
		string(request.Method) == "GET" && request.Length == 0
}

func (r *RequestReader) requestLine(line []byte) (err error) {
	afterMethod, beforeVersion := message.TokenLength(line), len(line)-len(" HTTP/1.1")
	if afterMethod == 0 || beforeVersion <= afterMethod || line[afterMethod] != ' ' || line[beforeVersion] != ' ' {
		return errRequestLine
	}
	request := &r.Request
	if request.Version, err = parseVersion(line[beforeVersion+1:]); err != nil {
		return err
	}
	request.Method = line[:afterMethod:afterMethod]
	if string(request.Method) == "CONNECT" {
		return errConnect
	}
	target := line[afterMethod+1 : beforeVersion : beforeVersion]
	if len(target) > 1 && target[0] != '/' {
		target = r.splitAbsolute(target)
	}
	if !message.ValidTarget(target) || target[0] == '*' && string(request.Method) != "OPTIONS" {
		return errRequestLine
	}
	request.Target = target
	return nil
}

// splitAbsolute takes the host out of a target in absolute form
// (RFC 9112 3.2.2). It returns the rest, or nil for anything else.
func (r *RequestReader) splitAbsolute(target []byte) []byte {
	scheme, rest, _ := bytes.Cut(target, []byte("://"))
	if !message.EqualFold(scheme, "http") && !message.EqualFold(scheme, "https") {
		return nil
	}
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	if host, valid := message.SplitHost(rest[:end]); !valid || len(host) == 0 {
		return nil
	}
	r.Request.Host, r.absolute = rest[:end:end], true
	if rest = rest[end:]; len(rest) > 0 && rest[0] == '/' {
		return rest
	}
	r.rooted = append(append(r.rooted[:0], '/'), rest...)
	return r.rooted
}

func (r *RequestReader) finish() (err error) {
	request, hosts := &r.Request, 0
	for i := range request.Header {
		if field := &request.Header[i]; field.Kind == message.Host {
			if _, valid := message.SplitHost(field.Value); !valid {
				return errHost
			}
			if hosts++; !r.absolute {
				request.Host = field.Value
			}
		}
	}
	if hosts > 1 || hosts == 0 && request.Version != message.HTTP10 {
		return errHost
	}
	request.Length, err = r.interpret(request.Header, request.Version)
	if !r.Chunked {
		request.Length = max(request.Length, 0)
	}
	return err
}
