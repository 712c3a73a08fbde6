package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
)

// Options connects a Set to the daemon.
type Options struct {
	Log *zap.Logger
	// Publish gets an event for each change of state, under no lock.
	Publish func(api.Event)
	// Beats is what Set.Beats returned in an earlier process.
	Beats map[string]Beat
}

// Set runs the monitors across reloads.
type Set struct {
	log     *zap.Logger
	publish func(api.Event)
	running sync.WaitGroup

	mu        sync.Mutex
	monitors  []*monitor
	inherited map[string]Beat
	stop      context.CancelFunc // ends the goroutines of the last Apply
}

// NewSet returns a set with no monitors.
func NewSet(o Options) *Set {
	return &Set{log: o.Log, publish: o.Publish, inherited: o.Beats, stop: func() {}}
}

// Apply replaces the monitors, whose settings must be valid, and starts them.
// One that keeps its name and its URL keeps its state.
func (s *Set) Apply(settings []Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())

	old := map[string]*monitor{}
	for _, m := range s.monitors {
		old[m.Name] = m
	}
	s.monitors = nil
	for _, each := range settings {
		m := newMonitor(each, time.Now())
		if before := old[m.Name]; before != nil && before.URL == m.URL {
			m.state = before.state
		} else if beat, found := s.inherited[m.Name]; found && m.URL == "" {
			m.beat = beat
		}
		s.monitors = append(s.monitors, m)
		if m.URL == "" {
			s.running.Go(func() { s.awaitBeats(ctx, m) })
		} else if visit, err := m.visit(); err == nil {
			m.target = visit.shown
			s.running.Go(func() { s.fetch(ctx, m, visit) })
		}
	}
	s.inherited = nil
}

// Close stops the monitors and waits for them.
func (s *Set) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

// Status returns the monitors in the order of their settings.
func (s *Set) Status() []api.Monitor {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []api.Monitor
	for _, m := range s.monitors {
		all = append(all, m.status())
	}
	return all
}

// Beat records a heartbeat. The caller then saves Beats.
func (s *Set) Beat(name string) (*api.Monitor, error) {
	s.mu.Lock()
	i := slices.IndexFunc(s.monitors, func(m *monitor) bool { return m.Name == name && m.URL == "" })
	if i < 0 {
		s.mu.Unlock()
		return nil, api.Errorf(api.NotFound, "there is no heartbeat monitor %q; `hlb status` lists the monitors", name)
	}
	m, now := s.monitors[i], time.Now()
	from := m.verdict
	m.beat.Last = now
	m.judgeBeat(now)
	status := m.status()
	s.mu.Unlock()

	select {
	case m.beaten <- struct{}{}:
	default:
	}
	s.announce(from, &status)
	return &status, nil
}

// Beats returns what must outlive the process. It changes with Apply and Beat.
func (s *Set) Beats() map[string]Beat {
	s.mu.Lock()
	defer s.mu.Unlock()
	beats := map[string]Beat{}
	maps.Copy(beats, s.inherited)
	for _, m := range s.monitors {
		if m.URL == "" {
			beats[m.Name] = m.beat
		}
	}
	return beats
}

// update changes a monitor, unless a reload has ended ctx and replaced it.
func (s *Set) update(ctx context.Context, m *monitor, change func()) {
	s.mu.Lock()
	from := m.verdict
	if ctx.Err() == nil {
		change()
	}
	status := m.status()
	s.mu.Unlock()
	s.announce(from, &status)
}

func (s *Set) announce(from string, m *api.Monitor) {
	if m.State == from {
		return
	}
	event := api.Event{
		Time: m.Since, Kind: "monitor", Level: "info", From: from, To: m.State,
		Message: fmt.Sprintf("monitor %s is %s", m.Name, m.State),
	}
	level := zap.InfoLevel
	if m.State == down {
		event.Level, level = "error", zap.WarnLevel
		event.Message += ": " + m.Reason
	}
	s.log.Log(level, "monitor changed", zap.String("monitor", m.Name), zap.String("from", from),
		zap.String("to", m.State), zap.String("reason", m.Reason))
	s.publish(event)
}
