package proxy

import (
	"bytes"
	"errors"
	"net/http"
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

// protocolHTTP2 is HTTP/2's name in ALPN.
const protocolHTTP2 = "h2"

// serveHTTP2 serves streams until the connection ends or is parked.
func (c *connection) serveHTTP2() {
	c.conn.SetWriteTimeout(unrouted.timeout)
	front := &multiplexed{client: &c.client}
	conn := c.server.http2.WithClient(c.conn, front, c.server.table.Load().clients.timeouts())
	front.conn = conn
	c.setFront(front)
	conn.Serve(c.close)
}

// sniffProtocol names, as ALPN would, what a cleartext client opens with.
func (c *connection) sniffProtocol(limit time.Duration) string {
	const telltale = "PRI " // the preface's method, reserved by RFC 9113
	if input, _ := c.conn.Peek(limit); bytes.HasPrefix(input, []byte(telltale)) {
		return protocolHTTP2
	}
	return ""
}

func (c *Clients) timeouts() message.Timeouts {
	return message.Timeouts{Head: c.HeadTimeout, Idle: c.IdleTimeout}
}

// multiplexed is the front end of an HTTP/2 or HTTP/3 connection.
type multiplexed struct {
	client *client
	conn   interface {
		GoAway()
		Cut()
	}
}

func (m *multiplexed) retire() { m.conn.GoAway() }
func (m *multiplexed) cut()    { m.conn.Cut() }

// dismiss spares a connection that has had its GOAWAY. It may still be
// delivering its last answer, and ends by itself.
func (m *multiplexed) dismiss() {
	if !m.client.server.retiring.Load() {
		m.conn.Cut()
	}
}

func (m *multiplexed) Serve(r *message.Request, s message.Stream) { m.client.serve(r, s) }

func (m *multiplexed) Refuse(r *message.Request, s message.Stream, why error) {
	f := &fault{http.StatusBadRequest, traffic.BadRequest, "The request is not valid: " + why.Error() + "."}
	switch {
	case errors.Is(why, message.ErrHeadTooLarge):
		f.status, f.reason = http.StatusRequestHeaderFieldsTooLarge, traffic.HeadTooLarge
	case errors.Is(why, message.ErrConnect):
		f.status, f.reason = http.StatusNotImplemented, traffic.UnsupportedRequest
	}
	m.client.refuse(r, s, f)
}
