package monitor

import (
	"context"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/api"
)

// The verdicts on a monitor.
const (
	pending = "pending"
	up      = "up"
	down    = "down"
)

const (
	maxRecent = 40
	// maxSleep bounds a wait for a beat, since timers do not follow the clock
	// when it is set or the machine is suspended.
	maxSleep = time.Minute
)

// Beat is the state of a heartbeat that outlives a restart.
type Beat struct {
	// Watched is when the wait for the first beat began. It is kept so that
	// restarts cannot put off for ever the alert about a job that never runs.
	Watched time.Time `json:"watched"`
	Last    time.Time `json:"last,omitzero"`
}

// monitor is one monitor under one Apply. The Set's lock guards its state.
type monitor struct {
	Settings
	target string
	beaten chan struct{}
	state
}

type state struct {
	verdict, reason string
	since           time.Time

	beat Beat

	streak      checker.Streak
	last        checker.Result
	recent      string
	certificate time.Time
}

func newMonitor(s Settings, now time.Time) *monitor {
	return &monitor{Settings: s, beaten: make(chan struct{}, 1), state: state{
		// The streak starts up, so that it takes Fails failures to be down.
		verdict: pending, since: now, beat: Beat{Watched: now}, streak: checker.Streak{Up: true},
	}}
}

func (m *monitor) become(verdict, reason string, now time.Time) {
	if m.reason = reason; verdict != m.verdict {
		m.verdict, m.since = verdict, now
	}
}

func (m *monitor) status() api.Monitor {
	status := api.Monitor{Name: m.Name, Kind: "heartbeat", State: m.verdict, Reason: m.reason, Since: m.since}
	if m.URL == "" {
		status.LastBeat, status.Due = m.beat.Last, m.due()
		return status
	}
	status.Kind, status.Target, status.RecentProbes = "url", m.target, m.recent
	status.Latency, status.CertificateExpires = api.Seconds(m.last.Latency), m.certificate
	return status
}

func (s *Set) fetch(ctx context.Context, m *monitor, v *visit) {
	prober := checker.NewProber(v.probe, v.target)
	// A reload does not hasten the next fetch, or several would use up Fails.
	var started time.Time
	s.update(ctx, m, func() { started = m.last.Time })
	for {
		select {
		case <-time.After(time.Until(started.Add(m.Probe.Interval))):
		case <-ctx.Done():
			return
		}
		started = time.Now()
		if result := prober.Check(ctx); result.Outcome != checker.Skipped {
			s.update(ctx, m, func() { m.judgeFetch(result, time.Now()) })
		}
	}
}

func (m *monitor) judgeFetch(r checker.Result, now time.Time) {
	letter := "f"
	if r.Outcome.OK() {
		letter = "p"
	}
	m.last, m.recent = r, m.recent[max(len(m.recent)-maxRecent+1, 0):]+letter
	if !r.CertExpiry.IsZero() {
		m.certificate = r.CertExpiry
	}
	m.streak.Record(r.Outcome.OK(), &m.Probe)
	switch {
	case m.streak.Up && r.Outcome.OK():
		m.become(up, "", now)
	case !m.streak.Up && !r.Outcome.OK():
		m.become(down, r.Cause, now)
	case m.verdict == pending:
		m.reason = r.Cause
	}
}

func (s *Set) awaitBeats(ctx context.Context, m *monitor) {
	for {
		sleep := maxSleep
		s.update(ctx, m, func() {
			now := time.Now()
			if m.judgeBeat(now); m.verdict != down {
				sleep = min(sleep, m.due().Sub(now))
			}
		})
		select {
		case <-time.After(sleep):
		case <-m.beaten:
		case <-ctx.Done():
			return
		}
	}
}

// due is by the wall clock, as the job's schedule is.
func (m *monitor) due() time.Time {
	from := m.beat.Last
	if from.IsZero() {
		from = m.beat.Watched
	}
	return from.Round(0).Add(m.Heartbeat + m.Grace)
}

func (m *monitor) judgeBeat(now time.Time) {
	switch late, never := !now.Before(m.due()), m.beat.Last.IsZero(); {
	case late && never:
		m.become(down, "no beat has ever come", now)
	case late:
		m.become(down, "no beat since "+m.beat.Last.Format("2006-01-02 15:04:05 MST"), now)
	case never:
		m.become(pending, "waiting for the first beat", now)
	default:
		m.become(up, "", now)
	}
}
