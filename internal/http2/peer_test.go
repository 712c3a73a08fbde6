package http2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/internal/workers"
)

var testTimeouts = message.Timeouts{Head: 10 * time.Second, Idle: time.Minute}

const sendTimeout = 30 * time.Second

// wire is a Transport in memory, on which synctest can advance the time.
type wire struct {
	arrivals chan []byte
	unread   []byte
	ended    bool
	cut      chan struct{}
	cutOnce  sync.Once

	mu   sync.Mutex
	sent bytes.Buffer
	// sends counts calls of Send, which wait while blocked is open.
	sends   int
	blocked chan struct{}
	shut    bool
}

func newWire() *wire { return &wire{arrivals: make(chan []byte, 1024), cut: make(chan struct{})} }

func (w *wire) Peek(patience time.Duration) ([]byte, error) {
	var expired <-chan time.Time
	if patience > 0 {
		expired = time.After(patience)
	}
	for len(w.unread) == 0 {
		if patience == sock.NoWait && len(w.arrivals) == 0 && !w.ended {
			return nil, os.ErrDeadlineExceeded
		}
		var open bool
		select {
		case w.unread, open = <-w.arrivals:
			if w.ended = !open; w.ended {
				return nil, io.EOF
			}
		case <-w.cut:
			w.ended = true
			return nil, net.ErrClosed
		case <-expired:
			return nil, os.ErrDeadlineExceeded
		}
	}
	return w.unread, nil
}

func (w *wire) Buffered() int { return len(w.unread) }
func (w *wire) Discard(n int) { w.unread = w.unread[n:] }
func (w *wire) Cut()          { w.cutOnce.Do(func() { close(w.cut) }) }

func (w *wire) Park(limit time.Duration, resume workers.Job) bool {
	go func() {
		_, _ = w.Peek(limit)
		resume.Run()
	}()
	return true
}

func (w *wire) Send(p []byte) error {
	w.mu.Lock()
	blocked := w.blocked
	w.mu.Unlock()
	if blocked != nil {
		select {
		case <-blocked:
		case <-w.cut:
			return net.ErrClosed
		case <-time.After(sendTimeout):
			return os.ErrDeadlineExceeded
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sends++
	w.sent.Write(p)
	return nil
}

func (w *wire) CloseWrite() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shut = true
	return nil
}

// block makes the client stop reading, until the result is called.
func (w *wire) block() (unblock func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	blocked := make(chan struct{})
	w.blocked = blocked
	return func() { close(blocked) }
}

// handlerFunc answers refusals with the status that the proxy would.
type handlerFunc func(*message.Request, message.Stream)

func (f handlerFunc) Serve(r *message.Request, s message.Stream) { f(r, s) }

func (handlerFunc) Refuse(_ *message.Request, s message.Stream, why error) {
	status := map[error]int{message.ErrMalformed: 400, message.ErrHeadTooLarge: 431, message.ErrConnect: 501}[why]
	_ = s.Head(&message.Response{Status: status})
	_ = s.End(nil)
}

func answer(s message.Stream, content []byte) error {
	return errors.Join(s.Head(&message.Response{Status: 200, Length: message.UnknownLength}), s.Write(content), s.End(nil))
}

func readAll(s message.Stream) (content []byte, err error) {
	for err == nil {
		var piece []byte
		piece, err = s.Next()
		content = append(content, piece...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return content, err
}

// echo answers with the request's content, once it has all of it.
func echo(_ *message.Request, s message.Stream) {
	if content, err := readAll(s); err == nil {
		_ = answer(s, content)
	}
}

// peer is a client that is scripted frame by frame.
type peer struct {
	*http2.Framer
	t       *testing.T
	wire    *wire
	conn    *Conn
	done    chan struct{}
	pending bytes.Buffer
	// content is what each stream's DATA frames have carried.
	content map[uint32][]byte
}

// script runs a test against a connection that is past its SETTINGS.
func script(t *testing.T, handler handlerFunc, test func(*peer)) {
	t.Helper()
	scriptFromStart(t, handler, func(p *peer) {
		p.pending.WriteString(Preface)
		_ = p.WriteSettings()
		p.expect("SETTINGS", "WINDOW_UPDATE 0 1073676289", "SETTINGS ack")
		test(p)
	})
}

func scriptFromStart(t *testing.T, handler handlerFunc, test func(*peer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &peer{t: t, wire: newWire(), done: make(chan struct{}), content: map[uint32][]byte{}}
		p.Framer = http2.NewFramer(&p.pending, &p.wire.sent)
		p.AllowIllegalWrites = true
		endpoint := NewEndpoint(zap.NewNop())
		endpoint.start = func(job workers.Job) { go job.Run() } // Shared workers would outlive the bubble.
		p.conn = endpoint.WithClient(p.wire, handler, testTimeouts)
		p.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
		go p.conn.Serve(func() { close(p.done) })
		defer func() {
			p.conn.Cut()
			<-p.done
		}()
		test(p)
	})
}

// encode makes a header block of names and values.
func encode(pairs ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := 0; i < len(pairs); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1], Sensitive: true})
	}
	return block.Bytes()
}

func head(method, path string, more ...string) []string {
	return append([]string{":method", method, ":scheme", "https", ":authority", "a.test", ":path", path}, more...)
}

func (p *peer) headers(id uint32, end bool, pairs []string) {
	var out output
	out.addBlock(id, encode(pairs...), end)
	p.pending.Write(*out.batch)
}

func (p *peer) get(id uint32, path string, more ...string) {
	p.headers(id, true, head("GET", path, more...))
}

func (p *peer) post(id uint32, path string, more ...string) {
	p.headers(id, false, head("POST", path, more...))
}

func (p *peer) data(id uint32, end bool, content []byte) {
	var out output
	out.addData(id, content, end)
	p.pending.Write(*out.batch)
}

// exchange sends what is pending, and describes the frames that come back
// before the server has to wait.
func (p *peer) exchange() (frames []string) {
	p.t.Helper()
	p.wire.arrivals <- bytes.Clone(p.pending.Bytes())
	p.pending.Reset()
	synctest.Wait()
	p.wire.mu.Lock()
	defer p.wire.mu.Unlock()
	for p.wire.sent.Len() > 0 {
		frame, err := p.ReadFrame()
		if err != nil {
			p.t.Fatalf("after %q: %v", frames, err)
		}
		frames = append(frames, p.describe(frame))
	}
	return frames
}

func (p *peer) describe(frame http2.Frame) string {
	id, end := frame.Header().StreamID, ""
	if frame.Header().Flags.Has(http2.FlagDataEndStream) {
		end = " end"
	}
	switch frame := frame.(type) {
	case *http2.MetaHeadersFrame:
		var fields strings.Builder
		for _, field := range frame.Fields {
			fmt.Fprintf(&fields, " %s=%s", field.Name, field.Value)
		}
		return fmt.Sprint("HEADERS ", id, fields.String(), end)
	case *http2.DataFrame:
		p.content[id] = append(p.content[id], frame.Data()...)
		return fmt.Sprint("DATA ", id, len(frame.Data()), end)
	case *http2.RSTStreamFrame:
		return fmt.Sprint("RST_STREAM ", id, frame.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprint("GOAWAY ", frame.LastStreamID, frame.ErrCode)
	case *http2.WindowUpdateFrame:
		return fmt.Sprint("WINDOW_UPDATE ", id, frame.Increment)
	default:
		return frame.Header().Type.String() + strings.Replace(end, "end", "ack", 1)
	}
}

func (p *peer) expect(want ...string) {
	p.t.Helper()
	if got := p.exchange(); strings.Join(got, "\n") != strings.Join(want, "\n") {
		p.t.Fatalf("got frames %q, want %q", got, want)
	}
}

// expectLast checks how the frames that come back end.
func (p *peer) expectLast(suffix string) {
	p.t.Helper()
	if got := p.exchange(); len(got) == 0 || !strings.HasSuffix(got[len(got)-1], suffix) {
		p.t.Fatalf("got %d frames that end with %q, want %q", len(got), got[max(0, len(got)-3):], suffix)
	}
}

func (p *peer) closed() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// expectCloseAfter checks that the connection ends neither sooner nor later.
func (p *peer) expectCloseAfter(d time.Duration) {
	p.t.Helper()
	time.Sleep(d - time.Millisecond)
	early := p.closed()
	time.Sleep(time.Millisecond)
	if early || !p.closed() {
		p.t.Fatalf("closed before %v: %v; closed then: %v", d, early, p.closed())
	}
}
