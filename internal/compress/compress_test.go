package compress

import (
	"bytes"
	"compress/gzip"
	"io"
	"strconv"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
)

// recorder is a client that has received only what was flushed.
type recorder struct {
	message.Responder
	head           message.Response
	held, received []byte
}

func (r *recorder) Head(head *message.Response) error { r.head = *head; return nil }
func (r *recorder) Write(b []byte) error              { r.held = append(r.held, b...); return nil }
func (r *recorder) End(message.Header) error          { return r.Flush() }
func (r *recorder) Flush() error {
	r.received, r.held = append(r.received, r.held...), nil
	return nil
}

func header(pairs ...string) (h message.Header) {
	for i := 0; i < len(pairs); i += 2 {
		h = append(h, message.TextField(pairs[i], pairs[i+1]))
	}
	return h
}

func start(accept string, head message.Response) (*Responder, *recorder) {
	policy, _ := NewPolicy(nil, nil, 0, 0)
	r, client := new(Responder), new(recorder)
	r.Start(policy, &message.Request{Method: []byte("GET"), Header: header("Accept-Encoding", accept)}, client)
	_ = r.Head(&head)
	return r, client
}

func stream(pairs ...string) message.Response {
	return message.Response{Status: 200, Length: message.UnknownLength, Header: header(pairs...)}
}

func TestNegotiation(t *testing.T) {
	for accept, want := range map[string]string{
		"gzip, deflate, br, zstd": "zstd", "GZIP": "gzip", "zstd;q=0, gzip;q=0.5": "gzip", "gzip ; q=0.000": "",
		"*": "gzip", "gzip;q=0, *": "", "*;q=0": "", "identity": "", "": "",
	} {
		r, client := start(accept, stream("Content-Type", "text/html"))
		r.Release()
		if got := client.head.Header.Get(message.ContentEncoding); string(got) != want || client.head.Header.Named("Vary") == nil {
			t.Errorf("%q got %q, want %q and Vary", accept, got, want)
		}
	}
}

func TestWhatIsLeftAlone(t *testing.T) {
	text := header("Content-Type", "text/html")
	for name, head := range map[string]message.Response{
		"short":        {Status: 200, Length: DefaultMinLength - 1, Header: text},
		"partial":      {Status: 206, Length: 5000, Header: text},
		"not modified": {Status: 304, Length: 5000, Header: text},
		"untyped":      stream(),
		"image":        stream("Content-Type", "image/png"),
		"events":       stream("Content-Type", "Text/Event-Stream; charset=utf-8"),
		"grpc":         stream("Content-Type", "application/grpc+json"),
		"encoded":      stream("Content-Type", "text/html", "Content-Encoding", "br"),
		"no-transform": stream("Content-Type", "text/html", "Cache-Control", "public, no-transform"),
	} {
		if r, client := start("gzip", head); r.Encoding() || len(client.head.Header) != len(head.Header) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestFieldsDescribeTheEncodedContent(t *testing.T) {
	r, client := start("gzip", message.Response{Status: 200, Length: 5000, Header: header(
		"Content-Type", "application/problem+json", "Content-Length", "5000", "ETag", `"1"`,
		"Accept-Ranges", "bytes", "Vary", "Origin, accept-encoding")})
	r.Release()
	if h := client.head.Header; len(h) != 4 || string(h.Named("ETag")) != `W/"1"` || client.head.Length != message.UnknownLength {
		t.Errorf("got %q", h)
	}
}

func TestEncodersAreBounded(t *testing.T) {
	busyEncoders.Add(MaxEncoders)
	r, client := start("gzip", stream("Content-Type", "text/html"))
	if busyEncoders.Add(-MaxEncoders) != 0 || r.Encoding() || client.head.Header.Get(message.ContentEncoding) != nil {
		t.Error("an encoder was taken beyond the limit, or one leaked")
	}
}

func decode(coding string, encoded []byte) ([]byte, error) {
	if coding == "zstd" {
		r, _ := zstd.NewReader(bytes.NewReader(encoded), zstd.WithDecoderConcurrency(1))
		defer r.Close()
		return io.ReadAll(r)
	}
	r, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestEveryFlushDeliversAllThatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		coding := rapid.SampledFrom([]string{"gzip", "zstd"}).Draw(t, "coding")
		r, client := start(coding, stream("Content-Type", "application/x-ndjson"))
		var written []byte
		for _, piece := range rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 0, 5).Draw(t, "pieces") {
			written = append(written, piece...)
			_, _ = r.Write(piece), r.Flush()
			if got, _ := decode(coding, client.received); !bytes.Equal(got, written) {
				t.Fatalf("%d of %d bytes arrived", len(got), len(written))
			}
		}
		_ = r.End(nil)
		if got, err := decode(coding, client.received); err != nil || !bytes.Equal(got, written) {
			t.Fatalf("%d of %d bytes at the end: %v", len(got), len(written), err)
		}
	})
}

func TestZstdShrinksTextWithoutRepeats(t *testing.T) {
	var text []byte
	for i := range 2000 {
		text = append(strconv.AppendInt(text, int64(i), 10), '\n')
	}
	var encoded bytes.Buffer
	e := codecs["zstd"][DefaultLevel].spare.New().(encoder)
	e.Reset(&encoded)
	if _, err := e.Write(text); err != nil || e.Close() != nil || encoded.Len() > len(text)*2/3 {
		t.Errorf("%d bytes became %d (%v)", len(text), encoded.Len(), err)
	}
}
