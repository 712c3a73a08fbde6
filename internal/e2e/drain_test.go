package e2e

import (
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
)

func TestDrainClosesIdleConnectionsAtOnceAndWaitsForRequests(t *testing.T) {
	t.Parallel()
	a, b := NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Pool("api", `idle_timeout = "10m"`+"\n"+`drain_timeout = "10m"`, a)+Site)
	request := hang(t, p, a)
	servedOnlyBy(t, p, a)
	if a.Connections() < 2 {
		t.Fatal("there is no idle connection to close")
	}
	join(t, p, b)

	var shown atomic.Int64
	drained := later(func() error {
		_, err := p.Admin.Drain(t.Context(), "api", "a", api.DrainOptions{Progress: func(n api.Node) { shown.Store(int64(n.InFlight)) }})
		return err
	})
	Eventually(t, "only the busy connection is left", func() bool { return a.Connections() == 1 })
	Eventually(t, "progress shows the request", func() bool { return shown.Load() == 1 })
	wantState(t, p, "api/a", api.Draining)
	servedOnlyBy(t, p, b)

	a.Release()
	must(t, drained())
	if got := request(); got != "200 a" {
		t.Errorf("the request in flight got: %s", got)
	}
	wantState(t, p, "api/a", api.Drained)
	Eventually(t, "no connection is left", func() bool { return a.Connections() == 0 })
}

func TestDrainCutsAtItsDeadlineAndSaysSo(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	request := hang(t, p, a)

	spared := drainNode(t, p, "a", api.DrainOptions{Force: true, NoCut: true, Timeout: 50 * time.Millisecond})
	if spared.InFlight != 1 || spared.Cut != 0 || spared.State != api.Draining {
		t.Errorf("a drain that must not cut gave %+v", spared)
	}
	expect(t, p.Run("drain", "a", "--force", "--timeout", "100ms"), 3, "cut")
	if got := request(); strings.HasPrefix(got, "200") {
		t.Errorf("the request that was cut got: %s", got)
	}
	p.AwaitState("api/a", api.Drained)
}

func TestLastReadyNodeNeedsForceEvenInARace(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	try := func(node string) func() error {
		return later(func() error {
			_, err := p.Admin.Drain(t.Context(), "api", node, api.DrainOptions{})
			return err
		})
	}
	first, second := try("a"), try("b")
	refusal, last := first(), "a"
	if refusal == nil {
		refusal, last = second(), "b"
	} else {
		must(t, second())
	}
	wantCode(t, refusal, api.LastNode, "--force")
	expect(t, p.Run("drain", last), 1, "last ready node")
	expect(t, p.Run("drain", last, "--force"), 0)
}

func TestEnableFailsTheDrainThatWaits(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	hang(t, p, a)
	drained := later(func() Result { return p.Run("drain", "api/a", "--force") })
	p.AwaitState("api/a", api.Draining)
	expect(t, p.Run("enable", "api/a"), 0)
	expect(t, drained(), 1, "enabled")
	p.AwaitState("api/a", api.Ready)
}

func TestDrainRemembersWhoMadeIt(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a")))
	for _, step := range []struct{ by, want string }{{"roll", "roll"}, {"", ""}, {"roll", ""}} {
		drainNode(t, p, "a", api.DrainOptions{Force: true, By: step.by})
		p.Kill()
		p.Start()
		if got := p.Node("api/a").DrainedBy; got != step.want {
			t.Errorf("after a drain by %q the node is drained by %q, want %q", step.by, got, step.want)
		}
	}
}

func TestWaitSaysWhyItTimedOut(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	a.Sick.Store(true)
	p.AwaitState("api/a", api.Unready)
	drainNode(t, p, "a", api.DrainOptions{Force: true})
	_, err := p.Admin.Wait(t.Context(), "api", "a", 100*time.Millisecond)
	wantCode(t, err, api.TimedOut, "api/a", "503")

	a.Sick.Store(false)
	expect(t, p.Run("wait", "api/a"), 0)
	wantState(t, p, "api/a", api.Drained)
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `drain_timeout = "10m"`, a)+Site)
	request := hang(t, p, a)
	p.Signal(syscall.SIGTERM)
	Eventually(t, "the port is closed", func() bool {
		conn, err := net.Dial("tcp", p.Address)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	p.Signal(syscall.SIGTERM) // as systemd and a successor may both send
	if p.Node("api/a").InFlight != 1 {
		t.Error("status does not show what the shutdown waits for")
	}
	if status, _ := callAdmin(t, p, "GET", "/health/ready", ""); status != 503 {
		t.Errorf("/health/ready gives %d", status)
	}
	_, err := p.Admin.Reload(t.Context())
	wantCode(t, err, api.ShuttingDown)

	a.Release()
	if got, status := request(), p.Wait(); got != "200 a" || status != 0 {
		t.Errorf("the request got %s, and hlb exited with %d", got, status)
	}
	if _, err := os.Stat(p.Path("admin.sock")); err == nil {
		t.Error("the admin socket was left behind")
	}
}

func TestShutdownCutsAtItsDeadlineAndSaysSo(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `drain_timeout = "200ms"`, a)+Site+"\n"+`log { access = "access.log" }`)
	hang(t, p, a)
	openWebSocket(t, p) // and never answers the Close frame
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 3 {
		t.Errorf("exit status %d, want 3", status)
	}
	if log := p.Log(); !strings.Contains(log, `"node":"a","requests":1`) || !strings.Contains(log, `"msg":"stopped"`) {
		t.Error("the log does not say what was cut")
	}
	if lines, _ := os.ReadFile(p.Path("access.log")); !strings.Contains(string(lines), "drain_cut") {
		t.Errorf("the access log has only %q", lines)
	}
}

func TestSecondInterruptCutsAtOnce(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `drain_timeout = "10m"`, a)+Site)
	hang(t, p, a)
	p.Signal(syscall.SIGINT)
	p.AwaitLog("shutting down")
	p.Signal(syscall.SIGINT)
	if status := p.Wait(); status != 3 {
		t.Errorf("exit status %d, want 3", status)
	}
}
