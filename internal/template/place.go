package template

import (
	"encoding/json"
	"html"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/urlpath"
)

// Place is where a template's result will stand. A request value is escaped so
// that it stays data there.
type Place uint8

// The places.
const (
	// Verbatim is for comparing, for keys, for file names and for plain text.
	Verbatim Place = iota
	Field
	URL
	// Markup is HTML or XML.
	Markup
	// JSON is the inside of a string.
	JSON
)

// escape replaces dst[start:], the value of p, with its escaped form.
func (place Place) escape(dst []byte, start int, p *part) []byte {
	value := dst[start:]
	switch place {
	case Field:
		if message.ValidValue(value) {
			return dst
		}
		return append(dst[:start], urlpath.InURL.Append(nil, value)...)
	case URL:
		if allowed := p.allowedInURL(); allowed != nil {
			return append(dst[:start], allowed.Append(dst, value)[len(dst):]...)
		}
	case Markup:
		return append(dst[:start], html.EscapeString(string(value))...)
	case JSON:
		quoted, _ := json.Marshal(string(value)) // a string always encodes
		return append(dst[:start], quoted[1:len(quoted)-1]...)
	}
	return dst
}

// allowedInURL returns the bytes of p's value that need no escape, or nil if
// the value came from the same place in a URL and passes unchanged.
func (p *part) allowedInURL() *urlpath.ByteSet {
	switch {
	case p.source == query, p.source == markedQuery, p.source == parameter && p.inQuery:
		return nil
	case p.source == uri && p.inQuery:
		return urlpath.InQueryValue
	case p.source == path, p.source == rest, p.source == group && p.groups.Subject == nil:
		if p.inQuery {
			return urlpath.InEscapedQueryValue
		}
		return nil
	case p.source == uri:
		return nil
	case p.inQuery && p.source != group:
		return urlpath.InQueryValue
	}
	return urlpath.InURL
}
