package proxy

import (
	"bufio"
	"compress/gzip"
	"crypto/rand"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

// folderOf makes a folder from pairs of a name and a content.
func folderOf(t testing.TB, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pairs[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var indexHTML = []string{"index.html"}

func TestStaticFiles(t *testing.T) {
	t.Parallel()
	root := folderOf(t, "index.html", "home", "a b.CSS", "style", "docs/index.html", "docs", "bare/<x>.txt", "x", "empty", "",
		".env", "secret", ".well-known/security.txt", "contact", "about.html", "about")
	r := routesRig(t,
		Route{Path: "/", Files: &Files{Root: root, Index: indexHTML, CacheControl: "max-age=9"}},
		Route{Path: "/index.html", Match: Exact, Files: &Files{Root: root, CacheControl: "no-cache"}},
		Route{Path: "/list", StripPrefix: true, Files: &Files{Root: root, Listing: true}},
		Route{Path: "/spa/", StripPrefix: true, Files: &Files{Root: root, Index: indexHTML, Try: []string{"{path}", "{path}.html", "{path}/", "/index.html"}}})
	r.expectAll(map[string]string{
		"/": "200 home", "/a%20b.CSS?v=1": "200 style", "/docs/": "200 docs", "/docs?x": "301 /docs/?x", "//docs": "301 /docs/",
		"/empty": "200 ", "/bare/": "403", "/none": "404", "/about.html/": "404", "POST /about.html": "405", "HEAD /about.html": "200 ",
		"/.env": "404", "/%2eenv": "404", "/.well-known/security.txt": "200 contact", "/list": "301 /list/", "/list/bare": "301 /list/bare/",
		"/spa/": "200 home", "/spa/about": "200 about", "/spa/deep/link": "200 home", "/spa/bare/": "200 home", "/spa/.env": "200 home",
	})
	r.ask("/a%20b.CSS").expectFields(t, "Content-Type", "text/css", "Cache-Control", "max-age=9", "Content-Length", "5")
	r.ask("/").expectFields(t, "Cache-Control", "no-cache")
	r.ask("/none").expectFields(t, "Cache-Control", "no-store")
	if page := r.ask("/list/bare/").body; !strings.Contains(page, `<a href="./%3Cx%3E.txt">&lt;x&gt;.txt</a>`) {
		t.Errorf("the listing is\n%s", page)
	}
}

func TestFileOrElse(t *testing.T) {
	t.Parallel()
	root := folderOf(t, "a", "file", "named/a", "file", "sub/x", "", "home/index.html", "home")
	r := routesRig(t,
		Route{Path: "/", Pool: "api", Files: &Files{Root: root, Index: indexHTML, CacheControl: "max-age=9"}},
		Route{Path: "/home/", Match: Exact, Files: &Files{Root: root, Index: indexHTML}},
		Route{Path: "/named/", Files: &Files{Root: root, Else: "@app"}},
		Route{Path: "/php/", Files: &Files{Root: root, Else: "/index.php?p={path}&{query}"}},
		Route{Path: "@app", Match: Named, Pool: "api", AddPrefix: "/app"})
	r.expectAll(map[string]string{
		"/a": "200 file", "/b%2F?c": "200 GET /b%2F?c", "/": "200 GET /", "/sub": "200 GET /sub", "POST /a": "200 POST /a",
		"/home/": "200 home", "/named/a": "200 file", "/named/b?c": "200 GET /app/named/b?c", "/php/x?y=1": "200 GET /index.php?p=/php/x&y=1",
	})
	r.ask("/b").expectFields(t, "Cache-Control", "")
}

func TestConditionalAndRangeRequests(t *testing.T) {
	t.Parallel()
	r := routesRig(t, Route{Path: "/", Files: &Files{Root: folderOf(t, "a.txt", "0123456789")}})
	first := r.ask("/a.txt")
	etag, modified := first.Header.Get("ETag"), first.Header.Get("Last-Modified")
	for lines, want := range map[string]string{
		`If-None-Match: "x", W/` + etag: "304 ", "If-Modified-Since: " + modified: "304 ", `If-Match: "x"`: "412", "If-Match: " + etag: "200",
		"If-None-Match: \"x\"\r\nIf-Modified-Since: " + modified: "200", "If-Unmodified-Since: Mon, 01 Jan 2001 00:00:00 GMT": "412",
		"Range: bytes=2-4": "206 234", "Range: bytes=-2": "206 89", "Range: bytes=10-": "416", "Range: bytes=4-2": "200", "Range: bytes=0-,0-": "200",
		"Range: bytes=8-\r\nIf-Range: " + etag: "206 89", "Range: bytes=8-\r\nIf-Range: \"x\"": "200 0123456789",
	} {
		r.expectAll(map[string]string{"/a.txt": want}, lines)
	}
	several := r.ask("/a.txt", "Range: bytes=0-1,7-")
	_, parameters, _ := mime.ParseMediaType(several.Header.Get("Content-Type"))
	parts := multipart.NewReader(strings.NewReader(several.body), parameters["boundary"])
	for _, want := range []string{"bytes 0-1/10 01", "bytes 7-9/10 789"} {
		part, err := parts.NextPart()
		if err != nil {
			t.Fatal(err)
		}
		if content, _ := io.ReadAll(part); part.Header.Get("Content-Range")+" "+string(content) != want {
			t.Errorf("got %v %q, want %s", part.Header, content, want)
		}
	}
}

func TestLargeFilesOverCleartextAndTLS(t *testing.T) {
	t.Parallel()
	content := strings.Repeat(rand.Text(), 100_000)
	r := siteRig(t, nil, Site{HSTS: "max-age=1", Routes: []Route{{Path: "/", Files: &Files{Root: folderOf(t, "big", content)}}}})
	for _, client := range []*wire{r.dial(), r.dialTLS()} {
		client.say(get("/big")).expect(200, content)
		client.say(get("/big", "Range: bytes=1001-900000")).expect(206, content[1001:900001])
	}
}

func TestPrecompressedFiles(t *testing.T) {
	t.Parallel()
	root := folderOf(t, "a.js", "plain", "a.js.gz", "gzipped", "a.js.br", "brotli")
	r := routesRig(t, Route{Path: "/", Files: &Files{Root: root, Precompressed: true}, Policy: Policy{Compress: &Compress{MinLength: 6}}})
	for accept, want := range map[string][2]string{"gzip, br": {"brotli", "br"}, "zstd, gzip": {"gzipped", "gzip"}, "br;q=0": {"plain", ""}} {
		r.dial().say(get("/a.js", "Accept-Encoding: "+accept)).expect(200, want[0]).
			expectFields(t, "Content-Encoding", want[1], "Content-Type", "text/javascript", "Vary", "Accept-Encoding")
	}
}

func decoder(t *testing.T, response *http.Response) io.Reader {
	t.Helper()
	switch response.Header.Get("Content-Encoding") {
	case "gzip":
		r, err := gzip.NewReader(response.Body)
		if err != nil {
			t.Fatal(err)
		}
		return r
	case "zstd":
		r, _ := zstd.NewReader(response.Body, zstd.WithDecoderConcurrency(1))
		return r
	}
	return response.Body
}

func TestCompressionOfFilesAndAnswers(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("All work and no play. ", 10_000)
	r := siteRig(t, says(200, text), Site{Routes: []Route{
		{Path: "/", Pool: "api", Files: &Files{Root: folderOf(t, "a.txt", text)}, Policy: Policy{Compress: &Compress{}}},
	}})
	client := r.dial()
	for _, target := range []string{"/a.txt", "/node"} {
		for _, coding := range []string{"gzip", "zstd"} {
			g := client.say(get(target, "Accept-Encoding: "+coding)).expect(200)
			g.expectFields(t, "Content-Encoding", coding)
			g.Body = io.NopCloser(strings.NewReader(g.body))
			if decoded, err := io.ReadAll(decoder(t, g.Response)); string(decoded) != text || len(g.body) > len(text)/20 {
				t.Errorf("%s in %s: %d bytes give %d (%v)", target, coding, len(g.body), len(decoded), err)
			}
			if logged := r.logged()["bytes_out"]; logged != float64(len(g.body)) {
				t.Errorf("%v bytes were logged, and %d sent", logged, len(g.body))
			}
		}
	}
	r.ask("HEAD /a.txt", "Accept-Encoding: gzip").expectFields(t, "Content-Encoding", "gzip", "Content-Length", "")
	r.expectAll(map[string]string{"/a.txt": "206 All"}, "Accept-Encoding: gzip", "Range: bytes=0-2")
}

func TestCompressionNeverDelaysAStream(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ contentType, accept, want string }{
		{"text/event-stream; charset=utf-8", "gzip", ""}, {"application/x-ndjson", "gzip", "gzip"}, {"text/plain", "zstd", "zstd"},
	} {
		next := make(chan string)
		address := rawNode(t, func(w *wire) {
			w.head()
			w.say("HTTP/1.1 200 OK\r\nContent-Type: " + c.contentType + "\r\n\r\n")
			for line := range next {
				w.say(line)
			}
		})
		r := newRig(t, []string{address}, func(s *setup) { s.route.Compress = &Compress{Types: []string{"*"}} })
		response, err := http.ReadResponse(r.dial().say(get("/", "Accept-Encoding: "+c.accept)).in, nil)
		if err != nil || response.Header.Get("Content-Encoding") != c.want {
			t.Fatalf("%s: got %v, %v", c.contentType, response, err)
		}
		var lines *bufio.Reader
		for _, line := range []string{"data: 1\n", "data: 2\n"} {
			if next <- line; lines == nil {
				lines = bufio.NewReader(decoder(t, response))
			}
			if arrived, err := lines.ReadString('\n'); arrived != line {
				t.Fatalf("%s: got %q, %v", c.contentType, arrived, err)
			}
		}
		close(next)
		response.Body.Close()
	}
}

func TestErrorPages(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, "error.html", "sorry")
	pages := func(p ErrorPage) Policy {
		p.Statuses, p.File = []int{404, 413, 500}, dir+p.File
		return Policy{ErrorPages: []ErrorPage{p}}
	}
	own := pages(ErrorPage{File: "/error.html"})
	r := siteRig(t, says(500, strings.Repeat("trace ", 50_000)), Site{Policy: own, Routes: []Route{
		{Path: "/own", Pool: "api", BodyLimit: 1, Policy: own},
		{Path: "/all", Pool: "api", Policy: pages(ErrorPage{File: "/error.html", Intercept: true, Status: 200})},
		{Path: "/lost", Respond: &Respond{Status: 404}, Policy: pages(ErrorPage{File: "/missing.html"})},
		{Path: "/gone", Respond: &Respond{Status: 404}, Policy: own},
		{Path: "/told", Respond: &Respond{Status: 404, Body: "mine"}, Policy: own},
	}})
	client := r.dial()
	client.say(get("/all")).expect(200, "sorry").expectFields(t, "Content-Type", "text/html")
	client.say(get("/own")).expect(500, strings.Repeat("trace ", 50_000))
	client.say(get("/lost")).expect(404).expectFields(t, "Content-Type", "application/problem+json")
	r.expectAll(map[string]string{"/nowhere": "404 sorry", "HEAD /nowhere": "404 ", "/told": "404 mine", "/gone": "404 sorry"})
	r.expectAll(map[string]string{"POST /own": "413 sorry"}, "Content-Length: 2")
}

func TestASmallFileIsNotTakenForOneOfTheSameSizeAndDate(t *testing.T) {
	t.Parallel()
	root := folderOf(t)
	r := routesRig(t, Route{Path: "/", Files: &Files{Root: root}})
	etag := `"none"`
	for _, content := range []string{"app.1111.js", "app.2222.js"} {
		name, fixed := root+"/index.html", time.Unix(1, 0)
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil || os.Chtimes(name, fixed, fixed) != nil {
			t.Fatal("cannot write the file:", err)
		}
		etag = r.dial().say(get("/index.html", "If-None-Match: "+etag)).expect(200, content).Header.Get("ETag")
	}
}

func TestNotModifiedRepeatsTheTagOfACompressedAnswer(t *testing.T) {
	t.Parallel()
	r := routesRig(t, Route{Path: "/", Files: &Files{Root: folderOf(t, "a.txt", "text")}, Policy: Policy{Compress: &Compress{MinLength: 1}}})
	for _, accept := range []string{"Accept-Encoding: gzip", "Accept-Encoding: identity"} {
		etag := r.ask("/a.txt", accept).Header.Get("ETag")
		r.dial().say(get("/a.txt", accept, "If-None-Match: "+etag)).expect(304).expectFields(t, "ETag", etag)
	}
}
