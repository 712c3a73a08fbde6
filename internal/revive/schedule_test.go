package revive

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/api"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newSchedule() *schedule {
	return &schedule{backoff: 10 * time.Second, grace: time.Minute, history: map[string]history{}}
}

func node(name string, state api.State, liveness api.LivenessState) api.Node {
	return api.Node{Name: name, State: state, Liveness: &api.Liveness{State: liveness, Since: epoch}}
}

// restarts plays the seconds from one time to another, and returns those at which a node was restarted.
func restarts(s *schedule, nodes []api.Node, succeed bool, from, to int) (seconds []int, names string) {
	for second := from; second < to; second++ {
		now := epoch.Add(time.Duration(second) * time.Second)
		if due, ok := s.next(nodes, now); ok {
			s.restarted(due.Name, succeed, now)
			seconds, names = append(seconds, second), names+due.Name
		}
	}
	return seconds, names
}

func TestBackoffDoublesToItsLimitAndIsForgottenAfterALongLife(t *testing.T) {
	s, dead := newSchedule(), []api.Node{node("a", api.Unready, api.Dead)}
	if got, _ := restarts(s, dead, false, 0, 1000); !slices.Equal(got, []int{0, 10, 30, 70, 150, 310, 610, 910}) {
		t.Errorf("restarted at %v", got)
	}
	restarts(s, []api.Node{node("a", api.Ready, api.Alive)}, false, 2000, 2001)
	if got, _ := restarts(s, dead, false, 2001, 2020); !slices.Equal(got, []int{2001, 2011}) {
		t.Errorf("after a long life, restarted at %v", got)
	}
}

func TestOneNodeStartsAtATimeAndNoneIsStarved(t *testing.T) {
	s, nodes := newSchedule(), []api.Node{node("a", api.Unready, api.Dead), node("b", api.Unready, api.Dead)}
	if got, names := restarts(s, nodes, true, 0, 130); !slices.Equal(got, []int{0, 60, 120}) || names != "aba" {
		t.Errorf("restarted %s at %v", names, got)
	}
	nodes[0] = node("a", api.Ready, api.Alive)
	if got, names := restarts(s, nodes, true, 130, 140); !slices.Equal(got, []int{130}) || names != "b" {
		t.Errorf("once a was alive, restarted %s at %v", names, got)
	}
}

func TestOnlyDeadNodesInServiceAreRestarted(t *testing.T) {
	states := rapid.SampledFrom([]api.State{api.Starting, api.Ready, api.Unready, api.Damped, api.Ejected, api.Draining, api.Drained})
	verdicts := rapid.SampledFrom([]api.LivenessState{api.LivenessUnknown, api.Alive, api.Dead})
	rapid.Check(t, func(t *rapid.T) {
		s, now, last := newSchedule(), epoch, map[string]time.Time{}
		for range 50 {
			now = now.Add(time.Duration(rapid.IntRange(0, 30).Draw(t, "seconds")) * time.Second)
			var nodes []api.Node
			for _, name := range []string{"a", "b", "c"} {
				nodes = append(nodes, node(name, states.Draw(t, "state"), verdicts.Draw(t, "verdict")))
				nodes[len(nodes)-1].Liveness.Since = now
			}
			due, ok := s.next(nodes, now)
			if !ok {
				continue
			}
			if due.Liveness.State != api.Dead || due.State == api.Drained || due.State == api.Draining || now.Sub(last[due.Name]) < s.backoff {
				t.Fatalf("restarted %+v, %v after the last time", due, now.Sub(last[due.Name]))
			}
			s.restarted(due.Name, rapid.Bool().Draw(t, "succeeded"), now)
			last[due.Name] = now
		}
	})
}
