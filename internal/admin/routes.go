// Package admin serves the admin API. It turns calls into methods of a Daemon,
// and their results into JSON.
package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
)

// Daemon is what the API drives. Its errors are *api.Problem. The methods are
// those of api.Client, which describes them.
type Daemon interface {
	Status(ctx context.Context) *api.Status
	Pool(ctx context.Context, pool string) (*api.Pool, error)
	Node(ctx context.Context, pool, node string) (*api.NodeDetail, error)
	Drain(ctx context.Context, pool, node string, o api.DrainOptions) (*api.DrainResult, error)
	Remove(ctx context.Context, pool, node string, o api.DrainOptions) (*api.DrainResult, error)
	Enable(ctx context.Context, pool, node string) (*api.NodeDetail, error)
	Add(ctx context.Context, pool, node string, n api.NewNode) (*api.NodeDetail, error)
	Wait(ctx context.Context, pool, node string, timeout time.Duration) (*api.WaitResult, error)
	Reload(ctx context.Context) (*api.ReloadResult, error)
	Upgrade(ctx context.Context) (*api.UpgradeResult, error)
	Beat(ctx context.Context, monitor string) (*api.Monitor, error)
	TestAlert(ctx context.Context) (*api.AlertTest, error)
	Dashboard(ctx context.Context) (*api.DashboardLink, error)

	// HoldRoll takes a pool's roll lock for id, calls taken, and holds the lock
	// until ctx ends or ReleaseRoll is called.
	HoldRoll(ctx context.Context, pool, id string, o api.RollOptions, taken func()) error
	ReleaseRoll(ctx context.Context, pool, id string) error
	// Events returns the kept events that are newer than after, and a channel
	// that is closed when there are more.
	Events(ctx context.Context, after uint64) (events []api.Event, more <-chan struct{})
	// Serving returns a context that ends when the process stops taking new
	// connections, with the Problem that says why as its cause.
	Serving(ctx context.Context) (context.Context, context.CancelFunc)
}

// Handler serves the API to callers who have been let in already.
type Handler struct {
	daemon Daemon
	log    *zap.Logger
	mux    http.ServeMux

	patterns []string
	methods  map[string][]string // by path
}

// endpoint answers a call, or returns why not before it has written anything.
type endpoint func(http.ResponseWriter, *http.Request) error

// NewHandler returns the API of a daemon. Each change is logged.
func NewHandler(daemon Daemon, log *zap.Logger) *Handler {
	const (
		pool = "/v1/pools/{pool}"
		node = pool + "/nodes/{node}"
	)
	h := &Handler{daemon: daemon, log: log, methods: map[string][]string{}}
	h.route("GET /v1/status", answer(h.status))
	h.route("GET "+pool, answer(h.pool))
	h.route("POST "+pool+"/wait", answer(h.wait))
	h.route("POST "+pool+"/roll", h.logged(h.holdRoll))
	h.route("DELETE "+pool+"/roll", h.releaseRoll)
	h.route("GET "+node, answer(h.node))
	h.route("PUT "+node, h.logged(answer(h.add)))
	h.route("DELETE "+node, h.logged(answer(h.remove)))
	h.route("POST "+node+"/drain", h.logged(answer(h.drain)))
	h.route("POST "+node+"/enable", h.logged(answer(h.enable)))
	h.route("POST "+node+"/wait", answer(h.wait))
	h.route("POST /v1/reload", h.logged(answer(h.reload)))
	h.route("POST /v1/upgrade", h.logged(answer(h.upgrade)))
	h.route("POST /v1/monitors/{name}/beat", answer(h.beat))
	h.route("POST /v1/alerts/test", h.logged(answer(h.testAlert)))
	h.route("POST /v1/dashboard/link", h.logged(answer(h.dashboard)))
	h.route("GET /v1/events", h.events)
	h.route("GET /health/live", h.live)
	h.route("GET /health/ready", h.ready)
	h.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteProblem(w, api.Errorf(api.NotFound, "the admin API has no %q", r.URL.Path))
	})
	return h
}

// Handle adds a route such as "GET /metrics". It must precede serving.
func (h *Handler) Handle(pattern string, handler http.Handler) {
	h.mux.Handle(pattern, handler)
	h.patterns = append(h.patterns, pattern)

	method, path, _ := strings.Cut(pattern, " ")
	if h.methods[path] == nil {
		// The mux's own 405 is plain text.
		h.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			allowed := strings.Join(h.methods[path], ", ")
			w.Header().Set("Allow", allowed)
			WriteProblem(w, api.Errorf(api.MethodNotAllowed, "%q takes %s", r.URL.Path, allowed))
		})
	}
	h.methods[path] = append(h.methods[path], method)
}

// Patterns lists every route.
func (h *Handler) Patterns() []string { return h.patterns }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) route(pattern string, serve endpoint) {
	h.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			WriteProblem(w, err)
		}
	}))
}

type callerKey struct{}

// WithCaller says who makes a call, for the log.
func WithCaller(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// logged writes its line first, since the call may block or end the process.
func (h *Handler) logged(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller, _ := r.Context().Value(callerKey{}).(string)
		call := zap.String("call", r.Method+" "+r.URL.RequestURI())
		h.log.Info("admin call", call, zap.String("caller", caller))
		err := serve(w, r)
		if code := api.CodeOf(err); code != "" && code != api.Superseded {
			h.log.Info("admin call failed", call, zap.String("code", string(code)))
		}
		return err
	}
}
