package handover

import (
	"os"
	"syscall"
)

// parentage makes the successor systemd's own child. systemd does not wait for
// a main process that had another parent when it was named: at a stop, SIGKILL
// would follow SIGTERM at once, and nothing would drain.
func parentage() *syscall.SysProcAttr {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil
	}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_PARENT}
}
