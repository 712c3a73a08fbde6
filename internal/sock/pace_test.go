package sock

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// settled returns the distance that steady traffic leads to.
func settled(gap time.Duration, sockets int, answer time.Duration) (distance time.Duration) {
	var p pacer
	for round := range instant(200) {
		distance = p.begin(round*instant(gap), sockets, answer)
	}
	return distance
}

func TestOnlyThickTrafficToSlowNodesIsPaced(t *testing.T) {
	const µs = time.Microsecond
	for name, c := range map[string]struct{ got, want time.Duration }{
		"thick and slow":          {settled(20*µs, 1, 20_000*µs), maxDistance},
		"paced already":           {settled(maxDistance, 10, 20_000*µs), maxDistance},
		"thick and rather quick":  {settled(20*µs, 2, 800*µs), 100 * µs},
		"quick nodes":             {settled(20*µs, 8, 300*µs), 0},
		"thin traffic":            {settled(500*µs, 1, 20_000*µs), 0},
		"a sleep gathers too few": {settled(maxDistance, 2, 20_000*µs), 0},
		"no node is involved":     {settled(20*µs, 8, 0), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: %v, want %v", name, c.got, c.want)
		}
	}
}

func TestTheDistanceIsASmallPartOfARecentAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p pacer
		var at, answered instant
		var last time.Duration
		for range 100 {
			at += instant(rapid.Int64Range(0, 300_000).Draw(t, "gap"))
			var answer time.Duration
			if rapid.IntRange(0, 20).Draw(t, "answers") == 0 {
				answer = time.Duration(rapid.Int64Range(1, 5e6).Draw(t, "answer"))
				last, answered = answer, at
			}
			distance := p.begin(at, rapid.IntRange(0, maxEvents).Draw(t, "sockets"), answer)
			if distance > min(maxDistance, last/answerShare) || distance > 0 && at-answered > instant(answerLife) {
				t.Fatalf("%v, %v after an answer that took %v", distance, time.Duration(at-answered), last)
			}
		}
	})
}
