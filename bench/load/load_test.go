package load

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// proxied puts the standard library's proxy before a backend, as a second
// opinion on what both ends send.
func proxied(t *testing.T, edit func(*http.Response) error) Target {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go Serve(t.Context(), l)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: l.Addr().String()})
	proxy.ModifyResponse = edit
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return Target{Addr: server.Listener.Addr().String()}
}

func TestClientsAndBackendAgreeThroughAProxy(t *testing.T) {
	t.Parallel()
	plain := proxied(t, nil)
	chunked := proxied(t, func(r *http.Response) error {
		r.Header.Del("Content-Length")
		return nil
	})
	for name, dial := range map[string]Dialer{
		"small":     HTTP1(plain, Request{Path: "/", Want: len(Small)}),
		"upload":    HTTP1(plain, Request{Path: "/", Body: Large, Want: len(Small)}),
		"close":     HTTP1(plain, Request{Path: "/listing", Close: true, Want: len(Listing)}),
		"chunked":   HTTP1(chunked, Request{Path: "/large", Want: len(Large)}),
		"websocket": WebSocket(plain),
	} {
		crowd, err := Gather(t.Context(), dial, 2)
		if err == nil {
			err = crowd[1].Call()
		}
		if crowd.Close(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOneBadAnswerVoidsTheRun(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*http.Response){
		"302":         func(r *http.Response) { r.StatusCode = http.StatusFound },
		"compression": func(r *http.Response) { r.Header.Set("Content-Encoding", "gzip") },
		"has 2 bytes": func(r *http.Response) {
			r.Header.Set("Content-Length", "2")
			r.Body = io.NopCloser(strings.NewReader("{}"))
		},
	} {
		var answers atomic.Int32
		target := proxied(t, func(r *http.Response) error {
			if answers.Add(1) == 10 {
				spoil(r)
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		crowd, err := Gather(ctx, HTTP1(target, Request{Path: "/", Want: len(Small)}), 4)
		if err == nil {
			_, err = crowd.Drive(ctx, 2, 1000, Window{Duration: time.Hour, Opened: func() {}, Closed: func() {}})
		}
		if crowd.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		cancel()
	}
}

func TestH2LoadReportIsChecked(t *testing.T) {
	t.Parallel()
	const good = `Application protocol: h2
Main benchmark duration is over for thread #0. Stopping all clients.
requests: 900 total, 1028 started, 900 done, 900 succeeded, 0 failed, 0 errored, 0 timeout
status codes: 900 2xx, 0 3xx, 0 4xx, 0 5xx
traffic: 97.66KB (100000) total, 8.79KB (9000) headers (space savings 90.00%), 87.89KB (90000) data
`
	if err := checkH2Load(good, 100, 128); err != nil {
		t.Error(err)
	}
	for from, to := range map[string]string{"h2": "http/1.1", "0 failed": "10 failed", "0 3xx": "10 3xx", "(90000)": "(900)"} {
		if checkH2Load(strings.Replace(good, from, to, 1), 100, 128) == nil {
			t.Errorf("a report with %q passed", to)
		}
	}
}
