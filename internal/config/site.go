package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/proxy"
)

func decodeSite(b *block) {
	defer b.restoreScope()()
	site := proxy.Site{Names: siteNames(b)}
	set(b, "ports", &site.Ports, list(port))
	secure := decodeSecurity(b, &site)
	if portsKnown := site.Ports != nil || !b.has("ports"); portsKnown {
		checkListeners(b, &site)
		claimNames(b, &site)
	}
	if secure != nil {
		secure.ID, secure.Names = site.ID(), site.Names
		b.config.Certs.Sites = append(b.config.Certs.Sites, *secure)
	}

	log := b.config.AccessLogs[""]
	if b.switchedOff("log", func(b *block) { log = decodeAccessLog(b) }) {
		log.Path = accesslog.Off
	}
	b.config.AccessLogs[site.ID()] = log

	site.Lookups = b.lookups
	if own := decodeLookups(b); len(own) > 0 {
		site.Lookups = slices.Concat(b.lookups, own)
	}
	several(b, "rewrite", &site.Rewrites, decodeRewrite)
	shared := inherited{Route: proxy.Route{Timeout: defaultRouteTimeout}}
	shared.decode(b, site.ID())
	site.Policy = shared.Policy
	decodeRoutes(b, &site, shared)
	b.config.Proxy.Sites = append(b.config.Proxy.Sites, site)
}

func siteNames(b *block) []string {
	all := make([]string, len(b.labels))
	for i, label := range b.labels {
		var err error
		if all[i], err = b.siteName(label); err != nil {
			b.report(b.labelsAt[i], err)
			all[i] = label
		}
	}
	return all
}

// siteName returns a name in the form in which requests are compared with it.
func (l *loader) siteName(label string) (string, error) {
	if expression, isPattern := strings.CutPrefix(label, "~"); isPattern {
		return label, l.addGroups(expression)
	}
	name := strings.TrimSuffix(strings.ToLower(label), ".")
	if address, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil && address.Is6() {
		return "[" + address.String() + "]", nil
	}
	if ascii, err := idna.Punycode.ToASCII(name); err == nil {
		name = ascii
	}
	fixed, wild := strings.CutPrefix(name, "*.")
	if !wild {
		fixed = strings.TrimSuffix(name, ".*")
	}
	if name == "*" || validHost(fixed) {
		return name, nil
	}
	mend := `write a host name such as "example.com" or "*.example.com", or "*" for any other host`
	switch {
	case strings.Contains(name, "://"):
		mend = "write the host name alone; tls = true or false decides the scheme"
	case strings.ContainsAny(name, ", "):
		mend = `give each name its own quotes: site "example.com" "www.example.com" { ... }`
	case strings.Contains(name, ":"):
		mend = "write the host name alone, and ports = [...] inside the block"
	}
	return "", mistake{fmt.Sprintf("%.80q cannot name a site", label), mend}
}

// decodeSecurity decides whether the site is served over TLS, and returns nil if not.
func decodeSecurity(b *block, site *proxy.Site) *certs.Site {
	var secure *certs.Site
	optional(b, "tls", &secure, decodeServerTLS)
	if !b.has("tls") && slices.ContainsFunc(site.Names, certs.Public) {
		if b.hasListener(site, b.config.Listen.HTTPS) && !slices.Equal(site.Ports, []uint16{80}) {
			secure = &certs.Site{}
		} else {
			b.warn(b.at, "the site has a public name but no https listener, so it is served without TLS",
				"add one to the listen block, or write tls = false")
		}
	}
	site.Secure = secure != nil
	set(b, "cleartext", &site.Cleartext, boolean)
	b.switchedOff("hsts", func(b *block) { site.HSTS = decodeHSTS(b) })
	if !site.Secure {
		b.refuse("is for sites that are served over TLS", "remove it, or add a tls block", "cleartext", "hsts")
	} else if len(secure.Pairs) == 0 && !b.unsettled() {
		for i, name := range site.Names {
			if err := b.config.Certs.ACME.Orderable(name); err != nil {
				b.report(b.labelsAt[i], b.foreign(err))
			}
		}
	}
	return secure
}

// hasListener reports whether the site would be served on one of addresses.
func (l *loader) hasListener(site *proxy.Site, addresses []string) bool {
	return !l.listed || l.listenUnknown || slices.ContainsFunc(addresses, func(address string) bool {
		return len(site.Ports) == 0 || slices.Contains(site.Ports, portOf(address))
	})
}

func checkListeners(b *block, site *proxy.Site) {
	if b.listenUnknown || b.incomplete {
		return
	}
	if !b.listed {
		http, https := impliedPorts(site)
		for i, port := range slices.Concat(http, https) {
			secure := i >= len(http)
			if was, taken := b.secureByPort[port]; taken && was != secure {
				b.fail("ports", fmt.Sprintf("port %d would serve both HTTP and HTTPS", port), "move a site to another port, or say which it is in a listen block")
			}
			b.secureByPort[port] = secure
		}
		return
	}
	listen := b.config.Listen
	for _, port := range site.Ports {
		if !slices.Contains(portsOf(listen.HTTP), port) && !slices.Contains(portsOf(listen.HTTPS), port) {
			b.fail("ports", fmt.Sprintf("nothing listens on port %d", port), fmt.Sprintf(`add ":%d" to the listen block`, port))
			return
		}
	}
	switch {
	case site.Secure && !b.hasListener(site, listen.HTTPS):
		b.fail("", "the site is served over TLS, but has no https listener", `add https = [":443"] to the listen block`)
	case !site.Secure && !b.hasListener(site, listen.HTTP):
		b.fail("", "the site has no certificate, and no http listener", `add tls { cert, key } to it, or http = [":80"] to the listen block`)
	}
}

// claimNames finds the names that two sites would have on one listener, and
// labels a site whose first name is another's too.
func claimNames(b *block, site *proxy.Site) {
	var listeners []string
	for scheme, served := range map[string]bool{"http": !site.Secure || site.Cleartext, "https": site.Secure} {
		if served && len(site.Ports) == 0 {
			listeners = append(listeners, scheme)
		}
		for _, port := range site.Ports {
			if served {
				listeners = append(listeners, fmt.Sprint(scheme, ":", port))
			}
		}
	}
	listeners = slices.Compact(slices.Sorted(slices.Values(listeners)))
	for i, name := range site.Names {
		for _, listener := range listeners {
			if !b.hosts.claim(b.loader, name+" "+listener, fmt.Sprintf("the host %.80q", name), b.labelsAt[i]) {
				break
			}
		}
	}
	if _, taken := b.config.AccessLogs[site.Names[0]]; taken {
		site.Label = site.Names[0] + " (" + cmp.Or(listeners...) + ")"
	}
}
