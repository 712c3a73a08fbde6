package churn

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// The counts of what went right.
const (
	reads        = "GETs answered"
	writes       = "POSTs answered"
	uploads      = "uploads intact"
	socketsMoved = "WebSockets moved with a Close frame"
	streamsMoved = "event streams ended between events"
	excused      = "failures while a node was faulty"
	rolls        = "rolls"
	reloads      = "reloads"
	upgrades     = "upgrades"
	drains       = "drains"
	faults       = "faults"
)

// The counts that must stay at zero.
const (
	failedRequests = "failed requests"
	brokenUploads  = "broken uploads"
	brokenStreams  = "streams cut"
	writesTwice    = "writes run twice"
	writesLost     = "writes acknowledged but not run"
	mixUps         = "wrong answers or bodies"
	afterDrain     = "requests started on a drained node"
)

var (
	achievements = []string{rolls, reloads, upgrades, drains, faults, reads, writes, uploads, socketsMoved, streamsMoved, excused}
	violations   = []string{failedRequests, brokenUploads, brokenStreams, writesTwice, writesLost, mixUps, afterDrain}
)

// maxExamples bounds how many violations are described in full.
const maxExamples = 10

// ledger is what the clients and the nodes saw, side by side.
type ledger struct {
	// epoch advances when a fault begins and when it is over, so it is odd
	// while there is one.
	epoch atomic.Uint64

	mu       sync.Mutex
	counts   map[string]int
	written  map[uint64]bool
	examples []error
	slowest  time.Duration
}

func newLedger() *ledger {
	return &ledger{counts: make(map[string]int), written: make(map[uint64]bool)}
}

func (l *ledger) add(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
}

func (l *ledger) count(what string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[what]
}

func (l *ledger) took(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slowest = max(l.slowest, d)
}

func (l *ledger) violate(what string, detail error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
	if len(l.examples) < maxExamples {
		l.examples = append(l.examples, fmt.Errorf("%s: %s: %w", clock(), what, detail))
	}
}

// fail records a failure of work that began in the given epoch. Only a fault
// at some time since then excuses it.
func (l *ledger) fail(what string, began uint64, detail error) {
	if began%2 == 1 || l.epoch.Load() != began {
		l.add(excused)
		return
	}
	l.violate(what, detail)
}

// write records that a node ran a write.
func (l *ledger) write(id uint64) {
	l.mu.Lock()
	again := l.written[id]
	l.written[id] = true
	l.mu.Unlock()
	if again {
		l.violate(writesTwice, fmt.Errorf("request %d", id))
	}
}

// acknowledge records that a client was told that its write had run.
func (l *ledger) acknowledge(id uint64) {
	l.mu.Lock()
	ran := l.written[id]
	l.mu.Unlock()
	if !ran {
		l.violate(writesLost, fmt.Errorf("request %d", id))
	}
	l.add(writes)
}

// verdict prints the counts, and returns the first violations.
func (l *ledger) verdict(out io.Writer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, what := range achievements {
		if l.counts[what] > 0 {
			fmt.Fprintf(out, "%9d  %s\n", l.counts[what], what)
		}
	}
	fmt.Fprintf(out, "%9d  ms for the slowest request\n", l.slowest.Milliseconds())
	for _, what := range violations {
		fmt.Fprintf(out, "%9d  %s\n", l.counts[what], what)
	}
	return errors.Join(l.examples...)
}
