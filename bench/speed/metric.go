package speed

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// metric is a quantity that a trial can measure.
type metric struct {
	name, unit string
	// moreIsBetter is false for costs.
	moreIsBetter bool
}

var (
	cpuPerCall   = metric{name: "CPU", unit: "µs"}
	throughput   = metric{name: "throughput", unit: "per s", moreIsBetter: true}
	p50          = metric{name: "p50", unit: "µs"}
	p99          = metric{name: "p99", unit: "µs"}
	p999         = metric{name: "p99.9", unit: "µs"}
	memory       = metric{name: "memory", unit: "MB"}
	busy         = metric{name: "core in use", unit: "%"}
	memoryEach   = metric{name: "memory each", unit: "KB"}
	addedLatency = metric{name: "added latency", unit: "µs"}
	cpuAtRest    = metric{name: "CPU", unit: "ms per min"}
	timeTaken    = metric{name: "time", unit: "ms"}
	extraCPU     = metric{name: "extra CPU", unit: "%"}
)

func (m metric) String() string { return m.name + ", " + m.unit }

// advantage is how many times better own is than other.
func (m metric) advantage(own, other float64) float64 {
	switch {
	case own == other:
		return 1
	case m.moreIsBetter:
		return own / other
	default:
		return other / own
	}
}

// sample is what one trial measured.
type sample map[metric]float64

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// figure writes v with no more precision than a benchmark has.
func figure(v float64) string {
	switch size := math.Abs(v); {
	case size < 10:
		return strconv.FormatFloat(v, 'f', 2, 64)
	case size < 100:
		return strconv.FormatFloat(v, 'f', 1, 64)
	default:
		return grouped(int(math.Round(v)))
	}
}

// grouped writes n with commas between thousands.
func grouped(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
