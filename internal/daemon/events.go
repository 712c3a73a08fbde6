package daemon

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/hlb/hlb/drain"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/pool"
)

// Events implements admin.Daemon.
func (d *daemon) Events(_ context.Context, after uint64) ([]api.Event, <-chan struct{}) {
	return d.journal.After(after)
}

// announce writes a line to the log and an event to the journal. Of the fields,
// the event gets only an error.
func (d *daemon) announce(level zapcore.Level, kind, message string, fields ...zap.Field) {
	d.log.Log(level, message, fields...)
	for _, field := range fields {
		if err, ok := field.Interface.(error); ok {
			message += ": " + err.Error()
		}
	}
	d.journal.Publish(api.Event{Kind: kind, Level: levelName(level), Message: message})
}

func levelName(level zapcore.Level) string {
	if level == zap.WarnLevel {
		return "warning"
	}
	return level.String()
}

// poolEvent journals what a pool has logged already.
func (d *daemon) poolEvent(e pool.Event) {
	name, kind, level := nodeKey(e.Pool, e.Node), "node", zap.InfoLevel
	var message string
	switch e.Kind {
	case pool.NodeJoined:
		message = name + " joined at " + e.Address
	case pool.NodeLeft:
		message = name + " left"
	case pool.NodeChanged:
		message = name + " is " + string(e.To)
		switch e.To {
		case pool.Degraded, pool.Unready, pool.Damped, pool.Ejected:
			level = zap.WarnLevel
		}
	case pool.DrainEnded:
		kind, message = "drain", name+" "+describeDrain(e.Drain)
		if cutBy(e.Drain) > 0 {
			level = zap.WarnLevel
		}
		if e.Drain.Left == 0 && !e.Drain.Cancelled {
			d.metrics.Drained(cutBy(e.Drain))
		}
	case pool.LivenessFailed:
		kind, level, message = "liveness", zap.ErrorLevel, name+" fails its liveness probe"
	case pool.LivenessRecovered:
		kind, message = "liveness", name+" passes its liveness probe"
	case pool.PoolEmptied:
		kind, level, message = "pool", zap.ErrorLevel, "pool "+e.Pool+" has no ready node"
	case pool.PoolRecovered:
		kind, message = "pool", "pool "+e.Pool+" is serving"
	case pool.LookupFailed:
		kind, level, message = "dns", zap.WarnLevel, "pool "+e.Pool+" cannot look up its nodes"
	case pool.LookupRecovered:
		kind, message = "dns", "pool "+e.Pool+" can look up its nodes again"
	}
	if e.Reason != "" {
		message += ": " + e.Reason
	}
	d.journal.Publish(api.Event{
		Time: e.Time, Kind: kind, Level: levelName(level), Pool: e.Pool, Node: e.Node,
		From: string(e.From), To: string(e.To), Message: message,
	})
}

func cutBy(r drain.Report) int { return r.CutRequests + r.CutStreams }

func describeDrain(r drain.Report) string {
	switch {
	case r.Cancelled:
		return "went back into service before its drain ended"
	case cutBy(r) > 0:
		return fmt.Sprintf("reached its drain's deadline, which cut %d of %d in flight", cutBy(r), r.InFlight)
	case r.Left > 0:
		return fmt.Sprintf("reached its drain's deadline with %d still in flight", r.Left)
	}
	return "is idle"
}
