package http2

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

const warning = "GOAWAY 2147483647 NO_ERROR"

func TestGoAwayLosesNoRequest(t *testing.T) {
	script(t, echo, func(p *peer) {
		p.post(1, "/")
		p.expect()
		p.conn.GoAway()
		p.get(3, "/") // sent before the client could know
		if frames := p.exchange(); len(frames) != 3 || frames[0] != warning || frames[2] != "HEADERS 3 :status=200 end" {
			t.Fatalf("got %q", frames)
		}
		_ = p.WritePing(true, goAwayPing)
		p.expect("GOAWAY 3 NO_ERROR")
		p.get(5, "/")
		p.expect("RST_STREAM 5 REFUSED_STREAM")
		time.Sleep(30 * time.Second)
		p.data(1, true, []byte("slow"))
		p.expect("HEADERS 1 :status=200", "DATA 1 4 end")
		if !p.wire.shut {
			t.Error("the client was not told of the end")
		}
		// It may still be taking the answer out of the kernel's buffer.
		time.Sleep(lingerSilence / 2)
		_ = p.WriteWindowUpdate(0, 4)
		p.expect()
		p.expectCloseAfter(lingerSilence)
	})
}

func TestIdleConnectionEndsDespitePings(t *testing.T) {
	script(t, echo, func(p *peer) {
		time.Sleep(testTimeouts.Idle - time.Second)
		p.get(1, "/")
		p.expect("HEADERS 1 :status=200 end")
		time.Sleep(testTimeouts.Idle - time.Second)
		_ = p.WritePing(false, [8]byte{})
		p.expect("PING ack")
		time.Sleep(time.Second)
		p.expect(warning, "PING")
		time.Sleep(goAwayGrace)
		p.expect("GOAWAY 1 NO_ERROR")
		p.expectCloseAfter(lingerSilence)
	})
}

func TestOpenStreamIsNotIdle(t *testing.T) {
	script(t, func(r *message.Request, s message.Stream) {
		s.SetTimeout(0)
		echo(r, s)
	}, func(p *peer) {
		p.post(1, "/")
		p.expect()
		time.Sleep(time.Hour)
		p.data(1, true, nil)
		p.expect("HEADERS 1 :status=200 end")
	})
}

func TestSlowHeadsEndTheConnection(t *testing.T) {
	scriptFromStart(t, echo, func(p *peer) {
		p.pending.WriteString(Preface)
		p.exchange()
		p.expectCloseAfter(testTimeouts.Head)
	})
	script(t, echo, func(p *peer) {
		p.get(1, "/")
		p.pending.Truncate(p.pending.Len() - 1)
		p.expect()
		p.expectCloseAfter(testTimeouts.Head)
	})
	script(t, echo, func(p *peer) {
		_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
		p.expect()
		time.Sleep(testTimeouts.Head - time.Second)
		_ = p.WriteContinuation(1, false, encode("x", "y"))
		p.expect()
		p.expectCloseAfter(time.Second)
	})
}

func TestClientThatDoesNotReadIsHeldBackAndClosed(t *testing.T) {
	var served atomic.Int32
	large := message.Header{message.TextField("x", string(pattern(8<<10)))}
	script(t, func(_ *message.Request, s message.Stream) {
		served.Add(1)
		_ = s.Head(&message.Response{Status: 200, Header: large})
		_ = s.End(nil)
	}, func(p *peer) {
		p.wire.block()
		for id := uint32(1); id < 1000; id += 2 {
			p.get(id, "/")
			p.expect()
		}
		if n := served.Load(); n > 2+maxBatch/(8<<10) {
			t.Errorf("%d answers were queued", n)
		}
		p.expectCloseAfter(sendTimeout)
	})
}

func TestStreamsAreBounded(t *testing.T) {
	var running atomic.Int32
	script(t, func(*message.Request, message.Stream) {
		running.Add(1)
		time.Sleep(time.Second)
	}, func(p *peer) {
		id := uint32(1)
		for range 2 {
			first := id
			for range MaxStreams {
				p.get(id, "/")
				id += 2
			}
			p.expect()
			p.get(id, "/")
			p.expectLast("REFUSED_STREAM")
			for ; first < id; first += 2 {
				_ = p.WriteRSTStream(first, http2.ErrCodeCancel)
			}
			id += 2
		}
		// The resets have freed the streams, but not their handlers.
		p.get(id, "/")
		p.expectLast("REFUSED_STREAM")
		if n := running.Load(); n != 2*MaxStreams {
			t.Errorf("%d handlers ran", n)
		}
	})
}

func TestFieldsOfAllStreamsAreBounded(t *testing.T) {
	large := []string{"a", strings.Repeat("a", 60<<10)}
	for name, send := range map[string]func(p *peer, id uint32){
		"heads":    func(p *peer, id uint32) { p.get(id, "/", large...) },
		"trailers": func(p *peer, id uint32) { p.post(id, "/"); p.headers(id, true, large) },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(*message.Request, message.Stream) { time.Sleep(time.Second) }, func(p *peer) {
				id := uint32(1)
				for range 2 {
					for range maxFieldBytes / (60 << 10) {
						send(p, id)
						id += 2
					}
					p.expect()
					send(p, id)
					id += 2
					if frames := p.exchange(); len(frames) != 1 || !strings.HasPrefix(frames[0], "RST_STREAM") {
						t.Fatalf("got %q", frames)
					}
					time.Sleep(time.Second)
					p.exchange()
				}
			})
		})
	}
}

func TestFloodsEndTheConnection(t *testing.T) {
	for name, send := range map[string]func(p *peer, id uint32){
		"resets":          func(p *peer, id uint32) { p.post(id, "/"); _ = p.WriteRSTStream(id, http2.ErrCodeCancel) },
		"provoked resets": func(p *peer, id uint32) { p.post(id, "/"); _ = p.WriteWindowUpdate(id, maxWindow) },
		"malformed heads": func(p *peer, id uint32) { p.get(id, "") },
		"pings":           func(p *peer, _ uint32) { _ = p.WritePing(false, [8]byte{}) },
		"settings":        func(p *peer, _ uint32) { _ = p.WriteSettings() },
		"priorities":      func(p *peer, id uint32) { _ = p.WritePriority(id, http2.PriorityParam{}) },
		"window updates":  func(p *peer, _ uint32) { _ = p.WriteWindowUpdate(0, 1) },
		"unknown frames":  func(p *peer, _ uint32) { _ = p.WriteRawFrame(0x77, 0, 0, nil) },
		"ignored blocks":  func(p *peer, _ uint32) { p.headers(1, false, nil) },
		"empty content":   func(p *peer, _ uint32) { p.data(1, false, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, echo, func(p *peer) {
				p.post(1, "/")
				for i := range uint32(2*allowanceBurst + 10) {
					send(p, 3+2*i)
				}
				p.expectLast("ENHANCE_YOUR_CALM")
				p.expectCloseAfter(lingerSilence)
			})
		})
	}
}

func TestEndlessBlocksEndTheConnection(t *testing.T) {
	for _, size := range []int{0, maxFrameSize} {
		script(t, echo, func(p *peer) {
			_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
			for range min(maxContinuations, maxBlock/(size+1)+1) + 1 {
				_ = p.WriteContinuation(1, false, make([]byte, size))
			}
			p.expect("GOAWAY 0 ENHANCE_YOUR_CALM")
		})
	}
}

func TestBusyOrSlowClientsAreNoFlood(t *testing.T) {
	script(t, echo, func(p *peer) {
		id := uint32(1)
		for range 3 * allowanceBurst {
			p.post(id, "/")
			_ = p.WriteRSTStream(id, http2.ErrCodeCancel)
			_ = p.WritePing(false, [8]byte{})
			p.get(id+2, "/")
			p.expectLast(":status=200 end")
			id += 4
		}
	})
	script(t, echo, func(p *peer) {
		for range 3 * allowanceBurst {
			_ = p.WritePing(false, [8]byte{})
			p.expect("PING ack")
			time.Sleep(time.Second / allowancePerSecond)
		}
	})
}
