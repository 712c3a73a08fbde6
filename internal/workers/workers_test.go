package workers

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The bubble itself fails the test if a worker is left behind.
func TestWorkersAreReusedAndThenEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := func() int {
			synctest.Wait()
			crew.mu.Lock()
			defer crew.mu.Unlock()
			return len(crew.idle)
		}
		var together sync.WaitGroup
		together.Add(5)
		for range 5 {
			Go(Func(func() { together.Done(); together.Wait() }))
		}
		if n := idle(); n != 5 {
			t.Fatalf("%d idle after five jobs at once", n)
		}
		for range 25 {
			Go(Func(func() {}))
			time.Sleep(trimInterval / 10)
		}
		if n := idle(); n != 1 {
			t.Fatalf("%d idle after one job at a time", n)
		}
		time.Sleep(2 * trimInterval)
		if n := idle(); n != 0 {
			t.Fatalf("%d idle at rest", n)
		}
	})
}

func TestAJobThatBlocksDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var done atomic.Int32
		release := make(chan struct{})
		for i := range 300 {
			Go(Func(func() {
				if i%3 == 0 {
					<-release
				}
				done.Add(1)
			}))
		}
		if synctest.Wait(); done.Load() != 200 {
			t.Errorf("%d of 200 jobs have run", done.Load())
		}
		close(release)
		time.Sleep(3 * trimInterval)
	})
}
