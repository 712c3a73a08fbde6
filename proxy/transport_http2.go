package proxy

import (
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/hlb/hlb/internal/http2"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

// sharedConn is an HTTP/2 connection to a node.
type sharedConn struct {
	*http2.Conn
	tls *tls.Config // what it was dialled with
}

// start begins a call on the oldest connection that has room, so that the
// surplus ages out. Requests that find none wait for a single dial.
func (p *transport) start(x *exchange, r *message.Request) (call http2.Call, err error) {
	trailers, started := x.request.Header.HasToken(message.TE, "trailers"), false
	for !started && err == nil {
		p.mu.Lock()
		conns := p.shared
		p.mu.Unlock()
		for _, conn := range conns {
			if conn.tls != x.upstream.TLS {
				continue
			}
			if call, started := conn.Start(r, trailers); started {
				return call, nil
			}
		}
		call, started, err = p.startOnNew(x, r, trailers)
	}
	return call, err
}

// startOnNew reports neither a start nor an error if another request dialled.
func (p *transport) startOnNew(x *exchange, r *message.Request, trailers bool) (call http2.Call, started bool, err error) {
	_, err, _ = p.dials.Do("", func() (any, error) {
		conn, err := p.dialHTTP2(x)
		if err != nil {
			return nil, err
		}
		// Under the lock, so that CloseIdle cannot come between the check and the append.
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.node.Serving() {
			conn.GoAway()
			return nil, errNodeLeft
		}
		if call, started = conn.Start(r, trailers); !started {
			conn.Cut()
			return nil, fmt.Errorf("%w: a new connection takes no request", errRefused)
		}
		p.shared = append(slices.Clip(p.shared), sharedConn{conn, x.upstream.TLS})
		return nil, nil
	})
	return call, started, err
}

// dialHTTP2 waits for the node's SETTINGS, so that no request is lost on a
// server that turns out to speak something else.
func (p *transport) dialHTTP2(x *exchange) (*http2.Conn, error) {
	u, server := x.upstream, x.client.server
	socket, err := p.open(u, protocolHTTP2)
	for began := x.now(); sock.OutOfResources(err) && x.now().Sub(began) < shortageLimit; {
		server.relieve(err)
		socket, err = p.open(u, protocolHTTP2)
	}
	if err != nil {
		return nil, err
	}
	socket.SetWriteTimeout(unrouted.timeout)
	conn := server.http2.WithNode(socket, u.TLS != nil, message.Timeouts{Head: u.ConnectTimeout, Idle: u.IdleTimeout})
	go conn.Serve(func() {
		socket.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.shared = slices.DeleteFunc(slices.Clone(p.shared), func(c sharedConn) bool { return c.Conn == conn })
	})
	if !conn.AwaitNode() {
		conn.Cut()
		x.report("A node does not take HTTP/2, which its pool's http2 setting asks for", nil)
		return nil, fmt.Errorf("%w: no HTTP/2", errRefused)
	}
	return conn, nil
}
