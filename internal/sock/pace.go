package sock

import (
	"sync/atomic"
	"time"
)

// Waking up costs more than a small request. So while news comes thick and fast,
// and nodes take their time, the poller's rounds keep a distance and each has
// more to do. A request meets that wait twice, and on average half of it.
const (
	// The distance is this part of the time that a node took to answer.
	answerShare = 8
	// Less is not worth a sleep, and more would be felt by quicker requests.
	minDistance, maxDistance = 60 * time.Microsecond, 200 * time.Microsecond
	// minGathered is how many sockets a sleep must be expected to gather.
	minGathered = 3
	// answerLife is how long an answer speaks for the traffic.
	answerLife = 2 * time.Millisecond
)

// lastAnswer is taken by the poller.
var lastAnswer atomic.Int64

// NoteAnswer tells the poller how long a node has just taken to answer.
func NoteAnswer(took time.Duration) { lastAnswer.Store(int64(took)) }

// pacer decides how far apart rounds are.
type pacer struct {
	began, answered instant
	// gap is the average time between one socket's news and the next's.
	gap      time.Duration
	distance time.Duration
}

// begin notes a round, and any answer since the last one. It returns how long
// after this round the next should begin, which is usually zero.
func (p *pacer) begin(at instant, sockets int, answer time.Duration) time.Duration {
	const memory = 8 // rounds
	gap := min(time.Duration(at-p.began)/time.Duration(max(sockets, 1)), 2*maxDistance)
	p.began, p.gap = at, p.gap+(gap-p.gap)/memory
	if answer > 0 {
		p.answered, p.distance = at, min(answer/answerShare, maxDistance)
	}
	if p.distance < max(minDistance, minGathered*p.gap) || time.Duration(at-p.answered) > answerLife {
		return 0
	}
	return p.distance
}
