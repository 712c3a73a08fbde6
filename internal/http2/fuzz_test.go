package http2

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

// FuzzConn checks that no input hangs the server or draws an invalid frame
// from it, and that a request it accepts is still one request in HTTP/1.1.
func FuzzConn(f *testing.F) {
	var seed peer
	seed.Framer = http2.NewFramer(&seed.pending, nil)
	seed.get(1, "/", "cookie", "a=1", "cookie", "b=2", "host", "a.test")
	f.Add(bytes.Clone(seed.pending.Bytes()), uint8(0))
	seed.post(3, "/up", "content-length", "3")
	_ = seed.WriteDataPadded(3, false, []byte("abc"), make([]byte, 2))
	_ = seed.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
	seed.headers(3, true, []string{"x", "y"})
	_ = seed.WriteWindowUpdate(3, 1)
	_ = seed.WriteHeaders(http2.HeadersFrameParam{StreamID: 5, PadLength: 1, Priority: http2.PriorityParam{Weight: 1}})
	_ = seed.WriteContinuation(5, true, encode(head("PUT", "/")...))
	_ = seed.WritePing(false, [8]byte{})
	_ = seed.WriteRSTStream(5, http2.ErrCodeCancel)
	f.Add(seed.pending.Bytes(), uint8(6))

	f.Fuzz(func(t *testing.T, input []byte, split uint8) {
		script(t, func(r *message.Request, s message.Stream) {
			if err := survivesHTTP1(r); err != nil {
				t.Error(err)
			}
			content, err := readAll(s)
			if n := int64(len(content)); r.Length >= 0 && (n > r.Length || err == nil && n < r.Length) {
				t.Errorf("%d bytes in a body of %d", n, r.Length)
			}
			_ = answer(s, content)
		}, func(p *peer) {
			for unsent := bytes.NewBuffer(input); unsent.Len() > 0; {
				p.pending.Write(unsent.Next(1 << (split % 16)))
				p.exchange()
			}
		})
	})
}

func survivesHTTP1(r *message.Request) error {
	if bytes.ContainsAny(r.Target, " \r\n") || r.Header.Get(message.TransferEncoding) != nil {
		return fmt.Errorf("accepted %q with %s", r.Target, show(r.Header))
	}
	text := fmt.Appendf(nil, "%s / HTTP/1.1\r\nX-Host: %s\r\n", r.Method, r.Host)
	for _, field := range r.Header {
		text = fmt.Appendf(text, "X-%s: %s\r\n", field.Name, field.Value)
	}
	parsed, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(append(text, "\r\n"...))))
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	fields := 0
	for _, values := range parsed.Header {
		fields += len(values)
	}
	if fields != 1+len(r.Header) {
		return fmt.Errorf("%q has %d fields", text, fields)
	}
	return nil
}
