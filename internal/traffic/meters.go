package traffic

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// SampleInterval is the time that one Sample covers.
	SampleInterval = 2 * time.Second
	maxSamples     = int(time.Hour / SampleInterval)
)

// Labels identifies a Meter. Both are names from the configuration, or empty,
// so no client can add to the number of meters.
type Labels struct{ Site, Pool string }

// Sample is the traffic of all sites during the SampleInterval up to Time.
type Sample struct {
	Time time.Time
	Totals
}

// Meters holds every Meter across reloads, and the last hour of their sum.
// The zero value is ready for use.
type Meters struct {
	mu      sync.Mutex
	meters  map[Labels]*sampledMeter
	samples []Sample
}

type sampledMeter struct {
	Meter
	sampled Totals // the reading at the last sample
}

// Meter returns the meter of a site and pool, the same one at every call.
func (s *Meters) Meter(site, pool string) *Meter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters == nil {
		s.meters = map[Labels]*sampledMeter{}
	}
	labels := Labels{site, pool}
	if s.meters[labels] == nil {
		s.meters[labels] = &sampledMeter{}
	}
	return &s.meters[labels].Meter
}

// Keep forgets the meters that a reload has left without a use.
func (s *Meters) Keep(used func(Labels) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.meters, func(labels Labels, _ *sampledMeter) bool { return !used(labels) })
}

// All returns the current meters.
func (s *Meters) All() map[Labels]*Meter {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[Labels]*Meter, len(s.meters))
	for labels, m := range s.meters {
		all[labels] = &m.Meter
	}
	return all
}

// Run takes samples until ctx ends.
func (s *Meters) Run(ctx context.Context) {
	ticker := time.NewTicker(SampleInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			s.sample(now)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Meters) sample(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sample := Sample{Time: now.Truncate(time.Millisecond)}
	for _, m := range s.meters {
		totals := m.Totals()
		sample.addGrowth(&m.sampled, &totals)
		m.sampled = totals
	}
	if len(s.samples) == maxSamples {
		s.samples = s.samples[1:]
	}
	s.samples = append(s.samples, sample)
}

// Samples returns the samples taken after a time, oldest first.
func (s *Meters) Samples(after time.Time) []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := len(s.samples)
	for first > 0 && s.samples[first-1].Time.After(after) {
		first--
	}
	return slices.Clone(s.samples[first:])
}
