package revive

import (
	"time"

	"github.com/hlb/hlb/internal/api"
)

const (
	// maxBackoff bounds the doubling, unless the first back-off is longer.
	maxBackoff = 5 * time.Minute
	// forgetAfter is how long a node must live for its back-off to start over.
	forgetAfter = 10 * time.Minute
)

// schedule decides which node to restart, and when. It does no I/O.
type schedule struct {
	backoff, grace time.Duration
	history        map[string]history

	// starting is the node that was last restarted. No other is touched until
	// it is alive or startingUntil has passed.
	starting      string
	startingUntil time.Time
}

type history struct {
	backoff   time.Duration
	restarted time.Time
}

// next returns the node to restart now, if any. Of several it takes the one
// restarted longest ago, so that a hopeless node does not starve the others.
func (s *schedule) next(nodes []api.Node, now time.Time) (due api.Node, ok bool) {
	for _, node := range nodes {
		if node.Liveness == nil || node.Liveness.State != api.Alive {
			continue
		}
		if node.Name == s.starting {
			s.starting = ""
		}
		if now.Sub(node.Liveness.Since) >= forgetAfter {
			delete(s.history, node.Name)
		}
	}
	if s.starting != "" && now.Before(s.startingUntil) {
		return due, false
	}
	for _, node := range nodes {
		past := s.history[node.Name]
		if !needsRestart(node) || now.Before(past.restarted.Add(past.backoff)) {
			continue
		}
		if !ok || past.restarted.Before(s.history[due.Name].restarted) {
			due, ok = node, true
		}
	}
	return due, ok
}

func needsRestart(node api.Node) bool {
	return node.Liveness != nil && node.Liveness.State == api.Dead &&
		node.State != api.Draining && node.State != api.Drained && !node.Leaving
}

// restarted records the end of a node's command, and returns its back-off.
func (s *schedule) restarted(node string, succeeded bool, now time.Time) time.Duration {
	backoff := max(s.backoff, min(2*s.history[node].backoff, maxBackoff))
	s.history[node] = history{backoff: backoff, restarted: now}
	if succeeded {
		s.starting, s.startingUntil = node, now.Add(s.grace)
	}
	return backoff
}
