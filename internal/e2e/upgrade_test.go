package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
)

func noOldProcess(s *api.Status) bool { return len(s.OldProcesses) == 0 }

// install replaces the binary as a package does, by renaming a new file over it.
func install(t *testing.T, p *Proxy, script string) {
	t.Helper()
	// A fork elsewhere in the test must not inherit the file while it is open
	// for writing, or running it would fail as busy.
	syscall.ForkLock.RLock()
	err := os.WriteFile(p.Path("hlb.new"), []byte(script), 0o700)
	syscall.ForkLock.RUnlock()
	must(t, errors.Join(err, os.Rename(p.Path("hlb.new"), p.Path("hlb"))))
}

func TestUpgradesUnderLoadLoseNothingAndKeepVerdicts(t *testing.T) {
	t.Parallel()
	a, b, c := NewApp(t, "a"), NewApp(t, "b"), NewApp(t, "c")
	p := Start(t, Pool("api", `hold = "0s"`, a, b, c)+Site+"admin {\nsocket = \"admin.sock\"\nlisten = \"127.0.0.1:0\"\n}")
	a.Sick.Store(true)
	p.AwaitState("api/a", api.Unready)
	drainNode(t, p, "b", api.DrainOptions{})
	before := p.Status()

	stop := load(t, p, c)
	for range 4 {
		result := upgrade(t, p)
		if pid := p.Status().PID; pid != result.NewPID || pid == result.OldPID {
			t.Fatalf("process %d answers after %+v", pid, result)
		}
		wantState(t, p, "api/a", api.Unready)
		wantState(t, p, "api/b", api.Drained)
		wantState(t, p, "api/c", api.Ready)
	}
	last := p.Status().PID
	p.Signal(syscall.SIGUSR2)
	p.Await("the signal has upgraded hlb", func(s *api.Status) bool { return s.PID != last })
	p.Await("the old processes have exited", noOldProcess)
	stop()

	if status := p.Wait(); status != 0 {
		t.Errorf("the first process exited with %d", status)
	}
	if after := p.Status(); !slices.Equal(after.Listeners, before.Listeners) {
		t.Errorf("listeners went from %v to %v", before.Listeners, after.Listeners)
	}
	expect(t, p.Run("dashboard"), 0, before.Address(api.ListenAdmin))
	if left, _ := filepath.Glob(p.Path("admin.sock.[0-9]*")); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestCommandsThatRaceUpgradesAllTakeEffect(t *testing.T) {
	t.Parallel()
	a, b := NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Config(a, b))
	stop := load(t, p, a, b)
	var finished atomic.Bool
	var others sync.WaitGroup
	repeat := func(step func() error) {
		others.Go(func() {
			for !finished.Load() {
				if err := step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	defer others.Wait()
	defer finished.Store(true)
	repeat(func() error {
		_, err := p.Admin.Reload(t.Context())
		time.Sleep(10 * time.Millisecond)
		return err
	})
	repeat(func() error {
		_, errDrain := p.Admin.Drain(t.Context(), "api", "a", api.DrainOptions{})
		before := a.Requests.Load()
		time.Sleep(20 * time.Millisecond)
		node, errNode := p.Admin.Node(t.Context(), "api", "a")
		if errNode == nil && (node.State != api.Drained || a.Requests.Load() != before) {
			errNode = fmt.Errorf("after its drain a is %s, and got %d requests", node.State, a.Requests.Load()-before)
		}
		_, errEnable := p.Admin.Enable(t.Context(), "api", "a")
		return errors.Join(errDrain, errNode, errEnable)
	})

	for range 3 {
		rival := later(func() error {
			_, err := p.Admin.Upgrade(t.Context())
			return err
		})
		upgrade(t, p)
		must(t, rival())
	}
	stop()
}

func TestDrainWaitsForEveryOldProcess(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	var requests []func() string
	for range 2 {
		requests = append(requests, hang(t, p, a))
		upgrade(t, p)
	}
	if status := p.Status(); len(status.OldProcesses) != 2 || status.Pools[0].Nodes[0].InFlight != 2 {
		t.Fatalf("status: %+v", status)
	}
	if result := drainNode(t, p, "a", api.DrainOptions{Force: true, NoCut: true, Timeout: 50 * time.Millisecond}); result.InFlight != 2 {
		t.Errorf("a drain that must not cut gave %+v", result)
	}
	drained := later(func() Result { return p.Run("drain", "a", "--force") })
	wantState(t, p, "api/a", api.Draining)

	a.Release()
	expect(t, drained(), 0)
	for _, request := range requests {
		if got := request(); got != "200 a" {
			t.Errorf("a request in an old process got: %s", got)
		}
	}
	p.Await("the old processes have exited", noOldProcess)
	wantState(t, p, "api/a", api.Drained)
}

func TestDrainDeadlineCutsInOldProcessesToo(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	hang(t, p, a)
	upgrade(t, p)
	hang(t, p, a)
	if result := drainNode(t, p, "a", api.DrainOptions{Force: true, Timeout: time.Nanosecond}); result.Cut != 2 {
		t.Errorf("the drain gave %+v", result)
	}
	p.Await("the old process has exited", noOldProcess)
}

func TestCallsThatBlockOutlastAnUpgrade(t *testing.T) {
	t.Parallel()
	a, b := NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Config(a))
	hang(t, p, a)
	b.Sick.Store(true)
	reload(t, p, Config(a, b))

	seen := make(chan api.Event, 1000)
	followed := later(func() error {
		return p.Admin.Events(t.Context(), api.EventOptions{History: 1, Follow: true}, func(e api.Event) error {
			if seen <- e; e.Node == "b" && e.To == string(api.Ready) {
				return io.EOF
			}
			return nil
		})
	})
	waited := later(func() Result { return p.Run("wait", "api/b") })
	removed := later(func() Result { return p.Run("remove", "api/a", "--force") })
	p.AwaitState("api/a", api.Draining)
	previous := (<-seen).ID

	upgrade(t, p)
	a.Release()
	b.Sick.Store(false)
	expect(t, removed(), 0)
	expect(t, waited(), 0)
	if err := followed(); !errors.Is(err, io.EOF) {
		t.Errorf("the event stream ended with %v", err)
	}
	for len(seen) > 0 {
		if e := <-seen; e.ID != previous+1 {
			t.Fatalf("event %d follows %d", e.ID, previous)
		}
		previous++
	}
}

func TestFailedUpgradeLeavesTheOldProcessServing(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	pid := p.Status().PID
	stop := load(t, p, a)
	fails := func(want string) {
		t.Helper()
		_, err := p.Admin.Upgrade(t.Context())
		wantCode(t, err, api.UpgradeFailed, "still serving", want)
		if status := p.Status(); status.PID != pid || !noOldProcess(status) {
			t.Fatalf("status: %+v", status)
		}
	}

	p.Configure(Config(a) + "lisen {}")
	fails("lisen")
	p.Configure(Config(a) + fmt.Sprintf(`listen { http = [%q] }`, a.Address))
	fails("already in use")
	p.Configure(Config(a))
	install(t, p, "#!/bin/sh\nexit 7\n")
	fails("exit status 7")
	install(t, p, "half a download")
	fails("format")
	must(t, os.Remove(p.Path("hlb")))
	fails("no such file")

	install(t, p, fmt.Sprintf("#!/bin/sh\ntouch new-binary-ran\nexec %q \"$@\"\n", Binary(t)))
	upgrade(t, p)
	_, err := os.Stat(p.Path("new-binary-ran"))
	must(t, err)
	stop()
}

func TestShutdownGivesUpOnAnUpgradeThatHangs(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a")))
	install(t, p, "#!/bin/sh\nexec sleep 600\n")
	upgraded := later(func() error {
		_, err := p.Admin.Upgrade(t.Context())
		return err
	})
	p.AwaitLog("upgrading")
	p.Signal(syscall.SIGTERM)
	wantCode(t, upgraded(), api.UpgradeFailed)
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestShutdownReachesOldProcesses(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `drain_timeout = "100ms"`, a)+Site)
	hang(t, p, a)
	upgrade(t, p)
	time.Sleep(300 * time.Millisecond)
	if a.Active.Load() != 1 {
		t.Fatal("the upgrade cut a request")
	}
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 3 {
		t.Errorf("the old process exited with %d, want 3", status)
	}
	Eventually(t, "both have stopped", func() bool { return strings.Count(p.Log(), `"stopped"`) == 2 })
}

func TestKilledOldProcessIsForgotten(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	hang(t, p, a)
	must(t, syscall.Kill(upgrade(t, p).OldPID, syscall.SIGKILL))
	p.Wait()
	expect(t, p.Run("drain", "a", "--force"), 0)
	if status := p.Status(); !noOldProcess(status) || status.Warnings != nil {
		t.Errorf("status: %+v", status)
	}
}

func TestSystemdIsKeptInformed(t *testing.T) {
	t.Parallel()
	p := New(t, Config(NewApp(t, "a")))
	manager, err := net.ListenPacket("unixgram", p.Path("notify"))
	must(t, err)
	defer manager.Close()
	must(t, manager.SetDeadline(time.Now().Add(Patience)))
	messages := make(chan string, 10_000)
	go func() {
		defer close(messages)
		for buffer := make([]byte, 4096); ; {
			n, _, err := manager.ReadFrom(buffer)
			if err != nil {
				return
			}
			messages <- string(buffer[:n])
		}
	}()
	hear := func(want string) {
		t.Helper()
		for message := range messages {
			if strings.HasPrefix(message, want) {
				return
			} else if strings.Contains(message, "STOPPING") {
				break
			}
		}
		t.Fatalf("systemd did not hear %q", want)
	}

	// As under systemd, the watchdog is tied to the first process's id.
	install(t, p, fmt.Sprintf("#!/bin/sh\nexport WATCHDOG_PID=$$\nexec %q \"$@\"\n", Binary(t)))
	p.Env = []string{"NOTIFY_SOCKET=" + p.Path("notify"), "WATCHDOG_USEC=150000"}
	p.Start()
	hear("READY=1")
	hear("WATCHDOG=1")
	reload(t, p, Config(NewApp(t, "b")))
	hear("RELOADING=1\nMONOTONIC_USEC=")
	hear("READY=1")

	hear(fmt.Sprintf("MAINPID=%d\n", upgrade(t, p).NewPID))
	p.Wait()
	for len(messages) > 0 {
		if message := <-messages; strings.Contains(message, "STOPPING") {
			t.Fatal("the old process said that the service is stopping")
		}
	}
	hear("WATCHDOG=1")
	hear("WATCHDOG=1")
	p.Signal(syscall.SIGTERM)
	hear("STOPPING=1")
}

func TestUpgradeIsRefusedInAUnitThatWouldNotFollowIt(t *testing.T) {
	t.Parallel()
	p := New(t, Config(NewApp(t, "a")))
	install(t, p, fmt.Sprintf("#!/bin/sh\nexport SYSTEMD_EXEC_PID=$$\nexec %q \"$@\"\n", Binary(t)))
	p.Start()
	expect(t, p.Run("upgrade"), 1, "Type=notify")
}
