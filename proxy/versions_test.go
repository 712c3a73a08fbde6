package proxy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hlb/hlb/pool"
)

// TestEveryVersionBehavesAlike runs each behaviour over each pair of protocols.
func TestEveryVersionBehavesAlike(t *testing.T) {
	t.Parallel()
	for name, behaviour := range map[string]func(*testing.T, hops){
		"forwarding":                  forwardsAsItCame,
		"answers without content":     relaysAnswersWithoutContent,
		"bodies of every size":        carriesBodiesOfEverySize,
		"trailers and 1xx":            carriesTrailersAndInterims,
		"retry of an unsent write":    retriesAnUnsentWrite,
		"retry of a read":             retriesOnlyReads,
		"hold, then 503":              holdsAndThenRefuses,
		"drain":                       drainsWithoutLoss,
		"drain deadline":              cutsAtTheDrainDeadline,
		"event stream":                streamsAndMovesEvents,
		"both directions at once":     streamsBothWaysAtOnce,
		"answer cut short":            showsAnAnswerCutShort,
		"client leaves":               cancelsWhenTheClientLeaves,
		"stalled reader":              servesOthersBesideAStalledReader,
		"limits on bodies and heads":  limitsBodiesAndHeads,
		"limits on silence":           limitsSilence,
		"shutdown finishes a request": finishesARequestAtShutdown,
	} {
		for _, h := range allHops {
			t.Run(fmt.Sprint(name, "/", h.client, " to ", h.node), func(t *testing.T) {
				t.Parallel()
				behaviour(t, h)
			})
		}
	}
}

func only(handlers ...http.HandlerFunc) []http.HandlerFunc { return handlers }

// unsized hides a body's length from the client.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func flushed(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	http.NewResponseController(w).Flush()
}

// staysOpen answers with a text, if there is one, and then with nothing.
func staysOpen(contentType, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", contentType); text != "" {
			flushed(w, text)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}
}

// answersAfter reports a request's arrival, and answers it once released.
func answersAfter(arrived chan<- struct{}, release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		signal(arrived)
		select {
		case <-release:
			_, _ = io.WriteString(w, "released")
		case <-r.Context().Done():
		}
	}
}

func (v *versionRig) drainFirst(options pool.DrainOptions) *pool.Drain {
	v.t.Helper()
	options.Force = true
	d, err := v.pool.Drain("n1", options)
	if err != nil {
		v.t.Fatal(err)
	}
	return d
}

func forwardsAsItCame(t *testing.T, h hops) {
	cookie := strings.Repeat("c", 8<<10)
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Set-Cookie"], w.Header()["Content-Type"] = []string{"a=" + cookie, "b=" + cookie}, nil
		fmt.Fprintln(w, "<html>", r.ProtoMajor, r.Host, r.RequestURI, r.ContentLength, r.Header["Cookie"], r.Header["X-Twice"],
			r.Header["X-Forwarded-For"], r.Header["Via"], r.Header["Accept-Encoding"])
	}))
	request := v.request("GET", "/a%2Fb;c?d=e+f", nil, "Cookie", "a=1; b=2", "X-Twice", "1", "X-Twice", "2", "X-Forwarded-For", "192.0.2.1")
	request.Host = "a.test"
	major, via := map[string]int{"HTTP/1.1": 1, "h2": 2, "h2c": 2}, map[string]string{"HTTP/1.1": "1.1", "h2": "2", "h2c": "2", "h3": "3"}
	g := v.expect(request, 200, fmt.Sprintf("<html> %d a.test /a%%2Fb;c?d=e+f 0 [a=1; b=2] [1 2] [127.0.0.1] [%s hlb] []\n", major[h.node], via[h.client]))
	if cookies := g.Header["Set-Cookie"]; len(cookies) != 2 || cookies[1] != "b="+cookie || g.Header["Content-Type"] != nil {
		t.Errorf("got %.300v", g.Header)
	}
}

func relaysAnswersWithoutContent(t *testing.T, h hops) {
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			w.Header().Set("Content-Length", "1234")
			return
		}
		w.WriteHeader(map[string]int{"/200": 200, "/204": 204, "/304": 304}[r.URL.Path])
	}))
	if g := v.expect(v.request("HEAD", "/", nil), 200, ""); g.ContentLength != 1234 {
		t.Errorf("HEAD has the length %d", g.ContentLength)
	}
	for _, status := range []int{200, 204, 304} {
		v.expect(v.request("GET", fmt.Sprint("/", status), nil), status, "")
	}
}

func carriesBodiesOfEverySize(t *testing.T, h hops) {
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	for _, size := range []int{0, 1, 5000, spoolMemory, spoolMemory + 1, 1 << 20} {
		text := strings.Repeat("0123456789a", size/11+1)[:size]
		for _, body := range []io.Reader{strings.NewReader(text), unsized(text)} {
			if g := v.expect(v.request("POST", "/", body), 200); sha256.Sum256([]byte(g.body)) != sha256.Sum256([]byte(text)) {
				t.Errorf("%d bytes came back as %d, or changed", size, len(g.body))
			}
		}
	}
}

func carriesTrailersAndInterims(t *testing.T, h hops) {
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</a.css>")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Del("Link")
		_, _ = io.Copy(io.Discard, r.Body)
		flushed(w, "content")
		w.Header().Set(http.TrailerPrefix+"X-Seen", r.Trailer.Get("X-Sum"))
	}))
	var hint atomic.Value
	request := v.request("POST", "/", unsized("body"))
	request.Trailer = http.Header{"X-Sum": {"7"}}
	g := v.expect(request.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			hint.Store(fmt.Sprint(status, header["Link"]))
			return nil
		},
	})), 200, "content")
	if hint.Load() != "103 [</a.css>]" || g.Header["Link"] != nil || g.Trailer.Get("X-Seen") != "7" {
		t.Errorf("got the hint %v, the head %v and the trailer %v", hint.Load(), g.Header, g.Trailer)
	}
	if strings.HasPrefix(h.client, "h2") { // There a trailer can follow a declared length.
		sized := v.request("POST", "/", strings.NewReader("body"))
		sized.Trailer = request.Trailer
		if g := v.expect(sized, 200, "content"); g.Trailer.Get("X-Seen") != "7" {
			t.Errorf("after a declared length, got the trailer %v", g.Trailer)
		}
	}
}

func retriesAnUnsentWrite(t *testing.T, h hops) {
	var runs atomic.Int32
	v := h.start(t, only(nil, func(w http.ResponseWriter, r *http.Request) {
		runs.Add(1)
		_, _ = io.Copy(w, r.Body)
	}))
	v.expect(v.request("POST", "/", strings.NewReader("whole")), 200, "whole")
	v.expect(v.request("POST", "/", unsized("streamed")), 200, "streamed")
	if line := v.logged(); runs.Load() != 2 || line["attempts"] != 2.0 {
		t.Errorf("two writes ran %d times, and the first was logged as %v", runs.Load(), line)
	}
}

func retriesOnlyReads(t *testing.T, h hops) {
	breaks := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for status, first := range map[int]http.HandlerFunc{503: says(503, "busy"), 502: breaks} {
		v := h.start(t, only(first, says(200, "second")))
		v.expect(v.request("GET", "/", nil), 200, "second")
		v = h.start(t, only(first, says(200, "second")))
		v.expect(v.request("POST", "/", strings.NewReader("once")), status)
	}
}

func holdsAndThenRefuses(t *testing.T, h hops) {
	v := h.start(t, only(says(200, "back")), func(s *setup) { s.pool.Hold = time.Minute })
	v.drainFirst(pool.DrainOptions{})
	held := v.begin(v.request("POST", "/", strings.NewReader("held")))
	eventually(t, "the request is held", func() bool { return v.pool.Status().Held == 1 })
	if err := v.pool.Enable("n1"); err != nil {
		t.Fatal(err)
	}
	v.check(receive(t, "the held request", held), 200, "back")

	v = h.start(t, only(says(200, "out")), func(s *setup) { s.pool.Hold = 0 })
	v.drainFirst(pool.DrainOptions{})
	g := v.expect(v.request("GET", "/", nil), 503)
	if g.Header.Get("Retry-After") == "" || g.Header.Get("Cache-Control") != "no-store" || !strings.Contains(g.body, `"no_ready_node"`) {
		t.Errorf("got %v %s", g.Header, g.body)
	}
}

func drainsWithoutLoss(t *testing.T, h hops) {
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	v := h.start(t, only(answersAfter(arrived, release), says(200, "second")))
	slow := v.begin(v.request("POST", "/", nil))
	receive(t, "the request", arrived)
	d := v.drainFirst(pool.DrainOptions{})
	for range 3 {
		v.expect(v.request("GET", "/", nil), 200, "second")
	}
	close(release)
	v.check(receive(t, "the slow request", slow), 200, "released")
	if report, err := d.Wait(t.Context()); err != nil || report.CutRequests != 0 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func cutsAtTheDrainDeadline(t *testing.T, h hops) {
	v := h.start(t, only(staysOpen("text/plain", "begun")))
	body := v.open(v.request("GET", "/", nil))
	v.expectNext(body, "begun")
	v.drainFirst(pool.DrainOptions{Timeout: time.Millisecond})
	if _, err := io.ReadAll(body); err == nil {
		t.Error("the answer looks complete")
	}
	v.expectReason("drain_cut")
}

func streamsAndMovesEvents(t *testing.T, h hops) {
	v := h.start(t, only(staysOpen("text/event-stream", "data: 1\n\n")))
	body := v.open(v.request("GET", "/", nil))
	v.expectNext(body, "data: 1\n\n")
	v.drainFirst(pool.DrainOptions{})
	if rest, err := io.ReadAll(body); err != nil || len(rest) > 0 {
		t.Errorf("the stream ended with %q, %v", rest, err)
	}
}

func streamsBothWaysAtOnce(t *testing.T, h hops) {
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		flushed(w, "ready")
		for letter := make([]byte, 1); ; flushed(w, strings.ToUpper(string(letter))) {
			if _, err := io.ReadFull(r.Body, letter); err != nil {
				return
			}
		}
	}))
	up, sender := io.Pipe()
	defer sender.Close()
	down := v.open(v.request("POST", "/", up))
	v.expectNext(down, "ready")
	for _, letter := range []string{"a", "b", "c"} {
		_, _ = io.WriteString(sender, letter)
		v.expectNext(down, strings.ToUpper(letter))
	}
	sender.Close()
	if rest, err := io.ReadAll(down); err != nil || len(rest) > 0 {
		t.Errorf("the answer ended with %q, %v", rest, err)
	}
}

func showsAnAnswerCutShort(t *testing.T, h hops) {
	crash := make(chan struct{})
	v := h.start(t, only(func(w http.ResponseWriter, _ *http.Request) {
		flushed(w, "begun")
		<-crash
		panic(http.ErrAbortHandler)
	}))
	body := v.open(v.request("GET", "/", nil))
	close(crash)
	if _, err := io.ReadAll(body); err == nil {
		t.Error("the answer looks complete")
	}
	v.expectReason("answer_cut")
}

func cancelsWhenTheClientLeaves(t *testing.T, h hops) {
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	v := h.start(t, only(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(cancelled)
	}))
	ctx, leave := context.WithCancel(t.Context())
	v.begin(v.request("GET", "/", nil).WithContext(ctx))
	receive(t, "the request", arrived)
	leave()
	receive(t, "the node to hear of it", cancelled)
	v.expectReason("client_left")
}

func servesOthersBesideAStalledReader(t *testing.T, h hops) {
	var sent atomic.Int64
	v := h.start(t, only(func(w http.ResponseWriter, r *http.Request) {
		for piece := make([]byte, 64<<10); r.URL.Path == "/endless"; sent.Add(int64(len(piece))) {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}))
	v.open(v.request("GET", "/endless", nil))
	eventually(t, "the node is held back", func() bool {
		before := sent.Load()
		time.Sleep(50 * time.Millisecond)
		return before > 0 && sent.Load() == before
	})
	v.expect(v.request("POST", "/", strings.NewReader("other")), 200)
}

func limitsBodiesAndHeads(t *testing.T, h hops) {
	v := h.start(t, only(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }),
		func(s *setup) { s.route.BodyLimit = 10 })
	v.expect(v.request("POST", "/", strings.NewReader("0123456789")), 200)
	v.expect(v.request("POST", "/", strings.NewReader("0123456789a")), 413)
	v.expect(v.request("POST", "/", unsized("0123456789a")), 413)
	v.expect(v.request("GET", "/", nil, "X-Large", strings.Repeat("a", 60<<10)), 200)
	// An HTTP/2 or HTTP/3 client has been told the limit, and may not even try.
	if g := v.do(v.request("GET", "/", nil, "X-Large", strings.Repeat("a", 70<<10))); g.StatusCode != http.StatusRequestHeaderFieldsTooLarge && (g.err == nil || h.client == "HTTP/1.1") {
		t.Errorf("a large head got %d, %v", g.StatusCode, g.err)
	}
}

func limitsSilence(t *testing.T, h hops) {
	v := h.start(t, only(staysOpen("", "")), func(s *setup) { s.route.Timeout = 150 * time.Millisecond })
	v.expect(v.request("POST", "/", strings.NewReader("whole")), 504)
	silent, sender := io.Pipe()
	defer sender.Close()
	v.expect(v.request("POST", "/", silent), 408)
}

func finishesARequestAtShutdown(t *testing.T, h hops) {
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	v := h.start(t, only(answersAfter(arrived, release)))
	slow := v.begin(v.request("POST", "/", nil))
	receive(t, "the request", arrived)
	v.closeListeners()
	retired := make(chan struct{})
	go func() {
		defer close(retired)
		v.server.Retire(t.Context())
	}()
	eventually(t, "the server retires", v.server.retiring.Load)
	close(release)
	v.check(receive(t, "the slow request", slow), 200, "released")
	receive(t, "the client to be gone", retired)
	if v.stopQUIC != nil {
		v.stopQUIC()
	}
}
