package pool

import (
	"container/heap"
	"time"
)

// fullStride is how far a node of share 1 moves back after its turn.
const fullStride = 1 << 30

// rotation gives turns to the serving nodes in proportion to their shares, by
// stride scheduling: the node that is due first is next, and then moves back by
// the inverse of its share. Equals alternate exactly.
type rotation struct {
	nodes []*Node // a heap
	// clock is when the latest turn was due. It wraps around.
	clock  uint64
	serial uint64
}

// turn is a node's place in the rotation.
type turn struct {
	// place is its index in the heap, or -1.
	place int
	// Its next turn is due a stride after its last; serial breaks ties.
	last, due, serial uint64
}

func (t *turn) before(o *turn) bool {
	if t.due == o.due {
		return t.serial < o.serial
	}
	return int64(t.due-o.due) < 0
}

func stride(n *Node, now time.Time) uint64 { return uint64(fullStride / n.share(now)) }

// join puts a node first in line, after any that joined before it.
func (r *rotation) join(n *Node) {
	r.serial++
	n.last, n.due, n.serial = r.clock, r.clock, r.serial
	heap.Push(r, n)
}

func (r *rotation) leave(n *Node) { heap.Remove(r, n.place) }

func (r *rotation) next() *Node { return r.nodes[0] }

// pass uses up a node's turn, early if it is not next.
func (r *rotation) pass(n *Node, now time.Time) {
	if n.place == 0 {
		r.clock = n.due
	}
	r.serial++
	n.last, n.serial = r.clock, r.serial
	r.schedule(n, r.clock+stride(n, now))
}

// postpone and advance move a node's turn at once when its share has changed.
func (r *rotation) postpone(n *Node, now time.Time) {
	if due := n.last + stride(n, now); int64(due-n.due) > 0 {
		r.schedule(n, due)
	}
}

func (r *rotation) advance(n *Node, now time.Time) {
	if due := n.last + stride(n, now); int64(due-n.due) < 0 {
		r.schedule(n, due)
	}
}

func (r *rotation) schedule(n *Node, due uint64) {
	if int64(due-r.clock) < 0 {
		due = r.clock
	}
	n.due = due
	heap.Fix(r, n.place)
}

// The rest implements heap.Interface.

func (r *rotation) Len() int           { return len(r.nodes) }
func (r *rotation) Less(i, j int) bool { return r.nodes[i].before(&r.nodes[j].turn) }

func (r *rotation) Swap(i, j int) {
	r.nodes[i], r.nodes[j] = r.nodes[j], r.nodes[i]
	r.nodes[i].place, r.nodes[j].place = i, j
}

func (r *rotation) Push(x any) {
	n := x.(*Node)
	n.place = len(r.nodes)
	r.nodes = append(r.nodes, n)
}

func (r *rotation) Pop() any {
	last := len(r.nodes) - 1
	n := r.nodes[last]
	r.nodes[last], r.nodes = nil, r.nodes[:last]
	n.place = -1
	return n
}
