package proxy

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/accesslog"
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
	// Secret signs sticky cookies.
	Secret []byte
	// SpoolDir takes the buffered bodies that are too large for memory.
	SpoolDir string
}

// Table is Settings compiled for the request path. It never changes.
type Table struct {
	clients   Clients
	spoolDir  string
	challenge func(host, path string) (string, bool)
	// log and meter take the requests that reach no site.
	log   *accesslog.Log
	meter *traffic.Meter

	sites map[siteKey]*site
}

type siteKey struct {
	name   string
	secure bool
}

type site struct {
	id         string
	tls        *tls.Config
	clientAuth string
	log        *accesslog.Log
	meter      *traffic.Meter
	routes     []*route // longest first
}

type route struct {
	path     string
	limits   limits
	upstream *upstream
	meter    *traffic.Meter
}

// Compile builds a Table. It starts nothing, and opens nothing that needs closing.
func Compile(settings Settings, env Env) (*Table, error) {
	if env.AccessLog == nil {
		env.AccessLog = func(string) *accesslog.Log { return nil }
	}
	if env.Meter == nil {
		env.Meter = func(_, _ string) *traffic.Meter { return nil }
	}
	t := &Table{
		clients: settings.Clients, spoolDir: env.SpoolDir, challenge: env.Challenge,
		log: env.AccessLog(""), meter: env.Meter("", ""), sites: make(map[siteKey]*site),
	}
	upstreams := make(map[string]*upstream)
	for name, u := range settings.Upstreams {
		upstreams[name] = newUpstream(u, env.Pool(name), env.Secret)
	}
	for _, s := range settings.Sites {
		compiled := &site{id: s.ID(), log: env.AccessLog(s.ID()), meter: env.Meter(s.ID(), "")}
		if s.Secure {
			compiled.tls, compiled.clientAuth = env.TLS(s.ID())
		}
		for _, r := range s.Routes {
			if upstreams[r.Pool] == nil {
				return nil, fmt.Errorf("site %q, route %q: there is no pool %q", s.ID(), r.Path, r.Pool)
			}
			compiled.routes = append(compiled.routes, &route{
				path: r.Path, upstream: upstreams[r.Pool], meter: env.Meter(s.ID(), r.Pool),
				limits: limits{r.Timeout, r.BodyLimit, r.BufferRequests, r.BufferResponses},
			})
		}
		slices.SortStableFunc(compiled.routes, func(a, b *route) int { return len(b.path) - len(a.path) })
		for _, name := range s.Names {
			t.sites[siteKey{name, s.Secure}] = compiled
		}
	}
	return t, nil
}

func (t *Table) siteFor(host []byte, secure bool) *site {
	if s := t.sites[siteKey{string(host), secure}]; s != nil {
		return s
	}
	return t.sites[siteKey{"*", secure}]
}

// tlsFor returns the configuration for a handshake, or nil if no site takes it.
func (t *Table) tlsFor(serverName string, _ uint16) (config *tls.Config, clientAuth string) {
	if s := t.siteFor([]byte(strings.ToLower(serverName)), true); s != nil {
		return s.tls, s.clientAuth
	}
	return nil, ""
}
