package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/cores"
	"github.com/hlb/hlb/internal/listen"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

// Reload implements admin.Daemon.
func (d *daemon) Reload(ctx context.Context) (*api.ReloadResult, error) {
	if err := d.begin(ctx); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	d.systemd.reloading()
	defer d.systemd.ready()
	cores.UseAll()

	attempt, old := &api.ReloadAttempt{Time: time.Now()}, d.config
	cfg, err := d.Load()
	if err == nil {
		err = checkPlaces(cfg, d.dir.Path(), d.adminSocket.Address)
	}
	if err == nil {
		err = d.applyLocked(cfg)
	}
	if err != nil {
		attempt.Error = err.Error()
	}
	d.showLocked(func() { d.lastReload = attempt })
	d.metrics.Reloaded(err)
	if err != nil {
		d.announce(zap.ErrorLevel, "reload", "the reload failed, and the old config is still serving", zap.Error(err))
		return nil, api.Errorf(api.InvalidConfig, "%v", err)
	}

	result := &api.ReloadResult{
		Changes: changes(old, cfg), Warnings: slices.Concat(cfg.Warnings, d.warnings(d.shown)), Took: since(attempt.Time),
	}
	d.announce(zap.InfoLevel, "reload", "reloaded the config", zap.Strings("changes", result.Changes))
	return result, nil
}

// checkPlaces refuses to move what the locks are on.
func checkPlaces(cfg *config.Config, dir, socket string) error {
	nextDir, err := stateDir(cfg)
	switch {
	case err != nil:
		return err
	case nextDir != dir:
		return fmt.Errorf("state_dir cannot change from %s to %s while hlb runs; stop it, move the folder, and start it", dir, nextDir)
	case cfg.Admin.Socket != "" && cfg.Admin.Socket != socket:
		return fmt.Errorf("the admin socket cannot change from %s to %s while hlb runs; restart it", socket, cfg.Admin.Socket)
	}
	return nil
}

// plan is a config for which everything that can fail has been done.
type plan struct {
	config      *config.Config
	pools       *pool.Plan
	certs       *certs.Plan
	table       *proxy.Table
	sockets     *listen.Plan
	commitGuard func()
	metered     map[traffic.Labels]bool
}

// applyLocked puts all of cfg into effect, or none of it.
func (d *daemon) applyLocked(cfg *config.Config) error {
	p := &plan{config: cfg, metered: map[traffic.Labels]bool{}}
	err := d.prepareLocked(p)
	if err == nil {
		d.commitLocked(p)
	}
	// Preparing opens logs and makes meters. Only those of the config in effect stay.
	var logs []accesslog.Settings
	if d.config != nil {
		logs = slices.Collect(maps.Values(d.config.AccessLogs))
	}
	d.accessLogs.Keep(logs)
	d.meters.Keep(func(l traffic.Labels) bool { return d.metered[l] })
	return err
}

func (d *daemon) prepareLocked(p *plan) error {
	var errPools, errCerts, errGuard error
	p.pools, errPools = d.pools.Prepare(p.config.Pools)
	p.certs, errCerts = d.certs.Prepare(p.config.Certs)
	p.commitGuard, errGuard = d.admin.guard.Prepare(p.config.Admin.TCPSettings, func(name string) (string, error) {
		return d.secretLocked(name), nil
	})
	logs, errLogs := d.openAccessLogs(p.config)
	err := errors.Join(errPools, errCerts, errGuard, errLogs)
	if err != nil {
		return err
	}

	p.table, err = proxy.Compile(p.config.Proxy, proxy.Env{
		Pool:      p.pools.Pool,
		TLS:       p.certs.TLS,
		Challenge: d.certs.Challenge,
		AccessLog: func(site string) *accesslog.Log { return logs[site] },
		Meter: func(site, pool string) *traffic.Meter {
			p.metered[traffic.Labels{Site: site, Pool: pool}] = true
			return d.meters.Meter(site, pool)
		},
		Secret:   []byte(d.secretLocked("cookie.secret")),
		SpoolDir: d.dir.Spool(),
	})
	if err != nil {
		return err
	}
	// Binding comes last, as it is the one step that clients could notice.
	p.sockets, err = listen.Prepare(d.sockets, socketSpecs(p.config), p.config.Proxy.Clients.HTTP3)
	return err
}

func (d *daemon) openAccessLogs(cfg *config.Config) (map[string]*accesslog.Log, error) {
	logs := make(map[string]*accesslog.Log, len(cfg.AccessLogs))
	failures := map[string]error{} // by path, which many sites may share
	for site, settings := range cfg.AccessLogs {
		var err error
		if logs[site], err = d.accessLogs.Open(settings); err != nil {
			failures[settings.Path] = err
		}
	}
	return logs, errors.Join(slices.Collect(maps.Values(failures))...)
}

func (d *daemon) commitLocked(p *plan) {
	d.level.SetLevel(p.config.LogLevel)
	p.commitGuard()
	p.certs.Commit(challengeListeners(p.sockets.Sockets))
	p.pools.Commit()
	d.proxy.Install(p.table)
	d.metered = p.metered
	d.showLocked(func() { d.config, d.sockets = p.config, p.sockets.Sockets })
	d.switchSocketsLocked(p.sockets)
	d.monitors.Apply(p.config.Monitors)
	d.alerts.Apply(p.config.Alerts)

	d.saveLocked() // overrides may have lapsed
	for _, warning := range p.config.Warnings {
		d.log.Warn(warning)
	}
}

func since(t time.Time) api.Seconds { return api.Seconds(time.Since(t)) }
