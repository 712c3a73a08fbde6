package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/certtest"
)

func secureConfig(leaf certtest.Leaf, a *App) string {
	return Pool("api", "", a) + fmt.Sprintf(`
listen {
  https = ["127.0.0.1:0"]
  http3 = true
}
site "*" {
  tls {
    cert = %q
    key  = %q
  }
  route "/" { pool = "api" }
}
`, leaf.CertFile, leaf.KeyFile)
}

func TestReloadChangesTheCertificateUnlessTheNewOneIsBroken(t *testing.T) {
	t.Parallel()
	a, ca := NewApp(t, "a"), certtest.NewCA(t.TempDir())
	first, second := ca.Issue(), ca.Issue("localhost", "second.localhost")
	p := Start(t, secureConfig(first, a))
	serves := func(want certtest.Leaf) {
		t.Helper()
		conn, err := tls.Dial("tcp", p.Status().Address(api.ListenHTTPS), ca.Client("localhost"))
		must(t, err)
		defer conn.Close()
		if got := conn.ConnectionState().PeerCertificates[0]; !got.Equal(want.Leaf) {
			t.Errorf("the certificate is for %v", got.DNSNames)
		}
	}

	p.Configure(secureConfig(certtest.Leaf{CertFile: second.CertFile, KeyFile: first.KeyFile}, a))
	expect(t, p.Run("reload"), 1)
	serves(first)
	reload(t, p, secureConfig(second, a))
	serves(second)
	if certificates := p.Status().Certificates; len(certificates) != 1 || !certificates[0].Expires.Equal(second.Leaf.NotAfter) {
		t.Errorf("status shows %+v", certificates)
	}
}

func TestHTTP2AndHTTP3RequestsOutlastUpgrades(t *testing.T) {
	t.Parallel()
	a, ca := NewApp(t, "a"), certtest.NewCA(t.TempDir())
	p := Start(t, secureConfig(ca.Issue(), a))
	url := "https://" + p.Status().Address(api.ListenHTTPS)
	clients := func() []*http.Client {
		quic := &http3.Transport{TLSClientConfig: ca.Client("localhost")}
		t.Cleanup(func() { quic.Close() })
		return []*http.Client{
			{Transport: &http.Transport{TLSClientConfig: ca.Client("localhost"), ForceAttemptHTTP2: true}, Timeout: Patience},
			{Transport: quic, Timeout: Patience},
		}
	}
	var requests []func() string
	for _, client := range clients() {
		requests = append(requests, later(func() string { return post(client, url+"/hang") }))
	}
	Eventually(t, "both are in flight", func() bool { return a.Active.Load() == 2 })

	upgrade(t, p)
	upgrade(t, p)
	a.Release()
	for i, request := range requests {
		if got := request(); got != "200 a" {
			t.Errorf("the HTTP/%d request in flight got: %s", i+2, got)
		}
	}
	p.Await("the old processes have exited", noOldProcess)
	for i, client := range clients() {
		if got := post(client, url); got != "200 a" {
			t.Errorf("a new HTTP/%d request got: %s", i+2, got)
		}
	}
	p.Signal(syscall.SIGTERM)
	Eventually(t, "the last process has stopped", func() bool { return strings.Count(p.Log(), `"stopped"`) == 3 })
}
