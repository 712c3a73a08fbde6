package proxy

import (
	"context"
	"time"

	"github.com/hlb/hlb/drain"
)

const (
	// retireGrace is how long a retiring server keeps an idle connection.
	// Closing it at once would race the client's next request.
	retireGrace = 2 * time.Second
	// moveWindow spreads the streams out, so their clients do not return together.
	moveWindow = 2 * time.Second
	cutGrace   = time.Second
	retireTick = 20 * time.Millisecond
)

// Retire sends every client elsewhere without failing a request. It is for when
// the listeners are closed, and returns once no client is left or ctx ends.
func (s *Server) Retire(ctx context.Context) {
	s.mu.Lock()
	s.retiring.Store(true)
	for c := range s.clients {
		c.front.retire()
	}
	s.mu.Unlock()

	ticker := time.NewTicker(retireTick)
	defer ticker.Stop()
	for began := time.Now(); s.retireSome(began); {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// retireSome does one tick's share, and reports whether any client is left.
func (s *Server) retireSome(began time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	ticksLeft := max(1, int((moveWindow-now.Sub(began))/retireTick))
	share := (len(s.streams) + ticksLeft - 1) / ticksLeft
	for stream := range s.streams {
		if share--; share < 0 {
			break
		}
		delete(s.streams, stream)
		stream.Interrupt(drain.Move)
	}
	if now.Sub(began) >= retireGrace {
		for c := range s.clients {
			if c.idleFor(now) >= retireGrace {
				c.dismissLocked()
			}
		}
	}
	return len(s.clients) > 0
}

// Cut ends all that is left, and returns how many requests and streams that was.
// It gives them a moment to write their log lines.
func (s *Server) Cut() (requests int) {
	requests = s.cutAll()
	for began := time.Now(); s.Connections() > 0 && time.Since(began) < cutGrace; {
		time.Sleep(retireTick)
	}
	return requests
}

func (s *Server) cutAll() (requests int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut.Store(true)
	for c := range s.clients {
		requests += int(max(0, c.active.Load()))
	}
	for work := range s.waiting {
		work.Interrupt(drain.Cut)
	}
	for c := range s.clients {
		c.front.cut()
	}
	return requests
}

// enlist has work told of a shutdown, until delist.
func (s *Server) enlist(work drain.Work, isStream bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[work] = struct{}{}
	if isStream {
		s.streams[work] = struct{}{}
	}
	if s.cut.Load() {
		work.Interrupt(drain.Cut)
	}
}

func (s *Server) delist(work drain.Work) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, work)
	delete(s.streams, work)
}
