package admin

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/certtest"
)

func tokenIn(file string) (string, error) { return file + strings.Repeat("-", minTokenLength), nil }

var (
	adminToken, _ = tokenIn("admin.token")
	readToken, _  = tokenIn("read.token")
	beatToken, _  = tokenIn("beat.token")
	onLoopback    = TCPSettings{Listen: "127.0.0.1:0"}
)

// newTestGuard guards a handler that answers with the caller's name.
func newTestGuard(t *testing.T, s TCPSettings, log *zap.Logger) *Guard {
	t.Helper()
	g := NewGuard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Context().Value(callerKey{})) }), log)
	applyTCP(t, g, s)
	return g
}

func applyTCP(t *testing.T, g *Guard, s TCPSettings) {
	t.Helper()
	commit, err := g.Prepare(s, tokenIn)
	if err != nil {
		t.Fatal(err)
	}
	commit()
}

func linkToken(t *testing.T, g *Guard) string {
	t.Helper()
	link, err := g.Link("127.0.0.1:9900")
	if err != nil {
		t.Fatal(err)
	}
	token, found := strings.CutPrefix(link.URL, "http://127.0.0.1:9900/#token=")
	if !found {
		t.Fatalf("the link is %s", link.URL)
	}
	return token
}

func askGuard(g *Guard, call, token string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(call, " ")
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	g.ServeHTTP(w, r)
	return w
}

func TestEachTokenOpensItsOwnCalls(t *testing.T) {
	g := newTestGuard(t, onLoopback, zap.NewNop())
	tokens := []string{"", adminToken[1:], beatToken, readToken, linkToken(t, g), adminToken}
	for call, want := range map[string]string{
		"GET /":                             "200 200 200 200 200 200",
		"GET /assets/app.js":                "200 200 200 200 200 200",
		"GET /health/ready":                 "200 200 200 200 200 200",
		"GET /v1/access":                    "401 401 200 200 200 200",
		"GET /v1/status":                    "401 401 403 200 200 200",
		"GET /metrics":                      "401 401 403 200 200 200",
		"POST /v1/monitors/backup/beat":     "401 401 200 403 403 200",
		"POST /v1/pools/api/nodes/a/drain":  "401 401 403 403 200 200",
		"POST /v1/pools/api/nodes/a/enable": "401 401 403 403 200 200",
		"PUT /v1/pools/api/nodes/a":         "401 401 403 403 403 200",
		"DELETE /v1/pools/api/nodes/a":      "401 401 403 403 403 200",
		"POST /v1/upgrade":                  "401 401 403 403 403 200",
		"POST /v1/dashboard/link":           "401 401 403 403 403 200",
		"GET /health/live/../../v1/status":  "307 307 307 307 307 307",
		"GET /assets/..%2F..%2Fv1%2Fstatus": "404 404 404 404 404 404",
	} {
		var got []string
		for _, token := range tokens {
			got = append(got, fmt.Sprint(askGuard(g, call, token).Code))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s, want %s", call, got, want)
		}
	}
	if caller := askGuard(g, "GET /v1/status", readToken).Body.String(); caller != "read token from 192.0.2.1:1234" {
		t.Errorf("the caller is logged as %q", caller)
	}
}

func TestAnotherSitesPageIsRefusedEvenWithTheToken(t *testing.T) {
	g := newTestGuard(t, onLoopback, zap.NewNop())
	for header, want := range map[string]int{
		"Sec-Fetch-Site: cross-site": 403, "Sec-Fetch-Site: same-site": 403, "Sec-Fetch-Site: same-origin": 200,
		"Origin: http://example.com:8080": 403, "Origin: null": 403, "Origin: http://example.com": 200,
	} {
		if w := askGuard(g, "POST /v1/reload", adminToken, header); w.Code != want || w.Header().Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: got %d, want %d", header, w.Code, want)
		}
	}
}

func TestALinkEndsWithItsTimeOrWithTheAdminToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTestGuard(t, onLoopback, zap.NewNop())
		works := func(token string) bool { return askGuard(g, "GET /v1/status", token).Code == http.StatusOK }
		token := linkToken(t, g)
		time.Sleep(linkLifetime - time.Second)
		if !works(token) || works("9"+token) {
			t.Error("the link must work until its time, and only unchanged")
		}
		if time.Sleep(time.Second); works(token) {
			t.Error("the link outlives its time")
		}
		token = linkToken(t, g)
		applyTCP(t, g, TCPSettings{Listen: onLoopback.Listen, Tokens: Tokens{Admin: "new" + adminToken}})
		if works(token) || works(adminToken) || !works("new"+adminToken) || !works(readToken) {
			t.Error("a new admin token must end the old one and its links, and nothing else")
		}
		applyTCP(t, g, TCPSettings{})
		if _, err := g.Link(""); works(Tokens{}.linkToken(time.Now().Unix()+60)) || api.CodeOf(err) != api.Conflict {
			t.Errorf("with the listener off a link works, or the error is %v", err)
		}
	})
}

func TestRefusalsAreLoggedSparinglyAndWithoutSecrets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		g := newTestGuard(t, onLoopback, zap.New(core))
		for range 100 {
			askGuard(g, "GET /v1/status?token=s3cret", "s3cret")
		}
		if logs.Len() != 5 || strings.Contains(fmt.Sprint(logs.All()), "s3cret") {
			t.Errorf("logged %v", logs.All())
		}
	})
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	for s, want := range map[TCPSettings]string{
		{Listen: "[::1]:9900"}:                     "",
		{Listen: "LocalHost:9900"}:                 "",
		{Listen: ":9900"}:                          "add a tls block",
		{Listen: "0.0.0.0:9900"}:                   "add a tls block",
		{Listen: "192.0.2.1:9900"}:                 "add a tls block",
		{Listen: "9900"}:                           "not an address",
		{Listen: ":9900", CertFile: "/absent.pem"}: "both cert and key",
		{Listen: ":9900", CertFile: "/absent.pem", KeyFile: "/absent.key"}: "/absent.pem",
		{Listen: "[::1]:9900", Tokens: Tokens{Read: "short"}}:              "read_token must have 24",
		{Listen: "[::1]:9900", Tokens: Tokens{Beat: adminToken}}:           "beat_token must differ",
		{Listen: "[::1]:9900", Tokens: Tokens{Admin: adminToken + "\n"}}:   "line break",
	} {
		_, err := NewGuard(http.NotFoundHandler(), zap.NewNop()).Prepare(s, tokenIn)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: %v, want %q", s, err, want)
		}
	}
}

func TestAReloadTurnsTLSOnAndARenewalIsPickedUp(t *testing.T) {
	ca := certtest.NewCA(t.TempDir())
	leaf := ca.Issue()
	l, err := net.Listen("tcp", onLoopback.Listen)
	if err != nil {
		t.Fatal(err)
	}
	g := newTestGuard(t, onLoopback, zap.NewNop())
	server := &http.Server{Handler: g, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(g.Listener(l)) }()
	defer server.Close()
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool}}}
	works := func(scheme string) bool {
		req, _ := http.NewRequest(http.MethodHead, scheme+"://"+l.Addr().String()+"/v1/status", nil)
		req.Header.Set("Authorization", "Bearer "+readToken)
		resp, err := client.Do(req)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}
	if !works("http") {
		t.Fatal("cleartext on loopback is refused")
	}
	applyTCP(t, g, TCPSettings{Listen: onLoopback.Listen, CertFile: leaf.CertFile, KeyFile: leaf.KeyFile})
	if kept, fresh := works("http"), works("http"); kept || fresh || !works("https") {
		t.Error("TLS must replace cleartext, on a kept connection and on a new one")
	}
	if link, err := g.Link(l.Addr().String()); err != nil || !strings.HasPrefix(link.URL, "https://"+l.Addr().String()+"/#") {
		t.Errorf("link: %v, %v", link, err)
	}

	pair, renewed := g.keys.Load().certificate, ca.Issue("renewed.example")
	for i, move := range [][2]string{{renewed.CertFile, leaf.CertFile}, {renewed.KeyFile, leaf.KeyFile}} {
		moveErr := os.Rename(move[0], move[1])
		nameErr := pair.current(time.Now().Add(time.Duration(i+1) * time.Hour)).Leaf.VerifyHostname("renewed.example")
		if whole := i == 1; moveErr != nil || (nameErr == nil) != whole {
			t.Errorf("with %d of 2 files renewed: %v", i+1, errors.Join(moveErr, nameErr))
		}
	}
}
