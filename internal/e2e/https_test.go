package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/acmetest"
	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/freeport"
)

// ports is a pair of listeners, chosen ahead so that a CA can be told of them.
type ports struct {
	http, https netip.AddrPort
}

func newPorts() ports {
	return ports{netip.MustParseAddrPort(freeport.Addr()), netip.MustParseAddrPort(freeport.Addr())}
}

func (p ports) listen() string {
	return fmt.Sprintf("listen {\n  http = [%q]\n  https = [%q]\n}\n", p.http, p.https)
}

func acmeBlock(ca *acmetest.CA) string {
	return fmt.Sprintf("acme {\n  directory = %q\n  ca_file = %q\n}\n", ca.Directory, ca.CAFile)
}

func tlsBlock(leaf certtest.Leaf, settings string) string {
	return fmt.Sprintf("tls {\n  cert = %q\n  key = %q\n  %s\n}\n", leaf.CertFile, leaf.KeyFile, settings)
}

// visit asks for a host's front page on a new connection, over TLS if config
// is not nil. The answer's body is closed.
func (p ports) visit(host string, config *tls.Config) (http.Response, error) {
	url := "http://" + p.http.String()
	if config != nil {
		url = "https://" + p.https.String()
	}
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Host = host
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return http.Response{}, err
	}
	return *response, response.Body.Close()
}

func (p ports) expect(t *testing.T, status int, host string, config *tls.Config) http.Response {
	t.Helper()
	response, err := p.visit(host, config)
	if err != nil || response.StatusCode != status {
		t.Fatalf("%s: want %d, got %d and %v", host, status, response.StatusCode, err)
	}
	return response
}

func trusting(roots *x509.CertPool, name string) *tls.Config {
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func hasCertificate(s *api.Status) bool { return !s.Certificates[0].Expires.IsZero() }

func TestPublicNameGetsHTTPSOnceTheCAIsUpAndKeepsItWhenItIsDown(t *testing.T) {
	t.Parallel()
	const name = "api.example.com"
	at := newPorts()
	// Port 80 is out of the CA's reach, which leaves TLS-ALPN-01.
	ca := acmetest.New(t, acmetest.Options{HTTP: at.https, HTTPS: at.https})
	p := Start(t, at.listen()+acmeBlock(ca)+Pool("api", "", NewApp(t, "a"))+strings.Replace(Site, "*", name, 1))
	Eventually(t, "hlb status shows the error", func() bool { return strings.Contains(p.Run("status").Stdout, "connection refused") })

	ca.Start()
	p.Await("a certificate is issued", hasCertificate)
	first := at.expect(t, http.StatusOK, name, trusting(ca.Roots, name))
	if status := p.Status().Certificates[0]; first.ProtoMajor != 2 || status.Error != "" || !status.Expires.Equal(first.TLS.PeerCertificates[0].NotAfter) {
		t.Errorf("answered over %s, with the status %+v", first.Proto, status)
	}
	if to := at.expect(t, http.StatusPermanentRedirect, name, nil).Header.Get("Location"); to != fmt.Sprintf("https://%s:%d/", name, at.https.Port()) {
		t.Errorf("HTTP redirects to %s", to)
	}

	ca.Stop()
	p.Kill()
	p.Start()
	at.expect(t, http.StatusOK, name, trusting(ca.Roots, name))
}

func TestHTTPChallengeIsAnsweredAheadOfRedirectsGuardsAndAnEmptyPool(t *testing.T) {
	t.Parallel()
	at := newPorts()
	// As if a CDN ended TLS, the CA's handshakes never reach the TLS listener.
	ca := acmetest.New(t, acmetest.Options{HTTP: at.http, HTTPS: at.http})
	ca.Start()
	app := NewApp(t, "a")
	app.Sick.Store(true)
	p := New(t, at.listen()+acmeBlock(ca)+Pool("api", "", app)+`site "api.example.com" {
  deny = ["all"]
  route "/" { pool = "api" }
}`)
	p.Start()
	p.Await("a certificate is issued", hasCertificate)
	at.expect(t, http.StatusForbidden, "api.example.com", trusting(ca.Roots, "api.example.com"))
}

func TestOwnCertificates(t *testing.T) {
	t.Parallel()
	ca, staff := certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir())
	leaf, renewed := ca.Issue("*.a.test"), ca.Issue("*.a.test")
	at := newPorts()
	p := Start(t, at.listen()+fmt.Sprintf(`site "www.a.test" {
  %s
  response_headers {
    set = { "X-Who" = "<{client_subject}>" }
  }
  hsts = "1d"
  route "/" { respond = 200 }
}
site "admin.a.test" {
  %s
  response_headers {
    set = { "X-Who" = "<{client_subject}>" }
  }
  route "/" { respond = 200 }
}`, tlsBlock(leaf, ""), tlsBlock(leaf, fmt.Sprintf("client_ca = %q", staff.File))))

	visitor, member := ca.Client("www.a.test"), ca.Client("admin.a.test")
	if _, err := at.visit("admin.a.test", member); err == nil {
		t.Error("a client with no certificate got in")
	}
	member.Certificates = []tls.Certificate{staff.Issue("member").Certificate}
	for host, want := range map[string]string{"admin.a.test": "<CN=member>", "www.a.test": "<>"} {
		if who := at.expect(t, http.StatusOK, host, member).Header.Get("X-Who"); who != want {
			t.Errorf("%s takes the client for %s", host, who)
		}
	}
	at.expect(t, http.StatusMisdirectedRequest, "admin.a.test", visitor)

	visitor.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	if hsts := at.expect(t, http.StatusOK, "www.a.test", visitor).Header.Get("Strict-Transport-Security"); hsts != "max-age=86400" {
		t.Errorf("HSTS is %q", hsts)
	}
	if result := p.Run("reload"); result.Status != 0 || !at.expect(t, http.StatusOK, "www.a.test", visitor).TLS.DidResume {
		t.Errorf("the session did not outlast the reload: %+v", result)
	}

	if err := os.Rename(renewed.CertFile, leaf.CertFile); err != nil {
		t.Fatal(err)
	}
	for _, command := range [][]string{{"check", "--config", "hlb.hcl"}, {"reload"}} {
		if result := p.Run(command...); result.Status != 1 || !strings.Contains(result.Stderr, "is not the key") {
			t.Errorf("hlb %s with the wrong key: %+v", command[0], result)
		}
	}
	at.expect(t, http.StatusOK, "www.a.test", ca.Client("www.a.test"))
	if err := os.Rename(renewed.KeyFile, leaf.KeyFile); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the renewed certificate is served", func() bool {
		return at.expect(t, http.StatusOK, "www.a.test", ca.Client("www.a.test")).TLS.PeerCertificates[0].Equal(renewed.Leaf)
	})
}
