// Package http2 speaks HTTP/2 (RFC 9113): to clients, whose streams it presents
// to a message.Handler, and to nodes, on which it makes calls. The two sides
// differ only in who opens a stream; server.go and client.go hold that part.
//
// One goroutine per connection reads frames. Streams append theirs to the
// connection's output, and a reused worker writes all that is waiting, so
// messages that are ready together leave in one write. Only that worker ever
// waits for the socket to drain.
package http2

import (
	"sync"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/workers"
)

// Preface is how a client opens a connection.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// MaxStreams bounds the streams that are open at once on a connection.
const MaxStreams = 256

// Endpoint is what all connections share.
type Endpoint struct {
	log     *zap.Logger
	start   func(workers.Job)
	streams sync.Pool
}

// NewEndpoint returns an Endpoint that reports panics to log.
func NewEndpoint(log *zap.Logger) *Endpoint { return &Endpoint{log: log, start: workers.Go} }

// contain is deferred, so that a panic ends only one stream or connection.
func (e *Endpoint) contain() {
	if cause := recover(); cause != nil {
		e.log.Error("An HTTP/2 stream or connection ended in a panic", zap.Any("panic", cause), zap.Stack("stack"))
	}
}
