package alert

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/api"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// pool returns a status whose pool api has the nodes a, b and so on.
func pool(states ...api.State) *api.Status {
	p := api.Pool{Name: "api"}
	for i, state := range states {
		p.Nodes = append(p.Nodes, api.Node{
			Name: string(rune('a' + i)), State: state, Reason: "status 503", Serving: state == api.Ready || state == api.Degraded,
		})
	}
	return &api.Status{Pools: []api.Pool{p}}
}

type spell struct {
	seconds int
	status  *api.Status
}

// play surveys each second on default settings, and lists what was told when.
func play(spells ...spell) (told []string) {
	settings := Defaults()
	t, second := tracker{incidents: map[string]*incident{}, observed: epoch}, 0
	for _, s := range spells {
		for range s.seconds {
			now := epoch.Add(time.Duration(second) * time.Second)
			firing, resolved := t.observe(survey(s.status, &settings, now), settings.After, now)
			for _, alert := range slices.Concat(resolved, firing) {
				told = append(told, fmt.Sprintf("%d %s", second, alert.Summary))
			}
			second++
		}
	}
	return told
}

func TestWhoIsToldWhatAndWhen(t *testing.T) {
	const ready, unready, drained = api.Ready, api.Unready, api.Drained
	healthy := spell{100, pool(ready, ready)}
	notLive := pool(ready, ready)
	notLive.Pools[0].Nodes[0].Liveness = &api.Liveness{State: api.Dead}
	failingOpen := pool(unready)
	failingOpen.Pools[0].Nodes[0].Serving = true
	certificate := func(c api.Certificate) spell {
		c.Names = []string{"example.com"}
		return spell{60, &api.Status{Certificates: []api.Certificate{c}}}
	}
	days := func(n int) time.Time { return epoch.AddDate(0, 0, n).Add(time.Hour) }

	for name, c := range map[string]struct {
		spells []spell
		want   string
	}{
		"an outage of one node":  {[]spell{{60, pool(unready, ready)}, healthy}, "30 node api/a is unready; 75 node api/a has recovered"},
		"a damaged state file":   {[]spell{{60, &api.Status{Warnings: []string{"damaged"}}}, healthy}, "30 daemon needs attention; 75 daemon has recovered"},
		"a blip":                 {[]spell{{20, pool(unready, unready)}, healthy}, ""},
		"blips far apart":        {slices.Repeat([]spell{{20, pool(unready, ready)}, healthy}, 5), ""},
		"a planned drain":        {[]spell{{60, pool(api.Draining, ready)}, {600, pool(drained, ready)}, healthy}, ""},
		"a drain of every node":  {[]spell{{600, pool(drained, drained)}, healthy}, ""},
		"a slow start":           {[]spell{{600, pool(api.Starting, api.Starting)}, healthy}, ""},
		"a drain and an outage":  {[]spell{{60, pool(drained, unready)}}, "30 pool api has no ready node"},
		"a pool that fails open": {[]spell{{60, failingOpen}}, "30 pool api has no ready node"},
		"a pool of nothing":      {[]spell{{60, pool()}}, "30 pool api has no node"},
		"failing liveness":       {[]spell{{60, notLive}}, "30 node api/a fails its liveness probe"},
		"an outage of the pool, node by node": {
			[]spell{{2, pool(unready, ready)}, {60, pool(unready, unready)}, {2, pool(ready, unready)}, healthy},
			"32 pool api has no ready node; 77 pool api has recovered",
		},
		"a node that stays out when its pool is back": {
			[]spell{{60, pool(unready, unready)}, {60, pool(ready, unready)}},
			"30 pool api has no ready node; 75 pool api has recovered; 90 node api/b is unready",
		},
		"a node that comes and goes": {
			append(slices.Repeat([]spell{{5, pool(api.Ejected, ready)}, {5, pool(ready, ready)}, {5, pool(api.Damped, ready)}}, 20), healthy),
			"45 node api/a is ejected; 315 node api/a has recovered",
		},
		"degraded, and then worse": {
			[]spell{{60, pool(api.Degraded, ready)}, {60, pool(unready, ready)}, {60, pool(api.Degraded, ready)}, healthy},
			"30 node api/a is degraded; 89 node api/a is unready; 195 node api/a has recovered",
		},
		"draining a sick node is no recovery": {
			[]spell{{60, pool(unready, ready)}, {60, pool(drained, ready)}, healthy},
			"30 node api/a is unready; 135 node api/a has recovered",
		},
		"removing a sick node": {
			[]spell{{60, pool(ready, unready)}, {60, pool(ready)}}, "30 node api/b is unready; 75 node api/b was removed",
		},
		"a failed reload": {
			[]spell{{60, &api.Status{LastReload: &api.ReloadAttempt{Error: "bad"}}}, {60, &api.Status{LastReload: &api.ReloadAttempt{}}}},
			"30 configuration failed to reload; 75 configuration has recovered",
		},
		"a file near expiry, and past it": {
			[]spell{certificate(api.Certificate{Expires: days(15)}), certificate(api.Certificate{Expires: days(13)}), certificate(api.Certificate{Expires: days(-1)})},
			"90 certificate example.com expires in 13 days; 149 certificate example.com has expired",
		},
		"a short-lived certificate that renews": {[]spell{certificate(api.Certificate{Source: "acme", Expires: days(3)})}, ""},
		"one that fails to": {
			[]spell{certificate(api.Certificate{Source: "acme", Expires: days(3), Error: "refused"})}, "30 certificate example.com expires in 3 days",
		},
		"an order that fails": {
			[]spell{certificate(api.Certificate{Source: "acme", Error: "refused"})}, "30 certificate example.com could not be obtained",
		},
		"a monitor has waited already": {
			[]spell{{60, &api.Status{Monitors: []api.Monitor{{Name: "backup", State: "down"}, {Name: "new", State: "pending"}}}}},
			"0 monitor backup is down",
		},
	} {
		if got := strings.Join(play(c.spells...), "; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestEveryAlertGetsExactlyOneRecovery(t *testing.T) {
	states := rapid.SampledFrom([]api.State{api.Starting, api.Ready, api.Degraded, api.Unready, api.Damped, api.Ejected, api.Drained})
	rapid.Check(t, func(t *rapid.T) {
		spells := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) spell {
			return spell{rapid.IntRange(1, 50).Draw(t, "seconds"), pool(states.Draw(t, "a"), states.Draw(t, "b"))}
		}), 1, 15).Draw(t, "spells")
		open := map[string]int{}
		for _, line := range play(append(spells, spell{20, pool(api.Ready, api.Ready)})...) {
			subject := strings.Fields(line)[2]
			switch recovery := strings.HasSuffix(line, "recovered"); {
			case recovery && open[subject] == 0:
				t.Fatalf("%q ends nothing", line)
			case recovery:
				delete(open, subject)
			case open[subject] == 2:
				t.Fatalf("%q follows a warning and a critical alert", line)
			default:
				open[subject]++
			}
		}
		if len(open) > 0 {
			t.Fatalf("left open: %v", open)
		}
	})
}
