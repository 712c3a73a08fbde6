package message

import (
	"errors"
	"time"
)

// Why a request is handed to Handler.Refuse.
var (
	ErrMalformed    = errors.New("malformed request")
	ErrHeadTooLarge = errors.New("request head too large")
	ErrConnect      = errors.New("CONNECT is not supported")
)

// Handler answers the requests of one HTTP/2 or HTTP/3 connection, several at
// a time. A stream that it leaves unfinished is reset. The end of an answer
// may wait until the call returns.
type Handler interface {
	Serve(*Request, Stream)
	// Refuse is called in place of Serve, with as much of the request as was
	// valid. The stream may be reset already.
	Refuse(*Request, Stream, error)
}

// Timeouts bound the silences of such a connection. A stream has its own.
type Timeouts struct {
	// Head bounds the opening of the connection, and each head from its first byte.
	Head time.Duration
	// Idle bounds the time without any stream, whatever else is sent.
	Idle time.Duration
}

// ValidHost reports whether authority is a host with an optional port.
func ValidHost(authority []byte) bool {
	host, valid := SplitHost(authority)
	return valid && len(host) > 0
}
