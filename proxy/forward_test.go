package proxy

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const answerOK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func post(body string, lines ...string) string {
	return "POST" + strings.TrimPrefix(get("/", append(lines, fmt.Sprint("Content-Length: ", len(body)))...), "GET") + body
}

// recorder is a node that answers ok to each request, and passes on its head.
func recorder(t *testing.T) (address string, heads <-chan string) {
	seen := make(chan string, 10)
	return rawNode(t, func(w *wire) {
		for head := w.head(); head != ""; head = w.head() {
			seen <- head
			w.say(answerOK)
		}
	}), seen
}

// digests is a handler that answers with a digest of the request's body.
func digests(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		_, _ = io.WriteString(w, digest(string(body))+r.Trailer.Get("Sum"))
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func noise(size int) string {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	return string(text)
}

// overBoth runs a test over cleartext and over TLS.
func overBoth(t *testing.T, r *rig, test func(*wire)) {
	t.Helper()
	test(r.dial())
	test(r.dialTLS())
}

func TestTheNodeGetsTheRequestAsItCame(t *testing.T) {
	t.Parallel()
	address, heads := recorder(t)
	client := newRig(t, []string{address}).dial()
	const start = "PURGE //a%2Fb/../c;d=1+2?e=%2f&&f HTTP/1.1\r\nzz-last: 1\r\nhOst: Example.test:81\r\nAA: 2\r\nzz-last: 0\r\n"
	id := client.say(start+"Connection: X-Hop\r\nX-Hop: 1\r\nUpgrade: h2c\r\n"+
		"X-Forwarded-For: 192.0.2.1\r\nX_Forwarded_For: 192.0.2.1\r\nForwarded: for=x\r\nX-Real-Ip: x\r\nX-Forwarded-Port: 1\r\n\r\n").
		expect(200, "ok").Header.Get("X-Request-Id")
	want := start + "Via: 1.1 hlb\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Proto: http\r\n" +
		"X-Forwarded-Host: Example.test:81\r\nX-Real-IP: 127.0.0.1\r\nX-Request-Id: " + id + "\r\n\r\n"
	if head := <-heads; head != want || len(id) != 32 {
		t.Errorf("got  %q\nwant %q", head, want)
	}
}

func TestRequestIDs(t *testing.T) {
	t.Parallel()
	client := newRig(t, []string{node(t, says(200, ""))}).dial()
	for sent, want := range map[string]string{"mine-1": "^mine-1$", `a"b`: "^[0-9a-f]{32}$", strings.Repeat("x", 129): "^[0-9a-f]{32}$"} {
		if id := client.say(get("/", "X-Request-Id: "+sent)).expect(200).Header.Get("X-Request-Id"); !regexp.MustCompile(want).MatchString(id) {
			t.Errorf("%q became %q", sent, id)
		}
	}
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

func wantLines(t *testing.T, head string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(head, "\r\n"+line+"\r\n") {
			t.Errorf("no %q in %q", line, head)
		}
	}
}

func TestATrustedProxyNamesItsClient(t *testing.T) {
	t.Parallel()
	address, heads := recorder(t)
	r := newRig(t, []string{address}, func(s *setup) { s.clients.TrustedProxies = loopback })
	r.dial().say(get("/", "X-Forwarded-For: 192.0.2.1, 192.0.2.2", "X-Forwarded-For: 127.0.0.9",
		"X-Forwarded-Proto: https", "X-Forwarded-Host: outer", "X-Forwarded-Port: 443")).expect(200)
	wantLines(t, <-heads, "X-Forwarded-For: 192.0.2.1, 192.0.2.2, 127.0.0.9, 127.0.0.1", "X-Real-IP: 192.0.2.2",
		"X-Forwarded-Proto: https", "X-Forwarded-Host: outer", "X-Forwarded-Port: 443")
}

func TestProxyProtocolIsTakenFromListedPeersOnly(t *testing.T) {
	t.Parallel()
	const v1 = "PROXY TCP4 192.0.2.7 192.0.2.8 1000 80\r\n"
	const v2 = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x07\xc0\x00\x02\x08\x03\xe8\x00\x50"
	address, heads := recorder(t)
	r := newRig(t, []string{address}, func(s *setup) { s.clients.ProxyProtocol = loopback })
	for _, header := range []string{v1, v2} {
		r.dial().say(header + get("/")).expect(200)
		wantLines(t, <-heads, "X-Real-IP: 192.0.2.7")
		r.secure(dial(t, r.tlsAddr).say(header)).say(get("/")).expect(200)
		wantLines(t, <-heads, "X-Real-IP: 192.0.2.7", "X-Forwarded-Proto: https")
	}
	if text, _ := r.dial().say(get("/")).rest(); text != "" {
		t.Errorf("a listed peer without the header got %q", text)
	}
	newRig(t, []string{address}).dial().say(v1 + get("/")).expect(400)
}

func TestManyLargeCookiesAreRelayedLineByLine(t *testing.T) {
	t.Parallel()
	cookies := strings.Repeat("Set-Cookie: a="+strings.Repeat("x", 2048)+"\r\n", 8)
	r := newRig(t, []string{rawNode(t, func(w *wire) { _, _ = w.say("HTTP/1.1 204 Done\r\n" + cookies + "\r\n").rest() })})
	overBoth(t, r, func(client *wire) {
		if head := client.say(get("/")).head(); !strings.HasPrefix(head, "HTTP/1.1 204 Done\r\n"+cookies+"Date: ") {
			t.Errorf("got %.100q", head)
		}
		transportOf(r.pool.Node("n1")).CloseIdle()
	})
}

func TestBodiesOfEverySizePassWhole(t *testing.T) {
	t.Parallel()
	address := node(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.ContentLength >= 0 {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		}
		_, _ = w.Write(body)
	})
	for _, buffered := range []bool{false, true} {
		r := newRig(t, []string{address}, func(s *setup) { s.route.BufferRequests, s.route.BufferResponses = buffered, buffered })
		overBoth(t, r, func(client *wire) {
			for _, size := range []int{1, 16 << 10, 16<<10 + 1, spoolMemory, spoolMemory + 1, 1<<20 + 7} {
				body := noise(size)
				client.say(post(body)).expect(200, body)
				client.say(fmt.Sprintf("%s%x\r\n%s\r\n0\r\n\r\n", chunkedPost, size, body)).expect(200, body)
			}
		})
	}
}

const chunkedPost = "POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n"

func TestTrailersPassBothWays(t *testing.T) {
	t.Parallel()
	address := node(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Back")
		digests(w, r)
		w.Header().Set("Back", "2")
	})
	for _, buffered := range []bool{false, true} {
		r := newRig(t, []string{address}, func(s *setup) { s.route.BufferRequests, s.route.BufferResponses = buffered, buffered })
		if g := r.dial().say(chunkedPost+"1\r\nx\r\n0\r\nSum: 1\r\n\r\n").expect(200, digest("x")+"1"); g.Trailer.Get("Back") != "2" {
			t.Errorf("trailer %v", g.Trailer)
		}
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	t.Parallel()
	overBoth(t, newRig(t, []string{node(t, digests)}), func(client *wire) {
		client.say(post("a") + chunkedPost + "1\r\nb\r\n0\r\n\r\n" + post("c") + get("/", "Connection: close") + post("never"))
		for _, body := range []string{"a", "b", "c", ""} {
			client.expect(200, digest(body))
		}
		if text, err := client.rest(); text != "" || err != nil {
			t.Errorf("after the close: %q, %v", text, err)
		}
	})
}

func TestInterimAnswers(t *testing.T) {
	t.Parallel()
	client := newRig(t, []string{node(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusEarlyHints)
	})}).dial()
	for _, size := range []int{1, spoolMemory + 1} {
		request := post(noise(size), "Expect: 100-continue")
		client.say(request[:len(request)-size]).expect(100)
		client.say(request[len(request)-size:]).expect(103)
		client.expect(200)
	}
	client.say("GET / HTTP/1.0\r\n\r\n").expect(200)
}

func TestUnixSocketNode(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() { _ = http.Serve(l, says(200, "local")) }()
	newRig(t, []string{"unix:" + path}).dial().say(get("/")).expect(200, "local")
}

func TestACutAnswerNeverLooksComplete(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"Content-Length: 9\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"} {
		r := newRig(t, []string{rawNode(t, func(w *wire) {
			w.head()
			w.say("HTTP/1.1 200 OK\r\n" + start)
		})})
		for _, request := range []string{get("/"), "GET / HTTP/1.0\r\n\r\n"} {
			response, err := http.ReadResponse(r.dial().say(request).in, nil)
			if err == nil {
				_, err = io.ReadAll(response.Body)
				response.Body.Close()
			}
			if line := r.logged(); err == nil || line["reason"] != "answer_cut" {
				t.Errorf("%q to %q: %v, logged %v", start, request, err, line)
			}
		}
	}
}

func TestWhatIsNotAnAnswerBecomes502(t *testing.T) {
	t.Parallel()
	for _, script := range []func(*wire){
		func(w *wire) { w.say("SSH-2.0\r\n") },
		func(w *wire) {
			w.say("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
		},
		func(w *wire) { w.say("HTTP/1.1 200 OK\r\n" + strings.Repeat("Endless: header\r\n", 100_000)) },
		func(w *wire) { w.say(strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 1000)) },
	} {
		r := newRig(t, []string{rawNode(t, func(w *wire) { script(w); _, _ = w.rest() })})
		if status := r.dial().say(get("/")).expect(502).Header.Get("Proxy-Status"); !strings.Contains(status, "bad_answer") {
			t.Errorf("Proxy-Status: %s", status)
		}
	}
}

func TestALateBodyAfterHEADIsNotTheNextAnswer(t *testing.T) {
	t.Parallel()
	relayed, written := make(chan struct{}), make(chan struct{})
	client := newRig(t, []string{rawNode(t, func(w *wire) {
		if strings.HasPrefix(w.head(), "GET") {
			w.say(answerOK)
			return
		}
		w.say("HTTP/1.1 200 OK\r\nContent-Length: 43\r\n\r\n")
		<-relayed
		w.say("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstale")
		close(written)
		_, _ = w.rest()
	})}).dial()
	client.say("HEAD / HTTP/1.1\r\nHost: h\r\n\r\n").answer("HEAD")
	close(relayed)
	<-written
	client.say(get("/")).expect(200, "ok")
}

func TestBodyLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, digests)}, func(s *setup) { s.route.BodyLimit = 3 })
	client := r.dial()
	client.say(post("abc")).expect(200)
	client.say(post("abcd")).expect(413)
	r.dial().say(post(noise(4 << 20))).expect(413)
	r.dial().say(chunkedPost + "2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n").expect(413)
}

func TestRequestsForTheProxyItself(t *testing.T) {
	t.Parallel()
	address, heads := recorder(t)
	client := newRig(t, []string{address}).dial()
	client.say("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n").expect(200, "")
	client.say("OPTIONS / HTTP/1.1\r\nHost: h\r\nMax-Forwards: 0\r\n\r\n").expect(200, "")
	client.say("OPTIONS / HTTP/1.1\r\nHost: h\r\nMax-Forwards: 3\r\n\r\n").expect(200, "ok")
	wantLines(t, <-heads, "Max-Forwards: 2")
}

func TestAParkedConnectionIsServedAndExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, ""))}, func(s *setup) { s.clients.IdleTimeout = 1500 * time.Millisecond })
	parked := r.dialTLS()
	parked.say(get("/")).expect(200)
	parked.staysSilent(100 * time.Millisecond)
	parked.say(get("/")).expect(200)
	if text, err := parked.rest(); text != "" || err != nil {
		t.Errorf("at the idle timeout: %q, %v", text, err)
	}
}
