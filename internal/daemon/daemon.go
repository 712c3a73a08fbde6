// Package daemon wires the parts of hlb together, and runs them from start to
// shutdown, through reloads and upgrades.
//
// A process is serving until one of two things happens. Either it is told to
// stop, and has a deadline for what is in flight; or an upgrade supersedes it,
// and it finishes what it has with no deadline, taking orders only from the
// process that is serving by then.
package daemon

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/cores"
	"github.com/hlb/hlb/internal/events"
	"github.com/hlb/hlb/internal/handover"
	"github.com/hlb/hlb/internal/heap"
	"github.com/hlb/hlb/internal/listen"
	"github.com/hlb/hlb/internal/metrics"
	"github.com/hlb/hlb/internal/monitor"
	"github.com/hlb/hlb/internal/state"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

// Options says how to run.
type Options struct {
	// Load returns the config, at the start and for each reload.
	Load    func() (*config.Config, error)
	Version string
	// Logger replaces the log on standard error.
	Logger *zap.Logger
	// OwnsProcess makes the daemon obey signals, report to systemd, and allow
	// upgrades.
	OwnsProcess bool
	// Ready, if set, is called once everything is being served.
	Ready func(*api.Status)
}

// Report says how the daemon ended.
type Report struct {
	// Cut counts the requests and streams that outlasted the deadline.
	Cut int
}

type daemon struct {
	Options
	logs
	started time.Time
	// binary is what an upgrade runs.
	binary  string
	systemd systemd

	// stopping ends with the order to stop, and impatient with a second Ctrl-C.
	stopping, impatient context.Context
	// serving ends under mu, with a Problem as its cause.
	serving     context.Context
	stopServing context.CancelCauseFunc
	// chores are the goroutines that end with serving.
	chores sync.WaitGroup

	// These are set at the start. Writing to dir, or closing any of them, takes mu.
	dir         *state.Dir
	socketLock  *os.File
	adminSocket *listen.Socket

	// These outlast reloads, and are safe for concurrent use.
	pools      *pool.Set
	proxy      *proxy.Server
	certs      *certs.Manager
	accessLogs *accesslog.Set
	meters     traffic.Meters
	metrics    *metrics.Metrics
	journal    *events.Journal
	alerts     *alert.Alerter
	monitors   *monitor.Set
	admin      *adminServer
	rolls      rolls
	elders     elders
	// drains counts the callers that wait for one. It grows only while serving.
	drains sync.WaitGroup
	// accepting counts the goroutines that serve an admin or a QUIC socket.
	accepting sync.WaitGroup
	// quicSockets counts those that are still being read.
	quicSockets atomic.Int32

	// mu is held for the whole of each change, so that changes reach the state
	// file and the old processes in one order, and none falls between two
	// processes at an upgrade.
	mu sync.Mutex
	// ownSocket is where successors reach this process.
	ownSocket *listen.Socket
	// closers has the way to stop serving each IP socket.
	closers map[*listen.Socket]func()
	// metered has the meters that the config in effect uses.
	metered map[traffic.Labels]bool
	// unsavedSecrets could not be written to the state folder.
	unsavedSecrets map[string]string

	// shown is written under both mu and shownMu, so that status need not wait
	// for a change. Its maps and slices are replaced, never modified.
	shownMu sync.Mutex
	shown
}

// shown is the daemon's own part of the status.
type shown struct {
	config     *config.Config
	sockets    []*listen.Socket
	lastReload *api.ReloadAttempt
	drainedBy  map[string]string
	// unsaved is why the state file is behind, and damage why it was not used.
	unsaved error
	damage  string
}

// Run serves until ctx ends, a signal says to stop, or a successor has taken
// over and the last connection has closed.
func Run(ctx context.Context, o Options) (Report, error) {
	d := &daemon{Options: o, started: time.Now(), stopping: ctx, impatient: context.Background()}
	d.serving, d.stopServing = context.WithCancelCause(context.Background())
	defer d.stopServing(nil)
	if err := d.openLog(o.Logger); err != nil {
		return Report{}, err
	}
	defer d.flushLog()

	var orders *signals
	var inherited *inheritance
	if o.OwnsProcess {
		orders = catchSignals(ctx)
		defer orders.release()
		d.stopping, d.impatient = orders.stopping, orders.impatient
		d.systemd = systemd{d.log}
		var errBinary, errReceive error
		d.binary, errBinary = handover.Binary()
		inherited, errReceive = handover.Receive[legacy]()
		if err := errors.Join(errBinary, errReceive); err != nil {
			return Report{}, err
		}
	}

	err := d.start(inherited)
	if inherited != nil {
		inherited.Reply(o.Version, err)
	}
	if err != nil {
		return Report{}, err
	}
	d.systemd.ready()
	if orders != nil {
		go d.obey(orders)
		d.chores.Go(func() { heap.Govern(d.serving) })
		cores.Govern()
	}
	if o.Ready != nil {
		o.Ready(d.Status(ctx))
	}

	select {
	case <-d.stopping.Done():
		d.shutDown()
	case <-d.serving.Done():
	}
	return d.finish(), nil
}

// begin takes mu for a change, unless the time for changes is over.
func (d *daemon) begin(ctx context.Context) error {
	d.mu.Lock()
	if why := context.Cause(d.serving); why != nil && !fromSuccessor(ctx) {
		d.mu.Unlock()
		return why
	}
	return nil
}

// showLocked changes shown.
func (d *daemon) showLocked(change func()) {
	d.shownMu.Lock()
	defer d.shownMu.Unlock()
	change()
}

// current returns shown to those who do not hold mu.
func (d *daemon) current() shown {
	d.shownMu.Lock()
	defer d.shownMu.Unlock()
	return d.shown
}

// Serving implements admin.Daemon.
func (d *daemon) Serving(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	end := func() { cancel(context.Cause(d.serving)) }
	if d.serving.Err() != nil {
		end()
	}
	detach := context.AfterFunc(d.serving, end)
	return ctx, func() {
		detach()
		cancel(nil)
	}
}
