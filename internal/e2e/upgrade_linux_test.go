package e2e

import (
	"os"
	"syscall"
	"testing"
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
