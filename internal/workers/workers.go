// Package workers reuses goroutines. A new one starts with a small stack, and
// growing that to the depth of a request costs about as much as the request.
package workers

import (
	"slices"
	"sync"
	"time"
)

// trimInterval is how long a worker is kept without being needed.
const trimInterval = time.Second

// Job is something for a worker to do.
type Job interface{ Run() }

// Func is a function as a Job.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// While a job waits, one worker is always on its way to it. So jobs that do not
// block run one after another on the same stack, and one that does delays no other.
var crew struct {
	mu sync.Mutex
	// Jobs are added to later, and taken from due, which is used up to next.
	due, later []Job
	next       int
	summoned   bool

	// idle has the worker that ran last, whose stack is in cache, on top.
	idle []chan bool
	// unneeded counts those at the bottom that have not run since the last trim.
	unneeded int
	trimming bool
}

// Go runs job in another goroutine. Like the go statement, it never waits.
func Go(job Job) {
	crew.mu.Lock()
	defer crew.mu.Unlock()
	crew.later = append(crew.later, job)
	summonLocked()
}

func summonLocked() {
	if crew.summoned {
		return
	}
	crew.summoned = true
	last := len(crew.idle) - 1
	if last < 0 {
		go work()
		return
	}
	crew.idle[last] <- true
	crew.idle, crew.unneeded = crew.idle[:last], min(crew.unneeded, last)
}

func work() {
	for summons, needed := make(chan bool, 1), true; needed; needed = <-summons {
		crew.mu.Lock()
		crew.summoned = false
		for job := takeLocked(); job != nil; job = takeLocked() {
			crew.mu.Unlock()
			job.Run()
			crew.mu.Lock()
		}
		crew.idle = append(crew.idle, summons)
		if !crew.trimming {
			crew.trimming = true
			time.AfterFunc(trimInterval, trim)
		}
		crew.mu.Unlock()
	}
}

// takeLocked returns the oldest job, or nil.
func takeLocked() (job Job) {
	if crew.next == len(crew.due) {
		if len(crew.later) == 0 {
			return nil
		}
		crew.due, crew.later, crew.next = crew.later, crew.due[:0], 0
	}
	job, crew.due[crew.next] = crew.due[crew.next], nil
	if crew.next++; crew.next < len(crew.due) || len(crew.later) > 0 {
		summonLocked()
	}
	return job
}

// trim ends the workers that were not needed. It runs only while some are idle.
func trim() {
	crew.mu.Lock()
	defer crew.mu.Unlock()
	for _, worker := range crew.idle[:crew.unneeded] {
		close(worker)
	}
	crew.idle = slices.Delete(crew.idle, 0, crew.unneeded)
	crew.unneeded = len(crew.idle)
	if crew.trimming = crew.unneeded > 0; crew.trimming {
		time.AfterFunc(trimInterval, trim)
	}
}
