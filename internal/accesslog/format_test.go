package accesslog

import (
	"encoding/json"
	"io"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

func ordinary() *Entry {
	return &Entry{
		Time: time.Date(2030, 3, 4, 5, 6, 7, 89e6, time.UTC), Duration: 12345 * time.Microsecond, UpstreamTime: 12001 * time.Microsecond,
		Client: []byte("203.0.113.7"), Method: []byte("GET"), Target: []byte("/v1/users/42"), Host: []byte("api.example.com"),
		RequestID: []byte("0f8fad5bd9cb469fa16570867728950e"), UserAgent: []byte("curl/8.5.0"), Version: message.HTTP11,
		Status: 200, Attempts: 1, BytesOut: 1234, Site: "api.example.com", Pool: "api", Node: "api-1",
	}
}

func line(settings Settings, e *Entry) string {
	l := New(nil, settings)
	if settings.Format == Combined {
		return string(l.appendCombined(nil, e))
	}
	return string(l.appendJSON(nil, e))
}

func TestJSONLine(t *testing.T) {
	e := ordinary()
	e.Status, e.Reason, e.Attempts, e.BytesIn = 504, traffic.NodeTimeout, 2, 17
	e.User, e.Referer = []byte("ada"), []byte("https://example.com/")
	e.TraceParent = []byte("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01")
	const want = `{"time":"2030-03-04T05:06:07.089Z","client":"203.0.113.7","method":"GET","host":"api.example.com",` +
		`"target":"/v1/users/42","protocol":"HTTP/1.1","status":504,"bytes_in":17,"bytes_out":1234,"duration_ms":12.345,` +
		`"upstream_ms":12.001,"attempts":2,"site":"api.example.com","pool":"api","node":"api-1","reason":"node_timeout",` +
		`"request_id":"0f8fad5bd9cb469fa16570867728950e","trace_id":"0123456789abcdef0123456789abcdef","user":"ada",` +
		`"referer":"https://example.com/","user_agent":"curl/8.5.0"}` + "\n"
	if got := line(Settings{}, e); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestCombinedLine(t *testing.T) {
	e := ordinary()
	stamp := e.Time.Local().Format("02/Jan/2006:15:04:05 -0700")
	want := `203.0.113.7 - - [` + stamp + `] "GET /v1/users/42 HTTP/1.1" 200 1234 "-" "curl/8.5.0"` + "\n"
	if got := line(Settings{Format: Combined}, e); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	want = `::1 - - [` + stamp + `] "-" 400 0 "-" "-"` + "\n"
	if got := line(Settings{Format: Combined}, &Entry{Time: e.Time, Client: []byte("::1"), Status: 400}); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestCredentialsStayOut(t *testing.T) {
	for _, c := range []struct{ url, keep, want string }{
		{"/a?token=s3cret&page=2", "", "/a?token=REDACTED&page=REDACTED"},
		{"/a?token=s3cret&page=2", "page", "/a?token=REDACTED&page=2"},
		{"/a?token=s3cret&page=2", "*", "/a?token=s3cret&page=2"},
		{"/a?s3cret", "", "/a?REDACTED"},
		{"/a?czNjcmV0MQ==", "", "/a?REDACTED"},
		{"/a?" + strings.Repeat("s3cret", 8) + "=1", "", "/a?REDACTED"},
		{"/a?next=/b?token=s3cret;x=1&&", "", "/a?next=REDACTED&&"},
		{"/a?", "", "/a?"},
		{"/cart;jsessionid=s3cret/items?x=1", "", "/cart;jsessionid=REDACTED/items?x=REDACTED"},
		{"/@ada/posts", "", "/@ada/posts"},
		{"https://ada:s3cret@example.com/@x?code=s3cret#access_token=s3cret", "", "https://example.com/@x?code=REDACTED"},
		{"https://ada:s3@cret@example.com#s3cret", "*", "https://example.com"},
		{"ada:s3cret@example.com/", "", "example.com/"},
		{"*", "", "*"},
	} {
		e := ordinary()
		e.Target, e.Referer = []byte(c.url), []byte(c.url)
		var got struct{ Target, Referer string }
		settings := Settings{KeepQuery: strings.Fields(c.keep)}
		if err := json.Unmarshal([]byte(line(settings, e)), &got); err != nil || got.Target != c.want || got.Referer != c.want {
			t.Errorf("%s keeping %q: got %+v, %v; want %s", c.url, c.keep, got, err, c.want)
		}
		settings.Format = Combined
		if combined := line(settings, e); !strings.Contains(combined, `"GET `+c.want+` HTTP/1.1" 200 1234 "`+c.want+`"`) {
			t.Errorf("%s keeping %q: got %s", c.url, c.keep, combined)
		}
	}
}

var (
	printableLine = regexp.MustCompile(`^[ -~]*\n$`)
	combinedLine  = regexp.MustCompile(`^\S+ - \S+ \[[^\]]+\] "[^"]*" 200 1234 "[^"]*" "[^"]*"\n$`)
)

// checkText puts text into every field that a client can fill.
func checkText(t interface{ Fatalf(string, ...any) }, text []byte) {
	e := ordinary()
	e.Method, e.Target, e.Host, e.RequestID, e.UserAgent, e.Referer, e.User, e.TraceParent = text, text, text, text, text, text, text, text
	if got := line(Settings{Format: Combined}, e); !printableLine.MatchString(got) || !combinedLine.MatchString(got) {
		t.Fatalf("%q broke out of its field: %s", text, got)
	}
	got := line(Settings{}, e)
	var fields struct {
		UserAgent string `json:"user_agent"`
		Status    int
	}
	if err := json.Unmarshal([]byte(got), &fields); err != nil || !printableLine.MatchString(got) || fields.Status != 200 {
		t.Fatalf("%q broke out of its field: %s (%v)", text, got, err)
	}
	var restored []byte
	for _, r := range fields.UserAgent {
		restored = append(restored, byte(r))
	}
	if string(restored) != string(text[:min(len(text), maxText)]) {
		t.Fatalf("%q was logged as %q", text, restored)
	}
}

func TestAnyBytesStayText(t *testing.T) {
	checkText(t, []byte(strings.Repeat("\"\x1b[2J\n", 20000)))
	for c := range 256 {
		for at := range 17 {
			text := []byte("abcdefghijklmnopq")
			text[at] = byte(c)
			checkText(t, text)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		marks := rapid.SampledFrom([]byte("\"\\\r\n ]/?;&=#@:a"))
		checkText(t, rapid.SliceOf(rapid.OneOf(rapid.Byte(), marks)).Draw(t, "text"))
	})
}

func FuzzLine(f *testing.F) {
	f.Add([]byte("https://a:b@c/d;e=f?g=h&i#j"))
	f.Add([]byte("\",\"status\":500,\"x\":\"\n"))
	f.Fuzz(func(t *testing.T, text []byte) { checkText(t, text) })
}

func TestWriteDoesNotAllocate(t *testing.T) {
	e := ordinary()
	e.Target, e.Referer, e.User = []byte("/a;b=c?d=e&page=2"), []byte("https://a:b@example.com/\xff?q=1"), []byte("a b")
	for _, format := range []Format{JSON, Combined} {
		l := New(NewSink(io.Discard), Settings{Format: format, KeepQuery: []string{"page"}})
		if n := testing.AllocsPerRun(5000, func() { l.Write(e) }); n != 0 {
			t.Errorf("format %d: %v allocations", format, n)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	l, e := New(NewSink(io.Discard), Settings{}), ordinary()
	for i := 0; b.Loop(); i++ {
		if l.Write(e); i%256 == 0 {
			runtime.Gosched() // as a server's goroutines do, which lets the flush run
		}
	}
	b.ReportMetric(float64(l.sink.Dropped())/float64(b.N), "dropped/op")
}
