package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/pool"
)

const (
	// minIdleLimit keeps connections reusable under load, whatever a node does.
	minIdleLimit = 10 * time.Millisecond
	// trustedIdle is how long a read may take a connection unchecked.
	trustedIdle = 5 * time.Millisecond
	// lessonLife is how long an observed idle timeout is believed. It may have
	// been a restart.
	lessonLife    = 2 * time.Minute
	sweepInterval = time.Second
)

// transport is one node's idle connections. It retires each before the node
// would close it, since a write that meets that close cannot be sent again.
type transport struct {
	node *pool.Node

	mu sync.Mutex
	// idle is oldest first. The newest is used, so that the surplus ages out.
	idle []*http1Trip
	// announced is the node's Keep-Alive hint, and observed the shortest time
	// after which it was seen to have closed. Zero is unknown.
	announced, observed time.Duration
	observedAt          time.Time
	sweeping            bool
	// shared holds the HTTP/2 connections. It is replaced, never changed.
	shared []sharedConn
	dials  singleflight.Group
}

func transportOf(node *pool.Node) *transport {
	return node.Transport(func(node *pool.Node) pool.Transport { return &transport{node: node} }).(*transport)
}

// take returns an idle connection, or nil. With check set, it makes sure that
// the node has not closed it.
func (p *transport) take(u *upstream, now time.Time, check bool) *http1Trip {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		t := p.idle[last]
		p.idle[last], p.idle = nil, p.idle[:last]
		limit := p.idleLimitLocked(u, now)
		p.mu.Unlock()

		t.idled = now.Sub(t.idleSince)
		switch {
		case t.idled >= limit || t.setup.TLS != u.TLS:
		case !check && !t.suspect && t.idled < trustedIdle, t.conn.Quiet():
			t.setup = u
			return t
		case t.idled >= minIdleLimit:
			p.closedAfter(t.idled, now)
		}
		t.conn.Close()
	}
}

func (p *transport) put(t *http1Trip, announced time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Under the lock, so that CloseIdle cannot come between this and the append.
	if !p.node.Serving() {
		t.conn.Close()
		return
	}
	p.idle, p.announced = append(p.idle, t), announced
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(sweepInterval, p.sweep)
	}
}

func (p *transport) idleLimitLocked(u *upstream, now time.Time) time.Duration {
	limit := u.IdleTimeout
	if p.announced > 0 {
		limit = min(limit, p.announced-min(p.announced/4, time.Second))
	}
	if p.observed > 0 {
		if now.Sub(p.observedAt) > lessonLife {
			p.observed = 0
		} else {
			limit = min(limit, p.observed*3/4)
		}
	}
	return max(limit, minIdleLimit)
}

// closedAfter learns that the node keeps a connection for at most idled.
func (p *transport) closedAfter(idled time.Duration, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closedAfterLocked(idled, now)
}

func (p *transport) closedAfterLocked(idled time.Duration, now time.Time) {
	if p.observed == 0 || idled < p.observed {
		p.observed, p.observedAt = idled, now
	}
}

// sweep closes what has expired or been closed. It runs only while some
// connection is idle.
func (p *transport) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.idle = slices.DeleteFunc(p.idle, func(t *http1Trip) bool {
		if idled := now.Sub(t.idleSince); idled < p.idleLimitLocked(t.setup, now) {
			if idled < minIdleLimit || t.conn.Quiet() {
				return false
			}
			p.closedAfterLocked(idled, now)
		}
		t.conn.Close()
		return true
	})
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(sweepInterval, p.sweep)
	}
}

// CloseIdle implements pool.Transport.
func (p *transport) CloseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.idle {
		t.conn.Close()
	}
	for _, conn := range p.shared {
		conn.GoAway()
	}
	p.idle, p.observed, p.shared = nil, 0, nil
}

func (p *transport) dial(u *upstream) (*http1Trip, error) {
	conn, err := p.open(u)
	if err != nil {
		return nil, err
	}
	return newHTTP1Trip(conn, p, u), nil
}

// open connects to the node, and offers it the protocols if that is by TLS.
func (p *transport) open(u *upstream, protocols ...string) (*sock.Conn, error) {
	network, address := p.node.Endpoint()
	conn, err := sock.Dial(context.Background(), network, address, u.ConnectTimeout)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errRefused, err)
	}
	if u.TLS != nil {
		_, err := conn.Handshake(context.Background(), u.ConnectTimeout, func(raw net.Conn) *tls.Conn {
			config := u.tlsFor(p.node)
			config.NextProtos = protocols
			return tls.Client(raw, config)
		})
		if err != nil {
			conn.Close()
			return nil, fmt.Errorf("%w: %w", errNodeTLS, err)
		}
	}
	return conn, nil
}
