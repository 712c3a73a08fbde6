package proxy

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/hlb/hlb/pool"
)

// frames is one end of an HTTP/2 connection.
type frames struct{ *http2.Framer }

// framedNode calls script for each request once it is whole.
func framedNode(t *testing.T, script func(f frames, request *http2.MetaHeadersFrame)) string {
	return rawNode(t, func(w *wire) {
		w.take(len(http2.ClientPreface))
		f := frames{http2.NewFramer(w, w.in)}
		f.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		_ = f.WriteSettings()
		requests := map[uint32]*http2.MetaHeadersFrame{}
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			header := frame.Header()
			if request, ok := frame.(*http2.MetaHeadersFrame); ok {
				requests[header.StreamID] = request
			}
			if header.StreamID != 0 && header.Flags.Has(http2.FlagDataEndStream) {
				script(f, requests[header.StreamID])
			}
		}
	})
}

// head sends a message without content.
func (f frames) head(id uint32, pairs ...string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := 0; i < len(pairs); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
}

func speaksHTTP2(s *setup) { s.upstream.HTTP2, s.pool.Hold = true, 0 }

const smallPost = "POST /?q HTTP/1.1\r\nHost: a.test\r\nZ: 1\r\nA: 2\r\nConnection: te\r\nTE: gzip, trailers\r\nContent-Length: 2\r\n\r\nab"

func TestHTTP2NodeGetsTheFieldsInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{framedNode(t, func(f frames, request *http2.MetaHeadersFrame) {
		var seen []string
		for _, field := range request.Fields {
			if !strings.HasPrefix(field.Name, "x-") {
				seen = append(seen, field.Name+"="+field.Value)
			}
		}
		f.head(request.StreamID, ":status", "200", "seen", " "+strings.Join(seen, " "))
	})}, speaksHTTP2)
	const want = ":method=POST :scheme=http :authority=a.test :path=/?q content-length=2 z=1 a=2 via=1.1 hlb te=trailers"
	if got := r.dial().say(smallPost).expect(200, "").Header.Get("Seen"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWriteIsSentAgainOnlyIfTheHTTP2NodeDidNotTakeIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first  func(f frames, id uint32)
		status int
		sent   int32
	}{
		"refused":        {func(f frames, id uint32) { _ = f.WriteRSTStream(id, http2.ErrCodeRefusedStream) }, 200, 2},
		"beyond GOAWAY":  {func(f frames, _ uint32) { _ = f.WriteGoAway(0, http2.ErrCodeNo, nil) }, 200, 2},
		"reset":          {func(f frames, id uint32) { _ = f.WriteRSTStream(id, http2.ErrCodeInternal) }, 502, 1},
		"protocol error": {func(f frames, _ uint32) { _ = f.WriteData(101, true, nil) }, 502, 1},
		"within GOAWAY": {func(f frames, id uint32) {
			_ = f.WriteGoAway(id, http2.ErrCodeNo, nil)
			f.head(id, ":status", "201")
		}, 201, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var sent atomic.Int32
			r := newRig(t, []string{framedNode(t, func(f frames, request *http2.MetaHeadersFrame) {
				if sent.Add(1) == 1 {
					c.first(f, request.StreamID)
				} else {
					f.head(request.StreamID, ":status", "200")
				}
			})}, speaksHTTP2)
			client := r.dial()
			if client.say(smallPost).expect(c.status); sent.Load() != c.sent {
				t.Errorf("it was sent %d times", sent.Load())
			}
			client.say(smallPost).expect(200)
		})
	}
}

func TestHTTP2NodeThatRefusesEverythingIsGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{framedNode(t, func(f frames, request *http2.MetaHeadersFrame) {
		_ = f.WriteRSTStream(request.StreamID, http2.ErrCodeRefusedStream)
	})}, speaksHTTP2)
	r.dial().say(smallPost).expect(503)
}

func TestNodeWithoutHTTP2IsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, ""))}, speaksHTTP2)
	r.dial().say(smallPost).expect(503)
	if r.serverLog.FilterMessageSnippet("does not take HTTP/2").Len() != 1 {
		t.Errorf("logged %v", r.serverLog.All())
	}
}

func TestHTTP2NodeThatTakesNoStreamsIsNotBlamedForItsProtocol(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{rawNode(t, func(w *wire) {
		_ = http2.NewFramer(w, nil).WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams})
		_, _ = w.rest()
	})}, speaksHTTP2)
	r.dial().say(smallPost).expect(503)
	if r.serverLog.FilterMessageSnippet("does not take HTTP/2").Len() != 0 {
		t.Errorf("logged %v", r.serverLog.All())
	}
}

func TestMalformedHTTP2AnswersGet502(t *testing.T) {
	t.Parallel()
	for name, pairs := range map[string][]string{
		"no status":          {"a", "b"},
		"status of letters":  {":status", "abc"},
		"change of protocol": {":status", "101"},
		"1xx that ends":      {":status", "103"},
		"request's field":    {":status", "200", ":path", "/"},
		"line break":         {":status", "200", "a", "b\r\nc: d"},
		"transfer coding":    {":status", "200", "transfer-encoding", "chunked"},
		"missing content":    {":status", "200", "content-length", "1"},
		"content first":      nil,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, []string{framedNode(t, func(f frames, request *http2.MetaHeadersFrame) {
				if pairs == nil {
					_ = f.WriteData(request.StreamID, true, nil)
				} else {
					f.head(request.StreamID, pairs...)
				}
			})}, speaksHTTP2)
			r.dial().say(smallPost).expect(502)
			if line := r.logged(); line["reason"] != "bad_answer" {
				t.Errorf("logged %v", line)
			}
		})
	}
}

func TestHTTP2AnswerBeforeTheUploadEndsIsRelayed(t *testing.T) {
	t.Parallel()
	v := hops{"h2", "h2c"}.start(t, only(says(413, "enough")))
	v.expect(v.request("POST", "/", bytes.NewReader(make([]byte, 4<<20))), 413, "enough")
}

func TestRequestsShareConnectionsToAnHTTP2Node(t *testing.T) {
	t.Parallel()
	const requests = 300 // net/http's server takes 250 on a connection
	var peers sync.Map
	var arrived sync.WaitGroup
	arrived.Add(requests)
	v := hops{"h2c", "h2c"}.start(t, only(func(_ http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, nil)
		arrived.Done()
		arrived.Wait()
	}))
	var results []<-chan got
	for range requests {
		results = append(results, v.begin(v.request("GET", "/", nil)))
	}
	for _, result := range results {
		v.check(receive(t, "an answer", result), 200)
	}
	count := 0
	for range peers.Range {
		count++
	}
	if count < 2 || count > 4 {
		t.Errorf("%d connections", count)
	}
}

func TestDrainClosesTheConnectionToAnHTTP2Node(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	r := newRig(t, []string{framedNode(t, func(f frames, request *http2.MetaHeadersFrame) {
		f.head(request.StreamID, ":status", "200")
		for _, err := f.ReadFrame(); err != io.EOF; _, err = f.ReadFrame() { //nolint:errorlint // The framer returns it bare.
			if err != nil {
				return
			}
		}
		close(closed)
	})}, speaksHTTP2)
	r.dial().say(get("/")).expect(200)
	if _, err := r.pool.Drain("n1", pool.DrainOptions{Force: true}); err != nil {
		t.Fatal(err)
	}
	receive(t, "the connection to close", closed)
}
