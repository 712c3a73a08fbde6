package proxy

import (
	"crypto/x509"
	"math"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// client is a connection as every front end knows it.
type client struct {
	server *Server
	// front is guarded by server.mu once the client is admitted.
	front frontEnd

	peer     netip.Addr
	peerText []byte
	port     uint16 // the listener's
	secure   bool
	// clientAuth identifies the client-certificate policy that the handshake met.
	clientAuth string
	// subject is that of the certificate that met it, if one was shown.
	subject string

	// active counts the requests under way. It is negative once the client has
	// been dismissed.
	active atomic.Int32
	// lastActive is when it connected, began a slow head or ended a request.
	lastActive atomic.Int64
}

// frontEnd is the server's hold on a connection. No method blocks, and
// each may be called again.
type frontEnd interface {
	// retire tells the client to take its further requests elsewhere.
	retire()
	// dismiss ends a connection on which no request is under way.
	dismiss()
	// cut ends the connection.
	cut()
}

func (c *client) setPeer(peer netip.Addr) {
	c.peer = peer.Unmap().WithZone("")
	c.peerText = c.peer.AppendTo(nil)
}

func (c *client) setSubject(verified []*x509.Certificate) {
	if len(verified) > 0 {
		c.subject = verified[0].Subject.String()
	}
}

// setFront hands the connection to another front end.
func (c *client) setFront(front frontEnd) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.front = front
	if c.server.retiring.Load() {
		front.retire()
	}
}

func (c *client) touch(now time.Time) { c.lastActive.Store(int64(now.Sub(c.server.born))) }

func (c *client) idleFor(now time.Time) time.Duration {
	if c.active.Load() != 0 {
		return 0
	}
	return now.Sub(c.server.born) - time.Duration(c.lastActive.Load())
}

// dismissLocked closes the connection unless a request is under way. A request
// that arrives at the same moment is either served whole or not begun.
func (c *client) dismissLocked() {
	if c.active.CompareAndSwap(0, math.MinInt32) {
		c.front.dismiss()
	}
}

func listed(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}
