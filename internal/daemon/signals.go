package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"
)

// signals are the orders that come from outside the API.
type signals struct {
	// stopping ends at SIGTERM or SIGINT, and impatient at a SIGINT after that. A
	// second SIGTERM means nothing: an old process may get one from systemd and
	// one from its successor.
	stopping, impatient context.Context
	// A channel for each, so that a burst of one kind cannot crowd out another.
	reload, upgrade, reopen chan os.Signal
	release                 func()
}

// catchSignals must come early, since by default each of them ends the process.
func catchSignals(ctx context.Context) *signals {
	catch := func(kinds ...os.Signal) chan os.Signal {
		c := make(chan os.Signal, len(kinds))
		signal.Notify(c, kinds...)
		return c
	}
	s := &signals{reload: catch(syscall.SIGHUP), upgrade: catch(syscall.SIGUSR2), reopen: catch(syscall.SIGUSR1)}
	var stop, hurry context.CancelFunc
	s.stopping, stop = context.WithCancel(ctx)
	s.impatient, hurry = context.WithCancel(context.Background())
	s.release = hurry

	ending := catch(syscall.SIGTERM, syscall.SIGINT)
	go func() {
		defer stop()
		for {
			select {
			case received := <-ending:
				if received == syscall.SIGINT && s.stopping.Err() != nil {
					hurry()
				}
				stop()
			case <-s.impatient.Done():
				return
			}
		}
	}()
	return s
}

// obey carries out signals until they are released. The outcomes are in the log.
func (d *daemon) obey(s *signals) {
	ctx := context.Background()
	for {
		select {
		case <-s.reload:
			_, _ = d.Reload(ctx)
		case <-s.upgrade:
			_, _ = d.Upgrade(ctx)
		case <-s.reopen:
			d.reopenLogs()
		case <-s.impatient.Done():
			return
		}
	}
}

func (d *daemon) reopenLogs() {
	if d.serving.Err() == nil {
		d.elders.signal(syscall.SIGUSR1)
	}
	if err := d.accessLogs.Reopen(); err != nil {
		d.announce(zap.ErrorLevel, "log", "an access log cannot be reopened, and its lines go on to the old file", zap.Error(err))
		return
	}
	d.log.Info("reopened the access logs")
}
