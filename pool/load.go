package pool

import (
	"math"
	"time"
)

const (
	// latencyFloor is added to each latency, so that differences too small for
	// a user to feel move no traffic.
	latencyFloor = 5 * time.Millisecond
	// An answer is slow if it took over 1.5 times what is typical of the pool.
	slowMargin logLatency = 0.585
	// A run of slow answers is weighed by how unlikely it is, in bits, and those
	// beyond freeBits cut the node's share. A halving doubles the wait for the
	// answer that could clear the node, so it takes more than one bit: else rare
	// runs of bad luck would cost as much in all as common ones.
	minSlowRate    = 1.0 / 8
	freeBits       = 7
	bitsPerHalving = 2
	maxHalvings    = 7

	maxDistrust = 16
	trialShare  = 0.25
	rampStart   = 0.1
	maxSilence  = 4
)

// logLatency is the base-2 logarithm of a latency in nanoseconds. Averaging
// these keeps one slow request from outweighing a hundred quick ones.
//
// Every request needs one, so it is read off a float's bits: the exponent gives
// the whole part, and the mantissa the rest to within 0.09.
type logLatency float64

const mantissaBits, exponentBias = 52, 1023

func toLogLatency(d time.Duration) logLatency {
	return logLatency(math.Float64bits(float64(max(d, 0)+latencyFloor)))/(1<<mantissaBits) - exponentBias
}

func (l logLatency) nanoseconds() float64 {
	return math.Float64frombits(uint64((l + exponentBias) * (1 << mantissaBits)))
}

func (l logLatency) duration() time.Duration {
	return max(time.Duration(l.nanoseconds())-latencyFloor, 0)
}

// follow moves a moving average towards a sample.
func (l *logLatency) follow(sample, pace logLatency) {
	if *l == 0 {
		pace = 1
	}
	*l += (sample - *l) * pace
}

// norm is how a pool's answers usually go.
type norm struct {
	latency logLatency
	// slowRate is how often a slow answer follows a quick one on the same node:
	// it tells of the mix of requests, and a slow node adds to it only once.
	slowRate float64
}

// load is what live traffic says of how much more a node should get.
type load struct {
	// unanswered counts the requests whose answer has not begun. The node has
	// said nothing about any of them since silentSince.
	unanswered  int
	silentSince time.Time
	lastAnswer  time.Time

	latency logLatency
	// slowAnswers counts those to requests begun after lastQuick, which is when
	// the latest request with a quick answer began.
	slowAnswers int
	lastQuick   time.Time
	// slowness and distrust divide the node's share, where they exceed 1.
	slowness, distrust float64
	// rampSince is set during a slow start.
	rampSince time.Time
}

func (l *load) begin(now time.Time) {
	if l.unanswered == 0 {
		l.silentSince = now
	}
	l.unanswered++
}

// answered takes in a latency. It takes a run of slow answers to lose traffic,
// and one quick answer to win it back: a node must not be starved for having
// drawn an expensive request.
func (l *load) answered(took time.Duration, usual *norm, now time.Time) {
	sample, began := toLogLatency(took), now.Add(-took)
	l.silentSince, l.lastAnswer = now, now
	l.latency.follow(sample, 1.0/4)
	const pace = 1.0 / 32
	usual.latency.follow(sample, pace)
	if l.slowAnswers == 0 {
		usual.slowRate -= usual.slowRate * pace
	}
	if sample < usual.latency+slowMargin {
		l.slowAnswers, l.slowness, l.lastQuick = 0, 1, began
		return
	}
	if l.slowAnswers == 0 {
		usual.slowRate += pace
	}
	if began.After(l.lastQuick) {
		l.slowAnswers++
	}
	rarity := -math.Log2(max(usual.slowRate, minSlowRate))
	evidence := (float64(l.slowAnswers)*rarity - freeBits) / bitsPerHalving
	// At most, the share falls with the cube of how much slower the node is, and
	// of how much more often it is slow.
	excess := min(float64(l.latency-usual.latency), rarity)
	l.slowness = math.Exp2(min(evidence, 3*excess, maxHalvings))
}

// distrustFor sends the requests that follow a suspicious failure to the peers.
// That keeps a node that fails fast from attracting traffic, and shows whether
// the peers fail in the same way before anybody is ejected.
func distrustFor(suspicion float64) float64 { return min(math.Exp2(2*suspicion), maxDistrust) }

// share is the node's weight, less what it has lost for now.
func (n *Node) share(now time.Time) float64 {
	s := &n.pool.settings
	part := 1.0
	if !n.rampSince.IsZero() {
		if elapsed := now.Sub(n.rampSince); elapsed < s.SlowStart {
			part = max(float64(elapsed)/float64(s.SlowStart), rampStart)
		} else {
			n.rampSince = time.Time{}
		}
	}
	if n.ejector.Trial > 0 {
		part = min(part, trialShare)
	}
	if n.distrust > 1 {
		part /= n.distrust
	}
	if n.slowness > 1 && (s.Balance == Adaptive || s.Balance == ConsistentHash) {
		part /= n.slowness
	}
	return float64(n.Weight) * part
}

// burden is the node's unanswered requests, which count for more while it is
// silent for longer than answers usually take.
func (n *Node) burden(now time.Time) float64 {
	if n.unanswered == 0 || n.pool.usual.latency == 0 {
		return float64(n.unanswered)
	}
	overdue := float64(now.Sub(n.silentSince)) / n.pool.usual.latency.nanoseconds()
	return float64(n.unanswered) * min(max(overdue, 1), maxSilence)
}
