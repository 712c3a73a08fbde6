package http2

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"github.com/hlb/hlb/internal/message"
)

func show(h message.Header) string {
	var text strings.Builder
	for _, field := range h {
		fmt.Fprintf(&text, "|%s: %s", field.Name, field.Value)
	}
	return text.String()
}

// describeRequest answers with what it was asked.
func describeRequest(r *message.Request, s message.Stream) {
	if content, err := readAll(s); err == nil {
		_ = answer(s, fmt.Appendf(nil, "%s %s %s %d%s %q%s", r.Method, r.Host, r.Target, r.Length, show(r.Header), content, show(s.Trailer())))
	}
}

func TestRequestsAsTheHandlerSeesThem(t *testing.T) {
	for want, send := range map[string]func(*peer){
		`GET a.test /a%2Fb;c?d+e 0|x-b: 1|x-a: |te: trailers ""`: func(p *peer) {
			p.get(1, "/a%2Fb;c?d+e", "x-b", "1", "x-a", "", "te", "trailers")
		},
		`GET a.test / 0|cookie: a=1; b=2; c=3|x: y ""`: func(p *peer) {
			p.get(1, "/", "cookie", "a=1", "x", "y", "cookie", "", "cookie", "b=2", "cookie", "c=3")
		},
		`OPTIONS b.test:8 * 0|host: b.test:8 ""`: func(p *peer) {
			p.headers(1, true, []string{":method", "OPTIONS", ":scheme", "http", ":path", "*", "host", "b.test:8"})
		},
		`POST a.test / 4|content-length: 4 "abcd"`: func(p *peer) {
			p.post(1, "/", "content-length", "4")
			_ = p.WriteDataPadded(1, false, []byte("ab"), make([]byte, 200))
			p.data(1, true, []byte("cd"))
		},
		`POST a.test / -1 "ab"|x-sum: 7`: func(p *peer) {
			p.post(1, "/")
			p.data(1, false, []byte("ab"))
			p.headers(1, true, []string{"x-sum", "7", "x-forwarded-for", "192.0.2.1", "content-length", "9"})
		},
	} {
		script(t, describeRequest, func(p *peer) {
			send(p)
			// One byte at a time, since the result must not depend on the split.
			for _, b := range p.pending.Next(p.pending.Len()) {
				p.wire.arrivals <- []byte{b}
			}
			p.expectLast("end")
			if got := string(p.content[1]); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestMalformedHeadsResetOnlyTheirStream(t *testing.T) {
	for name, pairs := range map[string][]string{
		"line break in a value":   head("GET", "/", "x", "a\r\nhost: b"),
		"NUL in a value":          head("GET", "/", "x", "a\x00"),
		"space around a value":    head("GET", "/", "x", " a"),
		"line break in a crumb":   head("GET", "/", "cookie", "a=1", "cookie", "b=\n"),
		"colon in a name":         head("GET", "/", "x:y", "a"),
		"space in a name":         head("GET", "/", "transfer-encoding ", "chunked"),
		"upper case in a name":    head("GET", "/", "X", "a"),
		"empty name":              head("GET", "/", "", "a"),
		"transfer coding":         head("GET", "/", "transfer-encoding", "chunked"),
		"connection":              head("GET", "/", "connection", "x"),
		"upgrade":                 head("GET", "/", "upgrade", "h2c"),
		"te":                      head("GET", "/", "te", "gzip"),
		"length without content":  head("GET", "/", "content-length", "1"),
		"signed length":           head("GET", "/", "content-length", "+0"),
		"two lengths":             head("GET", "/", "content-length", "0", "content-length", "0"),
		"another host":            head("GET", "/", "host", "b.test"),
		"two hosts":               head("GET", "/", "host", "a.test", "host", "a.test"),
		"space in the method":     head("GET /x HTTP/1.1", "/"),
		"space in the path":       head("GET", "/ HTTP/1.1"),
		"absolute path":           head("GET", "http://b.test/"),
		"empty path":              head("GET", ""),
		"asterisk for GET":        head("GET", "*"),
		"two paths":               head("GET", "/", ":path", "/"),
		"unknown pseudo-header":   head("GET", "/", ":protocol", "websocket"),
		"CONNECT with a path":     head("CONNECT", "/"),
		"late pseudo-header":      append([]string{"x", "y"}, head("GET", "/")...),
		"no method":               head("GET", "/")[2:],
		"no host":                 {":method", "GET", ":scheme", "https", ":path", "/"},
		"user in the authority":   {":method", "GET", ":scheme", "https", ":path", "/", ":authority", "u@a.test"},
		"path in the scheme":      {":method", "GET", ":scheme", "https://b.test/?", ":path", "/", ":authority", "a.test"},
		"path in the only host":   {":method", "GET", ":scheme", "https", ":path", "/", "host", "a.test/x"},
		"authority without hosts": {":method", "GET", ":scheme", "https", ":path", "/", ":authority", ":80"},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, echo, func(p *peer) {
				p.headers(1, true, pairs)
				p.expect("RST_STREAM 1 PROTOCOL_ERROR")
				p.get(3, "/")
				p.expect("HEADERS 3 :status=200 end")
			})
		})
	}
}

func TestContentMustMatchItsLength(t *testing.T) {
	for name, send := range map[string]func(*peer){
		"longer":            func(p *peer) { p.data(1, false, []byte("abcd")) },
		"shorter":           func(p *peer) { p.data(1, true, []byte("ab")) },
		"ended by trailers": func(p *peer) { p.headers(1, true, []string{"x", "y"}) },
		"pseudo-header in trailers": func(p *peer) {
			p.data(1, false, []byte("abc"))
			p.headers(1, true, []string{":path", "/"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, echo, func(p *peer) {
				p.post(1, "/", "content-length", "3")
				p.expect()
				send(p)
				p.expect("RST_STREAM 1 PROTOCOL_ERROR")
			})
		})
	}
}

func TestRefusalsAreAnswered(t *testing.T) {
	script(t, echo, func(p *peer) {
		p.get(1, "/", "x", strings.Repeat("a", message.MaxHead))
		p.expect("HEADERS 1 :status=431 end")
		p.get(3, "/", strings.Fields(strings.Repeat("x y ", message.MaxFields))...)
		p.expect("HEADERS 3 :status=431 end")
		p.headers(5, false, []string{":method", "CONNECT", ":authority", "a.test:443"})
		p.expect("HEADERS 5 :status=501 end", "RST_STREAM 5 NO_ERROR")
		p.get(7, "/", "x", strings.Repeat("a", message.MaxHead-200))
		p.expect("HEADERS 7 :status=200 end")
	})
}

func TestAnswerFrames(t *testing.T) {
	long := strings.Repeat("c", 3*maxFrameSize)
	script(t, func(_ *message.Request, s message.Stream) {
		_ = s.Interim(&message.Response{Status: 103, Length: 5, Header: message.Header{message.TextField("Link", "</a>")}})
		_ = s.Head(&message.Response{Status: 201, Length: 2, Header: message.Header{
			message.TextField("Connection", "close"),
			message.TextField("Content-Length", "9"),
			message.TextField("Set-Cookie", long),
			message.TextField("X-Mixed-Case", "Kept"),
		}})
		_ = s.Write([]byte("ok"))
		_ = s.End(message.Header{message.TextField("Grpc-Status", "0")})
	}, func(p *peer) {
		_ = p.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize})
		p.get(1, "/")
		p.expect("SETTINGS ack", "HEADERS 1 :status=103 link=</a>",
			"HEADERS 1 :status=201 content-length=2 set-cookie="+long+" x-mixed-case=Kept",
			"DATA 1 2", "HEADERS 1 grpc-status=0 end")
	})
}

func TestUnfinishedAnswersAreReset(t *testing.T) {
	script(t, func(r *message.Request, s message.Stream) {
		switch string(r.Target) {
		case "/panic":
			panic("on purpose")
		case "/abort":
			_ = s.Head(&message.Response{Status: 200})
			_ = s.Flush()
			s.Abort()
		case "/cut":
			go s.Cut()
			if _, err := s.Next(); err == nil || answer(s, nil) == nil {
				t.Error("a stream that was cut still works")
			}
		case "/":
			echo(r, s)
		}
	}, func(p *peer) {
		p.post(1, "/")
		p.get(3, "/panic")
		p.expect("RST_STREAM 3 INTERNAL_ERROR")
		p.get(5, "/abort")
		p.expect("HEADERS 5 :status=200", "RST_STREAM 5 INTERNAL_ERROR")
		p.get(7, "/nothing")
		p.expect("RST_STREAM 7 INTERNAL_ERROR")
		p.post(9, "/cut")
		p.expect("RST_STREAM 9 INTERNAL_ERROR")
		p.data(1, true, []byte("still"))
		p.expect("HEADERS 1 :status=200", "DATA 1 5 end")
	})
}

func TestEarlyAnswerIgnoresTheRestOfTheRequest(t *testing.T) {
	script(t, func(_ *message.Request, s message.Stream) { _ = answer(s, nil) }, func(p *peer) {
		p.post(1, "/")
		p.expect("HEADERS 1 :status=200 end", "RST_STREAM 1 NO_ERROR")
		p.data(1, false, []byte("on its way"))
		p.headers(1, true, []string{"x", "y"})
		p.get(3, "/")
		p.expect("HEADERS 3 :status=200 end")
	})
}

func TestBodyOutlastsTheAnswer(t *testing.T) {
	got := make(chan []byte, 1)
	script(t, func(_ *message.Request, s message.Stream) {
		_ = answer(s, nil)
		content, _ := readAll(s)
		got <- content
	}, func(p *peer) {
		p.post(1, "/")
		p.expect("HEADERS 1 :status=200 end")
		p.data(1, true, []byte("late"))
		p.expect()
	})
	if content := string(<-got); content != "late" {
		t.Errorf("got %q", content)
	}
}

type watcherFunc func()

func (f watcherFunc) ClientLeft(bool) { f() }

func TestWatcherLearnsOfTheClientLeaving(t *testing.T) {
	for name, leave := range map[string]func(*peer){
		"reset": func(p *peer) { _ = p.WriteRSTStream(1, http2.ErrCodeCancel); p.expect() },
		"close": func(p *peer) { close(p.wire.arrivals); <-p.done },
	} {
		told := make(chan struct{}, 1)
		script(t, func(_ *message.Request, s message.Stream) {
			left := make(chan struct{})
			s.Watch(watcherFunc(func() { s.Cut(); close(left) }))
			<-left
			s.Unwatch()
			told <- struct{}{}
		}, func(p *peer) {
			p.get(1, "/")
			p.expect()
			leave(p)
			if len(told) == 0 {
				t.Errorf("%s: the watcher was not told", name)
			}
		})
	}
}
