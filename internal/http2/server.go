// Package http2 is the server side of HTTP/2 (RFC 9113). It presents each
// stream to a message.Handler.
//
// One goroutine per connection reads frames. Each stream runs on a reused
// worker, and appends its frames to the connection's output. Whichever worker
// finds output waiting writes all of it, so answers that are ready together
// leave in one write. Only that worker ever waits for the socket to drain.
package http2

import (
	"sync"

	"go.uber.org/zap"
)

// Preface is how a client opens a connection.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// MaxStreams bounds the streams that a client may have open at once.
const MaxStreams = 256

// maxIdleWorkers bounds the goroutines that are kept for later streams.
const maxIdleWorkers = 256

// Server lends goroutines to its connections. Reusing them saves growing a
// new stack for each request. They end with the last connection.
type Server struct {
	log     *zap.Logger
	streams sync.Pool

	mu    sync.Mutex
	conns int
	idle  []chan job // the worker that ran last, whose stack is in cache, is on top
}

// NewServer returns a Server that reports its handlers' panics to log.
func NewServer(log *zap.Logger) *Server { return &Server{log: log} }

type job interface{ run() }

// start runs j on another goroutine.
func (s *Server) start(j job) {
	s.mu.Lock()
	last := len(s.idle) - 1
	if last < 0 {
		s.mu.Unlock()
		go s.work(j)
		return
	}
	worker := s.idle[last]
	s.idle = s.idle[:last]
	s.mu.Unlock()
	worker <- j
}

func (s *Server) work(j job) {
	jobs := make(chan job, 1)
	for ; j != nil; j = <-jobs {
		j.run()
		if !s.park(jobs) {
			return
		}
	}
}

func (s *Server) park(worker chan job) (wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == 0 || len(s.idle) == maxIdleWorkers {
		return false
	}
	s.idle = append(s.idle, worker)
	return true
}

func (s *Server) countConns(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns += change; s.conns == 0 {
		for _, worker := range s.idle {
			close(worker)
		}
		s.idle = nil
	}
}
