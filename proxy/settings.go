package proxy

import (
	"crypto/tls"
	"net/netip"
	"time"
)

// Settings is everything about the request path that a reload can change.
// Defaults are filled in by whoever builds it.
type Settings struct {
	Sites []Site
	// Upstreams says how to talk to the nodes of each pool, by its name.
	Upstreams map[string]Upstream
	Clients   Clients
}

// Clients governs the connections that hlb accepts.
type Clients struct {
	// TrustedProxies may say who their client is, in the forwarding headers.
	TrustedProxies []netip.Prefix
	// ProxyProtocol lists the peers whose connections start with a PROXY header.
	ProxyProtocol []netip.Prefix
	// H2C accepts HTTP/2 with prior knowledge on the cleartext listeners.
	H2C bool
	// HTTP3 advertises HTTP/3 on the port of each TLS listener.
	HTTP3 bool
	// HTTPSPort is where the redirect from HTTP points.
	HTTPSPort uint16
	// HeadTimeout bounds a handshake, and a request head from its first byte.
	HeadTimeout time.Duration
	// IdleTimeout bounds the time between requests.
	IdleTimeout time.Duration
}

// Upstream governs the connections to one pool's nodes.
type Upstream struct {
	// TLS is nil for cleartext.
	TLS *tls.Config
	// HTTP2 speaks HTTP/2 to the nodes: with prior knowledge, or over TLS.
	HTTP2          bool
	ConnectTimeout time.Duration
	// IdleTimeout is the longest that an unused connection is kept.
	IdleTimeout time.Duration
	// Retries is how many further attempts a request may get.
	Retries int
	// Hash is the part of a request that a hashing pool chooses by.
	Hash HashKey
	// StickyCookie names the cookie that keeps a client on its node, if any.
	StickyCookie string
}

// HashKey names a part of a request.
type HashKey struct {
	Source HashSource
	// Name is the header's or the cookie's.
	Name string
}

// HashSource is the kind of a HashKey.
type HashSource uint8

// What a pool can hash.
const (
	HashNothing HashSource = iota
	HashClientIP
	HashHeader
	HashCookie
	HashPath
)
