package http1

import (
	"net/http"
	"strconv"

	"github.com/hlb/hlb/internal/message"
)

// Hop is what a head says about its own connection, as header lines.
type Hop string

// What hlb says about a connection.
const (
	Persist   Hop = ""
	KeepAlive Hop = "Connection: keep-alive\r\n"
	Close     Hop = "Connection: close\r\n"
	WebSocket Hop = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
)

const chunkedLine = "Transfer-Encoding: chunked\r\n"

// AppendRequest appends a request's head as HTTP/1.1. A body of unknown length
// must follow in chunks.
func AppendRequest(dst []byte, r *message.Request, hop Hop) []byte {
	dst = append(dst, r.Method...)
	dst = append(dst, ' ')
	dst = append(dst, r.Target...)
	dst = append(dst, " HTTP/1.1\r\n"...)
	host := r.Host
	if r.Header.Get(message.Host) == nil {
		dst = appendLine(dst, []byte("Host"), host)
	} else if host == nil {
		host = []byte{}
	}
	dst, counted := appendFields(dst, r.Header, host, r.Length)
	switch {
	case r.Length == message.UnknownLength:
		dst = append(dst, chunkedLine...)
	case r.Length > 0 && !counted:
		dst = appendLength(dst, []byte("Content-Length"), r.Length)
	}
	return append(append(dst, hop...), "\r\n"...)
}

// AppendResponse appends an answer's head as HTTP/1.1.
func AppendResponse(dst []byte, r *message.Response, chunked bool, hop Hop) []byte {
	dst = append(dst, "HTTP/1.1 "...)
	dst = append(dst, byte('0'+r.Status/100), byte('0'+r.Status/10%10), byte('0'+r.Status%10), ' ')
	if r.Reason == nil {
		dst = append(dst, http.StatusText(r.Status)...)
	}
	dst = append(append(dst, r.Reason...), "\r\n"...)
	length := r.Length
	if r.Status < 200 || r.Status == http.StatusNoContent {
		length = message.UnknownLength // RFC 9110 8.6
	}
	dst, counted := appendFields(dst, r.Header, nil, length)
	switch {
	case chunked:
		dst = append(dst, chunkedLine...)
	case length != message.UnknownLength && !counted:
		dst = appendLength(dst, []byte("Content-Length"), length)
	}
	return append(append(dst, hop...), "\r\n"...)
}

// appendFields writes the end-to-end fields. The length, and the host unless it
// is nil, take the place and the spelling of the fields that they decide over.
func appendFields(dst []byte, header message.Header, host []byte, length int64) (_ []byte, counted bool) {
	for i := range header {
		switch field := &header[i]; {
		case field.Kind.HopByHop():
		case field.Kind == message.ContentLength:
			if length != message.UnknownLength && !counted {
				dst, counted = appendLength(dst, field.Name, length), true
			}
		case field.Kind == message.Host && host != nil:
			dst = appendLine(dst, field.Name, host)
		default:
			dst = appendLine(dst, field.Name, field.Value)
		}
	}
	return dst, counted
}

func appendLine(dst, name, value []byte) []byte {
	dst = append(append(dst, name...), ':', ' ')
	return append(append(dst, value...), '\r', '\n')
}

func appendLength(dst, name []byte, length int64) []byte {
	dst = append(append(dst, name...), ':', ' ')
	return append(strconv.AppendInt(dst, length, 10), '\r', '\n')
}

// AppendChunk appends content as one chunk, or nothing if it is empty.
func AppendChunk(dst, content []byte) []byte {
	if len(content) == 0 {
		return dst
	}
	dst = append(strconv.AppendInt(dst, int64(len(content)), 16), '\r', '\n')
	return append(append(dst, content...), '\r', '\n')
}

// AppendLastChunk appends the end of a chunked body.
func AppendLastChunk(dst []byte, trailer message.Header) []byte {
	dst, _ = appendFields(append(dst, "0\r\n"...), trailer, nil, message.UnknownLength)
	return append(dst, '\r', '\n')
}
