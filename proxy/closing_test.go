package proxy

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

// narrow gives a socket a small window. Small segments keep the sender's buffer
// small too, as across a network.
func narrow(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 2048)
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 536)
	})
}

// Closing a socket with unread input resets it, and drops what is yet to be sent.
func TestInputAfterALastRequestDoesNotCostTheAnswer(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 300_000)
	for _, request := range []string{
		"POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length: 1\r\n\r\nx",
		get("/", "Connection: close"),
	} {
		arrived, proceed := make(chan struct{}, 1), make(chan struct{})
		r := newRig(t, []string{rawNode(t, func(w *wire) {
			w.head()
			signal(arrived)
			<-proceed
			w.say(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
			_, _ = w.rest()
		})})
		client := r.dial().say(request)
		receive(t, "the request", arrived)
		client.say("\r\n")
		close(proceed)
		if text, err := client.rest(); err != nil || !strings.HasSuffix(text, body) {
			t.Errorf("%.4s: %d bytes came, and then %v", request, len(text), err)
		}
	}
}

func TestASmallAnswerThatANarrowWindowHoldsBackSurvivesLateInput(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 12_000)
	r := newRig(t, []string{node(t, says(200, body))})
	conn, err := (&net.Dialer{Control: narrow}).Dial("tcp", r.addr)
	check(t, err)
	defer conn.Close()
	client := newWire(t, conn).say(get("/", "Connection: close"))
	r.logged()
	r.dial().say(get("/")).expect(200) // gives the first connection time to be closed
	client.say("\r\n").expect(200, body)
}

func TestLingeringOutlastsAClientThatPausesInAnAnswer(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 200_000)
	client := newRig(t, []string{node(t, says(200, body))}).dial().say("GET / HTTP/1.0\r\n\r\n")
	time.Sleep(lingerSilence + lingerSilence/4) // The wait is in the kernel, where no test clock reaches.
	if text, err := client.say("\r\n").rest(); err != nil || !strings.HasSuffix(text, body) {
		t.Errorf("%d bytes came, and then %v", len(text), err)
	}
}

func TestANodeThatTakesNoMoreOfACollectedRequestTimesOut(t *testing.T) {
	t.Parallel()
	deaf, err := (&net.ListenConfig{Control: narrow}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer deaf.Close()
	r := newRig(t, []string{deaf.Addr().String()}, func(s *setup) { s.route.Timeout = 200 * time.Millisecond })
	head := "POST / HTTP/1.1\r\nHost: h\r\nX-Pad: " + strings.Repeat("p", 30_000) + "\r\nContent-Length: 65000\r\n\r\n"
	r.dial().say(head + strings.Repeat("x", 65_000)).expect(504)
}
