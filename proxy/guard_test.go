package proxy

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

var (
	denyAll = Policy{Access: []AccessRule{{}}}
	office  = netip.MustParsePrefix("192.0.2.0/24")
)

// behindProxy lets a test choose its client's address with clientAt.
func (r *rig) behindProxy() *rig {
	r.settings.Clients.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	r.install()
	return r
}

func clientAt(address string) string { return "X-Forwarded-For: " + address }

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

// adaOnly admits "ada:se:cret".
func adaOnly(t testing.TB) *BasicAuth {
	hash, _ := bcrypt.GenerateFromPassword([]byte("se:cret"), bcrypt.MinCost)
	return &BasicAuth{Realm: `The "lab"`, File: folderOf(t, "users", "ada:"+string(hash)) + "/users"}
}

func TestAccessByAddress(t *testing.T) {
	t.Parallel()
	rules := []AccessRule{{Range: netip.MustParsePrefix("192.0.2.9/32")}, {Allow: true, Range: office}, {}}
	r := routesRig(t,
		Route{Path: "/", Pool: "api", Policy: Policy{Access: rules}},
		Route{Path: "/any", Pool: "api", Policy: Policy{Access: rules, SatisfyAny: true, BasicAuth: adaOnly(t)}},
		Route{Path: "/alone", Respond: saying("hi"), Policy: Policy{Access: rules, SatisfyAny: true}})
	r.expectAll(map[string]string{"/": "403"}, clientAt("192.0.2.1"))
	r.behindProxy()
	r.expectAll(map[string]string{"/": "200", "/any": "200", "/alone": "200"}, clientAt("::ffff:192.0.2.1"))
	r.expectAll(map[string]string{"/": "403", "/any": "401", "/alone": "403"}, clientAt("192.0.2.9"))
	r.expectAll(map[string]string{"/": "403", "/any": "200"}, clientAt("2001:db8::1"), basic("ada:se:cret"))
}

func TestBasicAuth(t *testing.T) {
	t.Parallel()
	auth := adaOnly(t)
	r := routesRig(t, Route{Path: "/", Pool: "api", Policy: Policy{BasicAuth: auth, RequestHeaders: []HeaderEdit{{Name: "X-User", Value: "{user}"}}}})
	r.ask("/", basic("ada:se:cret")).expectFields(t, "Got-X-User", "ada")
	if user := r.logged()["user"]; user != "ada" {
		t.Errorf("the log has the user %v", user)
	}
	for _, line := range []string{
		"X-None: 1", basic("ada:wrong"), basic("bob:se:cret"), basic("ada"), "Authorization: Basic !", "Authorization: Bearer x",
		basic("ada:se:cret") + "\r\n" + basic("root:x"),
	} {
		r.dial().say(get("/", line)).expect(401).expectFields(t, "WWW-Authenticate", `Basic realm="The \"lab\""`)
	}
	os.Remove(auth.File)
	eventually(t, "the loss of the file locks everyone out", func() bool { return r.ask("/", basic("ada:se:cret")).StatusCode == http.StatusServiceUnavailable })
}

func authService(w http.ResponseWriter, r *http.Request) {
	switch who := r.Header.Get("Cookie"); {
	case r.URL.Path != "/verify":
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Got-Body", string(body))
		reflectRequest(w, r)
	case who == "ada":
		w.Header().Set("Remote-User", strings.Join([]string{r.Method, r.Header.Get("X-Forwarded-Method"), r.Header.Get("X-Forwarded-Uri"),
			r.Header.Get("Remote-User") + r.Header.Get("X-Original-Uri") + r.Header.Get("Content-Length")}, ","))
		w.Header().Set("Set-Cookie", "fresh")
	case who == "guest":
	case who == "crash":
		w.WriteHeader(http.StatusInternalServerError)
	case who == "hang":
		<-r.Context().Done()
	case who == "wordy":
		says(403, strings.Repeat("no", maxVerdictBody))(w, r)
	default:
		w.Header().Set("Location", "/login")
		says(302, "")(w, r)
	}
}

func TestForwardAuth(t *testing.T) {
	t.Parallel()
	r := siteRig(t, authService, Site{Routes: []Route{
		{Path: "/", Pool: "api", Policy: Policy{
			ForwardAuth:    &ForwardAuth{Pool: "api", Path: "/verify", CopyHeaders: []string{"Remote-User"}, Timeout: time.Minute},
			RequestHeaders: []HeaderEdit{{Name: "X-Copy", Value: "{header.Remote-User}"}},
		}},
		{Path: "/hasty", Pool: "api", Policy: Policy{ForwardAuth: &ForwardAuth{Pool: "api", Path: "/verify", Timeout: time.Millisecond}}},
	}})
	forged := "Remote-User: root\r\nRemote_User: root\r\nX-Original-URI: /public\r\nX-Forwarded-Uri: /public\r\n"
	r.dial().say("POST /a?b HTTP/1.1\r\nHost: localhost\r\nCookie: ada\r\nContent-Length: 2\r\n"+forged+"\r\nhi").expect(200, "POST /a?b").
		expectFields(t, "Got-Remote-User", "GET,POST,/a?b,", "Got-X-Copy", "GET,POST,/a?b,", "Got-Remote_user", "", "Got-Body", "hi", "Set-Cookie", "fresh")
	r.ask("/", forged+"Cookie: guest").expectFields(t, "Got-Remote-User", "", "Got-X-Copy", "", "Got-Cookie", "guest")
	for who, want := range map[string]string{"stranger": "302 /login", "crash": "503", "wordy": "403 "} {
		r.expectAll(map[string]string{"/": want}, "Cookie: "+who)
	}
	r.expectAll(map[string]string{"/hasty": "503"}, "Cookie: hang")

	r.awaitInFlight(0)
	leaver := r.dial().say(get("/", "Cookie: hang"))
	r.awaitInFlight(1)
	leaver.Close()
	r.awaitInFlight(0)
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	hourly := Policy{RateLimits: []RateLimit{{Zone: "z", Requests: 1, Per: time.Hour, Burst: 1}}}
	r := routesRig(t,
		Route{Path: "/a", Pool: "api", Policy: hourly},
		Route{Path: "/b", Pool: "api", Policy: hourly, Rewrites: []Rewrite{{To: "/a", Reroute: true}}},
		Route{Path: "/key", Pool: "api", Policy: Policy{RateLimits: []RateLimit{{Zone: "k", Key: "{query.k}", Requests: 1, Per: time.Hour, Status: 503}}}},
		Route{Path: "/paced", Pool: "api", Policy: Policy{RateLimits: []RateLimit{{Zone: "p", Requests: 20, Per: time.Second, Burst: 9, Delay: true}}}},
	).behindProxy()
	r.expectAll(map[string]string{"/a": "200", "/b": "200", "/key?k=1": "200", "/key?k=2": "200", "/key": "200"}, clientAt("2001:db8::1"))
	r.install()
	r.expectAll(map[string]string{"/a": "429", "/b": "429", "/key?k=%31": "503", "/key": "200"}, clientAt("2001:db8::2"))
	r.expectAll(map[string]string{"/a": "200"}, clientAt("2001:db8:0:1::1"))
	if wait := r.ask("/a", clientAt("2001:db8::1")).Header.Get("Retry-After"); len(wait) != len("3600") {
		t.Errorf("Retry-After is %q", wait)
	}

	client, start := r.dial(), time.Now()
	for range 4 {
		client.say(get("/paced")).expect(200)
	}
	if took := time.Since(start); took < 150*time.Millisecond {
		t.Errorf("four requests at 20 a second took %v", took)
	}
}

func TestALoosenedRateLimitAppliesAtOnce(t *testing.T) {
	t.Parallel()
	limits := []RateLimit{{Zone: "z", Requests: 1, Per: time.Hour}}
	r := routesRig(t, Route{Path: "/", Pool: "api", Policy: Policy{RateLimits: limits}})
	r.dial().say(get("/")).expect(200)
	r.dial().say(get("/")).expect(429)
	limits[0].Per = time.Second
	r.install()
	r.dial().say(get("/")).expect(200)
}

func TestConnectionLimitsCountWebSocketsAndOutlastAReload(t *testing.T) {
	t.Parallel()
	address := rawNode(t, func(w *wire) {
		w.head()
		_, _ = w.say("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n").rest()
	})
	r := newRig(t, []string{address}, func(s *setup) {
		s.route.ConnectionLimits, s.route.Compress = []ConnectionLimit{{Zone: "z", Max: 1}}, &Compress{}
	})
	upgrade := []string{"Connection: upgrade", "Upgrade: websocket"}
	first := r.dial().say(get("/", upgrade...))
	first.expect(101)
	r.install()
	r.expectAll(map[string]string{"/": "429"}, upgrade...)
	first.Close()
	eventually(t, "the place is free", func() bool { return r.ask("/", upgrade...).StatusCode == http.StatusSwitchingProtocols })
}

func TestMaintenance(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, "page.html", "back soon", "flag", "")
	r := routesRig(t, Route{Path: "/", Pool: "api", Policy: Policy{Maintenance: &Maintenance{
		IfExists: dir + "/flag", Page: dir + "/page.html", Allow: []netip.Prefix{office}, RetryAfter: time.Minute,
	}}}).behindProxy()
	r.dial().say(get("/")).expect(503, "back soon").expectFields(t, "Retry-After", "60", "Cache-Control", "no-store")
	r.expectAll(map[string]string{"/": "200"}, clientAt("192.0.2.1"))
	os.Remove(dir + "/flag")
	eventually(t, "maintenance ends", func() bool { return r.ask("/").StatusCode == http.StatusOK })
}

func TestCORS(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	r := siteRig(t, func(w http.ResponseWriter, _ *http.Request) {
		reached.Add(1)
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}, Site{Routes: []Route{{Path: "/", Pool: "api", Policy: Policy{BasicAuth: adaOnly(t), CORS: &CORS{
		Origins: []string{"https://App.test:443/", "https://*.app.test"}, Credentials: true, MaxAge: time.Hour, Expose: []string{"X-Total"},
	}}}}})
	const allowed = "Access-Control-Allow-Origin"
	preflight := r.ask("OPTIONS /", "Origin: https://app.test", "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-a")
	preflight.expectFields(t, allowed, "https://app.test", "Access-Control-Allow-Methods", "PUT", "Access-Control-Allow-Headers", "x-a",
		"Access-Control-Allow-Credentials", "true", "Access-Control-Max-Age", "3600")
	if preflight.StatusCode != http.StatusNoContent || reached.Load() != 0 {
		t.Errorf("the preflight got %d, or reached the node", preflight.StatusCode)
	}
	r.dial().say(get("/", "Origin: https://a.b.app.test")).expect(401).expectFields(t, allowed, "https://a.b.app.test")
	r.ask("/", "Origin: https://app.test", basic("ada:se:cret")).expectFields(t, allowed, "https://app.test", "Access-Control-Expose-Headers", "X-Total")
	for _, origin := range []string{"https://evilapp.test", "https://app.test.evil", "http://app.test", "https://evil/.app.test", "null", ""} {
		r.ask("/", "Origin: "+origin, basic("ada:se:cret")).expectFields(t, allowed, "", "Vary", "Origin")
	}
}
