package template

import (
	"bytes"
	"net/netip"
	"strconv"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/urlpath"
)

// Values is what templates know of a request.
type Values struct {
	Request *message.Request
	// Target is the path and query that the client sent.
	Target []byte
	// Host is in lower case, without a port.
	Host []byte
	// Matched is the path that chose the route, and Path what rewrites made of it.
	Matched, Path   *urlpath.Path
	Client          netip.Addr
	Port            uint16
	Secure          bool
	Site, Node      string
	RequestID, User []byte
	// Subject is that of the client's certificate, if this site verified one.
	Subject string
}

// Append appends the template's text with the values of v, escaped for place.
func (t *Template) Append(dst []byte, v *Values, place Place) []byte {
	return t.append(dst, v, setting{Place: place, begin: len(dst)})
}

func (t *Template) append(dst []byte, v *Values, outer setting) []byte {
	for i := range t.parts {
		p, at := &t.parts[i], outer
		at.inQuery, at.beforeLabel = at.inQuery || p.inQuery, p.beforeLabel || at.beforeLabel && i == len(t.parts)-1
		switch p.source {
		case literal:
			dst = append(dst, p.text...)
		case lookup:
			dst = p.lookup.choose(dst, v).append(dst, v, at)
		default:
			start := len(dst)
			dst = at.escape(p.appendValue(dst, v, at.Place == URL), start, p)
		}
	}
	return dst
}

// appendValue appends the pieces of a target as the client spelled them if
// spelled is set, and otherwise decoded.
func (p *part) appendValue(dst []byte, v *Values, spelled bool) []byte {
	switch p.source {
	case path:
		return appendPath(dst, v.Path, 0, len(v.Path.Clean), spelled)
	case rest:
		return appendPath(dst, v.Matched, min(p.index, len(v.Matched.Clean)), len(v.Matched.Clean), spelled)
	case group:
		return p.appendGroup(dst, v, spelled)
	case header:
		return appendHeader(dst, v.Request, p.text)
	case parameter:
		return appendParameter(dst, v.Path.Query, p.text, spelled)
	case cookie:
		return append(dst, v.Request.Header.Cookie(p.text)...)
	case scheme:
		if v.Secure {
			return append(dst, "https"...)
		}
		return append(dst, "http"...)
	case host:
		return append(dst, v.Host...)
	case authority:
		return append(dst, v.Request.Host...)
	case port:
		return strconv.AppendUint(dst, uint64(v.Port), 10)
	case site:
		return append(dst, v.Site...)
	case method:
		return append(dst, v.Request.Method...)
	case uri:
		return append(dst, v.Target...)
	case query:
		return append(dst, bytes.TrimPrefix(v.Path.Query, []byte{'?'})...)
	case markedQuery:
		return append(dst, v.Path.Query...)
	case clientIP:
		return v.Client.AppendTo(dst)
	case clientSubject:
		return append(dst, v.Subject...)
	case protocol:
		return append(dst, v.Request.Version.String()...)
	case requestID:
		return append(dst, v.RequestID...)
	case user:
		return append(dst, v.User...)
	case node:
		return append(dst, v.Node...)
	}
	return dst
}

func appendPath(dst []byte, path *urlpath.Path, from, to int, spelled bool) []byte {
	if spelled {
		return path.AppendSpelling(dst, from, to)
	}
	return append(dst, path.Clean[from:to]...)
}

func (p *part) appendGroup(dst []byte, v *Values, spelled bool) []byte {
	subject := v.Matched.Clean
	if p.groups.Subject != nil {
		subject = p.groups.Subject.Append(dst, v, Verbatim)[len(dst):]
	}
	at := p.groups.Pattern.FindSubmatchIndex(subject)
	if at == nil || at[2*p.index] < 0 {
		return dst
	}
	from, to := at[2*p.index], at[2*p.index+1]
	if p.groups.Subject != nil {
		return append(dst, subject[from:to]...)
	}
	return appendPath(dst, v.Matched, from, to, spelled)
}

// appendHeader joins all fields with a name, so that a second one cannot hide
// from a condition behind the first.
func appendHeader(dst []byte, request *message.Request, name string) []byte {
	if message.EqualFold(name, "host") {
		return append(dst, request.Host...)
	}
	start := len(dst)
	for _, field := range request.Header {
		switch {
		case !message.EqualFold(field.Name, name):
			continue
		case len(dst) > start && field.Kind == message.Cookie:
			dst = append(dst, "; "...)
		case len(dst) > start:
			dst = append(dst, ", "...)
		}
		dst = append(dst, field.Value...)
	}
	return dst
}

func appendParameter(dst, query []byte, name string, spelled bool) []byte {
	for pair := range bytes.SplitSeq(bytes.TrimPrefix(query, []byte{'?'}), []byte{'&'}) {
		key, value, _ := bytes.Cut(pair, []byte{'='})
		if string(urlpath.AppendQueryDecoded(dst, key)[len(dst):]) != name {
			continue
		}
		if spelled {
			return append(dst, value...)
		}
		return urlpath.AppendQueryDecoded(dst, value)
	}
	return dst
}
