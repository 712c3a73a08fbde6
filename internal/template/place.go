package template

import (
	"bytes"
	"encoding/json"
	"html"
	"slices"
	"strings"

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
	// JSON is the inside of a string, in JSON or in a script.
	JSON
)

// setting is where a value stands in the result, which starts at begin. A
// lookup's result stands where the lookup does.
type setting struct {
	Place
	begin                int
	inQuery, beforeLabel bool
}

var scriptQuotes = strings.NewReplacer("'", `\u0027`, "`", `\u0060`, "${", `\u0024{`)

// escape replaces dst[start:], the value of p, with its escaped form.
func (at setting) escape(dst []byte, start int, p *part) []byte {
	value := dst[start:]
	switch at.Place {
	case Field:
		if message.ValidValue(value) {
			return dst
		}
		return append(dst[:start], urlpath.InURL.Append(nil, value)...)
	case URL:
		allowed := p.allowedInURL(at.inQuery)
		if host, open := openHost(dst[at.begin:start]); open && len(value) > 0 && (len(host) == 0 || value[0] != '/') {
			// A value must not end the host early, nor a piece of the path prolong it.
			if at.beforeLabel {
				allowed = urlpath.InHost
			} else if p.isOfPath() && bytes.IndexByte(host, '.') >= 0 && !bytes.ContainsAny(host[len(host)-1:], ".:-") {
				return slices.Insert(dst, start, '/')
			}
		}
		if allowed != nil {
			return append(dst[:start], allowed.Append(dst, value)[len(dst):]...)
		}
	case Markup:
		return append(dst[:start], html.EscapeString(string(value))...)
	case JSON:
		quoted, _ := json.Marshal(string(value)) // a string always encodes
		return append(dst[:start], scriptQuotes.Replace(string(quoted[1:len(quoted)-1]))...)
	}
	return dst
}

// openHost reports whether the start of a URL ends within its host, and returns
// what there is of that.
func openHost(url []byte) (host []byte, open bool) {
	scheme, host, found := bytes.Cut(url, []byte("//"))
	return host, found && !bytes.ContainsAny(scheme, "/?#") && !bytes.ContainsAny(host, "/?#")
}

func (p *part) isOfPath() bool {
	return p.source == path || p.source == rest || p.source == group && p.groups.Subject == nil
}

// allowedInURL returns the bytes of p's value that need no escape, or nil if
// the value came from the same place in a URL and passes unchanged.
func (p *part) allowedInURL(inQuery bool) *urlpath.ByteSet {
	switch {
	case p.source == query, p.source == markedQuery, p.source == parameter && inQuery:
		return nil
	case p.isOfPath() && inQuery:
		return urlpath.InEscapedQueryValue
	case p.source != group && inQuery:
		return urlpath.InQueryValue
	case p.isOfPath(), p.source == uri:
		return nil
	}
	return urlpath.InURL
}
