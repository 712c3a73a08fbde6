package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/pool/pooltest"
)

// patienceOfTests bounds each wait for something that must happen.
const patienceOfTests = 20 * time.Second

// rig is a Server on loopback, with a cleartext and a TLS listener. By default
// it sends every request to the pool "api".
type rig struct {
	t        testing.TB
	server   *Server
	pool     *pool.Pool
	ca       *certtest.CA
	settings Settings
	env      Env
	// addr and tlsAddr are the listeners' addresses.
	addr, tlsAddr string
	accepting     context.Context
	stopAccepting context.CancelFunc
	serving       sync.WaitGroup
	accessLog     lineQueue
	serverLog     *observer.ObservedLogs
	// panics is how many the test expects.
	panics int
}

// setup is what a test may change before its rig starts.
type setup struct {
	pool     pool.Settings
	upstream Upstream
	clients  Clients
	// route is the only one of the site "*", unless sites is set.
	route Route
	sites []Site
	env   Env
	// maxClients replaces the limit that follows from the descriptors.
	maxClients int
}

func newRig(t testing.TB, nodes []string, changes ...func(*setup)) *rig {
	t.Helper()
	r := &rig{t: t, ca: certtest.NewCA(t.TempDir()), accessLog: lineQueue{more: make(chan struct{}, 1)}}
	siteTLS := &tls.Config{Certificates: []tls.Certificate{r.ca.Issue().Certificate}, NextProtos: []string{"h2", "http/1.1"}}
	access := accesslog.New(accesslog.NewSink(&r.accessLog), accesslog.Settings{})
	s := setup{
		pool:     pooltest.Settings("api", nodes...),
		upstream: Upstream{ConnectTimeout: patienceOfTests, IdleTimeout: time.Minute, Retries: 2},
		clients:  Clients{HTTPSPort: 443, HeadTimeout: patienceOfTests, IdleTimeout: time.Minute},
		route:    Route{Path: "/", Pool: "api", Timeout: time.Minute},
		env: Env{
			Pool:      func(string) *pool.Pool { return r.pool },
			TLS:       func(string) (*tls.Config, string) { return siteTLS, "" },
			AccessLog: func(string) *accesslog.Log { return access },
			Secret:    []byte("secret"),
			SpoolDir:  t.TempDir(),
		},
	}
	for _, change := range changes {
		change(&s)
	}
	if s.sites == nil {
		s.sites = []Site{{Names: []string{"*"}, Routes: []Route{s.route}}, {Names: []string{"*"}, Secure: true, Routes: []Route{s.route}}}
	}
	r.pool, r.env = pooltest.Start(t, s.pool), s.env
	r.settings = Settings{Sites: s.sites, Upstreams: map[string]Upstream{"api": s.upstream}, Clients: s.clients}
	core, logs := observer.New(zap.InfoLevel)
	r.server, r.serverLog = NewServer(zap.New(core)), logs
	r.server.maxClients = cmp.Or(s.maxClients, r.server.maxClients)
	r.install()
	r.accepting, r.stopAccepting = context.WithCancel(context.Background())
	r.addr, r.tlsAddr = r.listen(false), r.listen(true)
	t.Cleanup(r.stop)
	return r
}

// install compiles r.settings and puts them in force, as a reload does.
func (r *rig) install() {
	r.t.Helper()
	table, err := Compile(r.settings, r.env)
	if err != nil {
		r.t.Fatal(err)
	}
	r.server.Install(table)
}

func (r *rig) listen(secure bool) string {
	l := listen(r.t)
	r.serving.Go(func() {
		defer l.Close()
		if err := r.server.Serve(r.accepting, l, secure); err != nil {
			r.t.Error(err)
		}
	})
	return l.Addr().String()
}

func (r *rig) closeListeners() {
	r.stopAccepting()
	r.serving.Wait()
}

// stop also checks that no test leaves a connection, a lease or a file behind.
func (r *rig) stop() {
	r.closeListeners()
	r.server.Cut()
	eventually(r.t, "every connection is closed", func() bool { return r.server.Connections() == 0 })
	r.awaitInFlight(0)
	eventually(r.t, "nothing is spooled", func() bool { return r.server.spooled.Load() == 0 })
	if panics := r.serverLog.FilterLevelExact(zap.ErrorLevel).All(); len(panics) != r.panics {
		r.t.Errorf("want %d panics, got %v", r.panics, panics)
	}
}

func (r *rig) awaitInFlight(want int) {
	r.t.Helper()
	eventually(r.t, "the expected requests are in flight", func() bool {
		total := 0
		for _, node := range r.pool.Status().Nodes {
			total += node.InFlight
		}
		return total == want
	})
}

// logged returns the next line of the access log.
func (r *rig) logged() (line map[string]any) {
	r.t.Helper()
	if err := json.Unmarshal(r.accessLog.next(r.t), &line); err != nil {
		r.t.Fatal(err)
	}
	return line
}

// lineQueue is a writer whose lines can be waited for.
type lineQueue struct {
	mu   sync.Mutex
	text []byte
	more chan struct{}
}

func (q *lineQueue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.text = append(q.text, p...)
	signal(q.more)
	return len(p), nil
}

func (q *lineQueue) next(t testing.TB) []byte {
	t.Helper()
	for {
		q.mu.Lock()
		n, line, _ := bufio.ScanLines(q.text, false)
		q.text = q.text[n:]
		q.mu.Unlock()
		if n > 0 {
			return line
		}
		receive(t, "a log line", q.more)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func receive[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patienceOfTests):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patienceOfTests); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// deadAddress refuses connections. Its port is below the range that the kernel
// hands out, so no other test can come to listen on it.
const deadAddress = "127.0.0.1:1"

// node runs a well-behaved node and returns its address.
func node(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// says is a handler that answers with a status and a text.
func says(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

// rawNode runs script on each connection that sends anything, which a TCP probe
// does not, and closes the connection afterwards.
func rawNode(t testing.TB, script func(*wire)) string {
	l := listen(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				w := newWire(t, conn)
				if _, err := w.in.Peek(1); err == nil {
					script(w)
				}
			}()
		}
	}()
	return l.Addr().String()
}

// wire is one end of a connection, for tests that care about the bytes.
type wire struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

func newWire(t testing.TB, conn net.Conn) *wire {
	_ = conn.SetDeadline(time.Now().Add(patienceOfTests))
	return &wire{t, conn, bufio.NewReader(conn)}
}

func (r *rig) dial() *wire { return dial(r.t, r.addr) }

func (r *rig) dialTLS() *wire { return r.secure(dial(r.t, r.tlsAddr)) }

func (r *rig) secure(w *wire) *wire {
	return newWire(r.t, tls.Client(w.Conn, r.ca.Client("localhost")))
}

func dial(t testing.TB, address string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return newWire(t, conn)
}

// say ignores errors: what the other end then reads is what a test judges.
func (w *wire) say(text string) *wire {
	_, _ = io.WriteString(w.Conn, text)
	return w
}

// head returns the bytes up to the next empty line, or "" if there is none.
func (w *wire) head() (head string) {
	for {
		line, err := w.in.ReadString('\n')
		if err != nil {
			return ""
		}
		if head += line; line == "\r\n" {
			return head
		}
	}
}

// take returns the next n bytes, or as many as come.
func (w *wire) take(n int) string {
	text := make([]byte, n)
	n, _ = io.ReadFull(w.in, text)
	return string(text[:n])
}

// rest returns all up to the end of the connection, and how that ended.
func (w *wire) rest() (string, error) {
	text, err := io.ReadAll(w.in)
	return string(text), err
}

// staysSilent checks that for a while nothing arrives, not even a close.
func (w *wire) staysSilent(d time.Duration) {
	w.t.Helper()
	check(w.t, w.SetReadDeadline(time.Now().Add(d)))
	if text, err := w.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Errorf("want silence, got %q, %v", text, err)
	}
	check(w.t, w.SetReadDeadline(time.Now().Add(patienceOfTests)))
}

// reset closes a cleartext connection as a crash would.
func (w *wire) reset() {
	check(w.t, w.Conn.(*net.TCPConn).SetLinger(0))
	w.Close()
}

// got is an answer that was read to its end, or to err.
type got struct {
	*http.Response
	body string
	err  error
}

// answer reads the next answer, to a GET unless another method is given.
func (w *wire) answer(method ...string) got {
	w.t.Helper()
	response, err := http.ReadResponse(w.in, &http.Request{Method: cmp.Or(append(method, "GET")...)})
	if err != nil {
		w.t.Fatalf("reading an answer: %v", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return got{response, string(body), err}
}

// expect reads the next answer and checks its status, and its body if given.
func (w *wire) expect(status int, body ...string) got {
	w.t.Helper()
	g := w.answer()
	if g.err != nil || g.StatusCode != status || len(body) > 0 && g.body != body[0] {
		w.t.Fatalf("got %d %.200q (%v), want %d %.200q", g.StatusCode, g.body, g.err, status, body)
	}
	return g
}

// get is a whole GET request, with further header lines.
func get(target string, lines ...string) string {
	request := "GET " + target + " HTTP/1.1\r\nHost: localhost\r\n"
	for _, line := range lines {
		request += line + "\r\n"
	}
	return request + "\r\n"
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
