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
)

// Preface is how a client opens a connection.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// MaxStreams bounds the streams that are open at once on a connection.
const MaxStreams = 256

// maxIdleWorkers bounds the goroutines that are kept for later streams.
const maxIdleWorkers = 256

// Workers lends goroutines to connections. Reusing them saves growing a new
// stack for each request. They end with the last connection.
type Workers struct {
	log     *zap.Logger
	streams sync.Pool

	mu    sync.Mutex
	conns int
	idle  []chan job // the worker that ran last, whose stack is in cache, is on top
}

// NewWorkers returns Workers that report a handler's panic to log.
func NewWorkers(log *zap.Logger) *Workers { return &Workers{log: log} }

type job interface{ run() }

// start runs j on another goroutine.
func (w *Workers) start(j job) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(j)
		return
	}
	worker := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	worker <- j
}

func (w *Workers) work(j job) {
	jobs := make(chan job, 1)
	for ; j != nil; j = <-jobs {
		j.run()
		if !w.park(jobs) {
			return
		}
	}
}

func (w *Workers) park(worker chan job) (wanted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conns == 0 || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, worker)
	return true
}

func (w *Workers) countConns(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conns += change; w.conns == 0 {
		for _, worker := range w.idle {
			close(worker)
		}
		w.idle = nil
	}
}
