package proxy

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hlb/hlb/internal/traffic"
)

// bulk is long enough to pile up in a socket, which is when it is siphoned.
var bulk = noise(8 << 20)

func bulkHead(status int) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n", status, len(bulk))
}

func TestBulkBodiesPassWholeAndAreCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{rawNode(t, func(w *wire) {
		for w.head() != "" {
			w.say(bulkHead(200) + w.take(len(bulk)))
		}
	})})
	client := r.dial()
	post := fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", len(bulk), bulk)
	go client.say(strings.Repeat(post, 3)) // A siphon must stop where the next request begins.
	for range 3 {
		client.expect(200, bulk)
		if line := r.logged(); line["bytes_in"] != float64(len(bulk)) || line["bytes_out"] != float64(len(bulk)) {
			t.Errorf("logged %v", line)
		}
	}
}

func TestBytesBeyondABulkAnswerReachNobody(t *testing.T) {
	t.Parallel()
	client := newRig(t, []string{rawNode(t, func(w *wire) {
		for w.head() != "" {
			w.say(bulkHead(200) + bulk + "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")
		}
	})}).dial().say(strings.Repeat(get("/"), 6))
	for range 6 {
		client.expect(200, bulk)
	}
}

func TestABulkAnswerThatIsCutNeverLooksComplete(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{rawNode(t, func(w *wire) {
		w.head()
		w.say(bulkHead(200) + bulk[:len(bulk)-1])
	})})
	if g := r.dial().say(get("/")).answer(); g.err == nil || g.body != bulk[:len(bulk)-1] {
		t.Errorf("%d bytes came, and then %v", len(g.body), g.err)
	}
}

func TestADownloadThatIsCutAtShutdownIsLoggedAsSuch(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{rawNode(t, func(w *wire) {
		w.head()
		w.say(bulkHead(200) + bulk)
	})})
	r.dial().say(get("/")).head()
	r.server.Cut()
	if line := r.logged(); line["reason"] != traffic.DrainCut.String() {
		t.Errorf("logged %v", line)
	}
}

func TestABulkAnswerIsStillCompressedOrReplaced(t *testing.T) {
	t.Parallel()
	sorry := ErrorPage{File: folderOf(t, "error.html", "sorry") + "/error.html", Statuses: []int{500}, Intercept: true}
	r := newRig(t, []string{rawNode(t, func(w *wire) {
		for head := w.head(); head != ""; head = w.head() {
			w.say(bulkHead(map[bool]int{true: 500, false: 200}[strings.Contains(head, "/broken")]) + bulk)
		}
	})}, func(s *setup) { s.route.Policy = Policy{Compress: &Compress{}, ErrorPages: []ErrorPage{sorry}} })
	client := r.dial()
	client.say(get("/broken")).expect(500, "sorry")
	g := client.say(get("/", "Accept-Encoding: gzip")).expect(200)
	g.Body = io.NopCloser(strings.NewReader(g.body))
	if decoded, err := io.ReadAll(decoder(t, g.Response)); string(decoded) != bulk {
		t.Errorf("it decodes to %d bytes (%v)", len(decoded), err)
	}
	client.say(get("/")).expect(200, bulk)
}
