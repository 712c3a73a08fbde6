package http2

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/workers"
)

// scriptNode is script with the peer in the part of a node.
func scriptNode(t *testing.T, test func(*peer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &peer{t: t, wire: newWire(), done: make(chan struct{}), content: map[uint32][]byte{}}
		p.Framer = http2.NewFramer(&p.pending, &p.wire.sent)
		endpoint := NewEndpoint(zap.NewNop())
		endpoint.start = func(job workers.Job) { go job.Run() }
		p.conn = endpoint.WithNode(p.wire, false, testTimeouts)
		go p.conn.Serve(func() { close(p.done) })
		defer func() {
			p.conn.Cut()
			<-p.done
		}()
		synctest.Wait()
		p.wire.sent.Next(len(Preface))
		_ = p.WriteSettings()
		p.expect("SETTINGS", "WINDOW_UPDATE 0 1073676289", "SETTINGS ack")
		test(p)
	})
}

func write(length int64) *message.Request {
	return &message.Request{Method: []byte("POST"), Target: []byte("/"), Host: []byte("a.test"), Length: length}
}

func (p *peer) call(length int64) Call {
	p.t.Helper()
	call, started := p.conn.Start(write(length), false)
	if !started {
		p.t.Fatal("the call did not start")
	}
	return call
}

func TestCallThatMayYetLeaveIsNotUnprocessed(t *testing.T) {
	for name, lose := range map[string]func(*peer){
		"error of the node's": func(p *peer) { p.data(101, true, nil) },
		"closed connection":   func(p *peer) { p.conn.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			scriptNode(t, func(p *peer) {
				unblock := p.wire.block()
				defer p.call(0).Close()
				p.expect()
				waiting := p.call(0)
				defer waiting.Close()
				lose(p)
				p.expect()
				_, err := waiting.Response(time.Second)
				unblock()
				if sent := slices.Contains(p.exchange(), "HEADERS ack"); sent == errors.Is(err, ErrUnprocessed) {
					t.Errorf("sent: %v; got %v", sent, err)
				}
			})
		})
	}
}

func TestNodeGetsGoAwayOnlyAfterTheLastCall(t *testing.T) {
	scriptNode(t, func(p *peer) {
		func() {
			defer p.call(0).Close()
			p.expect("HEADERS ack")
			p.conn.GoAway()
			p.headers(1, true, []string{":status", "200"})
			p.expect()
		}()
		p.expect("GOAWAY 0 NO_ERROR")
	})
}

func TestBodyLeavesEvenAfterTheWholeAnswer(t *testing.T) {
	scriptNode(t, func(p *peer) {
		call := p.call(2)
		defer call.Close()
		_ = call.Flush()
		p.headers(1, true, []string{":status", "202"})
		p.expect("HEADERS")
		_ = errors.Join(call.Write([]byte("ab")), call.End(nil))
		p.expect("DATA 1 2 end")
	})
}

func TestBodyDoesNotQueueBehindAStalledUpload(t *testing.T) {
	scriptNode(t, func(p *peer) {
		stalled := p.call(message.UnknownLength)
		defer stalled.Close()
		_ = stalled.Write(pattern(defaultWindow))
		if call, started := p.conn.Start(write(1), false); started {
			call.Close()
			t.Error("it started on a connection without window")
		}
		p.call(0).Close()
		_ = p.WriteWindowUpdate(0, 1)
		p.exchange()
		p.call(1).Close()
	})
}
