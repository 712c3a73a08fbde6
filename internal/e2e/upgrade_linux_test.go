package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

func TestUpgradeIsRefusedAsPID1(t *testing.T) {
	t.Parallel()
	p := New(t, Config(NewApp(t, "a")))
	cmd := p.Command(t.Context(), "run", "--config", "hlb.hcl")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		t.Skipf("this machine allows no PID namespace: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	Eventually(t, "hlb answers", func() bool {
		_, err := p.Admin.Status(t.Context())
		return err == nil
	})
	expect(t, p.Run("upgrade"), 1, "PID 1", "new container")
	if pid := p.Status().PID; pid != 1 {
		t.Errorf("process %d answers", pid)
	}
}

// systemd lets a main process drain at a stop only if that is its own child.
func TestUnderSystemdEachSuccessorIsTheManagersChild(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := New(t, Config(a))
	manager, err := net.ListenPacket("unixgram", p.Path("notify"))
	must(t, err)
	defer manager.Close()
	p.Env = []string{"NOTIFY_SOCKET=" + p.Path("notify")}
	p.Start()
	for range 2 {
		hang(t, p, a) // or the old process would exit, and leave an orphan
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", upgrade(t, p).NewPID))
		must(t, err)
		if !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			t.Fatalf("the successor is not a child of %d:\n%s", os.Getpid(), status)
		}
	}

	fails := func(want string) {
		t.Helper()
		_, err := p.Admin.Upgrade(t.Context())
		wantCode(t, err, api.UpgradeFailed, "still serving", want)
	}
	p.Configure(Config(a) + "lisen {}")
	fails("lisen")
	install(t, p, "#!/bin/sh\nexit 7\n")
	fails("ended before it was serving")
	install(t, p, "half a download")
	fails("format")
	servedOnlyBy(t, p, a)
}
