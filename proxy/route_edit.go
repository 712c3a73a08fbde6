package proxy

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/pool"
)

// headerEdit is a compiled HeaderEdit.
type headerEdit struct {
	HeaderEdit
	field message.Field
	value *template.Template // nil if field has the value
}

// applyEdits changes a header in place. A request has the status 0.
func (j *journey) applyEdits(header message.Header, edits []headerEdit, status int) message.Header {
	for i := range edits {
		edit := &edits[i]
		if edit.SuccessOnly && status >= http.StatusBadRequest {
			continue
		}
		if edit.Op != AddHeader {
			header = withoutField(header, edit.Name)
		}
		field := edit.field
		if edit.value != nil {
			field.Value = message.TrimSpace(j.expand(edit.value, template.Field))
		}
		if edit.Op != RemoveHeader && len(field.Value) > 0 {
			header = append(header, field)
		}
	}
	return header
}

// withoutField also removes the names that resemble name.
func withoutField(header message.Header, name string) message.Header {
	return slices.DeleteFunc(header, func(f message.Field) bool { return message.Resembles(f.Name, name) })
}

// editRequest makes the route's changes to x.outgoing.
func (x *exchange) editRequest() {
	j, out := &x.routing.journey, &x.outgoing
	out.Target = j.target()
	if len(j.guards) > 0 {
		out.Header = append(j.withoutVouchable(out.Header), x.routing.vouched...)
	}
	out.Header = j.applyEdits(out.Header, j.route.requestEdits, 0)
	if j.route.host != nil {
		host := j.expand(j.route.host, template.Field)
		if _, valid := message.SplitHost(host); valid && len(host) > 0 {
			out.Host = host
		}
	}
}

// address fits the request to the node of an attempt.
func (x *exchange) address(node *pool.Node) {
	r := x.routing.route
	if r == nil { // a question to an auth service
		return
	}
	if x.routing.values.Node = hostOf(node); r.namesNode {
		length := x.outgoing.Length
		x.prepareOutgoing()
		x.outgoing.Length = length
		x.editRequest()
	}
}

// replacement is a compiled Replacement.
type replacement struct{ from, to *template.Template }

// mendLocation makes the URLs in a node's head work for the client.
func (x *exchange) mendLocation(head *message.Response) {
	r := x.routing.route
	if r == nil || !r.movesURLs && head.Status/100 != 3 && head.Status != http.StatusCreated {
		return
	}
	for i := range head.Header {
		field := &head.Header[i]
		if field.Kind == message.Location {
			field.Value = x.mendURL(field.Value)
		} else if message.EqualFold(field.Name, "refresh") {
			if at := bytes.IndexByte(field.Value, '=') + 1; at > 0 {
				field.Value = slices.Concat(field.Value[:at], x.mendURL(field.Value[at:]))
			}
		}
	}
}

func (x *exchange) mendURL(url []byte) []byte {
	j := &x.routing.journey
	r := j.route
	for _, mend := range r.locations {
		if rest, fits := bytes.CutPrefix(url, j.expand(mend.from, template.Field)); fits {
			return slices.Concat(j.expand(mend.to, template.Field), rest)
		}
	}
	origin, authority, path := splitURL(url)
	switch {
	case r.KeepLocation:
		return url
	case origin == nil, message.EqualFold(authority, x.request.Host):
	case len(x.request.Host) > 0 && (message.EqualFold(authority, j.values.Node) || message.EqualFold(authority, x.outgoing.Host)):
		origin = slices.Concat(x.scheme(), []byte("://"), x.request.Host)
	default:
		return url
	}
	return slices.Concat(origin, r.restorePrefix(path))
}

// splitURL returns no origin for a reference that is relative to the site.
func splitURL(url []byte) (origin, authority, path []byte) {
	scheme, rest, found := bytes.Cut(url, []byte("//"))
	if !found || len(scheme) > 0 && !message.EqualFold(scheme, "http:") && !message.EqualFold(scheme, "https:") {
		return nil, nil, url
	}
	end := bytes.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	return url[:len(scheme)+2+end], rest[:end], rest[end:]
}

// restorePrefix undoes the route's change of prefix, unless the node seems to
// know where it is mounted.
func (r *route) restorePrefix(path []byte) []byte {
	outer, inner := []byte(nil), bytes.TrimSuffix([]byte(r.AddPrefix), []byte{'/'})
	if r.StripPrefix {
		outer = bytes.TrimSuffix([]byte(r.Path), []byte{'/'})
	}
	if !isUnder(path, inner) || len(inner) == 0 && isUnder(path, outer) {
		return path
	}
	return slices.Concat([]byte{'/'}, bytes.TrimLeft(slices.Concat(outer, path[len(inner):]), slashes))
}

// isUnder reports whether an absolute path starts with all the segments of prefix.
func isUnder(path, prefix []byte) bool {
	rest, found := bytes.CutPrefix(path, prefix)
	return found && len(path) > 0 && path[0] == '/' && (len(rest) == 0 || rest[0] == '/' || rest[0] == '?' || rest[0] == '#')
}
