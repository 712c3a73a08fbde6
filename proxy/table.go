package proxy

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strconv"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/htpasswd"
	"github.com/hlb/hlb/internal/match"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/pool"
)

// Env gives a Table the things that outlast it. Sites are named by their ID,
// and "" stands for the requests that reach no site.
type Env struct {
	Pool func(name string) *pool.Pool
	// TLS returns a secure site's configuration, and "" or an id of its policy
	// on client certificates.
	TLS func(site string) (config *tls.Config, clientAuth string)
	// Challenge answers ACME's HTTP-01. It may be nil.
	Challenge func(host, path string) (answer string, ok bool)
	// AccessLog and Meter may be nil, or return nil.
	AccessLog func(site string) *accesslog.Log
	Meter     func(site, pool string) *traffic.Meter
	// Secret signs sticky cookies and QUIC's stateless resets.
	Secret []byte
	// SpoolDir takes the buffered bodies that are too large for memory.
	SpoolDir string
}

// Table is Settings compiled for the request path. Once installed, only its
// caches and counters change.
type Table struct {
	clients   Clients
	spoolDir  string
	secret    []byte
	challenge func(host, path string) (string, bool)
	// log and meter take the requests that reach no site.
	log   *accesslog.Log
	meter *traffic.Meter

	sites []*site
	hosts match.Hosts[*site]

	cache         *static.Cache
	passwordFiles map[string]*htpasswd.File
	verifier      *htpasswd.Verifier
	zones         map[string]*zoneSlot
}

// site is a compiled Site.
type site struct {
	*Site
	id         string
	tls        *tls.Config
	clientAuth string
	log        *accesslog.Log
	hsts       message.Header
	rewrites   []rewrite

	routes []*route
	// unrouted stands in for a route where none matches.
	unrouted *route
	paths    match.Paths[*route]
	// uneven is set if the routes are not all guarded alike. Only then do the
	// readings of a path matter, and is foldedPaths filled in: paths without
	// letter case. cased is set if any route has letter case to lose.
	uneven, cased bool
	foldedPaths   match.Paths[*route]
	// folders holds "/admin" if a route for "/admin/" has a guard, in any case.
	folders map[string]bool

	forwardAuths []*forwardAuth
}

// Compile builds a Table. It starts nothing, and opens nothing that needs closing.
func Compile(settings Settings, env Env) (*Table, error) {
	if env.AccessLog == nil {
		env.AccessLog = func(string) *accesslog.Log { return nil }
	}
	if env.Meter == nil {
		env.Meter = func(_, _ string) *traffic.Meter { return nil }
	}
	t, err := newTable(settings)
	if err != nil {
		return nil, err
	}
	t.secret = env.Secret
	t.spoolDir, t.challenge, t.log, t.meter = env.SpoolDir, env.Challenge, env.AccessLog(""), env.Meter("", "")
	upstreams := make(map[string]*upstream)
	for name, u := range settings.Upstreams {
		upstreams[name] = newUpstream(u, env.Pool(name), env.Secret)
	}
	for _, s := range t.sites {
		if err := s.connect(env, upstreams); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// newTable compiles all that needs no Env.
func newTable(settings Settings) (*Table, error) {
	t := &Table{
		clients: settings.Clients, cache: new(static.Cache), verifier: htpasswd.NewVerifier(),
		passwordFiles: map[string]*htpasswd.File{}, zones: map[string]*zoneSlot{},
	}
	for i := range settings.Sites {
		s, err := t.compileSite(&settings.Sites[i])
		if err != nil {
			return nil, err
		}
		t.sites = append(t.sites, s)
	}
	slices.SortStableFunc(t.sites, func(a, b *site) int { return cmp.Compare(a.turn(), b.turn()) })
	for _, s := range t.sites {
		for _, name := range s.Names {
			if err := t.hosts.Add(name, s); err != nil {
				return nil, fmt.Errorf("site %q: %w", s.id, err)
			}
		}
	}
	return t, nil
}

// turn orders the sites that share a name: a cleartext site comes before a TLS
// site's redirect, and one tied to ports before one that is not.
func (s *site) turn() (turn int) {
	if s.Secure && !s.Cleartext {
		turn += 2
	}
	if len(s.Ports) == 0 {
		turn++
	}
	return turn
}

// connect gives a site the things that outlast it.
func (s *site) connect(env Env, upstreams map[string]*upstream) error {
	s.log, s.unrouted.meter = env.AccessLog(s.id), env.Meter(s.id, "")
	if s.Secure {
		s.tls, s.clientAuth = env.TLS(s.id)
	}
	for _, r := range s.routes {
		if r.upstream = upstreams[r.Pool]; r.upstream == nil && r.Pool != "" {
			return fmt.Errorf("site %q, route %q: there is no pool %q", s.id, r.Path, r.Pool)
		}
		r.meter = env.Meter(s.id, r.Pool)
	}
	for _, auth := range s.forwardAuths {
		if auth.upstream = upstreams[auth.Pool]; auth.upstream == nil {
			return fmt.Errorf("site %q, forward auth: there is no pool %q", s.id, auth.Pool)
		}
		auth.meter = env.Meter(s.id, auth.Pool)
	}
	return nil
}

// inherit takes over what a reload must not reset. previous may be nil.
func (t *Table) inherit(previous *Table) {
	if previous == nil || previous == t {
		return
	}
	t.verifier = previous.verifier
	for name, slot := range t.zones {
		if old := previous.zones[name]; old != nil {
			slot.Zone = old.Zone
		}
	}
}

// appendHostName appends a host as sites are named.
func appendHostName(dst, host []byte) []byte {
	return message.AppendLower(dst, bytes.TrimSuffix(host, []byte{'.'}))
}

// findSite returns the site that serves a host on a listener, or that the
// listener redirects it to, or nil.
func (t *Table) findSite(host []byte, port uint16, secure bool) *site {
	s, _ := t.hosts.Find(host, func(s *site) bool {
		return s.redirects(secure) || (s.Secure || !secure) && (len(s.Ports) == 0 || slices.Contains(s.Ports, port))
	})
	if s == nil || !s.redirects(secure) {
		return s
	}
	// A listener that was given to other sites is not there for redirects.
	tied, _ := t.hosts.Find(host, func(s *site) bool { return !s.redirects(secure) && slices.Contains(s.Ports, port) })
	return cmp.Or(tied, s)
}

func (s *site) redirects(secure bool) bool { return !secure && s.Secure && !s.Cleartext }

// secureURL returns where a cleartext request for a TLS site is sent.
func (t *Table) secureURL(s *site, host, target []byte) string {
	port := cmp.Or(t.clients.HTTPSPort, 443)
	if len(s.Ports) > 0 && !slices.Contains(s.Ports, port) {
		port = s.Ports[0]
	}
	if port == 443 {
		return "https://" + string(host) + string(target)
	}
	return "https://" + string(host) + ":" + strconv.Itoa(int(port)) + string(target)
}

// tlsFor returns the configuration for a handshake, or nil if no site takes it.
func (t *Table) tlsFor(serverName string, port uint16) (config *tls.Config, clientAuth string) {
	if s := t.findSite(appendHostName(nil, []byte(serverName)), port, true); s != nil {
		return s.tls, s.clientAuth
	}
	return nil, ""
}
