package pool

import (
	"hash/fnv"
	"math"
)

// slotCount gives each of a thousand nodes enough slots for an even share.
const slotCount = 1 << 16

// slots remembers which node owns each class of hashes. Ownership is decided by
// weighted rendezvous hashing over the names of the serving nodes, so a change
// moves only the keys that it must, and every hlb with the same nodes agrees.
// That takes a pass over the nodes, which is why it is remembered.
type slots struct {
	owners *[slotCount]*Node
	stale  bool
}

func (p *Pool) byHash(w *Want) *Node {
	if p.slots.owners == nil || p.slots.stale {
		p.slots = slots{owners: new([slotCount]*Node)}
	}
	slot := mix(w.Hash) % slotCount
	owner := &p.slots.owners[slot]
	if *owner == nil {
		*owner = p.rendezvous(slot, func(*Node) bool { return true })
	}
	if p.fits(*owner, w) {
		return *owner
	}
	return p.rendezvous(slot, func(n *Node) bool { return p.fits(n, w) })
}

func (p *Pool) rendezvous(slot uint64, eligible func(*Node) bool) *Node {
	var winner *Node
	best := math.Inf(-1)
	for _, n := range p.rotation.nodes {
		if !eligible(n) {
			continue
		}
		draw := float64(mix(n.seed+slot)>>11+1) / (1 << 53) // in (0, 1]
		if score := math.Log(draw) / float64(n.Weight); score > best {
			winner, best = n, score
		}
	}
	return winner
}

func hashName(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return mix(h.Sum64())
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
