package nginx

import (
	"maps"
	"slices"
)

// option is a setting that a site can hand down to its routes.
type option struct {
	name string
	// off is the value with which a route undoes it, if there is one.
	off string
}

var options = []option{
	{"body_limit", "0"}, {"timeout", `"60s"`}, {"buffer_requests", "false"}, {"buffer_responses", "false"},
	{"access", ""}, {"satisfy", ""}, {"basic_auth", "false"}, {"forward_auth", "false"},
	{"rate_limit", "false"}, {"connection_limit", "false"}, {"maintenance", "false"},
	{"request_headers", "false"}, {"response_headers", "false"}, {"compress", "false"}, {"error_page", "false"},
}

// writeRoutes returns the options that are best set on the site, and its routes.
func writeRoutes(routes []*route) (site body) {
	// Of two routes that match alike, the second is never reached.
	seen := map[string]bool{}
	routes = slices.DeleteFunc(routes, func(r *route) bool {
		identity := r.path + "\n" + slices.DeleteFunc(slices.Clone(r.head), func(it item) bool { return it.key == "log" }).String()
		defer func() { seen[identity] = true }()
		return seen[identity]
	})
	contents := make([]body, len(routes))
	for i, r := range routes {
		contents[i] = slices.Concat(r.head, r.action)
	}
	for _, o := range options {
		shared := o.commonest(routes)
		site = append(site, shorten(shared)...)
		sharedText := shared.String()
		for i, r := range routes {
			if own, matters := r.options[o.name]; matters && own.String() != sharedText {
				contents[i] = append(contents[i], o.override(own, shared)...)
			}
		}
	}
	for i, r := range routes {
		site.add("route", contents[i], r.path)
		site.explain(r.comment)
	}
	return site
}

// commonest returns the value that most routes have, or nil if that is none.
func (o option) commonest(routes []*route) (best body) {
	counts, most, serverWide := map[string]int{}, 0, map[string]bool{}
	for _, r := range routes {
		own, matters := r.options[o.name]
		if !matters {
			continue
		}
		text := own.String()
		serverWide[text] = serverWide[text] || r.fromServer[o.name]
		if counts[text]++; counts[text] > most {
			best, most = own, counts[text]
		}
	}
	// What some route differs in suits the next one only if the server set it.
	fits := serverWide[best.String()]
	switch {
	case len(counts) <= 1:
		return best
	case o.name == "access":
		// A route cannot undo a deny list.
		fits = fits && len(best) == 1 && best[0].key == "allow"
	case o.name == "response_headers":
		fits = fits || counts[""] == 0
	default:
		fits = o.off != ""
	}
	if !fits || most <= counts[""] || most == 1 {
		return nil
	}
	return best
}

// override writes a route's own value, in place of the site's if it has one.
func (o option) override(own, shared body) body {
	switch {
	case shared == nil:
	case o.name == "access" && (len(own) == 0 || own[0].key != "allow"):
		return append(keyed("allow", `["all"]`), own...)
	case len(own) == 0:
		return keyed(o.name, o.off)
	case o.name != "request_headers" && o.name != "response_headers":
	case len(own) > len(shared) && own[:len(shared)].String() == shared.String():
		own = own[len(shared):]
	default:
		own = slices.Clone(own)
		own[0].body = append(keyed("inherit", "false"), own[0].body...)
	}
	return shorten(own)
}

// shorten writes a lone block of headers that only sets some as a key.
func shorten(blocks body) (short body) {
	if len(blocks) != 1 || len(blocks[0].body) == 0 {
		return blocks
	}
	short.addShort(blocks[0].key, "set", blocks[0].body)
	return short
}

// absorb makes r a file-or-else-proxy route in place of handing on to named,
// and reports whether it could.
func (r *route) absorb(named *route) bool {
	plain := func(action body, keys ...string) bool {
		return !slices.ContainsFunc(action, func(it item) bool { return !slices.Contains(keys, it.key) })
	}
	if len(named.head) > 0 || !plain(named.action, "pool", "host", "fix_location") || len(r.action) != 1 || !plain(r.action, "files") {
		return false
	}
	for name, own := range r.options {
		if other, matters := named.options[name]; matters && other.String() != own.String() {
			return false
		}
	}
	files := slices.DeleteFunc(slices.Clone(r.action[0].body), func(it item) bool { return it.key == "else" })
	r.action = slices.Clone(named.action)
	r.action.addShort("files", "root", files)
	maps.Copy(r.options, named.options)
	return true
}
