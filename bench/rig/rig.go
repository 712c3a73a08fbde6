// Package rig starts proxies and other processes on loopback, measures them,
// and clears up after them. Every benchmark and drill stands on it.
package rig

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/certs/certtest"
)

// Host is the name that every proxy's certificate is for.
const Host = "localhost"

// Rig owns a temporary folder and the processes started from it.
type Rig struct {
	Dir string
	// CA signed Cert, which the proxies serve.
	CA   *certtest.CA
	Cert certtest.Leaf

	mu        sync.Mutex
	processes []*Process
}

// New returns a rig, which the caller must close.
func New() (*Rig, error) {
	dir, err := os.MkdirTemp("", "hlb-bench-")
	if err != nil {
		return nil, err
	}
	ca := certtest.NewCA(dir)
	return &Rig{Dir: dir, CA: ca, Cert: ca.Issue()}, nil
}

// Close stops whatever still runs, and removes the folder.
func (r *Rig) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.processes {
		p.Stop()
	}
	return os.RemoveAll(r.Dir)
}

// Await calls try until it returns nil, for at most limit. When it gives up,
// the error includes try's last.
func Await(ctx context.Context, limit time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for start := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		// Pausing for a fraction of the time gone by keeps the relative error
		// small for callers that time the wait.
		if gaveUp := Sleep(ctx, min(time.Since(start)/20, 100*time.Millisecond)); gaveUp != nil {
			return errors.Join(err, gaveUp)
		}
	}
}

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
