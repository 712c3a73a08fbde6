package pool

import (
	"slices"
	"time"

	"github.com/hlb/hlb/checker"
)

// maxLooks is how many nodes a choice considers before it looks at them all.
const maxLooks = 8

// choose picks a serving node, and says whether the request was tied to it.
func (p *Pool) choose(w *Want, now time.Time) (*Node, checker.Attempt, error) {
	if n := w.Prefer; n != nil && n.pool == p && n.Serving() && p.fits(n, w) {
		return n, checker.Attempt{Pinned: true, Key: w.Client}, nil
	}
	if p.rotation.Len() == 0 {
		return nil, checker.Attempt{}, ErrNoNode
	}
	var n *Node
	var attempt checker.Attempt
	switch balance := p.settings.Balance; {
	case balance == ConsistentHash && w.Hashed:
		n, attempt = p.byHash(w), checker.Attempt{Pinned: true, Key: w.Hash}
	case balance == LeastRequests:
		n = p.leastOfSome(w, now)
	default:
		n = p.inTurn(w, balance != RoundRobin, now)
	}
	if n != nil {
		return n, attempt, nil
	}
	for _, n := range p.rotation.nodes {
		if !slices.Contains(w.Avoid, n) {
			return nil, attempt, ErrBusy
		}
	}
	return nil, attempt, ErrNoNode
}

// fits reports whether a serving node may take the request.
func (p *Pool) fits(n *Node, w *Want) bool {
	limit := p.settings.MaxRequests
	return (limit == 0 || n.work.Requests() < limit) && !slices.Contains(w.Avoid, n)
}

// inTurn follows the rotation. If the choice is adaptive, a node misses its
// turn when it is clearly busier than a random peer.
func (p *Pool) inTurn(w *Want, adaptive bool, now time.Time) *Node {
	for range maxLooks {
		n := p.rotation.next()
		p.rotation.pass(n, now)
		if p.fits(n, w) && (!adaptive || !p.busierThanPeer(n, now)) {
			return n
		}
	}
	return p.least(p.rotation.nodes, w, now)
}

func (p *Pool) busierThanPeer(n *Node, now time.Time) bool {
	others := p.rotation.Len() - 1
	if n.unanswered == 0 || others == 0 {
		return false
	}
	peer := p.rotation.nodes[(n.place+1+p.random.IntN(others))%(others+1)]
	return n.burden(now)/n.share(now) >= (peer.burden(now)+1)/peer.share(now)
}

// leastOfSome is exact in a small pool. In a large one it compares the node
// whose turn it is with a random few.
func (p *Pool) leastOfSome(w *Want, now time.Time) *Node {
	if nodes := p.rotation.nodes; len(nodes) > maxLooks {
		some := [maxLooks]*Node{nodes[0]}
		for i := 1; i < maxLooks; i++ {
			some[i] = nodes[p.random.IntN(len(nodes))]
		}
		if n := p.least(some[:], w, now); n != nil {
			return n
		}
	}
	return p.least(p.rotation.nodes, w, now)
}

// least picks the node with the fewest requests for its share; of equals, the
// one that is due first.
func (p *Pool) least(nodes []*Node, w *Want, now time.Time) *Node {
	var best *Node
	var lowest float64
	for _, n := range nodes {
		if !p.fits(n, w) {
			continue
		}
		requests := float64(n.work.Requests())
		if n.distrust > 1 && n != p.rotation.next() {
			requests++ // a node that fails fast is always idle; it must await its turn
		}
		if cost := requests / n.share(now); best == nil || cost < lowest || cost == lowest && n.before(&best.turn) {
			best, lowest = n, cost
		}
	}
	if best != nil {
		p.rotation.pass(best, now)
	}
	return best
}
