package traffic

import (
	"iter"
	"sync/atomic"
	"time"
)

// Bounds are the upper ends of the latency buckets. One more bucket takes
// what is slower still.
var Bounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// byStatus counts answers by their status. Index 0 takes those outside 100-599.
type byStatus [600]atomic.Uint64

// Meter counts the requests of one site and pool. The zero value is ready for
// use, and a nil Meter counts nothing.
type Meter struct {
	// answers gets a row when a reason is first seen. Most meters see few.
	answers [reasonCount]atomic.Pointer[byStatus]

	buckets                [len(Bounds) + 1]atomic.Uint64
	micros                 atomic.Uint64
	errors, retries, holds atomic.Uint64
}

// Record counts a finished request. An ordinary one costs three atomic adds.
// For a WebSocket or an event stream, took should end at the answer's head:
// how long a stream stays open is not latency.
func (m *Meter) Record(status int, reason Reason, took time.Duration, attempts int, held bool) {
	if m == nil {
		return
	}
	if status < 100 || status >= len(byStatus{}) {
		status = 0
	}
	if m.answers[reason].Load() == nil {
		m.answers[reason].CompareAndSwap(nil, new(byStatus))
	}
	m.answers[reason].Load()[status].Add(1)

	bucket := 0
	for bucket < len(Bounds) && took > Bounds[bucket] {
		bucket++
	}
	m.buckets[bucket].Add(1)
	m.micros.Add(uint64(max(took, 0).Microseconds()))

	if status >= 500 {
		m.errors.Add(1)
	}
	if attempts > 1 {
		m.retries.Add(uint64(attempts - 1))
	}
	if held {
		m.holds.Add(1)
	}
}

// Answer is one way in which requests ended.
type Answer struct {
	// Status is 0 if none was sent, or it was outside 100-599.
	Status int
	Reason Reason
}

// Answers yields each kind of answer that occurred, with its count.
func (m *Meter) Answers() iter.Seq2[Answer, uint64] {
	return func(yield func(Answer, uint64) bool) {
		for reason := range reasonCount {
			row := m.answers[reason].Load()
			if row == nil {
				continue
			}
			for status := range row {
				if n := row[status].Load(); n > 0 && !yield(Answer{status, reason}, n) {
					return
				}
			}
		}
	}
}

// Totals returns the counts so far.
func (m *Meter) Totals() Totals {
	t := Totals{
		Errors:  m.errors.Load(),
		Retries: m.retries.Load(),
		Holds:   m.holds.Load(),
		Seconds: float64(m.micros.Load()) / 1e6,
	}
	for i := range m.buckets {
		t.Buckets[i] = m.buckets[i].Load()
	}
	return t
}

// Totals sums up a number of requests.
type Totals struct {
	// Buckets counts by latency, up to each of Bounds. It is not cumulative.
	Buckets [len(Bounds) + 1]uint64
	// Seconds is the sum of the latencies.
	Seconds float64
	// Errors counts the answers with a 5xx status.
	Errors         uint64
	Retries, Holds uint64
}

// Requests returns the number of requests.
func (t *Totals) Requests() (n uint64) {
	for _, count := range t.Buckets {
		n += count
	}
	return n
}

// Quantile estimates the latency that the share q of requests stayed within,
// taking them to be spread evenly over each bucket, as Prometheus does.
func (t *Totals) Quantile(q float64) time.Duration {
	rank := q * float64(t.Requests())
	var lower time.Duration
	for i, upper := range Bounds {
		count := float64(t.Buckets[i])
		if rank <= count {
			return lower + time.Duration(float64(upper-lower)*rank/max(count, 1))
		}
		rank, lower = rank-count, upper
	}
	return lower
}

// addGrowth adds what a meter counted between two readings.
func (t *Totals) addGrowth(from, to *Totals) {
	for i := range t.Buckets {
		t.Buckets[i] += to.Buckets[i] - from.Buckets[i]
	}
	t.Seconds += to.Seconds - from.Seconds
	t.Errors += to.Errors - from.Errors
	t.Retries += to.Retries - from.Retries
	t.Holds += to.Holds - from.Holds
}
