package proxy

import (
	"bytes"
	"crypto/tls"
	"hash/fnv"
	"sync/atomic"

	"github.com/hlb/hlb/pool"
)

// upstream is a pool, and how requests are taken to it.
type upstream struct {
	Upstream
	pool *pool.Pool
	// Retrying an error answer adds load where there may be too much already.
	// A broken connection is retried only once, and a crash breaks many at once.
	answerRetries, crashRetries budget
	sticky                      *sticky // nil without a sticky cookie
}

func newUpstream(settings Upstream, p *pool.Pool, secret []byte) *upstream {
	u := &upstream{Upstream: settings, pool: p}
	u.answerRetries.burst, u.crashRetries.burst = 100, 10_000
	if settings.StickyCookie != "" {
		u.sticky = &sticky{cookie: settings.StickyCookie, pool: p, secret: secret}
	}
	return u
}

// tlsFor returns the TLS configuration for one of the nodes.
func (u *upstream) tlsFor(node *pool.Node) *tls.Config {
	config := u.TLS.Clone()
	config.DynamicRecordSizingDisabled = true
	if config.ServerName == "" {
		config.ServerName = node.ServerName()
	}
	return config
}

// want is what a request asks of the pool's choice.
func (u *upstream) want(x *exchange) (w pool.Want) {
	if u.sticky != nil {
		w.Prefer = u.sticky.node(x.request.Header.Cookie(u.sticky.cookie))
		w.Client = u.sticky.client(x)
	}
	var key []byte
	switch u.Hash.Source {
	case HashNothing:
		return w
	case HashClientIP:
		key = x.entry.Client
	case HashHeader:
		key = x.request.Header.Named(u.Hash.Name)
	case HashCookie:
		key = x.request.Header.Cookie(u.Hash.Name)
	case HashPath:
		key, _, _ = bytes.Cut(x.request.Target, []byte{'?'})
	}
	// Unseeded, so that every hlb process sends a key to the same node.
	hash := fnv.New64a()
	hash.Write(key)
	w.Hash, w.Hashed = hash.Sum64(), len(key) > 0
	return w
}

// retryCost is how many requests earn one retry.
const retryCost = 5

// budget allows a burst of retries, and then one for every retryCost requests.
type budget struct {
	burst int32
	debt  atomic.Int32 // only read while there are no retries
}

func (b *budget) earn() {
	if b.debt.Load() > 0 {
		b.debt.Add(-1)
	}
}

func (b *budget) spend() bool {
	if b.debt.Load() > (b.burst-1)*retryCost {
		return false
	}
	b.debt.Add(retryCost)
	return true
}
