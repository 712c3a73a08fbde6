// Package urlpath reads the path of a request: the one normal form that routes
// match, and the other forms that an application may see in the same bytes.
package urlpath

import (
	"bytes"
	"errors"
)

// Why a path has no normal form.
var (
	ErrEscape = errors.New("the path has a malformed % escape or a NUL")
	ErrClimbs = errors.New("the path climbs above the root")
)

// Path is a request target taken apart. The zero value is ready for Parse, and
// keeps its memory from one call to the next.
type Path struct {
	// Raw and Query are as they came. Query includes the "?".
	Raw, Query []byte
	// Clean is Raw decoded, with slashes merged and dot segments resolved.
	Clean []byte

	traits   trait
	resolved bool // dot segments were removed, so Clean no longer lines up with Raw
	buffer   []byte
}

// trait records what in a path leaves room for more than one reading.
type trait uint8

const (
	ambiguous trait = 1 << iota
	cased
)

var traitOf = func() (table [256]trait) {
	for c := range table {
		if 'A' <= c && c <= 'Z' || c >= 0x80 {
			table[c] = cased
		}
	}
	table[0], table['%'], table[';'], table['\\'] = ambiguous, ambiguous, ambiguous, ambiguous
	return table
}()

// Parse reads a target, to which p then refers.
func (p *Path) Parse(target []byte) error {
	var traits trait
	var previous byte
	end := len(target)
	for i, c := range target {
		if c == '?' {
			end = i
			break
		}
		traits |= traitOf[c]
		if previous == '/' && (c == '/' || c == '.') {
			traits |= ambiguous
		}
		previous = c
	}
	p.Raw, p.Query, p.Clean = target[:end], target[end:], target[:end]
	p.traits, p.resolved = traits, false
	if traits&ambiguous == 0 {
		return nil
	}
	return p.normalise()
}

func (p *Path) normalise() error {
	for i, c := range p.Raw {
		if c == 0 {
			return ErrEscape
		}
		if c == '%' {
			if decoded, ok := escapeAt(p.Raw, i); !ok || decoded == 0 {
				return ErrEscape
			}
		}
	}
	p.buffer = append(p.buffer[:0], p.Raw...)
	merged := mergeSlashes(decodeAll(p.buffer))
	length := len(merged)
	clean, climbed := resolve(merged)
	if climbed {
		return ErrClimbs
	}
	p.Clean, p.resolved = clean, len(clean) != length
	return nil
}

// Plain reports whether Clean is the only reading of the path, letter case aside.
func (p *Path) Plain() bool { return p.traits&ambiguous == 0 }

// Folded reports whether the path is Plain and Fold would leave it as it is.
func (p *Path) Folded() bool { return p.traits == 0 }

// AppendSpelling appends Clean[from:to] as the client spelled it, so that a
// rewrite passes on "%2F" and "/" as the different things that they are. Where
// dot segments were resolved it escapes Clean afresh, as a piece of the raw
// path could climb out of whatever it is appended to.
func (p *Path) AppendSpelling(dst []byte, from, to int) []byte {
	switch {
	case p.Plain():
		return append(dst, p.Clean[from:to]...)
	case p.resolved:
		return AppendEscaped(dst, p.Clean[from:to])
	}
	return append(dst, p.Raw[p.rawOffset(from):p.rawOffset(to)]...)
}

// rawOffset returns where in Raw the first n bytes of Clean end.
func (p *Path) rawOffset(n int) int {
	if n == len(p.Clean) && n > 0 {
		return len(p.Raw)
	}
	i := 0
	for previous := byte(0); n > 0; i++ {
		c := p.Raw[i]
		if c == '%' {
			c, _ = escapeAt(p.Raw, i)
			i += 2
		}
		if c != '/' || previous != '/' {
			n--
		}
		previous = c
	}
	return i
}

// MayClimb reports whether any reading of the path has a ".." segment.
func (p *Path) MayClimb() bool {
	if p.Plain() {
		return false
	}
	decoded := backslashesToSlashes(decodeAll(bytes.Clone(p.Raw)))
	return bytes.Contains(append(decoded, '/'), []byte("/../")) || bytes.Contains(decoded, []byte("/..;"))
}
