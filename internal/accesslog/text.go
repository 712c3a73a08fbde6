package accesslog

import (
	"bytes"
	"encoding/binary"
)

const (
	// maxText bounds what one field takes from a request, in bytes.
	maxText = 2048
	// maxParameterName is longer than names are, and shorter than most tokens.
	maxParameterName = 30
	redacted         = "REDACTED"
	hexDigits        = "0123456789ABCDEF"
)

// escaped holds the bytes that could end a field or a line, or steer a terminal.
var escaped = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c > '~' || c == '"' || c == '\\'
	}
	return table
}()

// anyEscaped is escaped for the first eight bytes of s at once.
func anyEscaped(s []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	w := binary.LittleEndian.Uint64(s)
	return (w|(w+ones)|(w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&highs != 0
}

// appendText appends s as printable ASCII, fit to stand between quotes.
func appendText(b, s []byte, format Format) []byte {
	s = s[:min(len(s), maxText)]
	if len(s) >= 8 {
		rest := s
		for len(rest) > 8 && !anyEscaped(rest) {
			rest = rest[8:]
		}
		if len(rest) <= 8 && !anyEscaped(s[len(s)-8:]) {
			return append(b, s...)
		}
	}
	for _, c := range s {
		switch {
		case !escaped[c]:
			b = append(b, c)
		case format == Combined:
			b = append(b, '\\', 'x', hexDigits[c>>4], hexDigits[c&15])
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		default:
			b = append(b, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return b
}

// appendWord appends a field of the combined format that has no quotes around
// it, where a space would let the text pass for the fields after it.
func appendWord(b, s []byte) []byte {
	s = s[:min(len(s), maxText)]
	for {
		word, rest, more := bytes.Cut(s, []byte{' '})
		if b = appendText(b, word, Combined); !more {
			return b
		}
		b, s = append(b, `\x20`...), rest
	}
}

// appendURL appends a target or a Referer without the parts that carry
// credentials: user and password, the values of parameters, and the fragment.
func (l *Log) appendURL(b, url []byte) []byte {
	if len(url) > 0 && url[0] != '/' {
		var scheme []byte
		scheme, url = cutUserinfo(url)
		b = appendText(b, scheme, l.format)
	}
	url = url[:min(len(url), maxText)]
	end := 0
	for end < len(url) && !endsPath[url[end]] {
		end++
	}
	b = appendText(b, url[:end], l.format)

	// Java's session ids travel in the path, after a semicolon.
	inQuery := false
	for url = url[end:]; len(url) > 0 && url[0] != '#'; url = url[end:] {
		inQuery = inQuery || url[0] == '?'
		ends := "/;?#"
		if inQuery {
			ends = "&#"
		}
		if end = 1 + bytes.IndexAny(url[1:], ends); end == 0 {
			end = len(url)
		}
		if b = append(b, url[0]); url[0] == '/' {
			b = appendText(b, url[1:end], l.format)
		} else {
			b = l.appendParameter(b, url[1:end])
		}
	}
	return b
}

var endsPath = [256]bool{';': true, '?': true, '#': true}

func (l *Log) appendParameter(b, parameter []byte) []byte {
	name, value, _ := bytes.Cut(parameter, []byte{'='})
	if len(parameter) == 0 || l.kept.has(name) {
		return appendText(b, parameter, l.format)
	}
	// Without a value the name may itself be the secret, padded or not.
	if len(name) <= maxParameterName && len(value) > 0 && value[0] != '=' {
		b = append(appendText(b, name, l.format), '=')
	}
	return append(b, redacted...)
}

// cutUserinfo splits a URL after its "scheme://", if it has one, and leaves
// out any "user:password@" that follows.
func cutUserinfo(url []byte) (scheme, rest []byte) {
	if i := bytes.IndexAny(url, ":/?#;@"); i >= 0 && bytes.HasPrefix(url[i:], []byte("://")) {
		scheme, url = url[:i+len("://")], url[i+len("://"):]
	}
	authority := url
	if end := bytes.IndexAny(url, "/?#"); end >= 0 {
		authority = url[:end]
	}
	return scheme, url[bytes.LastIndexByte(authority, '@')+1:]
}

type keptParameters []string

func (k keptParameters) has(name []byte) bool {
	for _, kept := range k {
		if kept == "*" || kept == string(name) {
			return true
		}
	}
	return false
}
