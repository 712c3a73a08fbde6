package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/admin"
)

const (
	adminReadTimeout = 10 * time.Second
	adminIdleTimeout = 2 * time.Minute
	adminMaxHead     = 16 << 10
	// adminGrace is how long the last calls have before the process exits.
	adminGrace = 2 * time.Second
)

// adminServer serves the API to three kinds of caller.
type adminServer struct {
	log   *zap.Logger
	guard *admin.Guard
	// local is for the Unix socket, remote for TCP, and heirs for the socket on
	// which successors reach a process that they have superseded.
	local, remote, heirs *http.Server
	connections          sync.WaitGroup
}

type successorKey struct{}

// fromSuccessor reports whether a call is an order of the process that serves now.
func fromSuccessor(ctx context.Context) bool { return ctx.Value(successorKey{}) != nil }

func newAdminServer(d *daemon) *adminServer {
	handler := admin.NewHandler(d, d.log)
	handler.HandleMonitoring(d.metrics, &d.meters)
	a := &adminServer{log: d.log, guard: admin.NewGuard(handler, d.log)}
	ctx := context.Background()
	a.local = a.newServer(admin.WithCaller(ctx, "admin socket"), handler)
	a.remote = a.newServer(ctx, a.guard)
	a.heirs = a.newServer(admin.WithCaller(context.WithValue(ctx, successorKey{}, true), "successor"), handler)
	return a
}

func (a *adminServer) newServer(base context.Context, handler http.Handler) *http.Server {
	errorLog, _ := zap.NewStdLogAt(a.log, zap.DebugLevel) // fails only for an unknown level
	return &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return base },
		ReadTimeout:    adminReadTimeout,
		IdleTimeout:    adminIdleTimeout,
		MaxHeaderBytes: adminMaxHead,
		ErrorLog:       errorLog,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				a.connections.Add(1)
			case http.StateClosed:
				a.connections.Done()
			}
		},
	}
}

// serve returns once l is closed.
func (a *adminServer) serve(server *http.Server, l net.Listener) {
	if err := server.Serve(l); !errors.Is(err, net.ErrClosed) {
		a.log.Error("the admin listener failed", zap.Stringer("address", l.Addr()), zap.Error(err))
	}
}

// retire sends callers that keep a connection on to the successor. Shutdown
// would not do: it drops a call that was accepted but not yet read.
func (a *adminServer) retire() {
	a.local.SetKeepAlivesEnabled(false)
	a.remote.SetKeepAlivesEnabled(false)
}

// close lets the last answers out. Every call of serve must have returned.
func (a *adminServer) close() {
	a.retire()
	cut := time.AfterFunc(adminGrace, func() {
		for _, server := range []*http.Server{a.local, a.remote, a.heirs} {
			server.Close()
		}
	})
	defer cut.Stop()
	a.connections.Wait()
}
