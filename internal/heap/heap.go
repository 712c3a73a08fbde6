// Package heap fits the garbage collector to a proxy. Requests make no garbage
// but handshakes make much, in bursts, beside a live heap of a few megabytes.
// Left alone, the collector would run dozens of times a second during a burst,
// and keep the memory for minutes after it.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is the garbage that may gather between collections in a burst. More
	// would scatter the connections that survive over more pages.
	headroom = 16 << 20
	// A burst is collections less than burstGap apart. It ends with a
	// calmInterval in which less than calmBytes are allocated.
	burstGap     = 500 * time.Millisecond
	calmInterval = time.Second
	calmBytes    = 2 << 20

	usualPercent = 100
	// smallestHeap is the runtime's floor, which it scales by the percentage.
	smallestHeap = 4 << 20
)

// Govern gives the collector room during bursts, and gives the memory back to
// the system after them, until ctx ends. It leaves a GOGC of the user's alone.
func Govern(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	collected := make(chan struct{}, 1)
	for last := (time.Time{}); ; last = time.Now() {
		onCollection(collected)
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
		if time.Since(last) < burstGap {
			rideOut(ctx)
		}
	}
}

// onCollection signals after the next collection. Nothing ticks until then.
func onCollection(collected chan<- struct{}) {
	runtime.AddCleanup(new(*byte), func(c chan<- struct{}) { c <- struct{}{} }, collected)
}

func rideOut(ctx context.Context) {
	for allocated := read(allocatedBytes); ctx.Err() == nil; {
		debug.SetGCPercent(percentFor(read(liveBytes)))
		select {
		case <-time.After(calmInterval):
		case <-ctx.Done():
		}
		before := allocated
		if allocated = read(allocatedBytes); allocated-before < calmBytes {
			break
		}
	}
	debug.SetGCPercent(usualPercent)
	runtime.GC() // What a sync.Pool holds survives one collection.
	debug.FreeOSMemory()
}

// percentFor returns the GOGC that leaves headroom above a live heap, and never
// less than the usual.
func percentFor(live uint64) int {
	return max(usualPercent, int(100*headroom/max(live, smallestHeap)))
}

const (
	allocatedBytes = "/gc/heap/allocs:bytes"
	liveBytes      = "/gc/heap/live:bytes"
)

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
