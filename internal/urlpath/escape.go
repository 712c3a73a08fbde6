package urlpath

import "strings"

// ByteSet is a set of bytes that may stand for themselves.
type ByteSet [256]bool

func alphanumericAnd(others string) *ByteSet {
	var set ByteSet
	for c := range set {
		set[c] = '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' ||
			strings.IndexByte(others, byte(c)) >= 0
	}
	return &set
}

// The bytes that need no escape, by place (RFC 3986 2.2, 3.3).
var (
	// InHost keeps text within the name of a host.
	InHost = alphanumericAnd("-._")
	// InPath leaves out ";", which some servers take to start a parameter.
	InPath = alphanumericAnd("-._~!$&'()*+,=:@/")
	// InQueryValue keeps text within one parameter.
	InQueryValue = alphanumericAnd("-._~!$'()*,:@/")
	// InEscapedQueryValue is InQueryValue for text that has escapes already.
	InEscapedQueryValue = alphanumericAnd("-._~!$'()*,:@/%")
	// InURL is for text that is meant as a piece of a URL, delimiters and all.
	InURL = alphanumericAnd("-._~!$&'()*+,;=:@/?%[]")
)

// Append appends text to dst with a % escape for each byte that is not in s.
func (s *ByteSet) Append(dst, text []byte) []byte {
	for _, c := range text {
		if s[c] {
			dst = append(dst, c)
		} else {
			dst = AppendEscape(dst, c)
		}
	}
	return dst
}

// AppendEscape appends the % escape for c.
func AppendEscape(dst []byte, c byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '%', digits[c>>4], digits[c&15])
}

// AppendEscaped appends a decoded path in the form that a URL needs.
func AppendEscaped(dst, path []byte) []byte { return InPath.Append(dst, path) }

// AppendQueryDecoded appends a query's name or value as a form decodes it.
func AppendQueryDecoded(dst, text []byte) []byte {
	start := len(dst)
	for _, c := range text {
		if c == '+' {
			c = ' '
		}
		dst = append(dst, c)
	}
	return dst[:start+len(decodeAll(dst[start:]))]
}

// escapeAt decodes the escape whose "%" is at s[i].
func escapeAt(s []byte, i int) (c byte, valid bool) {
	if i+2 >= len(s) {
		return 0, false
	}
	high, low := hexValue(s[i+1]), hexValue(s[i+2])
	return high<<4 | low, high|low < 16
}

func hexValue(c byte) byte {
	switch {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= c|0x20 && c|0x20 <= 'f':
		return (c | 0x20) - 'a' + 10
	}
	return 0xff
}
