package daemon

import (
	"context"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

// shutDown stops taking client connections. The admin API stays, to show the
// progress.
func (d *daemon) shutDown() {
	if d.begin(context.Background()) != nil {
		return // an upgrade came first
	}
	defer d.mu.Unlock()
	d.systemd.stopping()
	d.announce(zap.InfoLevel, "shutdown", "shutting down",
		zap.Int("connections", d.proxy.Connections()), zap.Duration("deadline", d.shutdownTimeout()))
	d.saveLocked() // for the latest beats and the open alerts
	d.stopServing(api.Errorf(api.ShuttingDown, "hlb is shutting down"))
	d.closeSocketsLocked(api.ListenHTTP, api.ListenHTTPS, api.ListenQUIC)
	d.elders.signal(syscall.SIGTERM)
}

// shutdownTimeout is the longest drain_timeout.
func (d *daemon) shutdownTimeout() time.Duration {
	pools := d.current().config.Pools
	if len(pools) == 0 {
		return pool.Defaults("").DrainTimeout
	}
	var longest time.Duration
	for _, p := range pools {
		longest = max(longest, p.DrainTimeout)
	}
	return longest
}

// finish sees out what is in flight once serving has ended, and then stops
// everything. Probes go on until then, since a request may still need a retry.
func (d *daemon) finish() Report {
	began := time.Now()
	last := api.CodeOf(context.Cause(d.serving)) == api.ShuttingDown
	d.certs.Close()
	d.monitors.Close()

	overdue, cancel := d.deadline()
	defer cancel()
	d.proxy.Retire(overdue)
	var report Report
	if overdue.Err() != nil {
		d.logUnfinished()
	}
	report.Cut = d.proxy.Cut()
	if last {
		d.awaitElders(overdue)
	}
	d.drains.Wait()

	d.mu.Lock()
	d.closeOwnSocketLocked()
	if last {
		d.closeSocketsLocked(api.ListenAdmin)
		d.vacateLocked(true)
	}
	d.mu.Unlock()
	d.accepting.Wait()
	d.admin.close()
	d.chores.Wait()
	d.pools.Close()
	d.accessLogs.Close()

	level := zap.InfoLevel
	if report.Cut > 0 {
		level = zap.WarnLevel
	}
	d.log.Log(level, "stopped", zap.Int("cut", report.Cut), zap.Duration("took", time.Since(began).Round(time.Millisecond)))
	return report
}

// deadline returns a context that ends shutdownTimeout after the order to stop,
// which a superseded process may never get.
func (d *daemon) deadline() (context.Context, context.CancelFunc) {
	overdue, cancel := context.WithCancel(d.impatient)
	go func() {
		select {
		case <-d.stopping.Done():
			pause(overdue, d.shutdownTimeout())
			cancel()
		case <-overdue.Done():
		}
	}()
	return overdue, cancel
}

// logUnfinished says what is about to be cut.
func (d *daemon) logUnfinished() {
	for _, p := range d.allPools() {
		for _, n := range p.Status().Nodes {
			if n.InFlight > 0 {
				d.log.Warn("cutting what outlasted the shutdown deadline", zap.String("pool", p.Name()), zap.String("node", n.Name),
					zap.Int("requests", n.InFlight-n.Streams), zap.Int("streams", n.Streams))
			}
		}
	}
}

// awaitElders makes this process the last to exit, since systemd kills what is
// left when it does. Their deadline is about the same as its own.
func (d *daemon) awaitElders(overdue context.Context) {
	never := func(*api.Status) bool { return false }
	if d.elders.await(overdue, never) {
		return
	}
	grace, cancel := context.WithTimeout(d.impatient, elderPatience)
	defer cancel()
	if !d.elders.await(grace, never) {
		d.log.Warn("old processes are still running")
	}
}
