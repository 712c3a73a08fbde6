package nginx

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// guardOptions are the options that keep requests out.
var guardOptions = []string{"access", "basic_auth", "forward_auth", "satisfy", "rate_limit", "connection_limit"}

func (r *route) withoutGuards() {
	for _, option := range guardOptions {
		r.options[option] = nil
	}
}

func (b *routeBuilder) convertGuards(sc *script) {
	b.withoutGuards()
	b.options["basic_auth"] = b.basicAuth()
	if d := b.scope.one("auth_request"); d != nil && d.arg(0) != "off" {
		var err error
		if b.options["forward_auth"], err = b.forwardAuth(d); err != nil {
			b.lose(d, err.Error())
		}
	}
	authenticates := b.options["basic_auth"] != nil || b.options["forward_auth"] != nil
	satisfy := b.scope.one("satisfy")
	either := satisfy.arg(0) == "any" && authenticates
	if b.options["access"] = b.access(either); either {
		b.options["satisfy"] = keyed("satisfy", `"any"`)
		if b.options["basic_auth"] != nil && b.options["forward_auth"] != nil {
			satisfy.judge(Unsupported, "hlb asks for both the password and the service's consent")
		}
	}
	b.options["rate_limit"] = b.limits("limit_req", "rate_limit")
	b.options["connection_limit"] = b.limits("limit_conn", "connection_limit")
	b.options["maintenance"] = b.maintenance(sc)
}

// lose makes the route deny all, for a guard that could not be converted.
func (b *routeBuilder) lose(d *directive, reason string) {
	d.unguarded(reason)
	b.scope.denied = true
}

func (b *routeBuilder) maintenance(sc *script) body {
	for _, content := range []body{b.site.script.maintenance, sc.maintenance} {
		if content != nil {
			return blockOf("maintenance", content)
		}
	}
	return nil
}

func (b *routeBuilder) refusesAll() bool {
	return !b.scope.denied && b.options["satisfy"] == nil && b.options["access"].String() == keyed("deny", `["all"]`).String()
}

// access turns nginx's first match into hlb's narrowest range. The two agree
// once the rules that an earlier one covers are gone. With either, whoever no
// rule names must authenticate.
func (b *routeBuilder) access(either bool) (rules body) {
	lists := map[string][]string{}
	covered, doubt := map[netip.Prefix]bool{}, b.trust.doubt(b.scope)
	for _, d := range b.scope.nearest("allow", "deny").rules {
		network, ok := parseRange(d.arg(0))
		switch {
		case d.arg(0) == "all":
			d.judge(Converted, "")
			return accessLists(lists, d.name == "allow", either)
		case d.arg(0) == "unix:" || ok && isCovered(network, covered):
			d.judge(Unnecessary, "no client is left for it")
		case !ok && !hasPlaceholder(d.arg(0)):
			b.lose(d, "this is not an address or a range")
		case doubt != "":
			b.lose(d, doubt)
		default:
			d.judge(Converted, "")
			lists[d.name], covered[network] = append(lists[d.name], d.arg(0)), true
		}
	}
	return accessLists(lists, !either, false)
}

func isCovered(network netip.Prefix, earlier map[netip.Prefix]bool) bool {
	for bits := range network.Bits() + 1 {
		if earlier[netip.PrefixFrom(network.Addr(), bits).Masked()] {
			return true
		}
	}
	return false
}

// accessLists writes the lists. explicit asks for "all" to be allowed even where
// nobody is denied.
func accessLists(lists map[string][]string, othersIn, explicit bool) (rules body) {
	allow, deny := lists["allow"], lists["deny"]
	switch {
	case othersIn && deny == nil && !explicit:
		return nil
	case othersIn && (allow != nil || explicit):
		allow = append(allow, "all")
	case !othersIn && allow == nil:
		deny = []string{"all"}
	}
	if allow != nil {
		rules.set("allow", quoteAll(allow))
	}
	if deny != nil {
		rules.set("deny", quoteAll(deny))
	}
	return rules
}

func (b *routeBuilder) basicAuth() (auth body) {
	realm := b.scope.one("auth_basic")
	if realm == nil || realm.arg(0) == "off" {
		return nil
	}
	users := b.scope.one("auth_basic_user_file")
	if users == nil {
		b.lose(realm, "there is no auth_basic_user_file")
		return nil
	}
	if strings.Contains(realm.arg(0)+users.arg(0), "$") {
		b.lose(realm, "the realm and the file cannot depend on the request")
		return nil
	}
	content := keyed("users", b.neededFile(users))
	if realm.arg(0) != "Restricted" {
		content.set("realm", quote(lineBreak.ReplaceAllString(realm.arg(0), " ")))
	}
	auth.add("basic_auth", content)
	return auth
}

func (b *routeBuilder) forwardAuth(d *directive) (body, error) {
	target, query, _ := strings.Cut(d.arg(0), "?")
	l := b.site.find(target)
	pass := l.scope.local("proxy_pass")
	if pass == nil || query != "" || l.scope.denied || l.scope.nearest("rewrite", "if", "return") == l.scope {
		return nil, errors.New("it must lead to a location that only has a proxy_pass")
	}
	b.site.served[l] = true
	asker := &routeBuilder{site: b.site, variables: runScript(l.scope, b.site.script.variables, false).variables, location: l, scope: l.scope}
	to, err := asker.parseDestination(pass)
	if err != nil {
		return nil, err
	}
	name, err := b.pool(to, l.scope)
	if err != nil {
		return nil, err
	}
	if to.computed && to.uri != "" || l.kind == regexKind {
		target = cmp.Or(to.uri, target)
	} else if to.uri != "" {
		target = to.uri + strings.TrimPrefix(target, l.path)
	}
	content := append(keyed("pool", quote(name)), keyed("path", quote(target))...)
	if copied := b.copiedHeaders(); copied != nil {
		content.set("copy_headers", quoteAll(copied))
	}
	edits, host := asker.requestEdits(l.scope.peek("proxy_set_header"))
	host.judge(Unnecessary, forwarding)
	if edits != nil {
		content.addShort("request_headers", "set", edits)
	}
	return blockOf("forward_auth", content), nil
}

// copiedHeaders finds the headers that go from the service's answer, through a
// variable, into the request under the same name.
func (b *routeBuilder) copiedHeaders() (names []string) {
	b.vouched = map[*directive]bool{}
	sources := map[string]*directive{}
	for _, d := range b.scope.peek("auth_request_set") {
		sources[d.arg(0)] = d
	}
	for _, d := range b.scope.peek("proxy_set_header") {
		if source := sources[d.arg(1)]; strings.EqualFold(source.arg(1), "$upstream_http_"+strings.ReplaceAll(d.arg(0), "-", "_")) {
			source.judge(Converted, "")
			d.judge(Converted, "")
			b.vouched[d], names = true, append(names, d.arg(0))
		}
	}
	return names
}

var rateSyntax = regexp.MustCompile(`^([1-9]\d{0,8})r/([sm])$`)

// limits converts the limit_req or limit_conn directives.
func (b *routeBuilder) limits(name, kind string) (blocks body) {
	for _, d := range b.scope.all(name) {
		zoneName := cmp.Or(parameter(d, "zone"), d.arg(0))
		zone := b.zones[name+"_zone "+zoneName]
		if zone == nil && zoneName == "off" {
			d.judge(Unsupported, "nginx has no "+name+" off either; remove it, and set the limit only in the locations that need it")
			continue
		}
		if zone == nil {
			d.judge(Unsupported, "no "+name+"_zone here defines "+zoneName+"; import the nginx.conf that does, or copy that line in")
			continue
		}
		zone.judge(Converted, "")
		key, ok := b.template(zone, zone.arg(0))
		content := limitAmounts(d, zone)
		if !ok || content == nil {
			d.judge(Unsupported, "its zone or its amount could not be converted")
			continue
		}
		if constant(key) {
			key = "{site}"
		}
		if key != "{client_ip}" {
			content.set("key", quote(subject(key)))
		}
		if status, _ := statusIn(cmp.Or(b.scope.one(name+"_status").arg(0), "503"), 400, 599); status != 429 {
			content.set("status", strconv.Itoa(status))
		}
		content.set("zone", quote(unfitForName.ReplaceAllString(zoneName, "-")))
		blocks.add(kind, content)
	}
	return blocks
}

func limitAmounts(d, zone *directive) (content body) {
	if d.name == "limit_conn" {
		return keyed("max", number(d.arg(1)))
	}
	rate := rateSyntax.FindStringSubmatch(parameter(zone, "rate"))
	if rate == nil {
		return nil
	}
	content.set("requests", rate[1])
	if rate[2] == "m" {
		content.set("per", `"1m"`)
	}
	burst := cmp.Or(parameter(d, "burst"), "0")
	content.set("burst", number(burst))
	if parameter(d, "delay") != "" {
		d.judge(Differs, "no request of a burst is delayed")
	} else if burst != "0" && !slices.Contains(d.args, "nodelay") {
		content.set("delay", "true")
	}
	return content
}
