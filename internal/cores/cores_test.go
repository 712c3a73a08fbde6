package cores

import (
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// machine runs a governor under a demand for cores.
type machine struct {
	governor
	now     reading
	changes int
}

func (m *machine) run(demand float64, d time.Duration) {
	const step = 5 * time.Millisecond
	for range d / step {
		m.now.at += step
		m.now.used += time.Duration(min(demand, float64(m.inUse)) * float64(step))
		before := m.inUse
		if m.observe(m.now, false); m.inUse != before {
			m.changes++
		}
	}
}

func TestAnyDemandIsMetAtOnceAndThenFitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.IntRange(2, 64).Draw(t, "cores")
		m := &machine{governor: governor{inUse: all, all: all}}
		for _, demand := range rapid.SliceOfN(rapid.Float64Range(0, 70), 1, 6).Draw(t, "demands") {
			if m.run(demand, 2*glance); float64(m.inUse) < min(demand, float64(all)) {
				t.Fatalf("%d cores for a demand of %.2f", m.inUse, demand)
			}
			if m.run(demand, 3*spell); float64(m.inUse-1)*fitting > demand+0.001 {
				t.Fatalf("still %d cores for a demand of %.2f", m.inUse, demand)
			}
			m.changes = 0
			if m.run(demand, 3*spell); m.changes > 0 {
				t.Fatalf("%d changes under a steady demand of %.2f", m.changes, demand)
			}
		}
	})
}

func TestAStrainKeepsAllCoresForASpell(t *testing.T) {
	m := &machine{governor: governor{inUse: 4, all: 4}}
	m.run(0.1, 2*spell)
	m.observe(m.now, true)
	if m.run(0.1, spell-glance); m.inUse != 4 {
		t.Fatalf("%d cores just after a strain", m.inUse)
	}
	if m.run(0.1, 2*glance); m.inUse != 1 {
		t.Fatalf("%d cores after a calm spell", m.inUse)
	}
}

func TestTheRuntimeFollowsTheGovernor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	Govern()
	defer process.governed.Store(false)
	if runtime.GOMAXPROCS(0) != 1 {
		t.Fatalf("%d cores at first", runtime.GOMAXPROCS(0))
	}
	if UseAll(); runtime.GOMAXPROCS(0) != 3 {
		t.Fatalf("%d cores under strain", runtime.GOMAXPROCS(0))
	}
	epoch = epoch.Add(-time.Hour) // in which nothing was done
	if Check(); runtime.GOMAXPROCS(0) != 1 {
		t.Fatalf("%d cores at rest", runtime.GOMAXPROCS(0))
	}
}
