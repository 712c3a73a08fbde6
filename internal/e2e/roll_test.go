package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
)

// pausedRestart announces itself, and then runs until proceed is called or the test is over.
const pausedRestart = `echo "restarting-{name}" | tr - ' '; while [ ! -e go.{name} ] && [ -e "$HOME/hlb.hcl" ]; do sleep 0.02; done`

func proceed(t *testing.T, p *Proxy, node string) {
	t.Helper()
	if err := os.WriteFile(p.Path("go."+node), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func rollArgs(exec string, more ...string) []string {
	return append([]string{"roll", "api", "--exec", exec}, more...)
}

func expectStates(t *testing.T, p *Proxy, want string) {
	t.Helper()
	var states []string
	for _, node := range p.Status().Pools[0].Nodes {
		states = append(states, string(node.State))
	}
	if got := strings.Join(states, " "); got != want {
		t.Errorf("the nodes are %s, want %s", got, want)
	}
}

// getLater starts a request, and returns where its status and body will arrive.
func getLater(url string) <-chan string {
	answer := make(chan string, 1)
	go func() {
		resp, err := (&http.Client{Timeout: Patience}).Get(url)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body) // a short body fails the comparison
		answer <- fmt.Sprintf("%d %s", resp.StatusCode, body)
	}()
	return answer
}

// hangOn leaves a request running on the first of two apps.
func hangOn(t *testing.T, p *Proxy, a *App) <-chan string {
	t.Helper()
	expectCommand(t, p, []string{"drain", "b"}, 0)
	answer := getLater(p.URL + "/hang")
	Eventually(t, "the request has arrived", func() bool { return a.Active.Load() == 1 })
	expectCommand(t, p, []string{"enable", "b"}, 0)
	p.AwaitState("api/b", api.Ready)
	return answer
}

func TestRollTakesOneNodeAtATimeAndProvesItBeforeItServes(t *testing.T) {
	t.Parallel()
	apps := []*App{NewApp(t, "c"), NewApp(t, "a"), NewApp(t, "b")}
	p := Start(t, Config(apps...))
	roll := startJob(t, p, rollArgs(pausedRestart, "--smoke", `./hlb why {name} --json | grep -o '"state":"[a-z]*"' >> smoked`)...)
	for _, app := range apps {
		roll.await("restarting " + app.Name)
		app.Sick.Store(true)
		proceed(t, p, app.Name)
		roll.await(app.Name + "  wait")
		Eventually(t, "probes have failed", func() bool { return strings.HasSuffix(p.Node("api/"+app.Name).RecentProbes, "ff") })
		if serving := p.Status().Pools[0].Serving; serving != 2 {
			t.Errorf("%d nodes serve while %s restarts", serving, app.Name)
		}
		for range 10 {
			if status, body := p.Get("/"); status != http.StatusOK || body == app.Name {
				t.Errorf("got %d from %s while %s restarts", status, body, app.Name)
			}
		}
		app.Sick.Store(false)
	}
	if status, smoked := roll.status(), contents(p.Path("smoked")); status != 0 || smoked != strings.Repeat(`"state":"drained"`+"\n", 3) {
		t.Errorf("status %d; the smoke tests saw %s", status, smoked)
	}
	expectStates(t, p, "ready ready ready")
}

func TestReleaseThatNeverBecomesReadyStopsTheRollAtItsFirstNode(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a, NewApp(t, "b"), NewApp(t, "c")))
	a.Sick.Store(true)
	expectCommand(t, p, rollArgs("echo {name} >> ran", "--timeout", "2s"), 1,
		"stopped at a", "503", "a failed drained", "b pending ready", "hlb why api/a", "--from a")
	expectStates(t, p, "drained ready ready")
	if status, _ := p.Get("/"); status != http.StatusOK {
		t.Errorf("the rest answer %d", status)
	}

	a.Sick.Store(false)
	expectCommand(t, p, rollArgs("echo {name} >> ran", "--from", "a"), 0, "Rolled 3 nodes")
	expectStates(t, p, "ready ready ready")
	if ran := contents(p.Path("ran")); ran != "a\na\nb\nc\n" {
		t.Errorf("restarted %q", ran)
	}
}

func TestRollRollsBackOnlyTheNodeThatFailed(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b"), NewApp(t, "c")))
	const release, smoke = "echo new > {name}.release", "[ {name} != b ] || grep -q old b.release"
	result := expectCommand(t, p, rollArgs(release, "--smoke", smoke, "--rollback", "echo old > {name}.release", "--json"), 1,
		"stopped at b: the --smoke command failed")
	var report struct {
		Nodes  []struct{ Name, Outcome string }
		Resume string `json:"resume_from"`
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || fmt.Sprint(report) != "{[{a rolled} {b rolled_back} {c pending}] b}" {
		t.Errorf("the report is %v (%v)", report, err)
	}
	if got := contents(p.Path("a.release")) + contents(p.Path("b.release")) + contents(p.Path("c.release")); got != "new\nold\n" {
		t.Errorf("the releases are %q", got)
	}
	expectStates(t, p, "ready ready ready")

	expectCommand(t, p, rollArgs("exit 7", "--rollback", "exit 8"), 1, "exit status 7", "the rollback failed too", "exit status 8")
	expectStates(t, p, "drained ready ready")
}

func TestRollsCannotOverlapAndAKilledOneLeavesNoLock(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	proceed(t, p, "a")
	first := startJob(t, p, rollArgs(pausedRestart)...)
	first.await("restarting b")
	expectCommand(t, p, rollArgs("true"), 1, fmt.Sprintf("process %d", first.Process.Pid))

	first.stop(syscall.SIGKILL)
	p.Await("the lock is free", func(s *api.Status) bool { return s.Pools[0].Roll == nil })
	expectStates(t, p, "ready drained")
	expectCommand(t, p, rollArgs("true"), 0, "[1/2] b drain")
	expectStates(t, p, "ready ready")
}

func TestInterruptedRollStopsItsCommandAndSaysWhereThingsStand(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	roll := startJob(t, p, rollArgs(pausedRestart)...)
	roll.await("restarting a")
	if status := roll.stop(os.Interrupt); status != 1 || !strings.Contains(roll.written(), "hlb enable api/a") {
		t.Errorf("status %d", status)
	}
	expectStates(t, p, "drained ready")
}

func TestRollGoesOnThroughAnUpgradeAndRespectsTheOperatorsDrains(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b"), NewApp(t, "c"), NewApp(t, "d")))
	expectCommand(t, p, []string{"drain", "d"}, 0)
	const meddle = "echo {name} >> ran; case {name} in a) ./hlb upgrade ;; b) ./hlb drain b ;; esac"
	expectCommand(t, p, rollArgs(meddle), 0, "b rolled drained", "d skipped drained")
	expectStates(t, p, "ready drained ready drained")
	if ran := contents(p.Path("ran")); ran != "a\nb\nc\n" {
		t.Errorf("restarted %q", ran)
	}
}

func TestRollCutsNoRequestUnlessForced(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `drain_timeout = "200ms"`, a, NewApp(t, "b"))+Site)
	answer := hangOn(t, p, a)
	expectCommand(t, p, rollArgs("echo {name} >> ran"), 1, "1 still in flight", "a pending ready")
	if ran := contents(p.Path("ran")); ran != "" || a.Active.Load() != 1 {
		t.Errorf("restarted %q, and %d requests are left", ran, a.Active.Load())
	}
	expectCommand(t, p, rollArgs("true", "--force"), 3, "cut 1 request")
	a.Release()
	if got := <-answer; got == "200 a" {
		t.Error("the request was not cut")
	}
}

func TestRollNeverDrainsTheLastReadyNodeEvenByForce(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	expectCommand(t, p, []string{"drain", "b"}, 0)
	expectCommand(t, p, rollArgs("true", "--force"), 1, "last ready node")
	expectStates(t, p, "ready drained")
}

func TestRollOfAPoolOfOneHoldsItsRequests(t *testing.T) {
	t.Parallel()
	const hold = 50 * time.Millisecond
	p := Start(t, Pool("api", fmt.Sprintf("hold = %q", hold), NewApp(t, "a"))+Site)
	expectCommand(t, p, rollArgs("true"), 1, "has one node", "--force")

	roll := startJob(t, p, rollArgs(pausedRestart, "--force")...)
	roll.await("restarting a")
	answer, sent := getLater(p.URL), time.Now()
	p.Await("the request has outlasted the pool's own hold", func(s *api.Status) bool {
		return s.Pools[0].Held == 1 && time.Since(sent) > 4*hold
	})
	proceed(t, p, "a")
	if got, status := <-answer, roll.status(); got != "200 a" || status != 0 {
		t.Errorf("the request got %q, and the roll's status is %d", got, status)
	}

	expectCommand(t, p, rollArgs("false", "--force"), 1)
	if got := <-getLater(p.URL); !strings.HasPrefix(got, "503") {
		t.Errorf("after a failed roll the request got %q", got)
	}
}

func TestRollRefusesWhatIsUnsafeBeforeItTouchesANode(t *testing.T) {
	t.Parallel()
	const awkward = "unix:/nonexistent/$(touch injected);x.sock"
	p := New(t, fmt.Sprintf(`pool "api" {
  node "a" { address = %q }
  node "b" { address = %q }
}
`, NewApp(t, "a").Address, awkward)+Site)
	p.Start()
	p.AwaitState("api/a", api.Ready)
	expectCommand(t, p, rollArgs("touch ran"), 1, "only a TCP check", "--smoke")
	expectCommand(t, p, rollArgs("touch ran {address}", "--force"), 1, `"$HLB_ADDRESS"`)
	expectCommand(t, p, rollArgs("touch ran {name}", "--force", "--dry-run"), 0, "touch ran a", "touch ran b")
	expectCommand(t, p, rollArgs(`echo "$HLB_ADDRESS"; false`, "--force", "--from", "b"), 1, awkward)
	for _, name := range []string{"ran", "injected"} {
		if _, err := os.Stat(p.Path(name)); err == nil {
			t.Errorf("a command made the file %s", name)
		}
	}
	expectStates(t, p, "ready drained")
}

func TestRollOfOneNodeTakesALongTimeout(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a")))
	expect(t, p.Run("roll", "api", "--force", "--timeout", "24h", "--exec", "true"), 0, "Rolled 1 node")
}
