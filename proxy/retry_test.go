package proxy

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/pool"
)

// crashing is a node that reads each request's head, counts it, and resets.
func crashing(t *testing.T, count *atomic.Int32) string {
	return rawNode(t, func(w *wire) {
		w.head()
		count.Add(1)
		w.reset()
	})
}

func TestARefusedWriteReachesAnotherNodeWhole(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10, 1 << 20} {
		r, body := newRig(t, []string{deadAddress, node(t, digests)}), noise(size)
		r.dial().say(post(body)).expect(200, digest(body))
		if line := r.logged(); line["attempts"] != 2.0 || line["node"] != "n2" {
			t.Errorf("logged %v", line)
		}
	}
}

func TestOnlyReadsAreRepeatedAfterACrashAndOnlyOnce(t *testing.T) {
	t.Parallel()
	var count atomic.Int32
	bad, good := crashing(t, &count), node(t, says(200, "ok"))
	for _, c := range []struct {
		nodes        []string
		request      string
		status, runs int
	}{
		{[]string{bad, good}, get("/"), 200, 1},
		{[]string{bad, good}, post("x"), 502, 1},
		{[]string{bad, good}, "DELETE / HTTP/1.1\r\nHost: h\r\n\r\n", 502, 1},
		{[]string{bad, bad, bad}, get("/"), 502, 2},
		{[]string{bad}, get("/"), 502, 2},
	} {
		newRig(t, c.nodes).dial().say(c.request).expect(c.status)
		if runs := count.Swap(0); int(runs) != c.runs {
			t.Errorf("%q ran %d times, want %d", c.request, runs, c.runs)
		}
	}
}

func TestNodesThatEachResetOnceStayInUse(t *testing.T) {
	t.Parallel()
	once := func() string {
		var crashed atomic.Bool
		return rawNode(t, func(w *wire) {
			if w.head(); crashed.CompareAndSwap(false, true) {
				w.reset()
			}
			w.say(answerOK)
		})
	}
	client := newRig(t, []string{once(), once()}, func(s *setup) { s.pool.Ejection = pool.Defaults("").Ejection }).dial()
	client.say(post("")).expect(502)
	client.say(post("")).expect(502)
	client.say(post("")).expect(200)
}

func TestErrorAnswers(t *testing.T) {
	t.Parallel()
	a, b, broken, good := node(t, says(503, "a")), node(t, says(503, "b")), node(t, says(500, "bug")), node(t, says(200, "ok"))
	newRig(t, []string{a, good}).dial().say(get("/")).expect(200, "ok")
	newRig(t, []string{a, good}).dial().say(post("x")).expect(503, "a")
	newRig(t, []string{broken, good}).dial().say(get("/")).expect(500, "bug")
	newRig(t, []string{a, b}).dial().say(get("/")).expect(503, "b")
	newRig(t, []string{a, good}, func(s *setup) { s.upstream.Retries = 0 }).dial().say(get("/")).expect(503, "a")
}

func TestRetriesHaveABudget(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	busy := node(t, func(w http.ResponseWriter, _ *http.Request) {
		runs.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	client := newRig(t, []string{busy, busy, busy}).dial()
	const requests = 500
	for range requests {
		client.say(get("/")).expect(503, "")
	}
	if retries := int(runs.Load()) - requests; retries < 100 || retries > 100+requests/retryCost {
		t.Errorf("%d retries", retries)
	}
}

func TestAReadLeavesANodeFoundUnresponsive(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address, n.address, node(t, says(200, "other"))})
	read := r.dial().say(get("/"))
	n.called()
	write := r.dial().say(post(""))
	app := n.called()
	r.drain("n1", time.Minute)
	r.drain("n2", time.Minute)
	eventually(t, "both wait", func() bool {
		r.server.mu.Lock()
		defer r.server.mu.Unlock()
		if len(r.server.waiting) < 2 {
			return false
		}
		for work := range r.server.waiting {
			work.(*exchange).attempts[0].Interrupt(drain.Abandon)
		}
		return true
	})
	read.expect(200, "other")
	app.say(answerOK)
	write.expect(200, "ok")
}

func TestRequestsAreHeldWhileTheOnlyNodeRestarts(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s")
	r := newRig(t, []string{"unix:" + path}, func(s *setup) { s.pool.Hold = patienceOfTests })
	client := r.dial().say(post("x"))
	eventually(t, "the request is held", func() bool { return r.pool.Status().Held == 1 })
	l, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() { _ = http.Serve(l, http.HandlerFunc(digests)) }()
	client.expect(200, digest("x"))
}

func TestAHeldRequestGoesOnOrLeaves(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, "ok"))}, func(s *setup) { s.pool.Hold = time.Minute })
	r.drain("n1", 0)
	staying, leaving := r.dial().say(get("/")), r.dial().say(post("x"))
	eventually(t, "both are held", func() bool { return r.pool.Status().Held == 2 })
	leaving.Close()
	eventually(t, "one is held", func() bool { return r.pool.Status().Held == 1 })
	check(t, r.pool.Enable("n1"))
	staying.expect(200, "ok")
}

func TestTheControlled503(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{deadAddress}, func(s *setup) { s.pool.Hold = 50 * time.Millisecond })
	client := r.dial()
	check := func(accept, contentType, reason string) {
		t.Helper()
		g := client.say(get("/", "Accept: "+accept)).expect(503)
		h, all := g.Header, fmt.Sprint(g.Header)+g.body
		if h.Get("Retry-After") == "" || h.Get("Cache-Control") != "no-store" || !strings.HasPrefix(h.Get("Content-Type"), contentType) ||
			!strings.Contains(h.Get("Proxy-Status"), reason) || !strings.Contains(g.body, h.Get("X-Request-Id")) ||
			strings.Contains(all, "n1") || strings.Contains(all, "127.0.0.1") {
			t.Errorf("got %s", all)
		}
	}
	check("*/*", "application/problem+json", "connect_failed")
	r.drain("n1", 0)
	check("application/json", "application/problem+json", "no_ready_node")
	check("text/html,*/*", "text/html", "no_ready_node")
}

func TestAFullQueueSheds(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, func(s *setup) { s.pool.MaxRequests, s.pool.QueueSize, s.pool.QueueTimeout = 1, 1, time.Minute })
	first := r.dial().say(get("/"))
	app := n.called()
	second := r.dial().say(get("/"))
	eventually(t, "one is queued", func() bool { return r.pool.Status().Queued == 1 })
	r.dial().say(get("/")).expect(503)
	app.say(answerOK).head()
	app.say(answerOK)
	first.expect(200)
	second.expect(200)
}

func TestAWriteIsNotTrustedToAClosedConnection(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	client := newRig(t, []string{n.address}).dial()
	for range 3 {
		client.say(post(""))
		app := n.called().say(answerOK)
		client.expect(200)
		app.Close()
	}
}

func TestOnlyACloseBeforeTheRequestProvesItUnsent(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux offers the proof")
	}
	for _, closedFirst := range []bool{true, false} {
		l := listen(t)
		conn, err := sock.Dial(t.Context(), "tcp", l.Addr().String(), patienceOfTests)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		accepted, _ := l.Accept()
		if closedFirst {
			accepted.Close()
		} else {
			go func() {
				newWire(t, accepted).head()
				accepted.Close()
			}()
		}
		trip := &http1Trip{conn: conn, idleSince: time.Now()}
		_ = trip.send(&message.Request{Method: []byte("POST"), Target: []byte("/")}, nil, true, time.Minute)
		if _, err := trip.head(patienceOfTests); (err == errStale) != closedFirst { //nolint:errorlint // It is never wrapped.
			t.Errorf("closed first %v: %v", closedFirst, err)
		}
	}
}

func TestIdleConnectionsAreRetiredBeforeTheNodeClosesThem(t *testing.T) {
	t.Parallel()
	u, now := &upstream{Upstream: Upstream{IdleTimeout: time.Minute}}, time.Now()
	var p transport
	for _, step := range []struct {
		change func()
		want   time.Duration
	}{
		{func() {}, time.Minute},
		{func() { p.announced = 5 * time.Second }, 4 * time.Second},
		{func() { p.closedAfter(2*time.Second, now) }, 1500 * time.Millisecond},
		{func() { p.closedAfter(3*time.Second, now) }, 1500 * time.Millisecond},
		{func() { now = now.Add(lessonLife + 1) }, 4 * time.Second},
		{func() { p.announced = 1 }, minIdleLimit},
	} {
		if step.change(); p.idleLimitLocked(u, now) != step.want {
			t.Fatalf("limit %v, want %v", p.idleLimitLocked(u, now), step.want)
		}
	}
}

func namedNodes(t *testing.T) []string {
	return []string{node(t, says(200, "n1")), node(t, says(200, "n2")), node(t, says(200, "n3"))}
}

func TestAStickyCookieHoldsUntilADrain(t *testing.T) {
	t.Parallel()
	r := newRig(t, namedNodes(t), func(s *setup) { s.upstream.StickyCookie = "node" })
	client := r.dialTLS()
	cookie := client.say(get("/", "Cookie: node=n3")).expect(200, "n1").Cookies()[0]
	if !cookie.Secure || !cookie.HttpOnly || strings.Contains(cookie.Value, "127.0") {
		t.Errorf("cookie %v", cookie)
	}
	request := get("/", "Cookie: a=b; node="+cookie.Value)
	for range 3 {
		r.install()
		if again := client.say(request).expect(200, "n1").Cookies(); len(again) > 0 {
			t.Errorf("set again: %v", again)
		}
	}
	r.drain("n1", 0)
	moved := client.say(request).expect(200)
	for range 3 {
		client.say(get("/", "Cookie: node="+moved.Cookies()[0].Value)).expect(200, moved.body)
	}
}

func TestHashingKeepsAKeyOnItsNode(t *testing.T) {
	t.Parallel()
	nodes := namedNodes(t)
	for key, request := range map[HashKey]func(key, other int) string{
		{HashHeader, "X-User"}: func(key, other int) string { return get(fmt.Sprint("/", other), fmt.Sprint("x-user: ", key)) },
		{HashCookie, "id"}:     func(key, other int) string { return get("/", fmt.Sprintf("Cookie: o=%d; id=%d", other, key)) },
		{HashPath, ""}:         func(key, other int) string { return get(fmt.Sprintf("/%d?%d", key, other)) },
		{HashClientIP, ""}:     func(key, _ int) string { return get("/", fmt.Sprint("X-Forwarded-For: 192.0.2.", key)) },
	} {
		client := newRig(t, nodes, func(s *setup) {
			s.pool.Balance, s.upstream.Hash, s.clients.TrustedProxies = pool.ConsistentHash, key, loopback
		}).dial()
		used := make(map[string]bool)
		for i := range 30 {
			first := client.say(request(i, 1)).expect(200).body
			client.say(request(i, 2)).expect(200, first)
			used[first] = true
		}
		if len(used) != len(nodes) {
			t.Errorf("%v used only %v", key, used)
		}
	}
}

func TestHTTPSNodesAreVerified(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	server := httptest.NewUnstartedServer(http.HandlerFunc(digests))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue().Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool}
	server.StartTLS()
	defer server.Close()
	with := func(config *tls.Config) *wire {
		return newRig(t, []string{server.Listener.Addr().String()}, func(s *setup) { s.upstream.TLS = config }).dial()
	}
	identity := []tls.Certificate{ca.Issue("hlb").Certificate}
	client := with(&tls.Config{RootCAs: ca.Pool, Certificates: identity})
	for _, body := range []string{"", "small", noise(1 << 20)} {
		client.say(post(body)).expect(200, digest(body))
	}
	with(&tls.Config{Certificates: identity}).say(get("/")).expect(502)
	with(&tls.Config{RootCAs: ca.Pool, Certificates: identity, ServerName: "other.test"}).say(get("/")).expect(502)
	with(&tls.Config{RootCAs: ca.Pool}).say(get("/")).expect(502)
}

func TestAPanicEndsOnlyItsExchange(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, "ok"))}, func(s *setup) {
		s.env.Challenge = func(_, _ string) (string, bool) { panic("a bug") }
	})
	r.panics = 1
	client := r.dial()
	client.say(get("/.well-known/acme-challenge/x")).expect(500)
	client.say(get("/")).expect(200, "ok")
}
