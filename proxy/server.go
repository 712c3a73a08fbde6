// Package proxy is the request path: route, guard, pick, forward, retry, answer.
//
// A front end (front_*.go) turns a connection into requests. Each request
// becomes an exchange, which is the same for every HTTP version: it is routed
// by the current Table, and makes attempts on the nodes of a pool, each over a
// trip (trip_*.go). One goroutine does the whole of a small exchange.
package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/http2"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/internal/workers"
)

// Server holds what outlasts a reload: the client connections and the keys of
// TLS session tickets.
type Server struct {
	log   *zap.Logger
	table atomic.Pointer[Table]
	// tls picks each site's configuration. It lasts, and so do its ticket keys.
	tls *tls.Config
	// born is the zero of the times that are kept in atomics.
	born       time.Time
	maxClients int
	spooled    atomic.Int64 // bytes on disk
	retiring   atomic.Bool
	complaints complaints
	http2      *http2.Endpoint

	mu      sync.Mutex
	clients map[*client]struct{}
	// waiting holds the exchanges and tunnels that may wait for long, and so
	// have to be told of a shutdown.
	waiting map[drain.Work]struct{}
	// streams holds the WebSockets and event streams that have not been moved.
	streams  map[drain.Work]struct{}
	cut      atomic.Bool // set under mu
	lastShed time.Time
}

// NewServer returns a server that needs a Table before it can serve.
func NewServer(log *zap.Logger) *Server {
	s := &Server{
		log:        log,
		http2:      http2.NewEndpoint(log),
		born:       time.Now(),
		maxClients: clientLimit(),
		clients:    make(map[*client]struct{}),
		waiting:    make(map[drain.Work]struct{}),
		streams:    make(map[drain.Work]struct{}),
	}
	s.tls = &tls.Config{GetConfigForClient: s.configFor, MinVersion: tls.VersionTLS12}
	return s
}

// Install makes t decide over every request that starts from now on.
func (s *Server) Install(t *Table) {
	t.inherit(s.table.Load())
	s.table.Store(t)
}

// Serve accepts connections until ctx ends, and then returns nil. The listener
// is the caller's to close. The connections live on; Retire and Cut end them.
func (s *Server) Serve(ctx context.Context, l net.Listener, secure bool) error {
	acceptor, err := sock.NewAcceptor(ctx, l)
	if err != nil {
		return err
	}
	defer acceptor.Close()
	port := acceptor.Port()
	for {
		conn, peer, err := acceptor.Accept()
		switch {
		case err == nil:
			c := &connection{conn: conn}
			c.client = client{server: s, front: c, port: port, secure: secure}
			c.setPeer(peer)
			s.makeRoom(ctx)
			s.admit(&c.client)
			if !conn.Park(s.table.Load().clients.HeadTimeout, c) {
				workers.Go(c)
			}
		case ctx.Err() != nil:
			return nil
		case sock.OutOfResources(err):
			s.relieve(err)
		default:
			s.complain("Cannot accept a connection", zap.Error(err))
			time.Sleep(shortagePause)
		}
	}
}

// Connections returns how many client connections are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.clients)
}

func (s *Server) admit(c *client) {
	c.touch(time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[c] = struct{}{}
	if s.cut.Load() {
		c.front.cut()
	}
}

func (s *Server) forget(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
}

// contain is deferred by each goroutine of the request path, so that a panic
// ends only what that goroutine was doing.
func (s *Server) contain(cleanUp func()) {
	if cause := recover(); cause != nil {
		s.log.Error("A request ended in a panic", zap.Any("panic", cause), zap.Stack("stack"))
		cleanUp()
	}
}

// complaints spaces out the warnings that traffic can cause.
type complaints struct {
	mu   sync.Mutex
	last map[string]time.Time
}

const complaintInterval = 10 * time.Second

// complain logs a warning, unless the same constant text was logged just now.
func (s *Server) complain(text string, fields ...zap.Field) {
	c := &s.complaints
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.last[text]) < complaintInterval {
		return
	}
	if c.last == nil {
		c.last = make(map[string]time.Time)
	}
	c.last[text] = time.Now()
	s.log.Warn(text, fields...)
}
