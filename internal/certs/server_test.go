package certs

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
)

// server uses a manager as the proxy does: it picks a site by SNI, falls back
// on the first, and keeps its ticket keys across reloads.
type server struct {
	*Manager
	t *testing.T
	// bound is where it listens, and offered what the manager is told of that.
	bound, offered Listeners
	installed      atomic.Pointer[func(name string) *tls.Config]
}

func newServer(t *testing.T) *server {
	s := &server{t: t}
	s.restart(t.TempDir() + "/certificates")
	serve := func(config *tls.Config, handler http.HandlerFunc) netip.AddrPort {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		addr := l.Addr().(*net.TCPAddr).AddrPort()
		if config != nil {
			l = tls.NewListener(l, config)
		}
		web := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
		go func() { _ = web.Serve(l) }()
		t.Cleanup(func() { _ = web.Close() })
		return addr
	}
	s.bound.HTTP = serve(nil, func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		answer, _ := s.Challenge(host, r.URL.Path)
		_, _ = io.WriteString(w, answer)
	})
	s.bound.HTTPS = serve(&tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return (*s.installed.Load())(hello.ServerName), nil
	}}, func(http.ResponseWriter, *http.Request) {})
	s.offered = s.bound
	return s
}

// restart replaces the manager with one that has only the storage in dir.
func (s *server) restart(dir string) {
	if s.Manager != nil {
		s.Close()
	}
	s.Manager = NewManager(dir, zap.NewNop())
	s.watchEvery = 5 * time.Millisecond
	s.t.Cleanup(s.Close)
}

func (s *server) load(acme ACME, sites ...Site) {
	s.t.Helper()
	plan, err := s.Prepare(Settings{ACME: acme, Sites: sites})
	must(s.t, err)
	pick := func(name string) *tls.Config {
		i := slices.IndexFunc(sites, func(site Site) bool { return slices.Contains(site.Names, name) })
		config, _ := plan.TLS(sites[max(i, 0)].ID)
		return config
	}
	s.installed.Store(&pick)
	plan.Commit(s.offered)
}

// visit makes a whole request, since in TLS 1.3 a client hears of its own
// certificate's refusal only after the handshake.
func (s *server) visit(config *tls.Config) (*tls.ConnectionState, error) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get("https://" + s.bound.HTTPS.String())
	if err != nil {
		return nil, err
	}
	return response.TLS, response.Body.Close()
}

// served returns the certificate that a visit gets at once.
func (s *server) served(config *tls.Config) *x509.Certificate {
	s.t.Helper()
	state, err := s.visit(config)
	must(s.t, err)
	return state.PeerCertificates[0]
}

// status returns the zero value for a name that is not listed.
func (s *server) status(name string) Status {
	for _, status := range s.Status() {
		if status.Name == name {
			return status
		}
	}
	return Status{}
}

func (s *server) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s; the status is %+v", what, s.Status())
		}
	}
}

func site(name string, pairs ...Pair) Site {
	return Site{ID: name, Names: []string{name}, Pairs: pairs}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
