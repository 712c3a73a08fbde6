package daemon

import (
	"context"
	"fmt"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// systemd keeps the service manager informed, if there is one. The zero value
// says nothing.
type systemd struct{ log *zap.Logger }

func (s systemd) notify(message string) {
	if s.log == nil {
		return
	}
	if _, err := sd.SdNotify(false, message); err != nil {
		s.log.Warn("cannot notify systemd", zap.Error(err))
	}
}

func (s systemd) ready()     { s.notify(sd.SdNotifyReady) }
func (s systemd) stopping()  { s.notify(sd.SdNotifyStopping) }
func (s systemd) reloading() { s.notify(sd.SdNotifyReloading + "\n" + sd.SdNotifyMonotonicUsec()) }

// mainProcess must come before this process exits, or systemd stops the service.
// The ping covers the time until the successor's first.
func (s systemd) mainProcess(pid int) {
	s.notify(fmt.Sprintf("MAINPID=%d\n%s", pid, sd.SdNotifyWatchdog))
}

// watchdog pings systemd each time that check returns, so that a daemon stuck
// on a lock is restarted.
func (s systemd) watchdog(ctx context.Context, check func()) {
	timeout, _ := sd.SdWatchdogEnabled(false) // zero if the variables make no sense
	for s.log != nil && timeout > 0 && pause(ctx, timeout/3) {
		check()
		s.notify(sd.SdNotifyWatchdog)
	}
}
