package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/events"
	"github.com/hlb/hlb/internal/listen"
	"github.com/hlb/hlb/internal/metrics"
	"github.com/hlb/hlb/internal/monitor"
	"github.com/hlb/hlb/internal/state"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

// fewDescriptors is a limit low enough to be met by ordinary traffic, at two
// descriptors for each request in flight.
const fewDescriptors = 4096

// start returns once everything is being served, or with nothing held.
func (d *daemon) start(inherited *inheritance) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	cfg, err := d.Load()
	if err != nil {
		return err
	}
	d.level.SetLevel(cfg.LogLevel)

	var before legacy
	if inherited != nil {
		before, err = inherited.Message, d.inheritLocked(cfg, inherited)
	} else {
		before.State, err = d.settleLocked(cfg)
		before.Alerts.Open = before.State.OpenAlerts
		defer func() {
			if err != nil {
				d.vacateLocked(true)
			}
		}()
	}
	if err != nil {
		return err
	}
	d.assembleLocked(&before)
	if err := d.applyLocked(cfg); err != nil {
		d.pools.Close()
		return err
	}
	for name, r := range before.Rolls {
		if p := d.pools.Pool(name); p != nil {
			d.rolls.reserve(p, r)
		}
	}

	d.accepting.Go(func() { d.admin.serve(d.admin.local, d.adminSocket.Listener) })
	d.chores.Go(func() { d.meters.Run(d.serving) })
	d.chores.Go(func() { d.alerts.Run(d.serving) })
	d.chores.Go(d.retrySaving)
	d.chores.Go(func() { d.systemd.watchdog(d.serving, func() { d.Status(d.serving) }) })
	d.greetLocked()
	return nil
}

// settleLocked takes the state folder and the admin socket, and reads the state.
func (d *daemon) settleLocked(cfg *config.Config) (saved state.State, err error) {
	dir, err := stateDir(cfg)
	if err != nil {
		return saved, err
	}
	if d.dir, err = state.Open(dir); err != nil {
		return saved, err
	}
	socket := cfg.Admin.Socket
	if socket == "" {
		if socket, err = api.PrepareDefaultSocket(); err != nil {
			return saved, err
		}
	}
	if d.socketLock, err = listen.LockPath(socket); err != nil {
		return saved, err
	}
	if d.adminSocket, err = listen.Unix(socket); err != nil {
		return saved, err
	}
	return d.loadStateLocked()
}

// vacateLocked lets go of the state folder and the admin socket. The socket's
// file is removed only by the last process to use it.
func (d *daemon) vacateLocked(last bool) {
	if d.adminSocket != nil {
		if last {
			os.Remove(d.adminSocket.Address)
		}
		d.adminSocket.Close()
	}
	if d.socketLock != nil {
		d.socketLock.Close()
	}
	if d.dir != nil {
		d.dir.Close()
	}
}

func stateDir(cfg *config.Config) (string, error) {
	given, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	if dir := cmp.Or(cfg.StateDir, given); dir != "" {
		return dir, nil
	}
	dir, err := api.UserStateDir()
	if err != nil {
		return "", fmt.Errorf("no place for the state folder (%w); set state_dir", err)
	}
	return dir, nil
}

// assembleLocked makes the parts that outlast reloads.
func (d *daemon) assembleLocked(before *legacy) {
	status := func() *api.Status { return d.Status(context.Background()) }
	d.closers = map[*listen.Socket]func(){}
	d.unsavedSecrets = before.Secrets
	d.drainedBy = before.State.DrainedBy
	d.damage = cmp.Or(d.damage, before.Damage)

	d.journal = events.New(before.Events)
	d.accessLogs = accesslog.NewSet(d.log)
	d.certs = certs.NewManager(filepath.Join(d.dir.Path(), "certificates"), d.log)
	d.proxy = proxy.NewServer(d.log)
	d.pools = pool.NewSet(pool.Options{
		Log: d.log, OnEvent: d.poolEvent, Overrides: before.State.Nodes, Verdicts: before.Verdicts,
	})
	d.monitors = monitor.NewSet(monitor.Options{Log: d.log, Publish: d.journal.Publish, Beats: before.State.Beats})
	d.alerts = alert.New(alert.Options{Log: d.log, Status: status, Publish: d.journal.Publish, State: before.Alerts})
	d.metrics = metrics.New(metrics.Sources{
		Status: status, Meters: &d.meters, Alerts: d.alerts.Counts,
		DroppedAccessLines: d.accessLogs.Dropped, DroppedLogLines: d.droppedLines,
	})
	d.admin = newAdminServer(d)
	d.elders.discover(d.adminSocket.Address)
}

func (d *daemon) greetLocked() {
	// Go has raised the soft limit to the hard one by now.
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for a bad argument
	d.announce(zap.InfoLevel, "start", "hlb "+d.Version+" is serving",
		zap.String("config", d.config.Path), zap.String("admin_socket", d.adminSocket.Address),
		zap.String("state_dir", d.dir.Path()), zap.Uint64("max_open_files", limit.Cur))
	if limit.Cur < fewDescriptors {
		d.log.Warn("the limit on open files is low; raise it with LimitNOFILE in the unit, or ulimit -n",
			zap.Uint64("max_open_files", limit.Cur))
	}
	if d.damage != "" {
		d.announce(zap.ErrorLevel, "state", d.damage, zap.Strings("kept", d.dir.Damaged()))
	}
}
