package message

import (
	"bytes"
	"iter"
	"slices"
)

// Field is one header or trailer line.
type Field struct {
	Name, Value []byte
	Kind        Kind
}

// NewField returns a field of the Kind that its name implies.
func NewField(name, value []byte) Field {
	return Field{Name: name, Value: value, Kind: KindOf(name)}
}

// TextField is NewField for strings. It copies them, so it is for fields that
// are built ahead of time or off the main path.
func TextField(name, value string) Field { return NewField([]byte(name), []byte(value)) }

// Header is a list of fields in the order and letter case in which they came.
type Header []Field

// Get returns the value of the first field of a kind, or nil.
func (h Header) Get(kind Kind) []byte {
	for i := range h {
		if h[i].Kind == kind {
			return h[i].Value
		}
	}
	return nil
}

// Named returns the value of the first field with a name, or nil.
func (h Header) Named(name string) []byte {
	for i := range h {
		if EqualFold(h[i].Name, name) {
			return h[i].Value
		}
	}
	return nil
}

// Tokens yields the members of the comma-separated lists in all fields of a
// kind, trimmed, without the empty ones (RFC 9110 5.6.1).
func (h Header) Tokens(kind Kind) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range h {
			if h[i].Kind != kind {
				continue
			}
			for rest := h[i].Value; len(rest) > 0; {
				var token []byte
				token, rest, _ = bytes.Cut(rest, []byte{','})
				if token = TrimSpace(token); len(token) > 0 && !yield(token) {
					return
				}
			}
		}
	}
}

// HasToken reports whether a list field holds token, in any letter case.
func (h Header) HasToken(kind Kind, token string) bool {
	for member := range h.Tokens(kind) {
		if EqualFold(member, token) {
			return true
		}
	}
	return false
}

// Cookie returns the value of a request's cookie, or nil.
func (h Header) Cookie(name string) []byte {
	for i := range h {
		if h[i].Kind != Cookie {
			continue
		}
		for pair := range bytes.SplitSeq(h[i].Value, []byte{';'}) {
			if key, value, _ := bytes.Cut(TrimSpace(pair), []byte{'='}); string(key) == name {
				return value
			}
		}
	}
	return nil
}

// Remove deletes every field with a name.
func (h *Header) Remove(name string) {
	*h = slices.DeleteFunc(*h, func(f Field) bool { return EqualFold(f.Name, name) })
}

// EqualFold reports whether a and b are equal but for ASCII letter case.
// Unicode folding would let the Kelvin sign pass for a K.
func EqualFold[A, B []byte | string](a A, b B) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if lower[a[i]] != lower[b[i]] {
			return false
		}
	}
	return true
}

// AppendLower appends s to dst with its ASCII letters in lower case.
func AppendLower(dst, s []byte) []byte {
	start := len(dst)
	dst = append(dst, s...)
	for i, c := range s {
		dst[start+i] = lower[c]
	}
	return dst
}

// TrimSpace removes the optional whitespace of RFC 9110 5.6.3.
func TrimSpace(s []byte) []byte {
	for len(s) > 0 && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for len(s) > 0 && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

var lower = func() (table [256]byte) {
	for c := range table {
		table[c] = byte(c)
		if 'A' <= c && c <= 'Z' {
			table[c] += 'a' - 'A'
		}
	}
	return table
}()
