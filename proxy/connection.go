package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/hlb/hlb/internal/sock"
)

// connection is a client's TCP connection.
type connection struct {
	client
	conn *sock.Conn
}

// retire has nothing to send: HTTP/1 says so on its next answer.
func (c *connection) retire() {}

// dismiss lets the end of the last answer go on its way.
func (c *connection) dismiss() { c.conn.StopReading() }
func (c *connection) cut()     { c.conn.Cut() }

func (c *connection) close() {
	c.conn.Close()
	c.server.forget(&c.client)
}

// Run does what comes before HTTP, then hands over to a front end. It starts
// when the client first speaks.
func (c *connection) Run() {
	defer c.server.contain(c.close)
	clients := &c.server.table.Load().clients
	limit := clients.HeadTimeout - c.idleFor(time.Now())
	if limit <= 0 || listed(clients.ProxyProtocol, c.peer) && !c.readProxyHeader(limit) {
		c.close()
		return
	}
	protocol := ""
	if c.secure {
		ctx := context.WithValue(context.Background(), clientKey{}, &c.client)
		conn, err := c.conn.Handshake(ctx, limit, func(raw net.Conn) *tls.Conn {
			return tls.Server(raw, c.server.tls)
		})
		if err != nil {
			c.close()
			return
		}
		state := conn.ConnectionState()
		protocol = state.NegotiatedProtocol
		c.setSubject(state.PeerCertificates)
	} else if clients.H2C {
		protocol = c.sniffProtocol(limit)
	}
	switch protocol {
	case "", "http/1.1":
		c.serveHTTP1()
	case protocolHTTP2:
		c.serveHTTP2()
	default: // An ACME validation ends with its handshake.
		c.close()
	}
}

// clientKey finds the *client in a handshake's context.
type clientKey struct{}

var errUnknownName = errors.New("no site has this name")

// configFor picks the TLS configuration of the site that a handshake names.
func (s *Server) configFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := hello.Context().Value(clientKey{}).(*client)
	config, clientAuth := s.table.Load().tlsFor(hello.ServerName, c.port)
	if config == nil {
		return nil, errUnknownName
	}
	c.clientAuth = clientAuth
	return config, nil
}

// readProxyHeader takes the client's address from a PROXY header, which its
// specification requires to arrive in one piece.
func (c *connection) readProxyHeader(limit time.Duration) (ok bool) {
	input, err := c.conn.Peek(limit)
	if err != nil {
		return false
	}
	source := bytes.NewReader(input)
	buffered := bufio.NewReader(source)
	header, err := proxyproto.Read(buffered)
	if err != nil {
		return false
	}
	c.conn.Discard(len(input) - source.Len() - buffered.Buffered())
	if client, _, isTCP := header.TCPAddrs(); isTCP && header.Command.IsProxy() {
		c.setPeer(client.AddrPort().Addr())
	}
	return true
}
