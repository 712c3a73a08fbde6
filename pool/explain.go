package pool

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/checker"
)

// reason says why the node is in its state, and why it serves or not where the
// state suggests otherwise.
func (n *Node) reason(now time.Time) string {
	why := n.cause(now)
	switch {
	case n.tenure == replaced:
		return why + "; replaced, and serving until another node is ready"
	case n.Serving() && n.rank == rankImpaired:
		return why + "; serving for want of a better node"
	case n.Serving() && n.rank == rankFailOpen:
		return why + "; serving because the pool fails open"
	case !n.Serving() && n.rank == rankBackup:
		return why + "; standing by as a backup"
	case n.Serving() && n.ejector.Trial > 0:
		return why + "; on trial after an ejection"
	default:
		return why
	}
}

func (n *Node) cause(now time.Time) string {
	w := &n.readiness
	latest := w.latest()
	switch n.state {
	case Draining, Drained:
		if n.tenure == leaving {
			return "removed from the pool"
		}
		return "drained by command"
	case Starting, Unready:
		if latest.Outcome.OK() {
			return "passed " + strconv.Itoa(w.Against) + " of " + count(w.probe.Passes, "probe")
		}
		return latest.Cause
	case Damped:
		return fmt.Sprintf("its probes flap (penalty %.1f)", n.damper.Current(n.pool.settings.Damping, now))
	case Ejected:
		return "it fails real requests while its peers succeed"
	}
	switch {
	case n.busy(w, latest):
		return "busy: probes time out, but it answers requests"
	case latest.Outcome == checker.Passed:
		return "passing"
	case latest.Outcome == checker.Degraded || latest.Outcome == checker.Skipped:
		return latest.Cause
	default:
		return "failed " + strconv.Itoa(w.Against) + " of " + count(w.probe.Fails, "probe") + ": " + latest.Cause
	}
}

// next lists what must happen for the node to serve.
func (n *Node) next(now time.Time) string {
	if n.tenure == leaving {
		return "it goes when its last request ends"
	}
	var steps []string
	if n.drained {
		steps = append(steps, "run `hlb enable "+n.pool.name+"/"+n.name+"`")
	}
	if w := &n.readiness; !w.Up {
		steps = append(steps, "needs "+count(w.Missing(w.probe), "more passing probe"))
	}
	if n.damper.Holds(now) && !n.drained {
		steps = append(steps, "damped, free in "+seconds(n.damper.Until.Sub(now))+" if no probe fails")
	}
	if n.ejector.Holds(now) && !n.drained {
		steps = append(steps, "ejected, tried again in "+seconds(n.ejector.Until.Sub(now)))
	}
	if n.rank == rankBackup && !n.Serving() {
		steps = append(steps, "it serves when no other node is ready")
	}
	return strings.Join(steps, "; ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func seconds(d time.Duration) string {
	return strconv.Itoa(int((d+time.Second-1)/time.Second)) + " s"
}
