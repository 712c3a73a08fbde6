package nginx

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/certs"
)

// server is a server block, and where it is reached.
type server struct {
	source *directive
	scope  *scope
	// names are as hlb writes them, and firstName is $server_name.
	names     []string
	firstName string
	// hosts holds the addresses that it listens on for each port; "" is all.
	hosts map[string][]string
	ports []string
}

// port is a port that some server listens on.
type port struct {
	hosts  []string
	secure bool
	// fallback gets the hosts that no server names, and chosen is set if it asked to.
	fallback *server
	chosen   bool
	owners   map[string]*server
}

func (c *converter) readServer(d *directive, http *scope) *server {
	d.judge(Converted, "")
	s := &server{source: d, scope: http.enter(d.block), hosts: map[string][]string{}}
	listens := s.scope.own["listen"]
	if listens == nil {
		listens = []*directive{{args: []string{"80"}}}
	}
	for _, listen := range listens {
		if !c.exhausted() {
			c.readListen(s, listen)
		}
	}
	for _, d := range s.scope.own["server_name"] {
		d.judge(Converted, "")
		for _, name := range d.args {
			s.firstName = cmp.Or(s.firstName, strings.TrimPrefix(name, "."))
			s.names = append(s.names, serverNames(d, name)...)
		}
	}
	// certbot names a certificate's folder after its first name.
	if live := certbotPath.FindStringSubmatch(s.certificate()); live != nil && len(s.names) == 0 && hostSyntax.MatchString(live[1]) && certs.Public(live[1]) && c.servesTLS(s) {
		s.names = []string{strings.ToLower(live[1])}
	}
	const perBinding = 16
	if c.work += perBinding * len(s.ports) * len(s.names); c.exhausted() {
		return s
	}
	for _, number := range s.ports {
		for _, name := range s.names {
			if owners := c.ports[number].owners; owners[name] == nil {
				owners[name] = s
			}
		}
	}
	return s
}

func (c *converter) readListen(s *server, d *directive) {
	host, number, ok := splitListen(d.arg(0))
	if !ok {
		d.judge(Unsupported, "hlb listens on TCP ports only")
		return
	}
	d.judge(Converted, "")
	if slices.Contains(d.args, "quic") {
		c.http3 = true
		return
	}
	p := c.ports[number]
	if p == nil {
		p = &port{fallback: s, owners: map[string]*server{}}
		c.ports[number], c.portOrder = p, append(c.portOrder, number)
	}
	if s.hosts[number] == nil {
		s.ports = append(s.ports, number)
	}
	c.work += len(p.hosts)
	s.hosts[number], p.hosts = addHost(s.hosts[number], host), addHost(p.hosts, host)
	secure := slices.Contains(d.args, "ssl") || s.scope.on("ssl", false)
	p.secure = p.secure || secure
	if !p.chosen && (slices.Contains(d.args, "default_server") || slices.Contains(d.args, "default")) {
		p.fallback, p.chosen = s, true
	}
	if http2 := s.scope.on("http2", false) || slices.Contains(d.args, "http2"); http2 && !secure && number != "443" {
		c.h2c = true
	}
	if slices.Contains(d.args, "proxy_protocol") {
		c.trust.proxyProtocol = append(c.trust.proxyProtocol, d)
	}
}

// splitListen returns an empty host for all addresses.
func splitListen(address string) (host, number string, ok bool) {
	host, number, err := net.SplitHostPort(address)
	if err != nil {
		host, number = strings.Trim(address, "[]"), "80"
		if _, err := strconv.Atoi(address); err == nil || isPlaceholder(address) {
			host, number = "", address
		}
	}
	if host == "*" || host == "0.0.0.0" || host == "::" {
		host = ""
	}
	if n, valid := statusIn(number, 1, 65535); valid {
		return host, strconv.Itoa(n), host != "unix"
	}
	return host, number, isPlaceholder(number)
}

// addHost keeps a sorted set, in which "" swallows all others.
func addHost(hosts []string, host string) []string {
	if host == "" || slices.Contains(hosts, "") {
		return []string{""}
	}
	if i, found := slices.BinarySearch(hosts, host); !found {
		return slices.Insert(hosts, i, host)
	}
	return hosts
}

var hostSyntax = regexp.MustCompile(`^(\*\.)?[\w\pL][\w\pL-]{0,62}(\.[\w\pL][\w\pL-]{0,62})*(\.\*)?$|^\[[0-9a-f:]+\]$`)

func serverNames(d *directive, name string) []string {
	if expression, isPattern := strings.CutPrefix(name, "~"); isPattern {
		pattern, err := compile(expression, strings.ToLower(expression) != expression)
		if err != nil {
			d.judge(Unsupported, err.Error())
			return nil
		}
		return []string{"~" + pattern.String()}
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	bare, withSubdomains := strings.CutPrefix(name, ".")
	switch {
	case name == "_" || name == "":
	case hasPlaceholder(name):
		d.judge(Differs, "a site's name cannot come from the environment; write it into the site's head")
	case !hostSyntax.MatchString(bare) || strings.Count(bare, "*") > 1:
		d.judge(Differs, name+" is not a host name, so it matched no request, and was left out")
	case withSubdomains:
		return []string{bare, "*." + bare}
	default:
		return []string{name}
	}
	return nil
}

// binding is a set of names on a set of ports, which is what a site has.
type binding struct{ names, ports []string }

// bindings groups the names that a server gets by the ports that it gets them on.
func (c *converter) bindings(s *server) (all []binding) {
	index, seen, automatic := map[string]int{}, map[string]bool{}, s.automatic()
	for _, name := range append(slices.Clone(s.names), "*") {
		ports := slices.DeleteFunc(slices.Clone(s.ports), func(number string) bool {
			p := c.ports[number]
			if name == "*" {
				// A name that nobody has named cannot have a certificate ordered.
				return p.fallback != s || p.secure && (automatic || last(s.scope.peek("ssl_reject_handshake")).arg(0) == "on")
			}
			return p.owners[name] != s || p.secure && isPrivate(name) && automatic
		})
		if len(ports) == 0 || seen[name] {
			continue
		}
		seen[name] = true
		key := strings.Join(ports, " ")
		if _, found := index[key]; !found {
			// Being first on a port by chance is not worth a second copy of the site.
			if name == "*" && all != nil && !slices.ContainsFunc(ports, func(number string) bool { return c.ports[number].chosen }) {
				continue
			}
			index[key], all = len(all), append(all, binding{ports: ports})
		}
		all[index[key]].names = append(all[index[key]].names, name)
	}
	return all
}

// managedByCertbot reports whether the server's certificate is certbot's.
func (s *server) managedByCertbot() bool {
	return certbotPath.MatchString(s.certificate())
}

var certbotPath = regexp.MustCompile(`/(?:letsencrypt|certbot/conf)/live/([^/]+?)(?:-\d{4})?/`)

func (s *server) certificate() string { return last(s.scope.peek("ssl_certificate")).arg(0) }

func (c *converter) servesTLS(s *server) bool {
	return slices.ContainsFunc(s.ports, func(number string) bool { return c.ports[number].secure })
}

func isPrivate(name string) bool { return !certs.Public(name) }

// automatic reports whether hlb is to order the server's certificates.
func (s *server) automatic() bool {
	wild := func(name string) bool { return strings.ContainsAny(name, "*~") }
	return s.managedByCertbot() && slices.ContainsFunc(s.names, certs.Public) && !slices.ContainsFunc(s.names, wild)
}

var redirectToHTTPS = regexp.MustCompile(`^https://(\$host|\$http_host|\$server_name|[\w.-]+)\$request_uri\??$`)

// onlyRedirects reports whether a server does just what hlb does unasked: send
// the names of TLS sites from port 80 to port 443.
func (c *converter) onlyRedirects(s *server) bool {
	secure := c.ports["443"]
	if !slices.Equal(s.ports, []string{"80"}) || c.ports["80"].secure || secure == nil || !secure.secure || s.scope.denied {
		return false
	}
	automatic := true
	for _, name := range s.names {
		owner := secure.owners[name]
		if owner == nil || slices.Contains(owner.ports, "80") {
			return false
		}
		automatic = automatic && owner.automatic()
	}
	if len(s.names) == 0 {
		automatic = false
		if other := secure.fallback; other.automatic() || slices.Contains(other.ports, "80") || len(secure.owners) > len(other.names) {
			return false
		}
	}
	redirected := map[string]bool{}
	return s.redirects(s.source.block, automatic, redirected) &&
		(redirected["*"] || len(s.names) > 0 && !slices.ContainsFunc(s.names, func(name string) bool { return !redirected[name] }))
}

// redirects notes which names a block redirects to HTTPS, with "*" for all. It
// reports whether the block does nothing else.
func (s *server) redirects(block []*directive, automatic bool, redirected map[string]bool) bool {
	isRedirect := func(d *directive) bool {
		target := redirectToHTTPS.FindStringSubmatch(d.arg(1))
		if target == nil || !strings.HasSuffix(target[1], "host") && (len(s.names) != 1 || target[1] != "$server_name" && target[1] != s.names[0]) {
			return false
		}
		return d.name == "return" && d.arg(0) == "301" || d.name == "rewrite" && d.arg(0) == "^" && d.arg(2) == "permanent"
	}
	for _, d := range block {
		switch {
		case isRedirect(d):
			redirected["*"] = true
		case d.name == "return" && d.arg(0) == "404" && len(redirected) > 0:
		case d.name == "if":
			words := conditionWords(d)
			if len(words) != 3 || words[0] != "$host" || words[1] != "=" || len(d.block) != 1 || !isRedirect(d.block[0]) {
				return false
			}
			redirected[words[2]] = true
		case d.name == "location" && strings.Contains(d.arg(0)+d.arg(1), "well-known/acme-challenge") && automatic:
		case d.name == "location" && d.arg(0) == "/" && s.redirects(d.block, false, redirected):
		case d.verdict == Unsupported || slices.Contains([]string{"location", "return", "rewrite", "add_header", "proxy_pass"}, d.name):
			return false
		}
	}
	return true
}
