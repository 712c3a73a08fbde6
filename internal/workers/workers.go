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

var crew struct {
	mu sync.Mutex
	// idle has the worker that ran last, whose stack is in cache, on top.
	idle []chan Job
	// unneeded counts those at the bottom that have not run since the last trim.
	unneeded int
	trimming bool
}

// Go runs job in another goroutine. Like the go statement, it never waits.
func Go(job Job) {
	crew.mu.Lock()
	last := len(crew.idle) - 1
	if last < 0 {
		crew.mu.Unlock()
		go work(job)
		return
	}
	worker := crew.idle[last]
	crew.idle, crew.unneeded = crew.idle[:last], min(crew.unneeded, last)
	crew.mu.Unlock()
	worker <- job
}

func work(job Job) {
	for jobs := make(chan Job, 1); job != nil; job = <-jobs {
		job.Run()
		crew.mu.Lock()
		crew.idle = append(crew.idle, jobs)
		if !crew.trimming {
			crew.trimming = true
			time.AfterFunc(trimInterval, trim)
		}
		crew.mu.Unlock()
	}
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
