package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each file in testdata/nginx is served by nginx, and by hlb as imported. A line
//
//	#> STATUS METHOD HOST/TARGET | Header: value | ...
//
// is a request that both must answer with that status, and in the same way. In
// the files, LISTEN, APP_A, APP_B and ROOT stand for addresses and a folder.
func TestImportedConfigAnswersAsNginxDoes(t *testing.T) {
	t.Parallel()
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
	files, err := filepath.Glob("testdata/nginx/*.conf")
	if err != nil || len(files) == 0 {
		t.Fatalf("no configurations: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			text := strings.NewReplacer("APP_A", echoApp(t, "a"), "APP_B", echoApp(t, "b"), "ROOT", documentRoot(t)).Replace(string(source))
			theirs, conf := startNginx(t, nginx, text)
			ours, hcl := startImported(t, conf, theirs)
			requests := regexp.MustCompile(`(?m)^\s*#> (\d+) (.*)$`).FindAllStringSubmatch(text, -1)
			if len(requests) == 0 {
				t.Fatal("the file has no requests")
			}
			for _, request := range requests {
				want, got := sendRaw(t, theirs, request[2]), sendRaw(t, ours.Address, request[2])
				if !strings.HasPrefix(want, request[1]+"\n") {
					t.Errorf("%s: the file expects %s, but nginx gives\n%s", request[2], request[1], want)
				} else if got != want {
					t.Errorf("%s\n--- nginx\n%s\n--- hlb\n%s", request[2], want, got)
				}
			}
			if t.Failed() {
				t.Log(hcl)
			}
		})
	}
}

// Imported buffering and compression must not hold a stream back.
func TestImportedConfigCarriesStreams(t *testing.T) {
	t.Parallel()
	conf := filepath.Join(t.TempDir(), "site.conf")
	must(t, os.WriteFile(conf, fmt.Appendf(nil, `server {
		listen 127.0.0.1:8080;
		proxy_buffering on;
		gzip on;
		gzip_types *;
		location / { proxy_pass http://%s; }
	}`, NewApp(t, "a").Address), 0o600))
	p, _ := startImported(t, conf, "127.0.0.1:8080")
	openWebSocket(t, p)
	answer, err := (&http.Client{Timeout: Patience}).Get(p.URL + "/events")
	must(t, err)
	defer answer.Body.Close()
	if line, err := bufio.NewReader(answer.Body).ReadString('\n'); line != "data: a\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

// echoApp answers with the request that it got. The query can ask for a status
// and a Location, in which SELF is the application's own address.
func echoApp(t *testing.T, name string) (address string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("X-Test-App", name)
		w.Header().Set("X-Test-Secret", "internal")
		if location := r.URL.Query().Get("location"); location != "" {
			w.Header().Set("Location", strings.Replace(location, "SELF", r.Context().Value(http.LocalAddrContextKey).(net.Addr).String(), 1))
			w.WriteHeader(http.StatusFound)
		} else if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
			// hlb keeps the headers of an answer whose body it replaces.
			w.Header().Del("X-Test-App")
			w.Header().Del("X-Test-Secret")
			w.WriteHeader(status)
		}
		fmt.Fprintf(w, "%s got %s %s for %s with %d bytes\n", name, r.Method, r.RequestURI, r.Host, len(body))
		compared := []string{"Cookie", "Authorization"}
		// hlb always sends the forwarding headers, and nginx only when told to.
		if strings.Contains(r.RequestURI, "forwarded") {
			compared = append(compared, "X-Real-Ip", "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host")
		}
		fmt.Fprint(w, testHeaders(r.Header, compared...))
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// testHeaders lists the named headers, and all that start with X-Test.
func testHeaders(header http.Header, names ...string) string {
	var lines []string
	for name, values := range header {
		if strings.HasPrefix(name, "X-Test") || slices.Contains(names, name) {
			lines = append(lines, fmt.Sprintf("%s: %q\n", name, values))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// documentRoot makes files that hold their own names.
func documentRoot(t *testing.T) string {
	root := t.TempDir()
	contents := map[string]string{
		"htpasswd": "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n", // The password is "secret".
		"down":     "", "www/big.txt": strings.Repeat("the same line again\n", 200),
	}
	for name := range strings.FieldsSeq(`www/index.html www/about.html www/50x.html www/404.html www/app.css www/data.custom www/.env
		www/docs/index.html www/docs/guide.txt www/old/home.htm www/bare/file.txt www/img/logo.png www/.well-known/security.txt
		media/a.txt media/sub/index.html media/sub/b.png tenants/red/who.txt tenants/blue/who.txt`) {
		contents[name] = "content of " + name + "\n"
	}
	for name, content := range contents {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// startNginx serves the content of an http block, and returns the address and
// the whole configuration's path.
func startNginx(t *testing.T, program, sites string) (address, conf string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	address, dir := listener.Addr().String(), t.TempDir()
	conf = filepath.Join(dir, "nginx.conf")
	text := `daemon off; pid nginx.pid; error_log stderr error; events {}
http { access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
types { text/html html htm; text/css css; text/plain txt; image/png png; } default_type application/octet-stream;
` + strings.ReplaceAll(sites, "LISTEN", address) + "}\n"
	if os.Geteuid() == 0 {
		text += "user root;\n" // Its worker could not read the test's folders as nobody.
	}
	if err := os.WriteFile(conf, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	cmd := exec.Command(program, "-p", dir, "-c", conf, "-e", "stderr")
	// nginx takes over a socket that NGINX names, so the port is never free for others.
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("nginx's log:\n%s", &log)
		}
	})
	return address, conf
}

// startImported runs hlb on the import of conf, with a free port for the listed one.
func startImported(t *testing.T, conf, listed string) (p *Proxy, hcl string) {
	imported := New(t, Site).Run("import", "nginx", conf)
	if imported.Status != 0 {
		t.Fatalf("the import ended with status %d:\n%s", imported.Status, imported.Stderr)
	}
	return Start(t, strings.ReplaceAll(imported.Stdout, `"`+listed+`"`, `"127.0.0.1:0"`)), imported.Stdout
}

// sendRaw sends a request byte for byte, and describes the answer. A connection
// that is closed without one counts as nginx's 444.
func sendRaw(t *testing.T, address, request string) string {
	lines := strings.Split(request, " | ")
	method, url, _ := strings.Cut(lines[0], " ")
	host, target, _ := strings.Cut(url, "/")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	head := fmt.Sprintf("%s /%s HTTP/1.1\r\nHost: %s\r\n", method, target, host)
	var body []byte
	for _, line := range lines[1:] {
		head += line + "\r\n"
		if length, err := strconv.Atoi(strings.TrimPrefix(line, "Content-Length: ")); err == nil {
			body = make([]byte, length)
		}
	}
	// A refusal can come before the body has been taken.
	go conn.Write(append([]byte(head+"\r\n"), body...)) //nolint:errcheck // The answer tells.
	answer, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		return "444\n"
	}
	defer answer.Body.Close()
	return describeAnswer(t, answer, host, address)
}

// describeAnswer leaves out the differences that docs/nginx.md lists.
func describeAnswer(t *testing.T, answer *http.Response, host, address string) string {
	content := io.Reader(answer.Body)
	if answer.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if content, err = gzip.NewReader(content); err != nil {
			t.Fatal(err)
		}
	}
	body, err := io.ReadAll(content)
	if err != nil {
		t.Fatal(err)
	}
	mediaType, _, _ := strings.Cut(answer.Header.Get("Content-Type"), ";")
	compared := []string{"Cache-Control", "Content-Encoding", "Content-Range", "Access-Control-Allow-Origin"}
	// Each program has its own pages for redirects and errors.
	configured := bytes.Contains(body, []byte("content of")) || bytes.Contains(body, []byte(" got ")) || bytes.HasPrefix(body, []byte("said"))
	if answer.StatusCode >= 300 && !configured {
		body, compared = nil, compared[3:]
	}
	if len(body) == 0 {
		mediaType = ""
	}
	if answer.StatusCode >= 400 {
		compared = slices.DeleteFunc(compared, func(name string) bool { return name == "Cache-Control" })
	}
	location := answer.Header.Get("Location")
	if _, port, _ := net.SplitHostPort(address); strings.HasPrefix(location, "/") {
		location = "http://" + host + location
	} else {
		location = strings.Replace(location, ":"+port, "", 1)
	}
	realm, _, _ := strings.Cut(answer.Header.Get("WWW-Authenticate"), ",")
	return fmt.Sprintf("%d\nlocation %q, type %q, realm %q\n%s%s", answer.StatusCode, location, mediaType, realm, testHeaders(answer.Header, compared...), body)
}
