package match

import (
	"bytes"
	"slices"
)

// Paths maps request paths to values. The zero value is empty.
//
// It is a radix tree. A pattern hangs on the node of the text that it is
// anchored to, so a path meets only the patterns that could match it.
type Paths[T any] struct {
	root     node[T]
	patterns int
}

type node[T any] struct {
	label    string
	parent   *node[T]
	initials []byte // of the children's labels
	children []*node[T]

	exact    []T
	prefixes []prefix[T]
	patterns []ranked[T]
}

type prefix[T any] struct {
	value T
	final bool
}

type ranked[T any] struct {
	*Pattern
	value T
	rank  int
}

// AddExact files a value under one path.
func (p *Paths[T]) AddExact(path string, value T) {
	n := p.root.insert(path)
	n.exact = append(n.exact, value)
}

// AddPrefix files a value under all paths that start with path. A final prefix,
// where it is the longest, is not displaced by patterns.
func (p *Paths[T]) AddPrefix(path string, final bool, value T) {
	n := p.root.insert(path)
	n.prefixes = append(n.prefixes, prefix[T]{value, final})
}

// AddPattern files a value under the paths that match a pattern.
func (p *Paths[T]) AddPattern(pattern *Pattern, value T) {
	n := p.root.insert(pattern.start)
	n.patterns = append(n.patterns, ranked[T]{pattern, value, p.patterns})
	p.patterns++
}

func (n *node[T]) insert(path string) *node[T] {
	for path != "" {
		i := bytes.IndexByte(n.initials, path[0])
		if i < 0 {
			leaf := &node[T]{label: path, parent: n}
			n.initials, n.children = append(n.initials, path[0]), append(n.children, leaf)
			return leaf
		}
		child, shared := n.children[i], 0
		for shared < min(len(path), len(child.label)) && path[shared] == child.label[shared] {
			shared++
		}
		if shared < len(child.label) {
			fork := &node[T]{label: path[:shared], parent: n, initials: []byte{child.label[shared]}, children: []*node[T]{child}}
			child.label, child.parent = child.label[shared:], fork
			n.children[i] = fork
		}
		n, path = n.children[i], path[shared:]
	}
	return n
}

// Find returns the best value for a path among those that accept takes: an
// exact one, else that of the first pattern, else that of the longest prefix.
// Values under one path are offered in the order in which they were added.
func (p *Paths[T]) Find(path []byte, accept func(T) bool) (value T, found bool) {
	deepest, whole := p.root.descend(path)
	if whole {
		if value, found = first(deepest.exact, accept); found {
			return value, true
		}
	}
	longest, found := deepest.longestPrefix(accept)
	if p.patterns > 0 && !longest.final {
		if value, found := deepest.firstPattern(path, accept); found {
			return value, true
		}
	}
	return longest.value, found
}

func (n *node[T]) descend(path []byte) (deepest *node[T], whole bool) {
	for len(path) > 0 {
		i := slices.Index(n.initials, path[0])
		if i < 0 {
			return n, false
		}
		child := n.children[i]
		if len(path) < len(child.label) || string(path[:len(child.label)]) != child.label {
			return n, false
		}
		n, path = child, path[len(child.label):]
	}
	return n, true
}

func (n *node[T]) longestPrefix(accept func(T) bool) (prefix[T], bool) {
	for ; n != nil; n = n.parent {
		for _, candidate := range n.prefixes {
			if accept(candidate.value) {
				return candidate, true
			}
		}
	}
	return prefix[T]{}, false
}

func (n *node[T]) firstPattern(path []byte, accept func(T) bool) (value T, found bool) {
	best := 0
	for ; n != nil; n = n.parent {
		for _, candidate := range n.patterns {
			if found && candidate.rank > best {
				break
			}
			if candidate.Match(path) && accept(candidate.value) {
				value, best, found = candidate.value, candidate.rank, true
			}
		}
	}
	return value, found
}
