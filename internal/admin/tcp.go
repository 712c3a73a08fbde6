package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/net/netutil"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/dashboard"
)

// maxTCPConnections keeps strangers from using up the proxy's descriptors.
const maxTCPConnections = 256

// Guard stands between the TCP listener and the API, and serves the dashboard.
//
// It takes bearer tokens and no cookies. A browser would send a cookie along
// with another site's requests, and to every other port of the same host.
type Guard struct {
	mux         *http.ServeMux
	crossOrigin http.CrossOriginProtection
	refusals    *zap.Logger
	keys        atomic.Pointer[tcpKeys]
}

type tcpKeys struct {
	tokens Tokens
	listen string
	// certificate is nil for cleartext.
	certificate *keyPair
}

// NewGuard returns a guard for next. It admits nobody until Prepare's commit.
func NewGuard(next http.Handler, log *zap.Logger) *Guard {
	g := &Guard{mux: http.NewServeMux(), refusals: log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Minute, 5, 0)
	}))}
	g.keys.Store(&tcpKeys{})

	g.mux.Handle("GET /{$}", dashboard.Handler())
	g.mux.Handle("GET /assets/", dashboard.Handler())
	g.mux.Handle("GET /health/live", next)
	g.mux.Handle("GET /health/ready", next)
	g.mux.Handle("GET /v1/access", g.allow(next, roleDashboard, roleRead, roleBeat))
	g.mux.Handle("GET /", g.allow(next, roleDashboard, roleRead))
	g.mux.Handle("POST /v1/pools/{pool}/nodes/{node}/drain", g.allow(next, roleDashboard))
	g.mux.Handle("POST /v1/pools/{pool}/nodes/{node}/enable", g.allow(next, roleDashboard))
	g.mux.Handle("POST /v1/monitors/{name}/beat", g.allow(next, roleBeat))
	g.mux.Handle("/", g.allow(next))
	return g
}

// Prepare loads what s needs, and returns the function that puts it into
// effect. generated returns the token kept in a file of that name, which it
// makes at the first call.
func (g *Guard) Prepare(s TCPSettings, generated func(name string) (string, error)) (commit func(), err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	keys := &tcpKeys{listen: s.Listen}
	if s.Listen != "" {
		if keys.tokens, err = s.Tokens.complete(generated); err != nil {
			return nil, fmt.Errorf("admin tokens: %w", err)
		}
	}
	if s.Listen != "" && s.CertFile != "" {
		if keys.certificate, err = loadKeyPair(s.CertFile, s.KeyFile); err != nil {
			return nil, fmt.Errorf("admin certificate: %w", err)
		}
	}
	return func() { g.keys.Store(keys) }, nil
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	// A stranger who never reads must not keep one of the few connections.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // a dead connection fails the write too
	if g.crossOrigin.Check(r) != nil {
		g.refuse(w, r, api.Errorf(api.Forbidden, "a page of another site may not call the admin API"))
		return
	}
	g.mux.ServeHTTP(w, r)
}

// allow admits the admin token, and those of the given roles.
func (g *Guard) allow(next http.Handler, roles ...role) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller := g.roleOf(r); {
		case caller == roleNone:
			w.Header().Set("WWW-Authenticate", `Bearer realm="hlb"`)
			g.refuse(w, r, api.Errorf(api.Unauthorized,
				`the token is missing, wrong or expired; send "Authorization: Bearer TOKEN" with one from hlb's state folder`))
		case caller != roleAdmin && !slices.Contains(roles, caller):
			g.refuse(w, r, api.Errorf(api.Forbidden, "the %s token does not allow this; use the admin token", caller))
		default:
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // a drain may take days
			ctx := WithCaller(r.Context(), fmt.Sprintf("%s token from %s", caller, r.RemoteAddr))
			next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, roleKey{}, caller)))
		}
	})
}

func (g *Guard) roleOf(r *http.Request) role {
	keys := g.keys.Load()
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// A connection can outlast the reload that closed the listener or gave it TLS.
	if !strings.EqualFold(scheme, "Bearer") || keys.listen == "" || keys.certificate != nil && r.TLS == nil {
		return roleNone
	}
	return keys.tokens.roleOf(strings.TrimSpace(token), time.Now())
}

// refuse leaves the target out of the log, since a token may be misplaced in it.
func (g *Guard) refuse(w http.ResponseWriter, r *http.Request, problem *api.Problem) {
	g.refusals.Warn("admin call refused", zap.String("client", r.RemoteAddr), zap.String("code", string(problem.Code)))
	w.Header().Set("Connection", "close")
	WriteProblem(w, problem)
}

type roleKey struct{}

// access reports the caller's role. Whoever can open the Unix socket is admin.
func access(r *http.Request) (*api.Access, error) {
	caller, _ := r.Context().Value(roleKey{}).(role)
	return &api.Access{Role: string(cmp.Or(caller, roleAdmin))}, nil
}

// Link returns the dashboard's sign-in link. address is where the listener is
// bound, or "" if there is none.
func (g *Guard) Link(address string) (*api.DashboardLink, error) {
	keys := g.keys.Load()
	bound, err := netip.ParseAddrPort(address)
	if err != nil || keys.listen == "" {
		return nil, api.Errorf(api.Conflict,
			`the dashboard needs a TCP listener; add admin { listen = "127.0.0.1:9900" } to the config, and reload`)
	}
	scheme, host := "http", bound.Addr().String()
	if keys.certificate != nil {
		scheme, host = "https", keys.certificate.hostFor(keys.listen, bound.Addr())
	}
	// A fragment reaches no server, and so no log.
	return &api.DashboardLink{URL: fmt.Sprintf("%s://%s/#token=%s", scheme,
		net.JoinHostPort(host, fmt.Sprint(bound.Port())), keys.tokens.linkToken(time.Now().Add(linkLifetime).Unix()))}, nil
}

// Listener bounds l's connections, and gives each the TLS of the settings that
// are in effect when it arrives.
func (g *Guard) Listener(l net.Listener) net.Listener {
	return &guardedListener{Listener: netutil.LimitListener(l, maxTCPConnections), keys: &g.keys}
}

type guardedListener struct {
	net.Listener
	keys *atomic.Pointer[tcpKeys]
}

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if pair := l.keys.Load().certificate; pair != nil {
			return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair.current(time.Now())}}), nil
		}
		// For a moment of a reload, the old listener meets the new settings.
		if local, ok := conn.LocalAddr().(*net.TCPAddr); ok && local.IP.IsLoopback() {
			return conn, nil
		}
		conn.Close()
	}
}
