package checker

import (
	"math"
	"slices"
	"time"
)

// A node is judged by a running likelihood ratio (CUSUM), in bits: how much
// better its latest results fit a broken node than one that fails as often as
// its peers. A success takes one bit away. A failure adds sureFailure bits if
// the peers never fail, and nothing if they always do.
const (
	sureFailure  = 9
	minPeerRate  = 1.0 / (1 << (sureFailure + 1))
	trialAnswers = 5
	// A failure on trial is excused if the peers fail at least this often.
	excusingRate = 0.25
	maxKeys      = 8

	// Recent tallies halve after so many results, or so much time.
	eraResults = 1024
	eraLength  = 10 * time.Second
)

type tally struct{ ok, failed float64 }

func (t tally) minus(o tally) tally { return tally{t.ok - o.ok, t.failed - o.failed} }

func (t tally) halved(times int) tally {
	return tally{math.Ldexp(t.ok, -times), math.Ldexp(t.failed, -times)}
}

func (t *tally) add(failed bool) {
	if failed {
		t.failed++
	} else {
		t.ok++
	}
}

func (t tally) failureRate() float64 {
	if t.failed <= 0 {
		return 0
	}
	return t.failed / (t.failed + max(t.ok, 0))
}

// Traffic is the record of a whole pool's real requests, which each of its
// nodes is compared with.
type Traffic struct {
	total, recent tally
	era           int
	eraEnds       time.Time
}

func (t *Traffic) add(failed bool, now time.Time) {
	if t.recent.ok+t.recent.failed >= eraResults || now.After(t.eraEnds) {
		t.recent, t.eraEnds = t.recent.halved(1), now.Add(eraLength)
		t.era++
	}
	t.total.add(failed)
	t.recent.add(failed)
}

// Ejector sets aside a node that fails real requests while its peers succeed.
// Its exported fields marshal as JSON.
type Ejector struct {
	// Until is when the latest ejection ends, and Term how long it is.
	Until time.Time     `json:"until,omitzero"`
	Term  time.Duration `json:"term"`
	// Trial counts the answers that the node still owes after that.
	Trial int `json:"trial"`

	// recent is this node's part of Traffic.recent, as of era.
	recent tally
	era    int

	// The run is the node's results since it was last above suspicion.
	run       tally
	runStart  tally // Traffic.total before the run
	runKeys   []uint64
	suspicion float64
}

// Attempt is one real request's result.
type Attempt struct {
	Failed bool
	// Pinned is set if the request could not have gone to a peer, so that the
	// peers' successes say less about it.
	Pinned bool
	// Key is what pinned it, or zero. Failures with one key count once: they
	// may be a fault of that path or client.
	Key uint64
}

// Record counts an attempt and reports whether it ejected the node.
func (e *Ejector) Record(a Attempt, t *Traffic, s *Ejection, now time.Time) bool {
	if !a.Failed && e.run.failed == 0 && e.Trial == 0 {
		e.count(false, t, now)
		return false
	}
	if e.Holds(now) {
		return false
	}
	if e.run.failed == 0 {
		e.runStart = t.total
	}
	e.count(a.Failed, t, now)
	if !a.Failed {
		e.Trial = max(e.Trial-1, 0)
	}
	guilty := e.weigh(a, t) >= float64(s.Failures*sureFailure)
	failedTrial := e.Trial > 0 && t.recent.minus(e.recent).failureRate() < excusingRate
	if !a.Failed || !s.Enabled || !guilty && !failedTrial {
		return false
	}
	if now.Sub(e.Until) > s.MaxTime {
		e.Term = 0
	}
	e.Term = min(max(2*e.Term, s.Time), s.MaxTime)
	e.Until, e.Trial = now.Add(e.Term), trialAnswers
	e.endRun()
	return true
}

func (e *Ejector) count(failed bool, t *Traffic, now time.Time) {
	t.add(failed, now)
	e.catchUp(t)
	e.recent.add(failed)
}

func (e *Ejector) catchUp(t *Traffic) {
	if e.era != t.era {
		e.recent, e.era = e.recent.halved(t.era-e.era), t.era
	}
}

// weigh adds an attempt to the run, and returns the evidence against the node.
// The whole run is weighed afresh, so it loses its force once a peer fails too.
func (e *Ejector) weigh(a Attempt, t *Traffic) float64 {
	switch {
	case a.Pinned && !a.Failed:
		e.endRun()
		return 0
	case a.Key != 0 && slices.Contains(e.runKeys, a.Key):
		e.runStart.failed++ // neither this node's failure nor a peer's
		return 0
	case a.Key != 0 && len(e.runKeys) < maxKeys:
		e.runKeys = append(e.runKeys, a.Key)
	}
	e.run.add(a.Failed)
	meanwhile := t.total.minus(e.runStart).minus(e.run)
	rate := max(minPeerRate, meanwhile.failureRate(), t.recent.minus(e.recent).failureRate())
	e.suspicion = e.run.failed*math.Log2((1+rate)/2/rate) - e.run.ok
	if e.suspicion <= 0 {
		e.endRun()
	}
	if meanwhile.ok <= 0 {
		return 0
	}
	return e.suspicion
}

func (e *Ejector) endRun() {
	e.run, e.runKeys, e.suspicion = tally{}, e.runKeys[:0], 0
}

// Suspicion is the evidence against the node, in failures that no peer shared.
func (e *Ejector) Suspicion() float64 { return e.suspicion / sureFailure }

// Holds reports whether the node is set aside.
func (e *Ejector) Holds(now time.Time) bool { return now.Before(e.Until) }

// Forget clears the node's record, once its failures have been explained or it
// has left, so that they neither count against it nor excuse its peers.
func (e *Ejector) Forget(t *Traffic) {
	e.catchUp(t)
	t.recent = t.recent.minus(e.recent)
	*e = Ejector{}
}
