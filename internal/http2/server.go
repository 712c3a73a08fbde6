// Package http2 is the server side of HTTP/2 (RFC 9113). It presents each
// stream to a Handler as a message.Request and a message.Stream.
//
// One goroutine per connection reads frames. Each stream runs on a reused
// worker, and appends its frames to the connection's output. Whichever worker
// finds output waiting writes all of it, so answers that are ready together
// leave in one write. Only that worker ever waits for the socket to drain.
package http2

import (
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
)

// Preface is how a client opens a connection.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// MaxStreams bounds the streams that a client may have open at once.
const MaxStreams = 256

// Why a request is handed to Handler.Refuse.
var (
	ErrMalformed    = errors.New("malformed request")
	ErrHeadTooLarge = errors.New("request head too large")
	ErrConnect      = errors.New("CONNECT is not supported")
)

// Handler answers the requests of one connection, several at a time. A stream
// that it leaves unfinished is reset. The last frames of an answer may wait
// until the call returns.
type Handler interface {
	Serve(*message.Request, message.Stream)
	// Refuse is called in place of Serve, with as much of the request as was
	// valid. After ErrMalformed the stream is already reset.
	Refuse(*message.Request, message.Stream, error)
}

// Timeouts bound a connection's silences. Those of a stream are set on it.
type Timeouts struct {
	// Head bounds the preface, and each header block from its first byte.
	Head time.Duration
	// Idle bounds the time without any stream, whatever else is sent.
	Idle time.Duration
}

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
