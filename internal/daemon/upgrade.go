package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/handover"
	"github.com/hlb/hlb/internal/listen"
	"github.com/hlb/hlb/internal/state"
	"github.com/hlb/hlb/pool"
)

// upgradeTimeout is how long a new binary has to start serving.
const upgradeTimeout = 30 * time.Second

// The names of the files that are handed over. An IP socket goes by its index.
const (
	stateLockFile   = "state lock"
	socketLockFile  = "socket lock"
	adminSocketFile = "admin socket"
)

// legacy is what a process tells its successor, which is another version of
// hlb: fields may be added, but never change their meaning.
type legacy struct {
	StateDir    string        `json:"state_dir"`
	AdminSocket string        `json:"admin_socket"`
	Sockets     []listen.Spec `json:"sockets"`
	// State and Secrets come from memory, since the disk may be behind.
	State    state.State          `json:"state"`
	Secrets  map[string]string    `json:"secrets"`
	Damage   string               `json:"damage"`
	Verdicts []pool.Verdict       `json:"verdicts"`
	Rolls    map[string]rollClaim `json:"rolls"`
	Events   []api.Event          `json:"events"`
	Alerts   alert.State          `json:"alerts"`
}

type inheritance = handover.Inheritance[legacy]

// Upgrade implements admin.Daemon. Both processes accept connections for a
// moment, from the same sockets, and then only the new one does.
func (d *daemon) Upgrade(context.Context) (*api.UpgradeResult, error) {
	if !d.OwnsProcess {
		return nil, api.Errorf(api.Conflict, "only a daemon started by `hlb run` can upgrade")
	}
	if err := d.begin(context.Background()); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	if err := handover.Possible(); err != nil {
		d.announce(zap.ErrorLevel, "upgrade", "cannot upgrade", zap.Error(err))
		return nil, api.Errorf(api.Conflict, "cannot upgrade: %v", err)
	}

	d.announce(zap.InfoLevel, "upgrade", "upgrading to "+d.binary)
	successor, err := d.handOverLocked()
	if err != nil {
		const failed = "the upgrade failed, and the old process is still serving"
		d.announce(zap.ErrorLevel, "upgrade", failed, zap.Error(err))
		return nil, api.Errorf(api.UpgradeFailed, "%s: %v", failed, err)
	}
	d.systemd.mainProcess(successor.PID)
	if d.stopping.Err() != nil {
		// The order to stop came too late to prevent the upgrade, and was meant for the service.
		_ = syscall.Kill(successor.PID, syscall.SIGTERM)
	}
	d.stopServing(api.Errorf(api.Superseded, "an upgrade has replaced this process; call again"))
	d.closeSocketsLocked(api.ListenHTTP, api.ListenHTTPS, api.ListenQUIC, api.ListenAdmin)
	d.vacateLocked(false)
	d.showLocked(func() { d.unsaved = nil }) // saving is the successor's concern now
	d.admin.retire()
	d.log.Info("handed over, and finishing what is in flight",
		zap.Int("new_pid", successor.PID), zap.String("new_version", successor.Version), zap.Int("connections", d.proxy.Connections()))
	return &api.UpgradeResult{OldPID: os.Getpid(), NewPID: successor.PID, OldVersion: d.Version, NewVersion: successor.Version}, nil
}

func (d *daemon) handOverLocked() (handover.Reply, error) {
	own, err := listen.Unix(ownSocketPath(d.adminSocket.Address))
	if err != nil {
		return handover.Reply{}, err
	}
	d.ownSocket = own
	d.accepting.Go(func() { d.admin.serve(d.admin.heirs, own.Listener) })

	files := map[string]syscall.Conn{socketLockFile: d.socketLock, adminSocketFile: d.adminSocket}
	if lock := d.dir.LockFile(); lock != nil {
		files[stateLockFile] = lock
	}
	message := legacy{
		StateDir: d.dir.Path(), AdminSocket: d.adminSocket.Address,
		State: d.stateLocked(), Secrets: d.unsavedSecrets, Damage: d.damage,
		Verdicts: d.pools.Verdicts(), Rolls: d.rolls.claims(), Alerts: d.alerts.State(),
	}
	message.Events, _ = d.journal.After(0)
	for i, s := range d.sockets {
		files[strconv.Itoa(i)], message.Sockets = s, append(message.Sockets, s.Spec)
	}

	ctx, cancel := context.WithTimeoutCause(d.stopping, upgradeTimeout, fmt.Errorf("it was not serving after %v", upgradeTimeout))
	defer cancel()
	reply, err := handover.Start(ctx, d.binary, files, message)
	if err != nil {
		d.closeOwnSocketLocked()
		return reply, fmt.Errorf("%s did not start:\n%w", d.binary, err)
	}
	return reply, nil
}

func (d *daemon) closeOwnSocketLocked() {
	if d.ownSocket != nil {
		os.Remove(d.ownSocket.Address)
		d.ownSocket.Close()
		d.ownSocket = nil
	}
}

// inheritLocked takes the locks and sockets of the process before. After an
// error the process exits, which lets go of them.
func (d *daemon) inheritLocked(cfg *config.Config, in *inheritance) error {
	before := &in.Message
	if err := checkPlaces(cfg, before.StateDir, before.AdminSocket); err != nil {
		return err
	}
	d.dir, d.socketLock = state.Inherit(before.StateDir, in.Files[stateLockFile]), in.Files[socketLockFile]
	// Only to learn whether the file may be overwritten: the legacy has the state.
	_, err := d.loadStateLocked()
	var errAdopt error
	d.adminSocket, errAdopt = listen.Adopt(listen.Spec{Kind: api.ListenAdminSocket, Address: before.AdminSocket}, in.Files[adminSocketFile])
	err = errors.Join(err, errAdopt)
	for i, spec := range before.Sockets {
		s, errAdopt := listen.Adopt(spec, in.Files[strconv.Itoa(i)])
		d.sockets, err = append(d.sockets, s), errors.Join(err, errAdopt)
	}
	return err
}
