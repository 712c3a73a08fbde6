package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/hlb/hlb/internal/api"
)

func TestMain(m *testing.M) { Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks a command's exit status, and that its output has each text.
func expect(t *testing.T, r Result, status int, texts ...string) {
	t.Helper()
	output := r.Stdout + r.Stderr
	if r.Status != status {
		t.Fatalf("exit status %d, want %d:\n%s", r.Status, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
}

// later runs work in the background, and returns a way to wait for its result.
func later[T any](work func() T) (result func() T) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	return sync.OnceValue(func() T { return <-done })
}

// hang starts a request that stays in flight on a, which must be the only node
// that serves. Its result is that of post.
func hang(t *testing.T, p *Proxy, a *App) (result func() string) {
	t.Helper()
	before := a.Active.Load()
	result = later(func() string {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		return post(client, p.URL+"/hang")
	})
	Eventually(t, "the request reaches "+a.Name, func() bool { return a.Active.Load() > before })
	return result
}

// post returns the status and the body, or the error.
func post(client *http.Client, url string) string {
	resp, err := client.Post(url, "text/plain", strings.NewReader("payload"))
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

// load posts steadily, from clients that keep their connections and clients
// that do not. Stopping it checks that each request succeeded and ran once.
func load(t *testing.T, p *Proxy, apps ...*App) (stop func()) {
	handled := func() (sum int64) {
		for _, a := range apps {
			sum += a.Requests.Load()
		}
		return sum
	}
	before := handled()
	var sent atomic.Int64
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for _, keepAlive := range []bool{true, true, false} {
		clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{DisableKeepAlives: !keepAlive}, Timeout: Patience}
			defer client.CloseIdleConnections()
			for !stopped.Load() {
				sent.Add(1)
				if got := post(client, p.URL); !strings.HasPrefix(got, "200 ") {
					t.Errorf("a request under load got: %s", got)
					return
				}
				time.Sleep(time.Millisecond) // leaves the other tests some of the machine
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		clients.Wait()
		if ran := handled() - before; ran != sent.Load() {
			t.Errorf("%d requests were sent, and %d ran", sent.Load(), ran)
		}
	})
	t.Cleanup(stop)
	Eventually(t, "the load has begun", func() bool { return handled() > before+3 })
	return stop
}

func openWebSocket(t *testing.T, p *Proxy) *websocket.Conn {
	t.Helper()
	ws, err := websocket.Dial("ws://"+p.Address+"/ws", "", p.URL)
	must(t, err)
	t.Cleanup(func() { ws.Close() })
	echo(t, ws)
	return ws
}

func echo(t *testing.T, ws *websocket.Conn) {
	t.Helper()
	var got string
	must(t, websocket.Message.Send(ws, "hello"))
	if err := websocket.Message.Receive(ws, &got); err != nil || got != "hello" {
		t.Fatalf("the WebSocket echoed %q, %v", got, err)
	}
}

// servedOnlyBy checks where a run of requests goes.
func servedOnlyBy(t *testing.T, p *Proxy, a *App) {
	t.Helper()
	for range 10 {
		if status, body := p.Get("/"); status != http.StatusOK || body != a.Name {
			t.Fatalf("got %d %q, want an answer from %s", status, body, a.Name)
		}
	}
}

// join adds a node by command, and waits until it is ready.
func join(t *testing.T, p *Proxy, a *App) {
	t.Helper()
	_, err := p.Admin.Add(t.Context(), "api", a.Name, api.NewNode{Address: a.Address})
	must(t, err)
	p.AwaitState("api/"+a.Name, api.Ready)
}

func drainNode(t *testing.T, p *Proxy, node string, o api.DrainOptions) *api.DrainResult {
	t.Helper()
	result, err := p.Admin.Drain(t.Context(), "api", node, o)
	must(t, err)
	return result
}

func reload(t *testing.T, p *Proxy, config string) *api.ReloadResult {
	t.Helper()
	p.Configure(config)
	result, err := p.Admin.Reload(t.Context())
	must(t, err)
	return result
}

func upgrade(t *testing.T, p *Proxy) *api.UpgradeResult {
	t.Helper()
	result, err := p.Admin.Upgrade(t.Context())
	must(t, err)
	return result
}

func wantState(t *testing.T, p *Proxy, name string, want api.State) {
	t.Helper()
	if node := p.Node(name); node.State != want {
		t.Errorf("%s is %s (%s), want %s", name, node.State, node.Reason, want)
	}
}

func wantCode(t *testing.T, err error, want api.Code, texts ...string) {
	t.Helper()
	if api.CodeOf(err) != want {
		t.Fatalf("got %v (%q), want %s", err, api.CodeOf(err), want)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q: %v", text, err)
		}
	}
}
