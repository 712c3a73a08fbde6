package nginx

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/template"
)

// destination is where a proxy_pass or grpc_pass leads.
type destination struct {
	// host is an upstream's name, HOST, HOST:PORT or unix:PATH.
	host         string
	secure, grpc bool
	// uri is a template, or empty if the directive has none.
	uri string
	// computed is set if the directive has variables. nginx then sends uri as the
	// whole target, and not in place of the location's prefix.
	computed bool
}

var passSyntax = regexp.MustCompile(`^(?:(https?|grpcs?)://)?(unix:[^:]+|[^/{?]+):?(.*)$`)

func (v variables) parseDestination(d *directive) (destination, error) {
	text, err := v.translate(d.arg(0))
	if err != nil {
		return destination{}, err
	}
	parts := passSyntax.FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, placeholderMark) && !strings.Contains(text, ":"):
		return destination{}, errors.New("the whole URL comes from the environment; fill it in with envsubst first")
	case parts == nil || parts[1] == "" && d.name == "proxy_pass", strings.HasSuffix(parts[2], ":"),
		strings.HasPrefix(parts[3], "{") && !startsPath.MatchString(parts[3]):
		return destination{}, errors.New("the server is chosen by the request; write a route with a condition for each pool")
	}
	return destination{
		host: parts[2], uri: parts[3], secure: strings.HasSuffix(parts[1], "s"), grpc: d.name == "grpc_pass",
		computed: strings.Contains(d.arg(0), "$"),
	}, nil
}

var startsPath = regexp.MustCompile(`^\{(uri|path|\?query|[1-9])\}`)

// authority is what nginx sends as the Host unless told otherwise.
func (to destination) authority() string {
	switch {
	case strings.HasPrefix(to.host, "unix:"):
		return "localhost"
	case to.secure:
		return strings.TrimSuffix(to.host, ":443")
	}
	return strings.TrimSuffix(to.host, ":80")
}

func (b *routeBuilder) convertProxy(d *directive) {
	to, err := b.parseDestination(d)
	var name string
	if err == nil {
		name, err = b.pool(to, b.scope)
	}
	if err != nil {
		d.judge(Unsupported, err.Error())
		b.notConverted()
		return
	}
	if b.upstreams[strings.ToLower(to.host)] == nil && !strings.ContainsAny(to.host, ".:"+placeholderMark) && to.host != "localhost" {
		d.judge(Differs, "no upstream here is named "+to.host+", so it was taken for a host; if another file has that upstream, import the whole nginx.conf")
	}
	b.action.set("pool", quote(name))
	b.convertTarget(d, to)
	b.variables = b.with("proxy_host", to.authority())
	module := strings.TrimSuffix(d.name, "pass")
	b.convertRequestHeaders(module, to)
	b.convertResponseHeaders(b.scope.all(module + "hide_header"))
	b.convertLocations(d, to)
	b.convertErrorPages(b.scope.on("proxy_intercept_errors", false))

	b.options["timeout"] = b.timeout(module)
	b.options["buffer_requests"], b.options["buffer_responses"] = nil, nil
	if !to.grpc && b.scope.on("proxy_request_buffering", true) {
		b.options["buffer_requests"] = keyed("buffer_requests", "true")
	}
	// nginx buffers answers by default too, but hlb pays for that on each large one.
	if !to.grpc && b.scope.on("proxy_buffering", false) {
		b.options["buffer_responses"] = keyed("buffer_responses", "true")
	}
	if d := last(b.scope.peek("proxy_pass_request_body")); d.arg(0) == "off" {
		d.judge(Unsupported, "hlb sends the body on")
	}
}

// convertTarget follows nginx's rules for a URI in proxy_pass.
func (b *routeBuilder) convertTarget(d *directive, to destination) {
	rewritten := slices.ContainsFunc(b.action, func(it item) bool { return it.key == "rewrite" })
	switch {
	case to.uri == "" || to.uri == "{path}{?query}" || to.uri == "{uri}" && !rewritten:
	case to.computed && rewritten:
		d.judge(Unsupported, "both a rewrite and variables in proxy_pass change the path; keep one of the two")
	case to.computed:
		writeRewrites(&b.action, []rewrite{{to: withoutQuery(to.uri)}})
	case b.location.kind == regexKind || b.location.kind == namedKind:
		d.judge(Unsupported, "nginx does not allow a URI here")
	case strings.Contains(to.uri, "?"):
		d.judge(Unsupported, "a query in proxy_pass is not converted; add it with a rewrite")
	case to.uri != b.location.path:
		if b.location.path == "/" && strings.HasSuffix(to.uri, "/") {
			b.action.set("add_prefix", quote(asTarget(strings.TrimSuffix(to.uri, "/"), true)))
			return
		}
		b.action.set("strip_prefix", "true")
		if to.uri != "/" {
			b.action.set("add_prefix", quote(asTarget(to.uri, true)))
		}
	}
}

// timeout makes one of nginx's two, for reading and for sending.
func (b *routeBuilder) timeout(module string) body {
	const usual = time.Minute
	longest, read := usual, b.scope.one(module+"read_timeout")
	if hasPlaceholder(read.arg(0)) {
		read.judge(Differs, "the variable is taken to hold a number of seconds")
		return keyed("timeout", quote(strings.TrimSuffix(read.arg(0), "s")+"s"))
	}
	if read != nil {
		longest = timeOf(read)
	}
	if send := b.scope.one(module + "send_timeout"); send != nil && !hasPlaceholder(send.arg(0)) {
		longest = max(longest, timeOf(send))
	}
	if longest == usual || longest == 0 {
		return nil
	}
	return keyed("timeout", formatTime(longest))
}

// convertLocations leaves the Location to hlb's default where the two agree.
// Behind a changed prefix they do not: nginx mends only absolute URLs.
func (b *routeBuilder) convertLocations(pass *directive, to destination) {
	var usual, replacements []pair
	if url := strings.TrimSuffix(pass.arg(0), to.uri); !to.computed && to.uri == "" {
		usual = []pair{{url + "/", `"/"`}}
	} else if !to.computed {
		usual = []pair{{template.Quote(pass.arg(0)), quote(template.Quote(b.location.path))}}
	}
	directives := b.scope.all("proxy_redirect")
	if directives == nil && slices.ContainsFunc(b.action, func(it item) bool { return strings.HasSuffix(it.key, "_prefix") }) {
		replacements = usual
	}
	for _, d := range directives {
		switch {
		case d.arg(0) == "off":
			b.action.set("fix_location", "false")
			return
		case len(d.args) == 1:
			replacements = append(replacements, usual...)
		case strings.HasPrefix(d.arg(0), "~"):
			d.judge(Unsupported, "hlb replaces prefixes in a Location, not regular expressions")
		default:
			from, fromOK := b.template(d, d.arg(0))
			if to, ok := b.template(d, d.arg(1)); ok && fromOK {
				replacements = append(replacements, pair{from, quote(to)})
			}
		}
	}
	if replacements != nil {
		b.action.set("fix_location", mapOf(replacements))
	}
}

// slashRedirect returns the route for what nginx does unasked: it redirects
// /app to /app/ where that one is proxied.
func slashRedirect(l *location, proxied *route) []*route {
	bare, slashed := strings.CutSuffix(l.path, "/")
	if !slashed || bare == "" || l.kind == regexKind || l.scope.own["proxy_pass"] == nil && l.scope.own["grpc_pass"] == nil ||
		l.scope.own["internal"] != nil || l.parent.exacts[bare] != nil || l.parent.prefixes[bare] != nil {
		return nil
	}
	r := &route{path: bare, head: keyed("match", `"exact"`), options: map[string]body{"response_headers": proxied.options["response_headers"]}}
	r.withoutGuards()
	r.comment = "nginx adds the slash unasked."
	r.action.add("redirect", append(keyed("to", quote(template.Quote(l.path)+"{?query}")), keyed("status", "301")...))
	return []*route{r}
}
