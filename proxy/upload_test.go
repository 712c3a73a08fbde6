package proxy

import (
	"errors"
	"io"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

// slowToWake is a trip that holds up whoever wakes it.
type slowToWake struct {
	trip
	woken, proceed chan struct{}
}

func (t slowToWake) wake() {
	close(t.woken)
	<-t.proceed
}

func TestAnUploadIsDoneOnlyOnceItHasLeftItsExchange(t *testing.T) {
	t.Parallel()
	slow := slowToWake{woken: make(chan struct{}), proceed: make(chan struct{})}
	defer close(slow.proceed)
	x, u := new(exchange), &upload{done: make(chan struct{})}
	x.client, x.signals.trip = &client{server: NewServer(zap.NewNop())}, slow
	go u.run(x, slow, func() ([]byte, error) { return nil, io.ErrUnexpectedEOF })
	receive(t, "the wake", slow.woken)
	if u.running() {
		t.Error("the exchange is woken with nothing to find")
	}
	select {
	case <-u.done:
		t.Error("the exchange could be recycled while the upload holds its lock")
	default:
	}
}

func TestDrippingChunkFramingMeetsTheFloorOnTheRate(t *testing.T) {
	t.Parallel()
	l := listen(t)
	sender := dial(t, l.Addr().String())
	accepted, err := l.Accept()
	check(t, err)
	conn, err := sock.Wrap(accepted)
	check(t, err)
	defer conn.Close()
	s := newHTTP1Stream(&connection{conn: conn})
	s.body.Reset(message.UnknownLength, true)
	x := new(exchange)
	x.stream, x.request, x.entry.Time = s, &message.Request{Length: message.UnknownLength}, time.Now()
	x.setLimits(&limits{timeout: patienceOfTests})

	sender.say("1;an-extension")
	if piece, err := x.nextPiece(); len(piece) > 0 || err != nil {
		t.Fatalf("got %q, %v", piece, err)
	}
	x.entry.Time = x.entry.Time.Add(-2 * minRateGrace)
	sender.say("-that-goes-on")
	if _, err := x.nextPiece(); !errors.Is(err, faultClientTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestAnOwnAnswerAnnouncesTheCloseThatAnUnreadBodyForces(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{deadAddress})
	const head = "OPTIONS * HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n"
	client := r.dial()
	if client.say(head + "x").expect(200).Close {
		t.Error("a body that came whole costs the connection")
	}
	if !client.say(head).expect(200).Close {
		t.Error("the client's next request would meet a close")
	}
}

func TestAStreamWhoseNodeStopsReadingEnds(t *testing.T) {
	t.Parallel()
	n := newPuppet(t)
	r := newRig(t, []string{n.address}, withTimeout(time.Second))
	client := r.dial().say(chunkedPost + chunk("x"))
	n.called().say(eventHead + "\r\n")
	wantLines(t, client.head(), "Transfer-Encoding: chunked")
	go client.say(chunk(noise(32 << 20)))
	if line := r.logged(); line["reason"] != "node_timeout" {
		t.Errorf("logged %v", line)
	}
}
