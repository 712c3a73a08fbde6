// Package cores gives the scheduler only as many cores as the load needs. With
// one to spare, the runtime wakes a thread whenever a goroutine wakes another.
// That thread finds nothing to do, and adds a third to the cost of a request.
package cores

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The process widens to all cores once those in use have been full for a
// glance. It narrows after a whole calm spell that would have fitted into fewer.
const (
	glance = 20 * time.Millisecond
	spell  = 250 * time.Millisecond
	// Shares of a core. Requests get cheaper as a core fills, so the first is high.
	full, fitting = 0.9, 0.8
)

// reading is how much processor time had been used by some time.
type reading struct{ at, used time.Duration }

// loadSince returns how many cores were busy, on average.
func (r reading) loadSince(before reading) float64 {
	return float64(r.used-before.used) / float64(r.at-before.at)
}

// governor decides how many cores to use.
type governor struct {
	inUse, all int
	// The starts of the current glance and spell.
	glanced, calm reading
}

func (g *governor) observe(now reading, strained bool) {
	if now.at-g.glanced.at >= glance {
		strained = strained || now.loadSince(g.glanced) > full*float64(g.inUse)
		g.glanced = now
	}
	switch {
	case strained:
		g.inUse, g.calm = g.all, now
	case now.at-g.calm.at >= spell:
		g.inUse, g.calm = min(g.inUse, 1+int(now.loadSince(g.calm)/fitting)), now
	}
}

var process struct {
	governed atomic.Bool
	// readAt spaces the readings out, and narrowed lets a strain cut that short.
	readAt   atomic.Int64
	narrowed atomic.Bool

	mu sync.Mutex
	governor
}

var epoch = time.Now()

// Govern puts Check and UseAll into effect, with GOMAXPROCS as the most to use.
func Govern() {
	process.mu.Lock()
	defer process.mu.Unlock()
	if all := runtime.GOMAXPROCS(0); all > 1 && !process.governed.Swap(true) {
		now := read()
		process.governor = governor{inUse: 1, all: all, glanced: now, calm: now}
		applyLocked()
	}
}

// Check is for whatever brings work in. It is cheap, and stands in for a ticker,
// which would cost something at rest.
func Check() { adjust(false) }

// UseAll is for when work is piling up, or a long computation is about to begin.
func UseAll() { adjust(true) }

func adjust(strained bool) {
	if !process.governed.Load() {
		return
	}
	urgent := strained && process.narrowed.Load()
	if !urgent && time.Since(epoch)-time.Duration(process.readAt.Load()) < glance {
		return
	}
	process.mu.Lock()
	defer process.mu.Unlock()
	now := read()
	process.readAt.Store(int64(now.at))
	process.observe(now, strained)
	applyLocked()
}

func applyLocked() {
	process.narrowed.Store(process.inUse < process.all)
	runtime.GOMAXPROCS(process.inUse)
}

func read() reading {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return reading{time.Since(epoch), time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
}
