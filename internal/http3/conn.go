// Package http3 presents the requests of a QUIC connection, as quic-go's
// HTTP/3 server reads them, to a message.Handler.
package http3

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/hlb/hlb/internal/cores"
	"github.com/hlb/hlb/internal/message"
)

const (
	// MaxStreams bounds the streams that a client may have open at once.
	MaxStreams = 256

	// A stream's window starts small and grows while its content is taken. The
	// connection's has room for every stream, so that no stalled one blocks it.
	streamWindow     = 64 << 10
	maxStreamWindow  = 2 << 20
	connectionWindow = MaxStreams*streamWindow + 2*maxStreamWindow

	// linger is how long a connection that was told to go away stays open
	// after its last request, so that lost packets can be sent again.
	linger = time.Second
)

// TLSConfig returns a configuration like base that negotiates HTTP/3.
func TLSConfig(base *tls.Config) *tls.Config { return http3.ConfigureTLSConfig(base) }

// Config returns the QUIC settings for connections with these timeouts. It
// leaves out 0-RTT, whose requests can be replayed.
func Config(timeouts message.Timeouts) *quic.Config {
	return &quic.Config{
		HandshakeIdleTimeout: timeouts.Head / 2, // the whole handshake gets twice this
		// An open stream may be silent for longer than QUIC and NATs allow.
		KeepAlivePeriod:                15 * time.Second,
		MaxIncomingStreams:             MaxStreams,
		MaxIncomingUniStreams:          16,
		InitialStreamReceiveWindow:     streamWindow,
		MaxStreamReceiveWindow:         maxStreamWindow,
		InitialConnectionReceiveWindow: connectionWindow,
		MaxConnectionReceiveWindow:     connectionWindow,
	}
}

// Conn is one client's connection.
type Conn struct {
	quic    *quic.Conn
	server  http3.Server
	handler message.Handler
	// leave has the library send GOAWAY, as soon as it has begun to serve.
	leave context.CancelFunc

	mu      sync.Mutex
	running int
	// closer is nil until GoAway.
	closer *time.Timer
}

// NewConn returns a connection whose handshake is complete.
func NewConn(q *quic.Conn, h message.Handler, timeouts message.Timeouts, log *slog.Logger) *Conn {
	leaving, leave := context.WithCancel(context.Background())
	c := &Conn{quic: q, handler: h, leave: leave}
	c.server = http3.Server{
		Handler:           http.HandlerFunc(c.serveHTTP),
		MaxHeaderBytes:    message.MaxHead,
		ReadHeaderTimeout: timeouts.Head,
		IdleTimeout:       timeouts.Idle,
		Logger:            log,
		// Before this call, Shutdown would end the connection without a GOAWAY.
		ConnContext: func(ctx context.Context, _ *quic.Conn) context.Context {
			context.AfterFunc(leaving, func() { _ = c.server.Shutdown(ctx) })
			return ctx
		},
	}
	return c
}

// Serve returns once the connection is closed and every handler has returned.
func (c *Conn) Serve() {
	// The error only tells how the client left.
	_ = c.server.ServeQUICConn(c.quic)
	c.close()
}

// GoAway ends the connection without losing a request. It does not block.
func (c *Conn) GoAway() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closer != nil {
		return
	}
	c.closer = time.AfterFunc(linger, func() {
		if c.count(0) == 0 {
			c.close()
		}
	})
	c.leave()
}

// Cut ends the connection now. It does not block.
func (c *Conn) Cut() { go c.close() }

func (c *Conn) close() {
	_ = c.quic.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "")
}

// count changes and returns the number of running handlers.
func (c *Conn) count(change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running += change; change < 0 && c.closer != nil {
		c.closer.Reset(linger)
	}
	return c.running
}

func (c *Conn) serveHTTP(w http.ResponseWriter, r *http.Request) {
	cores.Check()
	running := c.count(1)
	defer c.count(-1)
	// A reset frees a stream's place, but not always its handler.
	if running > 2*MaxStreams {
		_ = c.quic.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeExcessiveLoad), "")
		return
	}
	s := &stream{w: w.(responseWriter), r: r}
	s.SetTimeout(c.server.ReadHeaderTimeout)
	if request, err := s.request(); err != nil {
		c.handler.Refuse(request, s, err)
	} else {
		c.handler.Serve(request, s)
	}
	if s.buffer != nil {
		buffers.Put(s.buffer)
	}
	if !s.ended {
		panic(http.ErrAbortHandler) // the library's one way to reset a stream
	}
}
