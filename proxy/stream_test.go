package proxy

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/websocket"
	"github.com/hlb/hlb/pool"
)

// puppet is a node whose connections the test plays itself.
type puppet struct {
	t       *testing.T
	address string
	conns   chan *wire
}

func newPuppet(t *testing.T) *puppet {
	p := &puppet{t: t, conns: make(chan *wire, 100)}
	p.address = rawNode(t, func(w *wire) {
		p.conns <- w
		<-t.Context().Done()
	})
	return p
}

// called waits for a request on a new connection, and consumes its head.
func (p *puppet) called() *wire {
	p.t.Helper()
	w := receive(p.t, "a request at the node", p.conns)
	w.head()
	return w
}

func withTimeout(d time.Duration) func(*setup) { return func(s *setup) { s.route.Timeout = d } }

func (w *wire) hears(want string) {
	w.t.Helper()
	if text := w.take(len(want)); text != want {
		w.t.Fatalf("got %.200q, want %.200q", text, want)
	}
}

func (w *wire) isClosed() {
	w.t.Helper()
	if text, err := w.rest(); text != "" || err != nil {
		w.t.Fatalf("want a close, got %.200q, %v", text, err)
	}
}

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }

const eventHead = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n"

func TestEventsArriveAtOnceAndOutlastTheTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 400 * time.Millisecond
	for framing, frame := range map[string]func(string) string{"Transfer-Encoding: chunked\r\n": chunk, "": strings.Clone} {
		n := newPuppet(t)
		client := newRig(t, []string{n.address}, withTimeout(timeout), func(s *setup) { s.route.BufferResponses = true }).dial().say(get("/"))
		stream := n.called().say(eventHead + framing + "\r\n")
		wantLines(t, client.head(), "Transfer-Encoding: chunked")
		client.staysSilent(2 * timeout)
		for _, event := range []string{"data: 1\n\n", "data: 2\n\n"} {
			stream.say(frame(event))
			client.hears(chunk(event))
		}
	}
}

func TestASteadyTransferOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	const timeout, steps = 600 * time.Millisecond, 30
	n := newPuppet(t)
	client := newRig(t, []string{n.address}, withTimeout(timeout)).dial().say(chunkedPost)
	app := n.called()
	trickle := func(from, to *wire) {
		for range steps {
			from.staysSilent(3 * timeout / steps)
			from.say(chunk("x"))
			to.hears(chunk("x"))
		}
		from.say("0\r\n\r\n")
		to.hears("0\r\n\r\n")
	}
	trickle(client, app)
	app.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
	client.head()
	trickle(app, client)
}

func TestBothDirectionsFlowAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, r.Body)
	})})
	body := noise(12 << 20) // more than the kernel holds on the way
	overBoth(t, r, func(client *wire) {
		go client.say(post(body))
		client.expect(200, body)
	})
}

func TestAnUploadGoesOnAfterAnEarlyYes(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	client := newRig(t, []string{n.address}).dial().say(chunkedPost)
	app := n.called().say(answerOK)
	client.expect(200)
	client.say(chunk("late") + "0\r\n\r\n" + get("/"))
	app.hears(chunk("late") + "0\r\n\r\nGET /")
}

func TestAnEarlyNoReachesAClientThatIsStillSending(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	client := newRig(t, []string{n.address}).dial()
	sent := make(chan *wire)
	go func() { sent <- client.say(post(noise(16 << 20))) }()
	n.called().say("HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno")
	if g := receive(t, "the upload's end", sent).expect(413, "no"); !g.Close {
		t.Error("the connection is to stay open")
	}
}

func TestSilenceEndsARequest(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address, n.address}, withTimeout(300*time.Millisecond),
		func(s *setup) { s.clients.HeadTimeout = 300 * time.Millisecond })
	r.dial().say(post("x")).expect(504)
	n.called().hears("x")
	if len(n.conns) > 0 {
		t.Error("the write ran twice")
	}
	r.dial().say("GET / HTTP/1.1\r\nHo").expect(408)
	r.dial().say(strings.TrimSuffix(post("xy"), "y")).expect(408)
	r.dial().say(chunkedPost).expect(408)
	r.dial().isClosed()
	dial(t, r.tlsAddr).say("\x16\x03").isClosed()
}

func TestOnlyALongAndSlowBodyIsDripping(t *testing.T) {
	t.Parallel()
	if dripping(1, 29*time.Second, time.Second) || dripping(1, 59*time.Second, time.Minute) ||
		dripping(400_000, time.Hour, time.Minute) || !dripping(61, 61*time.Second, time.Minute) {
		t.Error("the floor on a body's rate is misplaced")
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	failed := make(chan error, 1)
	r := newRig(t, []string{node(t, func(w http.ResponseWriter, _ *http.Request) {
		_, err := io.CopyN(w, rand.NewChaCha8([32]byte{}), 1<<30)
		failed <- err
	})}, withTimeout(300*time.Millisecond))
	r.dial().say(get("/"))
	if err, line := receive(t, "the node's end", failed), r.logged(); err == nil || line["reason"] != "client_timeout" {
		t.Errorf("%v, logged %v", err, line)
	}
}

func TestAClientThatLeavesCancelsARead(t *testing.T) {
	t.Parallel()
	for _, leave := range []func(*wire){(*wire).reset, func(w *wire) { w.Close() }} {
		n := newPuppet(t)
		r := newRig(t, []string{n.address})
		client := r.dial().say(get("/"))
		app := n.called()
		leave(client)
		app.isClosed()
		if line := r.logged(); line["status"] != 499.0 {
			t.Errorf("logged %v", line)
		}
	}
}

func TestAWholeWriteRunsToItsAnswer(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address})
	client := r.dial().say(post("x"))
	app := n.called()
	app.hears("x")
	client.reset()
	app.staysSilent(4 * briefWait)
	r.awaitInFlight(1)
	app.say(answerOK)
	r.awaitInFlight(0)
}

func TestAHalfClosedClientGetsItsAnswer(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	client := newRig(t, []string{n.address}).dial().say(post(""))
	check(t, client.Conn.(*net.TCPConn).CloseWrite())
	app := n.called()
	app.staysSilent(halfCloseGrace + 3*briefWait)
	app.say(answerOK)
	client.expect(200, "ok")
}

func TestBufferingKeepsSlowClientsOffTheNode(t *testing.T) {
	t.Parallel()
	body := noise(16 << 20)
	r := newRig(t, []string{node(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, body)
	})}, func(s *setup) { s.route.BufferRequests, s.route.BufferResponses = true, true })
	client := r.dial().say(chunkedPost + chunk(noise(1<<20)))
	eventually(t, "the body is on disk", func() bool { return r.server.spooled.Load() > 0 })
	r.awaitInFlight(0)
	_, err := client.say("0\r\n\r\n").in.Peek(1)
	check(t, err)
	r.awaitInFlight(0)
	client.expect(200, body)

	eventually(t, "the disk is free", func() bool { return r.server.spooled.CompareAndSwap(0, spoolQuota) })
	defer r.server.spooled.Add(-spoolQuota)
	client.say(get("/")).expect(200, body)
	client.say(post(body)).expect(503)
}

func TestABufferedAnswerFlowsWhileItGrows(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, func(s *setup) { s.route.BufferResponses = true })
	begin := func() (client, app *wire) {
		client = r.dial().say(get("/"))
		app = n.called().say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
		wantLines(t, client.head(), "Transfer-Encoding: chunked")
		for _, piece := range []string{chunk("one"), chunk("two")} {
			app.say(piece)
			client.hears(piece)
		}
		return client, app
	}
	client, app := begin()
	app.Close()
	client.isClosed()
	if line := r.logged(); line["reason"] != "answer_cut" {
		t.Errorf("logged %v", line)
	}

	client, app = begin()
	client.reset()
	app.isClosed()
}

const (
	switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	textFrame = "\x81\x02hi"
)

func openWebSocket(client *wire, n *puppet) (app *wire) {
	client.say(get("/", "Connection: Upgrade", "Upgrade: websocket"))
	app = n.called().say(switching + textFrame)
	wantLines(n.t, client.head(), "Upgrade: websocket")
	client.hears(textFrame)
	return app
}

func TestWebSocketCarriesAnyBytesAndOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, withTimeout(300*time.Millisecond))
	overBoth(t, r, func(client *wire) {
		app := openWebSocket(client, n)
		client.staysSilent(500 * time.Millisecond)
		text := noise(1 << 20)
		go client.say(text)
		go app.say(text)
		app.hears(text)
		client.hears(text)
		r.awaitInFlight(1)
		client.Close()
		app.isClosed()
		app.Close()
		r.awaitInFlight(0)
	})
}

func (r *rig) drain(node string, timeout time.Duration) *pool.Drain {
	d, err := r.pool.Drain(node, pool.DrainOptions{Force: true, Timeout: timeout})
	if err != nil {
		r.t.Fatal(err)
	}
	return d
}

// removals are the ways in which a stream comes to be moved.
var removals = map[string]func(*rig){
	"drain": func(r *rig) { r.drain("n1", time.Minute) },
	"retire": func(r *rig) {
		r.closeListeners()
		go r.server.Retire(r.t.Context())
	},
}

func TestAMovedWebSocketGetsACloseBetweenMessages(t *testing.T) {
	t.Parallel()
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newPuppet(t)
			r := newRig(t, []string{n.address})
			quiet := r.dial()
			openWebSocket(quiet, n)
			busy := r.dialTLS()
			app := openWebSocket(busy, n).say("\x01\x02a")
			busy.hears("\x01\x02a")
			remove(r)
			quiet.hears(websocket.CloseRestart)
			busy.staysSilent(moveWindow + 500*time.Millisecond)
			app.say("b\x80\x01c" + textFrame)
			busy.hears("b\x80\x01c" + websocket.CloseRestart)
			busy.say("\x88\x80mask")
			app.hears("\x88\x80mask")
			app.Close()
			busy.isClosed()
			r.awaitInFlight(0)
		})
	}
}

func TestAWebSocketThatCannotBeMovedIsCutOnceItStalls(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, withTimeout(300*time.Millisecond))
	client := r.dial()
	openWebSocket(client, n).say(textFrame[:3])
	client.hears(textFrame[:3])
	removals["retire"](r)
	client.isClosed()
}

func TestAMovedEventStreamEndsBetweenEvents(t *testing.T) {
	t.Parallel()
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newPuppet(t)
			r := newRig(t, []string{n.address})
			quiet := r.dial().say(get("/"))
			n.called().say(eventHead + "\r\ndata: 1\n\n")
			busy := r.dial().say(get("/"))
			app := n.called().say(eventHead + "\r\ndata: 1\n")
			busy.head()
			busy.hears(chunk("data: 1\n"))
			result := r.dial().say(post(""))
			writer := n.called().say(eventHead + "\r\ndata: 1\n\n")
			remove(r)
			quiet.expect(200, "data: 1\n\n")
			busy.staysSilent(moveWindow + 500*time.Millisecond)
			app.say("data: 2\r\n\r\ndata: 3")
			busy.hears(chunk("data: 2\r\n\r\n") + "0\r\n\r\n")
			writer.say("data: 2\n\n").Close()
			result.expect(200, "data: 1\n\ndata: 2\n\n")
		})
	}
}

func FuzzEventStream(f *testing.F) {
	f.Add("data: 1\r\n\r\ndata: 2\n\n", uint8(3), uint8(10))
	f.Add("a\r\rb\n\r\n", uint8(0), uint8(3))
	f.Add("long line\n\r\n\r\nb", uint8(0), uint8(14))
	between := regexp.MustCompile(`(^|\n)\n$|^$`)
	atBoundary := func(text string) bool {
		return between.MatchString(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	}
	f.Fuzz(func(t *testing.T, text string, a, b uint8) {
		first, second := min(int(min(a, b)), len(text)), min(int(max(a, b)), len(text))
		e := eventStream{open: true}
		e.pass([]byte(text[:first]), false)
		e.pass([]byte(text[first:second]), false)
		if e.movable() != atBoundary(text[:second]) {
			t.Fatalf("after %q: movable is %v", text[:second], e.movable())
		}
		if end := second + len(e.pass([]byte(text[second:]), true)); end < len(text) && !atBoundary(text[:end]) {
			t.Fatalf("%q was ended after %q", text, text[:end])
		}
	})
}

func TestADrainClosesIdleConnectionsAndCutsAtItsDeadline(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address})
	stuck := r.dial().say(post(""))
	n.called()
	endless := r.dial().say(get("/"))
	n.called().say("HTTP/1.1 200 OK\r\n\r\nand so on")
	quick := r.dial().say(get("/"))
	idle := n.called().say(answerOK)
	quick.expect(200)

	d := r.drain("n1", 500*time.Millisecond)
	idle.isClosed()
	if report, err := d.Wait(t.Context()); err != nil || report.CutRequests != 2 {
		t.Errorf("%+v, %v", report, err)
	}
	stuck.expect(502)
	if g := endless.answer(); g.err == nil {
		t.Errorf("the cut answer %q looks whole", g.body)
	}
}

func TestRetireFailsNoRequest(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address, node(t, says(200, "ok"))})
	slow := r.dial().say(get("/"))
	app := n.called()
	r.drain("n1", time.Minute)
	idle, next := r.dial(), r.dial()
	idle.say(get("/")).expect(200)
	next.say(get("/")).expect(200)

	r.closeListeners()
	ctx, retired := context.WithCancel(t.Context())
	go func() {
		r.server.Retire(ctx)
		retired()
	}()
	eventually(t, "the server retires", r.server.retiring.Load)
	if !next.say(post("x")).expect(200).Close {
		t.Error("the client was not told to close")
	}
	idle.isClosed()
	app.say(answerOK)
	slow.expect(200, "ok")
	receive(t, "Retire to return", ctx.Done())
}

func TestCutEndsAndCountsWhatIsLeft(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address})
	r.dial()
	app := openWebSocket(r.dial(), n)
	r.dial().say(post(""))
	stuck := n.called()
	if cut := r.server.Cut(); cut != 2 {
		t.Errorf("cut %d", cut)
	}
	app.isClosed()
	stuck.isClosed()
}

func TestIdleClientsMakeRoomForNewOnes(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, func(s *setup) { s.maxClients = 3 })
	busy := r.dial().say(get("/"))
	app := n.called()
	idle, dripping := r.dial(), r.dial().say("GET / HT")
	r.dial().say("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n").expect(200)
	idle.isClosed()
	r.dial()
	r.dial()
	dripping.isClosed()
	app.say(answerOK)
	busy.expect(200)
}
