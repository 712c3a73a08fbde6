package stress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

const gibibyte = 1 << 30

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// slowPause, after each slowPiece, makes a peer far slower than loopback.
const (
	slowPiece = 256 << 10
	slowPause = time.Millisecond
)

// readSlowly consumes r, and returns how much that was.
func readSlowly(r io.Reader) (total int64, err error) {
	for err == nil {
		var n int64
		n, err = io.CopyN(io.Discard, r, slowPiece)
		total += n
		time.Sleep(slowPause)
	}
	if err == io.EOF { //nolint:errorlint // io.CopyN returns it bare.
		err = nil
	}
	return total, err
}

// serveOddly is a node that does what each path says, until ctx ends.
func serveOddly(ctx context.Context, l net.Listener) {
	mux := http.NewServeMux()
	endless := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros{}) }
	mux.HandleFunc("/endless", endless)
	mux.HandleFunc("/odd/endless", endless)
	mux.HandleFunc("/odd/download", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(gibibyte))
		_, _ = io.CopyN(w, zeros{}, gibibyte)
	})
	mux.HandleFunc("/odd/upload", func(w http.ResponseWriter, r *http.Request) {
		n, _ := readSlowly(r.Body)
		fmt.Fprint(w, n)
	})
	mux.HandleFunc("/odd/garbage", repeatRaw("", "\x00\xffnot HTTP\n"))
	mux.HandleFunc("/odd/headers", repeatRaw("HTTP/1.1 200 OK\r\n", "And: more\r\n"))
	mux.HandleFunc("/odd/line", repeatRaw("HTTP/1.1 200 OK\r\nLong: ", "aaaaaaaaaaaaaaaa"))
	server := &http.Server{Handler: mux}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(l)
}

// repeatRaw sends start, and then text until the peer has had enough.
func repeatRaw(start, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, out, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(caseLimit))
		for _, err = out.WriteString(start); err == nil; {
			_, err = out.WriteString(text)
		}
	}
}
