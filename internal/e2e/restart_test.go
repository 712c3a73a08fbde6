package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
)

func TestOrdersOutlastACrash(t *testing.T) {
	t.Parallel()
	a, b, c := NewApp(t, "a"), NewApp(t, "b"), NewApp(t, "c")
	p := Start(t, Config(a, b)+`monitor "backup" { heartbeat = "1h" }`)
	join(t, p, c)
	expect(t, p.Run("drain", "a"), 0)
	expect(t, p.Run("remove", "api/b"), 0)
	expect(t, p.Run("beat", "backup"), 0)
	beat := p.Status().Monitors[0].LastBeat

	p.Kill()
	p.Start()
	wantState(t, p, "api/a", api.Drained)
	p.AwaitState("api/c", api.Ready)
	servedOnlyBy(t, p, c)
	status := p.Status()
	if pool := status.Pools[0]; len(pool.Nodes) != 2 || pool.Nodes[1].Origin != api.FromCommand || len(pool.Notes) != 1 {
		t.Errorf("status does not flag what overrides the file: %+v", pool)
	}
	if got := status.Monitors[0].LastBeat; beat.IsZero() || !got.Equal(beat) {
		t.Errorf("the last beat was at %v, and is now at %v", beat, got)
	}
}

func TestChangedAddressInTheFileWinsOverSavedState(t *testing.T) {
	t.Parallel()
	old, next, b := NewApp(t, "a"), NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Config(old, b))
	expect(t, p.Run("remove", "api/a"), 0)
	join(t, p, old)
	p.Signal(syscall.SIGTERM)
	p.Wait()

	next.Sick.Store(true)
	p.Configure(Config(next, b))
	p.Start()
	if node := p.Node("api/a"); node.Address != next.Address || node.State != api.Starting || node.Origin != api.FromConfig {
		t.Errorf("the node is %+v", node.Node)
	}
	p.AwaitState("api/b", api.Ready)
	servedOnlyBy(t, p, b)
}

func TestKillAtAnyMomentLosesNoAcknowledgedDrain(t *testing.T) {
	t.Parallel()
	const nodes, rounds = 100, 12
	a := NewApp(t, "a")
	var config strings.Builder
	for i := range nodes {
		fmt.Fprintf(&config, "node \"n%d\" { address = \"unix:absent-%d.sock\" }\n", i, i)
	}
	p := Start(t, Config(a))
	reload(t, p, Config(a)+"pool \"many\" {\n"+config.String()+"readiness { interval = \"1m\" }\n}\n")

	// Each order flips the next node. Only the one that the kill met may go either way.
	drained := map[string]bool{}
	random := rand.New(rand.NewPCG(1, 2))
	var acknowledged atomic.Int64
	for range rounds {
		before := acknowledged.Load()
		interrupted := later(func() string {
			for {
				node := fmt.Sprint("n", acknowledged.Load()*7%nodes)
				var err error
				if drained[node] {
					_, err = p.Admin.Enable(t.Context(), "many", node)
				} else {
					_, err = p.Admin.Drain(t.Context(), "many", node, api.DrainOptions{Force: true})
				}
				if err != nil {
					return node
				}
				drained[node] = !drained[node]
				acknowledged.Add(1)
			}
		})
		Eventually(t, "orders are being taken", func() bool { return acknowledged.Load() > before })
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		p.Kill()
		unsure := interrupted()

		p.Start()
		status := p.Status()
		if len(status.Warnings) > 0 {
			t.Fatalf("after a kill: %q", status.Warnings)
		}
		for _, n := range status.Pools[1].Nodes {
			if is := n.State == api.Drained; n.Name == unsure {
				drained[n.Name] = is
			} else if is != drained[n.Name] {
				t.Fatalf("%s is %s after a kill, against the last order", n.Name, n.State)
			}
		}
	}
}

func TestKillInTheMiddleOfADrainKeepsIt(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	hang(t, p, a)
	if result := drainNode(t, p, "a", api.DrainOptions{Force: true, NoWait: true}); result.State != api.Draining || result.InFlight != 1 {
		t.Errorf("a drain that does not wait gave %+v", result)
	}
	p.Kill()
	p.Start()
	wantState(t, p, "api/a", api.Drained)
}

func TestDamagedStateFileIsKeptAndReported(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	drainNode(t, p, "a", api.DrainOptions{})
	restartWithDamage := func(names ...string) {
		p.Kill()
		for _, name := range names {
			must(t, os.WriteFile(p.Path("state/"+name), []byte(`{"version": 1, "nod`), 0o600))
		}
		p.Start()
	}

	restartWithDamage("state.json")
	wantState(t, p, "api/a", api.Drained)
	expect(t, p.Run("status"), 0, "damaged", "nothing was lost")

	restartWithDamage("state.json", "state.json.copy")
	expect(t, p.Run("status"), 0, "may be serving")
	p.AwaitLog("may be serving")

	restartWithDamage()
	kept, _ := filepath.Glob(p.Path("state/state.json.damaged-*"))
	if len(kept) != 1 {
		t.Fatalf("kept %v", kept)
	}
	expect(t, p.Run("status"), 0, kept[0])
	must(t, os.Remove(kept[0]))
	if warnings := p.Status().Warnings; warnings != nil {
		t.Errorf("with the kept file gone: %q", warnings)
	}
}

func TestUnwritableStateFolderFailsTheCommandButNotTheDrain(t *testing.T) {
	t.Parallel()
	b := NewApp(t, "b")
	p := New(t, Config(NewApp(t, "a"), b)+`state_dir = "obstacle/state"`)
	must(t, os.WriteFile(p.Path("obstacle"), nil, 0o600)) // stops root too
	p.Start()
	p.AwaitState("api/b", api.Ready)
	expect(t, p.Run("drain", "a"), 1, "a restart would forget")
	expect(t, p.Run("status"), 0, "cannot be written")
	servedOnlyBy(t, p, b)

	must(t, os.Remove(p.Path("obstacle")))
	p.Await("the state is saved unasked", func(s *api.Status) bool { return s.Warnings == nil })
	p.Kill()
	p.Start()
	wantState(t, p, "api/a", api.Drained)
}

func TestSecondDaemonIsRefusedWhatTheFirstHolds(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	first := Start(t, Config(a))
	upgrade(t, first) // the locks must have passed to the successor
	first.Wait()
	for setting, want := range map[string]string{
		fmt.Sprintf(`state_dir = %q`, first.Path("state")):             "its own state_dir",
		fmt.Sprintf(`admin { socket = %q }`, first.Path("admin.sock")): "in use by another hlb",
		fmt.Sprintf(`listen { http = [%q] }`, first.Address):           "choose another port",
	} {
		second := New(t, Config(a)+setting)
		expect(t, second.Run("run", "--config", "hlb.hcl"), 1, want)
		if _, err := os.Stat(second.Path("admin.sock")); err == nil {
			t.Error("the daemon that failed left a socket")
		}
	}
	servedOnlyBy(t, first, a)
	wantState(t, first, "api/a", api.Ready)
}

func TestLogThatNobodyReadsStallsNothing(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := New(t, Config(a)+`log { access = "stdout" }`)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	must(t, writer.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := writer.Write(make([]byte, 4<<20)); err == nil {
		t.Fatal("the pipe is not full")
	}
	p.Output = writer
	p.Start()
	works := func() {
		p.AwaitState("api/a", api.Ready)
		servedOnlyBy(t, p, a)
		drainNode(t, p, "a", api.DrainOptions{Force: true})
		expect(t, p.Run("reload"), 0)
		expect(t, p.Run("enable", "a"), 0)
	}
	works()
	reader.Close()
	works()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}
