// Package acmetest runs Pebble, Let's Encrypt's test CA, on loopback. It finds
// every name at 127.0.0.1, and really validates its challenges there.
package acmetest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/freeport"
)

// Options are what a test can choose about its CA.
type Options struct {
	// HTTP and HTTPS are where challenges are validated, in place of ports 80
	// and 443.
	HTTP, HTTPS netip.AddrPort
	// Lifetime is that of the certificates. Zero is Pebble's default.
	Lifetime time.Duration
	// Accounts, if any, are the external accounts of which one is required:
	// keys in base64url, by their ids.
	Accounts map[string]string
}

// CA is a Pebble that can be started and stopped. It forgets everything,
// its root included, when it stops.
type CA struct {
	// Directory is the ACME URL, whose own certificate chains to CAFile.
	Directory, CAFile string
	// Roots is what issued certificates chain to, since the latest Start.
	Roots *x509.CertPool

	t       testing.TB
	args    []string
	rootURL string
	client  *http.Client
	stop    func()
}

// New returns a CA that is down, and is stopped when the test ends.
func New(t testing.TB, o Options) *CA {
	t.Helper()
	dir := t.TempDir()
	own := certtest.NewCA(dir)
	leaf := own.Issue()
	addr, management := freeport.Addr(), freeport.Addr()
	config, err := json.Marshal(map[string]any{"pebble": map[string]any{
		"listenAddress": addr, "managementListenAddress": management,
		"certificate": leaf.CertFile, "privateKey": leaf.KeyFile, "keyAlgorithm": "ecdsa",
		"httpPort": o.HTTP.Port(), "tlsPort": o.HTTPS.Port(),
		"externalAccountBindingRequired": o.Accounts != nil, "externalAccountMACKeys": o.Accounts,
		"profiles": map[string]any{"default": map[string]any{"validityPeriod": int(o.Lifetime.Seconds())}},
	}})
	check(t, err)
	file := filepath.Join(dir, "pebble.json")
	check(t, os.WriteFile(file, config, 0o600))
	ca := &CA{
		Directory: "https://" + addr + "/dir",
		CAFile:    own.File,
		t:         t,
		args:      []string{"-config", file, "-dnsserver", serveDNS(t)},
		rootURL:   "https://" + management + "/roots/0",
		client:    &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.Pool}, DisableKeepAlives: true}},
		stop:      func() {},
	}
	t.Cleanup(ca.Stop)
	return ca
}

var findPebble = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "tool", "-n", "pebble").Output()
})

// Start returns once the CA answers.
func (ca *CA) Start() {
	ca.t.Helper()
	path, err := findPebble()
	check(ca.t, err)
	cmd := exec.Command(strings.TrimSpace(string(path)), ca.args...)
	cmd.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"}
	cmd.Stderr = ca.t.Output()
	check(ca.t, cmd.Start())
	ca.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	ca.fetch(ca.Directory)
	ca.Roots = x509.NewCertPool()
	ca.Roots.AppendCertsFromPEM(ca.fetch(ca.rootURL))
}

// Stop takes the CA down.
func (ca *CA) Stop() { ca.stop() }

// fetch waits for url to answer.
func (ca *CA) fetch(url string) []byte {
	ca.t.Helper()
	response, err := ca.client.Get(url)
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		response, err = ca.client.Get(url)
	}
	check(ca.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(ca.t, err)
	return body
}

// serveDNS returns the address of a resolver, over TCP as Pebble wants.
func serveDNS(t testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		_ = dns.ActivateAndServe(l, nil, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetReply(query)
			if q := query.Question[0]; q.Qtype == dns.TypeA {
				header := dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
				reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
			}
			_ = w.WriteMsg(reply)
		}))
	}()
	return l.Addr().String()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("running Pebble: %v", err)
	}
}
