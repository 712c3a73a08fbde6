package checker

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func patient(p Probe) Probe {
	p.Timeout = 20 * time.Second
	return p
}

func targetOf(l net.Listener) Target {
	return Target{Network: l.Addr().Network(), Address: l.Addr().String()}
}

func expect(t *testing.T, p Probe, target Target, outcome Outcome, says string) Result {
	t.Helper()
	r := NewProber(p, target).Check(t.Context())
	if r.Outcome != outcome || !strings.Contains(r.Cause+"; "+r.Hint, says) {
		t.Errorf("%s: got %s (%s; %s), want %s (%s)", p.Path, r.Outcome, r.Cause, r.Hint, outcome, says)
	}
	return r
}

func application() http.Handler {
	mux := http.NewServeMux()
	answer := func(path string, status int, body string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	answer("/ok", http.StatusOK, "all is well")
	answer("/degraded", http.StatusOK, `{"status":"degraded","checks":{"cache":"down"}}`)
	answer("/down", http.StatusServiceUnavailable, `{"checks":{"db":{"status":"fail"}}}`)
	mux.Handle("/secure", http.RedirectHandler("https://api.test/ok", http.StatusMovedPermanently))
	mux.HandleFunc("/picky", func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "api.test" || r.Header.Get("X-Key") != "k" || r.URL.RawQuery != "a=%2F" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	mux.HandleFunc("/host", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto+" "+r.Host) })
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 4096))
		}
	})
	mux.HandleFunc("/big-head", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Big", strings.Repeat("x", 2*MaxAnswer))
	})
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") })
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	return mux
}

func TestHTTPProbe(t *testing.T) {
	server := httptest.NewServer(application())
	defer server.Close()
	for _, c := range []struct {
		probe   Probe
		outcome Outcome
		says    string
	}{
		{Probe{Path: "/ok"}, Passed, ""},
		{Probe{Path: "/ok", Method: http.MethodHead}, Passed, ""},
		{Probe{Path: "/ok", Body: "well", BodyPattern: regexp.MustCompile("^all")}, Passed, ""},
		{Probe{Path: "/ok", Body: "ill"}, Failed, `does not contain "ill"`},
		{Probe{Path: "/ok", BodyPattern: regexp.MustCompile("^well")}, Failed, "does not match"},
		{Probe{Path: "/ok", Status: []StatusRange{{204, 204}}}, Failed, "HTTP 200"},
		{Probe{Path: "/degraded"}, Degraded, "(cache: down)"},
		{Probe{Path: "/down"}, Failed, "HTTP 503 Service Unavailable (db: fail)"},
		{Probe{Path: "/missing"}, Failed, "HTTP 404 Not Found; check `path`"},
		{Probe{Path: "/secure"}, Failed, "X-Forwarded-Proto"},
		{Probe{Path: "/secure", Status: []StatusRange{{300, 399}}}, Passed, ""},
		{Probe{Path: "/picky?a=%2F"}, Failed, "set `host`"},
		{Probe{Path: "/picky?a=%2F", Host: "api.test", Headers: map[string]string{"x-key": "k"}}, Passed, ""},
		{Probe{Path: "/picky?a=%2F", Headers: map[string]string{"x-key": "k", "host": "api.test"}}, Passed, ""},
		{Probe{Path: "/endless"}, Passed, ""},
		{Probe{Path: "/big-head"}, Unreachable, "exceeded"},
		{Probe{Path: "/cut"}, Unreachable, "closed before a full answer"},
		{Probe{Path: "/ok", TLS: &tls.Config{}}, Unreachable, "not TLS"},
	} {
		c.probe.Kind = HTTP
		expect(t, patient(c.probe), targetOf(server.Listener), c.outcome, c.says)
	}
	expect(t, Probe{Kind: HTTP, Path: "/hang", Timeout: 50 * time.Millisecond}, targetOf(server.Listener), TimedOut, "within 50ms")
}

func TestSeparateHealthPort(t *testing.T) {
	health, main := httptest.NewServer(application()), httptest.NewServer(http.NotFoundHandler())
	defer health.Close()
	defer main.Close()
	port := uint16(health.Listener.Addr().(*net.TCPAddr).Port)
	expect(t, patient(Probe{Kind: HTTP, Path: "/ok", Port: port}), targetOf(main.Listener), Passed, "")
}

func TestTCPProbeAndUnixSockets(t *testing.T) {
	dir, err := os.MkdirTemp("", "hlb") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for _, c := range []struct{ network, address, host, gone string }{
		{"tcp", "127.0.0.1:0", "127.0.0.1:", "connection refused"},
		{"unix", filepath.Join(dir, "s"), "localhost", "does not exist"},
	} {
		l, err := net.Listen(c.network, c.address)
		if err != nil {
			t.Fatal(err)
		}
		server := &httptest.Server{Listener: l, Config: &http.Server{Handler: application()}}
		server.Start()
		expect(t, patient(Probe{}), targetOf(l), Passed, "")
		expect(t, patient(Probe{Kind: HTTP, Path: "/host", Body: c.host}), targetOf(l), Passed, "")
		server.Close()
		expect(t, patient(Probe{}), targetOf(l), Unreachable, c.gone)
	}
}

func TestHTTPSNodeIsVerified(t *testing.T) {
	for proto, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		server := httptest.NewUnstartedServer(application())
		server.EnableHTTP2, server.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		target := targetOf(server.Listener)
		probe := patient(Probe{Kind: HTTP, Path: "/host", Body: proto, HTTP2: http2, TLS: &tls.Config{}})
		expect(t, probe, target, Unreachable, "CA")
		probe.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
		if r := expect(t, probe, target, Passed, ""); !r.CertExpiry.Equal(server.Certificate().NotAfter) {
			t.Errorf("the certificate ends %s", r.CertExpiry)
		}
		target.ServerName = "other.test"
		expect(t, probe, target, Unreachable, "other.test")
	}
}

func TestGRPCProbe(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		answer, known := map[string]string{
			"\x00\x00\x00\x00\x02\x0a\x00":     "\x00\x00\x00\x00\x02\x08\x01",
			"\x00\x00\x00\x00\x06\x0a\x04sick": "\x00\x00\x00\x00\x02\x08\x02",
			"\x00\x00\x00\x00\x06\x0a\x04mute": "\x00\x00\x00\x00\x00",
			"\x00\x00\x00\x00\x06\x0a\x04junk": "\x00\x00\x00\x00\x09\x08",
		}[string(request)]
		if !known || r.URL.Path != "/grpc.health.v1.Health/Check" {
			w.Header().Set("Grpc-Status", "5")
			return
		}
		w.Header().Set("Trailer", "Grpc-Status")
		fmt.Fprint(w, answer)
		w.Header().Set("Grpc-Status", "0")
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	expect(t, patient(Probe{Kind: GRPC}), targetOf(server.Listener), Passed, "")
	for service, says := range map[string]string{"sick": "NOT_SERVING", "mute": "UNKNOWN", "junk": "malformed", "other": "set `service`"} {
		expect(t, patient(Probe{Kind: GRPC, Service: service}), targetOf(server.Listener), Failed, says)
	}
}

func TestOwnShortageIsNotTheNodesFault(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.EADDRNOTAVAIL} {
		dialing := &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)}
		for _, err := range []error{dialing, fmt.Errorf("resolving: %w", &net.DNSError{Err: dialing.Error()})} {
			if outcome, _, _ := classify(err); outcome != Skipped {
				t.Errorf("%v is %s", err, outcome)
			}
		}
	}
}

func FuzzServingStatus(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02\x08\x01"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if status, ok := servingStatus(frame); !ok && status != 0 {
			t.Errorf("an unreadable answer has status %d", status)
		}
	})
}
