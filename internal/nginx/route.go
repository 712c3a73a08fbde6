package nginx

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/static"
)

// route is a route of the output.
type route struct {
	path string
	// head says what it matches, and action what it does.
	head, action body
	// options holds what a site could set in its place. An option that makes no
	// difference to the route is absent, and one that must be off is empty.
	options map[string]body
	// fromServer marks the options that it inherits unchanged from its server.
	fromServer map[string]bool
	comment    string
	// fallback is the named route that its files hand on to.
	fallback string
}

// routeBuilder converts one location, or one branch of it.
type routeBuilder struct {
	site *site
	variables
	*route
	location *location
	scope    *scope
	// answersText is set for a return with a body, which has its Content-Type.
	answersText bool
	// vouched holds the proxy_set_header lines that forward_auth stands in for.
	vouched map[*directive]bool
}

// convertLocation returns the routes for a location: its branches, then itself.
func (s *site) convertLocation(l *location) []*route {
	v := s.script.variables
	var reach conditions
	if l.kind == regexKind {
		v, reach = v.matching(l.pattern), s.reach(l)
	}
	sc := runScript(l.scope, v, false)
	var routes []*route
	add := func(only conditions, inner *script, rewrites []rewrite) {
		inner.scope.denied = inner.scope.denied || l.scope.denied
		b := s.newRoute(l, inner, reach.and(only))
		b.build(inner, rewrites)
		routes = append(routes, b.route)
	}
	if d := l.scope.local("limit_except"); d != nil {
		methods := slices.Clone(d.args)
		for i, method := range methods {
			methods[i] = strings.ToUpper(method)
		}
		if slices.Contains(methods, http.MethodGet) && !slices.Contains(methods, http.MethodHead) {
			methods = append(methods, http.MethodHead)
		}
		// nginx runs none of the location's script for the other methods.
		add(conditions{unless: []pair{{"method", quoteAll(methods)}}}, &script{variables: sc.variables, scope: l.scope.enter(d.block)}, nil)
	}
	// The first branch that answers wins, and else the last one that matches.
	for _, br := range sc.branches {
		if br.answer != nil && !s.exhausted() {
			add(br.conditions, br.script, slices.Concat(sc.rewrites[:br.after], br.rewrites))
		}
	}
	for _, br := range slices.Backward(sc.branches) {
		if br.answer == nil && !s.exhausted() {
			br.answer, br.maintenance = sc.answer, sc.maintenance
			add(br.conditions, br.script, slices.Concat(sc.rewrites[:br.after], br.rewrites, sc.rewrites[br.after:]))
		}
	}
	if l.kind == namedKind && len(routes) > 0 {
		l.source.unguarded("conditions in a named location are not converted")
		l.scope.denied, routes = true, nil
	}
	add(conditions{}, sc, sc.rewrites)
	return routes
}

func (s *site) newRoute(l *location, sc *script, only conditions) *routeBuilder {
	r := &route{path: l.path, options: map[string]body{}}
	switch {
	case l.kind == regexKind:
		r.path = l.pattern.String()
		r.head.set("match", `"regex"`)
	case l.kind == exactKind:
		r.head.set("match", `"exact"`)
	case l.kind == prefixKind && s.hasRegexes && l.final():
		r.head.set("match", `"final_prefix"`)
	}
	only.writeTo(&r.head)
	inherits := func(names ...string) bool { return sc.scope.nearest(names...) == s.root.scope.nearest(names...) }
	r.fromServer = map[string]bool{"access": inherits("allow", "deny"), "response_headers": inherits("add_header", "expires")}
	return &routeBuilder{site: s, variables: sc.variables, route: r, location: l, scope: sc.scope}
}

// handler returns the directive that makes the route's content, if it has one.
// A branch inherits it from its location.
func (b *routeBuilder) handler(names ...string) *directive {
	for _, s := range []*scope{b.scope, b.location.scope} {
		for _, name := range names {
			if d := s.local(name); d != nil {
				return d
			}
		}
	}
	return nil
}

func (b *routeBuilder) build(sc *script, rewrites []rewrite) {
	defer b.charge()
	b.options["body_limit"] = b.bodyLimit()
	b.convertErrorPages(false)
	if d := last(b.scope.peek("access_log")); d != nil && b.scope.nearest("access_log") != b.site.root.scope.nearest("access_log") {
		b.routeLog(d)
	}
	switch {
	case b.scope.denied:
	case b.location.scope.peek("internal") != nil && b.location.kind != namedKind:
		b.action.set("respond", "404")
		b.withoutGuards()
	case sc.answer != nil:
		// nginx answers before it looks at any guard.
		writeRewrites(&b.action, b.beforeAnswer(rewrites))
		b.convertReturn(sc.answer)
		b.convertResponseHeaders(nil)
		b.withoutGuards()
		b.options["maintenance"] = b.maintenance(sc)
		if b.answersText {
			b.options["compress"] = b.compress()
		}
	default:
		if b.convertGuards(sc); b.refusesAll() && len(rewrites) == 0 {
			b.action = keyed("respond", "403")
			b.withoutGuards()
			b.convertResponseHeaders(nil)
			return
		}
		writeRewrites(&b.action, rewrites)
		b.convertContent(sc)
	}
	if b.scope.denied {
		b.action, b.comment = keyed("respond", "403"), "Denies all: its access control was not converted. See the import's report."
		b.withoutGuards()
	}
}

// charge counts the route towards the import's limit.
func (b *routeBuilder) charge() {
	b.work += len(b.action.String())
	for _, option := range b.options {
		b.work += len(option.String())
	}
	// Directives that leave nothing in the output are looked at all the same.
	for s := b.scope; s != nil; s = s.parent {
		b.work += s.inheritable
	}
}

// beforeAnswer judges the rewrites that would let a request past a return.
func (b *routeBuilder) beforeAnswer(rewrites []rewrite) []rewrite {
	return slices.DeleteFunc(slices.Clone(rewrites), func(w rewrite) bool {
		passes := w.status == 0 && (!w.reroute || w.continues)
		if passes {
			w.source.judge(Unsupported, "a rewrite that stays in a location with a return is not converted")
		}
		return passes
	})
}

func (b *routeBuilder) convertContent(sc *script) {
	if sc.missing != nil && b.scope.enter(sc.missing.block).own["proxy_pass"] != nil {
		b.scope = b.scope.enter(sc.missing.block)
		for _, d := range b.scope.own["break"] {
			d.judge(Converted, "")
		}
	}
	pass := b.handler("proxy_pass", "grpc_pass")
	switch {
	case b.handler("fastcgi_pass", "uwsgi_pass", "scgi_pass", "memcached_pass", "content_by_lua", "content_by_lua_block", "content_by_lua_file", "js_content") != nil:
		b.notConverted()
	case b.scope.own["stub_status"] != nil:
		last(b.scope.own["stub_status"]).judge(Differs, "this now answers 404; hlb status and /metrics on the admin listener take its place")
		b.action.set("respond", "404")
	case pass != nil:
		if sc.filesFirst {
			if b.convertFiles(sc, true); slices.ContainsFunc(b.action, func(it item) bool { return it.key == "respond" }) {
				pass.judge(Unsupported, "the location's files could not be put before it")
				return
			}
		} else if d := last(b.scope.own["try_files"]); d != nil {
			d.judge(Unsupported, "beside proxy_pass it sends on only the files that exist; for file-or-else-proxy, end it in a named location")
		}
		b.convertProxy(pass)
	default:
		b.convertFiles(sc, false)
		b.convertResponseHeaders(nil)
	}
	b.options["compress"] = b.compress()
}

// notConverted keeps a route whose action is lost from serving something else,
// such as the source of a PHP script.
func (b *routeBuilder) notConverted() {
	b.action, b.comment = keyed("respond", "501"), "Its action was not converted. See the import's report."
}

var redirectStatuses = []int{301, 302, 303, 307, 308}

// parseReturn returns a status of zero if the directive has none that hlb can send.
func parseReturn(d *directive) (status int, text string) {
	if len(d.args) == 1 && absoluteTarget.MatchString(d.arg(0)) {
		return http.StatusFound, d.arg(0)
	}
	status, ok := statusIn(d.arg(0), 200, 599)
	if !ok {
		d.judge(Unsupported, "the status is not from 200 to 599")
		return 0, ""
	}
	return status, d.arg(1)
}

func (b *routeBuilder) convertReturn(d *directive) {
	const closeConnection = 444
	status, text := parseReturn(d)
	text, ok := b.template(d, text)
	content := keyed("status", strconv.Itoa(status))
	switch {
	case !ok || status == 0:
		b.notConverted()
	case slices.Contains(redirectStatuses, status) && text != "":
		if status == http.StatusFound {
			content = nil
		}
		b.action.addShort("redirect", "to", append(keyed("to", quote(text)), content...))
	case status == closeConnection && text == "":
		b.action.add("respond", keyed("close", "true"))
	case text == "":
		b.action.addShort("respond", "status", content)
	default:
		if status == http.StatusOK {
			content = nil
		}
		content.set("body", quote(text))
		if kind := b.answerType(); kind != "text/plain" {
			content.set("content_type", quote(kind))
		}
		b.action.add("respond", content)
		b.answersText = true
	}
}

// answerType is the Content-Type of a return's text. People add one with
// add_header, to which nginx adds a second; theirs is the one that they mean.
func (b *routeBuilder) answerType() string {
	for _, d := range b.scope.peek("add_header") {
		if strings.EqualFold(d.arg(0), "Content-Type") {
			d.judge(Converted, "")
			return d.arg(1)
		}
	}
	kind := "text/plain"
	if d := b.scope.one("default_type"); d != nil {
		kind = d.arg(0)
	}
	if b.location.kind == exactKind || b.location.kind == prefixKind {
		kind = static.TypeOf(b.location.path, kind)
	}
	return kind
}

func (b *routeBuilder) bodyLimit() body {
	limit := `"1MB"`
	if d := b.scope.one("client_max_body_size"); d != nil {
		limit = cmp.Or(sizeOf(d), limit)
	}
	if limit == "0" {
		return nil
	}
	return keyed("body_limit", limit)
}

func (b *routeBuilder) routeLog(d *directive) {
	if d.arg(0) == "off" || d.arg(0) == "/dev/null" {
		d.judge(Converted, "")
		b.head.set("log", "false")
	} else {
		d.judge(Differs, "hlb has one access log for each site, and these requests go there")
	}
}

func (b *routeBuilder) compress() body {
	if !b.scope.on("gzip", false) {
		return nil
	}
	types, listed := []string{"text/html"}, map[string]bool{"text/html": true}
	for _, d := range b.scope.all("gzip_types") {
		for _, kind := range d.args {
			if kind = strings.ToLower(kind); mediaType.MatchString(kind) && !listed[kind] {
				types, listed[kind] = append(types, kind), true
			}
		}
	}
	// nginx and hlb have different names for JavaScript.
	if listed["application/javascript"] && !listed["text/javascript"] {
		types = append(types, "text/javascript")
	}
	content := keyed("types", quoteAll(types))
	if d := b.scope.one("gzip_min_length"); d != nil && sizeOf(d) != "" {
		content.set("min_size", sizeOf(d))
	}
	if level, ok := statusIn(b.scope.one("gzip_comp_level").arg(0), 1, 9); ok {
		content.set("level", strconv.Itoa(level))
	}
	return blockOf("compress", content)
}

var mediaType = regexp.MustCompile(`^(\*|[\w.+-]+/[\w.+-]+)$`)
