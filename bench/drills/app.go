package drills

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// work is how long the application takes over a request.
const work = 20 * time.Millisecond

// app is one instance of the application behind the proxy.
type app struct {
	addr string
	// journal gets the id of each write before its work starts. It is a file, so
	// that it outlives an instance that is killed.
	journal *os.File
	appOptions

	unready, broken, slow atomic.Bool
	busy                  chan struct{}
}

type appOptions struct {
	// workers bounds the requests handled at once, probes included. Zero is no bound.
	workers int
	// idle is when an unused connection is closed, and announce says so in Keep-Alive.
	idle     time.Duration
	announce bool
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.busy != nil {
		a.busy <- struct{}{}
		defer func() { <-a.busy }()
	}
	w.Header().Set(instanceHeader, a.addr)
	if a.announce {
		w.Header().Set("Keep-Alive", fmt.Sprintf("timeout=%d", a.idle/time.Second))
	}
	if r.URL.Path == "/health/ready" {
		if a.unready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.Method == http.MethodPost {
		fmt.Fprintln(a.journal, r.URL.RawQuery)
	}
	if a.broken.Load() {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	time.Sleep(work)
	if a.slow.Load() {
		time.Sleep(200 * time.Millisecond)
	}
	fmt.Fprint(w, r.URL.RawQuery)
}

// serve runs until ctx ends, and then finishes its requests as a well-made
// application does.
func (a *app) serve(ctx context.Context, l net.Listener) error {
	if a.workers > 0 {
		a.busy = make(chan struct{}, a.workers)
	}
	server := &http.Server{Handler: a, IdleTimeout: a.idle}
	go func() { _ = server.Serve(l) }()
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = server.Shutdown(grace)
	return server.Close()
}

func openJournal(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// Instance is the command that runs an instance in a process of its own, for
// the drills that kill or stop one.
type Instance struct {
	Addr    string `arg:""`
	Journal string `arg:""`
}

// Run serves until ctx ends.
func (c *Instance) Run(ctx context.Context) error {
	journal, err := openJournal(c.Journal)
	if err != nil {
		return err
	}
	defer journal.Close()
	l, err := net.Listen("tcp", c.Addr)
	if err != nil {
		return err
	}
	return (&app{addr: c.Addr, journal: journal}).serve(ctx, l)
}
