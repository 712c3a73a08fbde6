package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

func TestReloadKeepsVerdictsAndDrains(t *testing.T) {
	t.Parallel()
	a, b, c := NewApp(t, "a"), NewApp(t, "b"), NewApp(t, "c")
	p := Start(t, Config(a, b, c))
	a.Sick.Store(true)
	p.AwaitState("api/a", api.Unready)
	drainNode(t, p, "b", api.DrainOptions{})

	reload(t, p, Pool("api", `hold = "5s"`, a, b, c)+Site)
	wantState(t, p, "api/a", api.Unready)
	wantState(t, p, "api/b", api.Drained)
	wantState(t, p, "api/c", api.Ready)
	servedOnlyBy(t, p, c)
}

func TestReloadOfEveryAddressKeepsTheOldOnesUntilANewOneIsReady(t *testing.T) {
	t.Parallel()
	old, next := NewApp(t, "a"), NewApp(t, "a")
	p := Start(t, Pool("api", `hold = "0s"`, old)+Site)
	stop := load(t, p, old, next)
	next.Sick.Store(true)
	result := reload(t, p, Pool("api", `hold = "0s"`, next)+Site)
	if want := []string{"changed node api/a to " + next.Address}; !slices.Equal(result.Changes, want) {
		t.Errorf("changes %q, want %q", result.Changes, want)
	}
	Eventually(t, "the new address has failed for a while", func() bool { return len(p.Node("api/a").Probes) > 4 })
	if !slices.ContainsFunc(p.Status().Pools[0].Nodes, func(n api.Node) bool { return n.Address == old.Address && n.Leaving && n.Serving }) {
		t.Error("status does not show that the old address still serves")
	}

	next.Sick.Store(false)
	p.Await("the old address is gone", func(s *api.Status) bool { return len(s.Pools[0].Nodes) == 1 })
	Eventually(t, "the new address serves", func() bool { return next.Requests.Load() > 0 })
	stop()
}

func TestWebSocketOutlivesAReloadAndADrainStillCountsIt(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	ws := openWebSocket(t, p)
	reload(t, p, Config(a, NewApp(t, "b")))
	p.AwaitState("api/b", api.Ready)
	echo(t, ws)
	if node := p.Node("api/a"); node.InFlight != 1 || node.Streams != 1 {
		t.Errorf("%d in flight, of which %d streams", node.InFlight, node.Streams)
	}

	closed := later(func() error {
		defer ws.Close()
		_, err := io.ReadAll(ws)
		return err
	})
	if result := drainNode(t, p, "a", api.DrainOptions{}); result.Moved != 1 || result.Cut != 0 {
		t.Errorf("the drain gave %+v", result)
	}
	must(t, closed())
}

func TestOneConnectionPostsThroughAHundredReloads(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	conn, err := net.Dial("tcp", p.Address)
	must(t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	stop := load(t, p, a)
	for i := range 100 {
		fmt.Fprint(conn, "POST /own HTTP/1.1\r\nHost: x\r\nContent-Length: 4\r\n\r\nbo")
		reload(t, p, Pool("api", fmt.Sprintf(`hold = "%ds"`, i+1), a)+Site)
		fmt.Fprint(conn, "dy")
		resp, err := http.ReadResponse(answers, nil)
		must(t, err)
		resp.Body.Close()
		if resp.StatusCode != http.StatusOK || resp.Close {
			t.Fatalf("after %d reloads: %s, closing: %t", i+1, resp.Status, resp.Close)
		}
		a.Requests.Add(-1) // not one of the load's
	}
	stop()
}

func TestFailedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	a, b := NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Config(a))
	before := p.Status().Listeners
	for want, mistake := range map[string]string{
		"hlb.hcl:":         `pool "other" { drain_timeuot = "1s" }`,
		"already in use":   fmt.Sprintf(`listen { http = ["127.0.0.1:0", "localhost:0", %q] }`, b.Address),
		"no/such/folder":   `log { access = "no/such/folder/access.log" }`,
		"state_dir cannot": `state_dir = "elsewhere"`,
		"socket cannot":    `admin { socket = "other.sock" }`,
		"nest":             "x = " + strings.Repeat("[", 200_000),
	} {
		p.Configure(Config(b) + mistake)
		expect(t, p.Run("reload"), 1, want)
		status := p.Status()
		if nodes := status.Pools[0].Nodes; len(nodes) != 1 || nodes[0].Name != "a" || !slices.Equal(status.Listeners, before) {
			t.Errorf("%s: nodes %+v, listeners %v", want, nodes, status.Listeners)
		}
		if !strings.Contains(status.LastReload.Error, want) {
			t.Errorf("status has the error %q, want %q", status.LastReload.Error, want)
		}
		servedOnlyBy(t, p, a)
	}
	reload(t, p, Config(a))
	if failure := p.Status().LastReload.Error; failure != "" {
		t.Errorf("a good reload left the error %q", failure)
	}
}

func TestHangupMovesAListenerAndItsRequestsFinish(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	request := hang(t, p, a)
	p.Configure(Config(a) + `listen { http = ["localhost:0"] }`)
	p.Signal(syscall.SIGHUP)
	p.AwaitLog("reloaded")

	if conn, err := net.Dial("tcp", p.Address); err == nil {
		conn.Close()
		t.Error("the old port is still open")
	}
	p.URL = "http://" + p.Status().Address(api.ListenHTTP)
	servedOnlyBy(t, p, a)
	a.Release()
	if got := request(); got != "200 a" {
		t.Errorf("the request in flight got: %s", got)
	}
}

func TestAccessLogIsReopenedAfterRotation(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"))+`log { access = "access.log" }`)
	logged := func(file, text string) func() bool {
		return func() bool {
			data, _ := os.ReadFile(p.Path(file))
			return strings.Contains(string(data), text)
		}
	}
	p.Get("/before")
	Eventually(t, "the first request is logged", logged("access.log", "/before"))
	must(t, os.Rename(p.Path("access.log"), p.Path("access.log.1")))
	p.Signal(syscall.SIGUSR1)
	p.AwaitLog("reopened")
	p.Get("/after")
	p.Signal(syscall.SIGTERM)
	p.Wait()
	if !logged("access.log", "/after")() || logged("access.log.1", "/after")() {
		t.Error("the second request is not in the new file alone")
	}
}
