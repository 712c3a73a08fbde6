package proxy

import (
	"cmp"
	"context"
	"math"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"
)

const (
	// shortagePause is the time between tries while descriptors are short.
	shortagePause = 10 * time.Millisecond
	// shedAfter protects a connection whose client is about to use it.
	shedAfter = 250 * time.Millisecond
)

// clientLimit keeps a quarter of the descriptors for nodes, probes and files,
// so that a crowd of new clients cannot starve the ones being served.
func clientLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	all := int(min(limit.Cur, math.MaxInt32))
	return max(all-max(all/4, 32), 8)
}

// makeRoom returns once there is room for another client.
func (s *Server) makeRoom(ctx context.Context) {
	for s.Connections() >= s.maxClients && ctx.Err() == nil {
		s.relieve(syscall.EMFILE)
	}
}

// relieve closes the connections that have been idle for longest, and gives
// them a moment to go. One that is still sending a head counts as idle.
func (s *Server) relieve(shortage error) {
	s.complain("Short of descriptors, so closing idle client connections; raise the limit on open files (LimitNOFILE)",
		zap.Error(shortage))
	s.shed()
	time.Sleep(shortagePause)
}

func (s *Server) shed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.lastShed) < shortagePause {
		return
	}
	s.lastShed = now
	type candidate struct {
		*client
		idle time.Duration
	}
	var candidates []candidate
	for c := range s.clients {
		if idle := c.idleFor(now); idle >= shedAfter {
			candidates = append(candidates, candidate{c, idle})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.idle, a.idle) })
	// A share at a time keeps the cost of the search constant per connection.
	for _, c := range candidates[:min(len(candidates), 4+len(s.clients)/32)] {
		c.dismissLocked()
	}
}
