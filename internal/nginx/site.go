package nginx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/template"
)

// site converts the content of one server.
type site struct {
	*converter
	server *server
	// root stands for the server itself, which takes what no location does.
	root       *location
	script     *script
	hasRegexes bool
	// wanted lists the named locations that routes hand on to, and served holds
	// the locations that became an error page or a forward_auth.
	wanted []string
	served map[*location]bool
	found  map[string]*location
}

// find returns the location that nginx would choose for a path.
func (s *site) find(path string) *location {
	if s.found[path] == nil {
		s.work += len(s.root.regexes)
		s.found[path], _ = s.root.find(path)
	}
	return s.found[path]
}

func (s *site) onUsualPorts() bool {
	return !slices.ContainsFunc(s.server.ports, func(number string) bool { return number != "80" && number != "443" })
}

func (c *converter) convertServer(srv *server) (sites body) {
	const byPort = "hlb tells sites apart by port, not by address; give this server a port of its own, or an allow list"
	ownAddress := slices.ContainsFunc(srv.ports, func(number string) bool { return !slices.Equal(srv.hosts[number], c.ports[number].hosts) })
	bindings := c.bindings(srv)
	if len(bindings) == 0 {
		switch {
		case slices.ContainsFunc(srv.scope.own["server_name"], func(d *directive) bool { return d.verdict > Converted }):
			srv.source.judgeAll(Unsupported, "none of the server's names could be converted; write them out")
		case ownAddress:
			srv.source.judgeAll(Unsupported, byPort)
		case srv.ports == nil:
			srv.source.judgeAll(Unsupported, "it listens on no TCP port")
		default:
			srv.source.judgeAll(Differs, "no request reaches it, by name or as the default server, so it was left out")
		}
		return nil
	}
	if ownAddress {
		last(srv.scope.own["listen"]).unguarded(byPort)
		srv.scope.denied = true
	}
	s := &site{converter: c, server: srv, served: map[*location]bool{}, found: map[string]*location{}}
	clientCheck := s.clientCertificates()
	content := s.content()
	for _, bound := range bindings {
		sites.add("site", slices.Concat(s.head(bound, clientCheck), s.accessLog(), content), bound.names...)
	}
	return sites
}

// head says where a site is served, and with which certificate.
func (s *site) head(bound binding, clientCheck body) (head body) {
	secure := slices.ContainsFunc(bound.ports, func(number string) bool { return s.ports[number].secure })
	cleartext := slices.ContainsFunc(bound.ports, func(number string) bool { return !s.ports[number].secure })
	everywhere := !slices.ContainsFunc(s.portOrder, func(number string) bool {
		if s.work += len(bound.ports); s.exhausted() {
			return true
		}
		return !slices.Contains(bound.ports, number) && (s.ports[number].secure && secure || !s.ports[number].secure && cleartext)
	})
	if !everywhere {
		head.set("ports", listOf(bound.ports, number))
	}
	switch {
	case !secure && slices.ContainsFunc(bound.names, certs.Public):
		head.set("tls", "false")
	case secure && cleartext:
		head.set("cleartext", "true")
		fallthrough
	case secure:
		head = append(head, s.serverTLS(clientCheck)...)
	}
	return head
}

func (s *site) serverTLS(clientCheck body) (tls body) {
	sc := s.server.scope
	chains, keys := sc.all("ssl_certificate"), sc.all("ssl_certificate_key")
	var content body
	switch {
	case s.server.automatic():
		last(chains).judge(Differs, "hlb orders and renews this certificate itself, since certbot's nginx plugin stops with nginx and its keys are closed to hlb")
		if slices.ContainsFunc(s.server.names, isPrivate) {
			last(sc.own["server_name"]).judge(Differs, "only its public names are served over TLS, as no others can get a certificate")
		}
	case len(chains) == 0 || len(chains) != len(keys):
		s.server.source.judge(Unsupported, "it serves TLS without an ssl_certificate and its key; import the nginx.conf that has them")
		content = append(keyed("cert", `"cert.pem"`), keyed("key", `"key.pem"`)...)
	default:
		if s.server.managedByCertbot() {
			last(chains).judge(Differs, "hlb cannot order a certificate for these names, so keep certbot renewing without its nginx plugin, and let hlb read the files")
		}
		for i, chain := range chains {
			pair := append(keyed("cert", s.neededFile(chain)), keyed("key", s.neededFile(keys[i]))...)
			if i == 0 {
				content = pair
			} else {
				content.add("certificate", pair)
			}
		}
	}
	if d := last(sc.peek("ssl_protocols")); d != nil && slices.Equal(d.args, []string{"TLSv1.3"}) {
		d.judge(Converted, "")
		content.set("min_version", `"1.3"`)
	} else {
		d.judge(Unnecessary, tlsDefaults)
	}
	tls.addShort("tls", "", append(content, clientCheck...))
	return tls
}

func (s *site) clientCertificates() (check body) {
	sc := s.server.scope
	d := sc.one("ssl_verify_client")
	if d == nil || d.arg(0) == "off" {
		return nil
	}
	roots := sc.one("ssl_client_certificate")
	if roots == nil || d.arg(0) != "on" && d.arg(0) != "optional" {
		d.unguarded("hlb verifies clients against an ssl_client_certificate, and in no other way")
		sc.denied = true
		return nil
	}
	if check.set("client_ca", s.neededFile(roots)); d.arg(0) == "optional" {
		check.set("client_auth", `"optional"`)
	}
	return check
}

func (s *site) accessLog() (log body) {
	directives := s.server.scope.all("access_log")
	if directives == nil {
		return nil
	}
	d := directives[0]
	for _, other := range directives[1:] {
		other.judge(Differs, "hlb has one access log for each site, and took the first")
	}
	path, format := d.arg(0), d.arg(1)
	switch {
	case path == "off" || path == "/dev/null":
		return keyed("log", "false")
	case path == "/dev/stdout" || path == "/dev/stderr":
		path = strings.TrimPrefix(path, "/dev/")
	case strings.HasPrefix(path, "syslog:") || strings.Contains(path, "$") || !strings.HasPrefix(path, "/"):
		d.judge(Differs, "the log goes to standard output, which systemd hands to the journal")
		path = "stdout"
	case strings.HasPrefix(path, "/var/log/nginx/"):
		path = "/var/log/hlb/" + strings.TrimPrefix(path, "/var/log/nginx/")
		d.judge(Differs, "the log goes to "+path+", since nginx's folder is closed to hlb; point fail2ban and the like there")
	}
	content := keyed("access", quote(path))
	if s.logFormats[format].arg(1) == "escape=json" {
		content.set("format", `"json"`)
	} else {
		content.set("format", `"combined"`)
	}
	if format != "" && format != "combined" && !strings.Contains(format, "=") || parameter(d, "if") != "" {
		d.judge(Differs, "hlb logs every request, as JSON or in the combined format")
	}
	return blockOf("log", content)
}

// content returns the site's rewrites, options and routes.
func (s *site) content() (content body) {
	sc := s.server.scope
	s.script = runScript(sc, s.serverVariables(), true)
	s.root = &location{source: s.server.source, scope: sc, path: "/"}
	var routes []*route
	if s.script.answer == nil {
		s.root.readLocations()
		routes = s.locationRoutes()
	} else {
		for _, d := range sc.own["location"] {
			d.judgeAll(Unnecessary, "is never reached")
		}
		for _, w := range s.script.rewrites {
			if w.status == 0 && !w.continues {
				w.source.judge(Unsupported, "it leads past the server's return; move that into location /")
			}
		}
	}
	if s.root.prefixes["/"] == nil && (len(routes) == 0 || sc.peek("root") != nil || sc.denied) {
		b := s.newRoute(s.root, s.script, conditions{})
		b.build(s.script, nil)
		routes = append(routes, b.route)
	}
	rewrites, answers := s.serverRewrites()
	routes = s.addNamedRoutes(append(routes, answers...))
	writeRewrites(&content, rewrites)
	return append(content, writeRoutes(routes)...)
}

func (s *site) serverVariables() variables {
	v := variables{converter: s.converter}.with("server_name", template.Quote(s.server.firstName))
	for _, name := range s.server.names {
		if expression, isPattern := strings.CutPrefix(name, "~"); isPattern {
			v = v.matching(regexp.MustCompile(expression))
		}
	}
	return v
}

func (s *site) locationRoutes() (routes []*route) {
	locations := s.root.flatten()
	s.hasRegexes = slices.ContainsFunc(locations, func(l *location) bool { return l.kind == regexKind })
	for _, l := range locations {
		if l.kind == namedKind || s.exhausted() {
			continue
		}
		own := s.convertLocation(l)
		routes = append(append(routes, slashRedirect(l, own[len(own)-1])...), own...)
	}
	for _, l := range locations {
		switch d := last(l.scope.own["internal"]); {
		case s.served[l] || l.kind == namedKind || l.kind == exactKind && l.scope.own["proxy_pass"] == nil:
			d.judge(Converted, "")
		default:
			d.judge(Unsupported, "hlb does not follow X-Accel-Redirect or rewrite into an internal location, so this one only answers 404")
		}
	}
	return routes
}

// serverRewrites puts the server's conditional returns among its rewrites. One
// that is no redirect becomes a named route.
func (s *site) serverRewrites() (rewrites []rewrite, answers []*route) {
	done, names := 0, namer{}
	for name := range s.root.exacts {
		names[name] = 1
	}
	for _, br := range s.script.branches {
		rewrites, done = append(rewrites, s.script.rewrites[done:br.after]...), br.after
		for _, w := range br.rewrites {
			w.conditions = br.and(w.conditions)
			rewrites = append(rewrites, w)
		}
		if br.answer == nil || s.exhausted() {
			continue
		}
		w := rewrite{conditions: br.conditions}
		status, text := parseReturn(br.answer)
		if to, err := br.translate(text); err == nil && to != "" && slices.Contains(redirectStatuses, status) {
			w.to, w.status = withoutQuery(to), status
		} else {
			w.to = names.unique("@answer-"+unfitForName.ReplaceAllString(br.answer.arg(0), ""), "-")
			br.groups = 0
			b := s.newRoute(&location{source: br.answer, scope: br.scope, kind: namedKind, path: w.to}, br.script, conditions{})
			b.build(br.script, nil)
			answers = append(answers, b.route)
		}
		rewrites = append(rewrites, w)
	}
	return append(rewrites, s.script.rewrites[done:]...), answers
}

// addNamedRoutes adds the named locations that are used. A plain proxy is folded
// into the routes that fall back to it, where that changes nothing.
func (s *site) addNamedRoutes(routes []*route) []*route {
	named := map[string]*route{}
	var order []*route
	// Converting one may want another.
	for len(s.wanted) > 0 {
		name := s.wanted[0]
		if s.wanted = s.wanted[1:]; named[name] == nil {
			named[name] = s.convertLocation(s.root.exacts[name])[0]
			order = append(order, named[name])
		}
	}
	needed := map[string]bool{}
	for _, r := range slices.Concat(routes, order) {
		if r.fallback != "" && !r.absorb(named[r.fallback]) {
			needed[r.fallback] = true
		}
	}
	for _, l := range s.root.inner {
		if l.kind == namedKind && named[l.path] == nil && !s.served[l] {
			l.source.judgeAll(Unnecessary, "no route leads to it")
		}
	}
	return append(routes, slices.DeleteFunc(order, func(r *route) bool { return !needed[r.path] })...)
}
