package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"
)

// App is an application instance on loopback. It serves:
//
//	/ready   200, or 503 while Sick is set
//	/hang    its name, once Release is called
//	/events  an event stream that sends one event and never ends
//	/ws      a WebSocket that echoes
//
// For any other path it reads the body and answers with its name.
type App struct {
	Name, Address string
	Sick          atomic.Bool
	// Requests counts all but probes, and Active those that are running.
	Requests, Active atomic.Int64

	released chan struct{}
	// Release lets every /hang answer, now and later.
	Release func()

	mu sync.Mutex
	// used has the open connections that have carried more than probes.
	used map[string]bool
}

// NewApp starts an instance that stops with the test.
func NewApp(t testing.TB, name string) *App {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a := &App{Name: name, Address: l.Addr().String(), released: make(chan struct{}), used: map[string]bool{}}
	a.Release = sync.OnceFunc(func() { close(a.released) })
	server := &http.Server{Handler: a, ConnState: func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.used, conn.RemoteAddr().String())
		}
	}}
	go func() { _ = server.Serve(l) }() // returns on Close
	t.Cleanup(func() {
		a.Release()
		server.Close()
	})
	return a
}

// Connections counts the open connections that have carried a request.
func (a *App) Connections() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.used)
}

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/ready" {
		if a.Sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	a.mu.Lock()
	a.used[r.RemoteAddr] = true
	a.mu.Unlock()
	a.Requests.Add(1)
	a.Active.Add(1)
	defer a.Active.Add(-1)

	switch r.URL.Path {
	case "/hang":
		select {
		case <-a.released:
		case <-r.Context().Done():
		}
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\n\n", a.Name)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	case "/ws":
		websocket.Handler(func(ws *websocket.Conn) { _, _ = io.Copy(ws, ws) }).ServeHTTP(w, r)
		return
	}
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		fmt.Fprint(w, a.Name)
	}
}

// Pool returns a pool block of apps whose probes are quick, but patient with a
// busy machine. Settings are further lines of the block.
func Pool(name, settings string, apps ...*App) string {
	var block strings.Builder
	fmt.Fprintf(&block, "pool %q {\n", name)
	for _, a := range apps {
		fmt.Fprintf(&block, "  node %q { address = %q }\n", a.Name, a.Address)
	}
	fmt.Fprintf(&block, `  readiness {
    path     = "/ready"
    interval = "100ms"
    timeout  = "10s"
  }
  %s
}
`, settings)
	return block.String()
}

// Site sends every request to the pool api.
const Site = `site "*" {
  route "/" { pool = "api" }
}
`

// Config is Site, and the pool api of apps.
func Config(apps ...*App) string { return Pool("api", "", apps...) + Site }
