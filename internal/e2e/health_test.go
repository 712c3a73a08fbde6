package e2e

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/discovery/dnstest"
)

func TestHTTPSNodeFromDNSIsVerifiedByItsName(t *testing.T) {
	t.Parallel()
	// httptest's certificate is for example.com, which only this test's own DNS
	// server is asked about.
	app := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != "example.com" {
			w.WriteHeader(http.StatusMisdirectedRequest)
		}
	}))
	defer app.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: app.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	dns := dnstest.Start(t, "example.com. A 127.0.0.1",
		fmt.Sprintf("_api._tcp.test. SRV 1 1 %d example.com.", app.Listener.Addr().(*net.TCPAddr).Port))
	p := Start(t, Site+Pool("api", fmt.Sprintf(`
		dns "_api._tcp.test." {
			srv    = true
			server = %q
		}
		tls { ca_file = %q }`, dns.Address, ca)))

	p.Await("a node from DNS", func(s *api.Status) bool { return s.Pools[0].Serving == 1 })
	if status, body := p.Get("/"); status != http.StatusOK {
		t.Errorf("got %d %s", status, body)
	}
	if node := p.Node("api/" + app.Listener.Addr().String()); node.Origin != api.FromDNS {
		t.Errorf("%+v", node)
	}
}

func TestNodeThatFailsRequestsIsEjectedAndSaysWhatComesNext(t *testing.T) {
	t.Parallel()
	var failed atomic.Int32
	liar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ready" {
			fmt.Fprint(w, `{"status":"degraded","checks":{"db":"down"}}`)
			return
		}
		failed.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer liar.Close()
	p := Start(t, Site+Pool("api", fmt.Sprintf(`
		node "liar" { address = %q }
		ejection { time = "5m" }`, liar.Listener.Addr()), NewApp(t, "a")))

	p.AwaitState("api/liar", api.Degraded)
	Eventually(t, "the ejection", func() bool {
		p.Get("/")
		return failed.Load() == 3
	})
	p.AwaitState("api/liar", api.Ejected)
	if node := p.Node("api/liar"); !strings.HasPrefix(node.Next, "ejected, tried again in") || len(node.Dependencies) != 1 {
		t.Errorf("%+v", node)
	}
}
