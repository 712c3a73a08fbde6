package message

import (
	"bytes"
	"encoding/binary"
)

// Every front end holds its input to these rules, so that nothing one HTTP
// version lets through can change the meaning of a message in another.

type byteSet [256]bool

func alphanumericAnd(others string) (set byteSet) {
	for c := range set {
		set[c] = '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	}
	for _, c := range []byte(others) {
		set[c] = true
	}
	return set
}

func (s *byteSet) span(b []byte) int {
	for i, c := range b {
		if !s[c] {
			return i
		}
	}
	return len(b)
}

var (
	tokenBytes   = alphanumericAnd("!#$%&'*+-.^_`|~")
	hostBytes    = alphanumericAnd("-._~")
	literalBytes = alphanumericAnd(":.")
)

// TokenLength returns how many of b's first bytes may stand in a token.
func TokenLength(b []byte) int { return tokenBytes.span(b) }

// ValidToken reports whether b can be a method or a field name.
func ValidToken(b []byte) bool { return len(b) > 0 && TokenLength(b) == len(b) }

// TextLength returns how many of b's first bytes may stand in a field value:
// all but the control characters other than tab (RFC 9110 5.5).
func TextLength(b []byte) int {
	rest := b
	for {
		for len(rest) >= 32 && controls(rest)|controls(rest[8:])|controls(rest[16:])|controls(rest[24:]) == 0 {
			rest = rest[32:]
		}
		for len(rest) >= 8 && controls(rest) == 0 {
			rest = rest[8:]
		}
		for len(rest) > 0 && rest[0] >= ' ' && rest[0] != 0x7f {
			rest = rest[1:]
		}
		if len(rest) == 0 || rest[0] != '\t' {
			return len(b) - len(rest)
		}
		rest = rest[1:]
	}
}

// controls is zero if none of b's first eight bytes is below a space or is DEL.
func controls(b []byte) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	word := binary.LittleEndian.Uint64(b)
	return ((word - ones*' ') | ((word ^ ones*0x7f) - ones)) &^ word & highs
}

// ValidValue reports whether b can be a field value.
func ValidValue(b []byte) bool { return TextLength(b) == len(b) }

// ValidTarget reports whether b is a path with an optional query, or "*".
// A fragment is refused, since servers disagree on where such a path ends.
func ValidTarget(b []byte) bool {
	for _, c := range b {
		if c <= ' ' || c == 0x7f || c == '#' {
			return false
		}
	}
	return len(b) > 0 && b[0] == '/' || string(b) == "*"
}

// SplitHost returns an authority's host, brackets and all, and whether the
// authority has the form host[:port].
func SplitHost(authority []byte) (host []byte, valid bool) {
	end := hostBytes.span(authority)
	if bytes.HasPrefix(authority, []byte{'['}) {
		end = 1 + literalBytes.span(authority[1:])
		if end == len(authority) || authority[end] != ']' {
			return nil, false
		}
		end++
	}
	host, port := authority[:end], authority[end:]
	if len(port) <= 1 {
		return host, len(port) == 0 || port[0] == ':'
	}
	number, ok := ParseLength(port[1:])
	return host, port[0] == ':' && ok && number <= 65535
}

// ParseLength reads a Content-Length: decimal digits, and nothing else.
func ParseLength(b []byte) (n int64, valid bool) {
	for _, c := range b {
		if c < '0' || c > '9' || n >= 1<<59 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(b) > 0
}
