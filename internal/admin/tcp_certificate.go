package admin

import (
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

const keyPairMaxAge = time.Minute

// keyPair is the admin listener's certificate, which follows its files.
type keyPair struct {
	certFile, keyFile string

	mu     sync.Mutex
	loaded tls.Certificate
	read   time.Time
}

func loadKeyPair(certFile, keyFile string) (*keyPair, error) {
	loaded, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &keyPair{certFile: certFile, keyFile: keyFile, loaded: loaded, read: time.Now()}, err
}

// current keeps the last good pair while a renewal has the files half written.
func (k *keyPair) current(now time.Time) tls.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if now.Sub(k.read) >= keyPairMaxAge {
		k.read = now
		if renewed, err := tls.LoadX509KeyPair(k.certFile, k.keyFile); err == nil {
			k.loaded = renewed
		}
	}
	return k.loaded
}

// hostFor returns a name for the listener that a browser will accept, if it can.
func (k *keyPair) hostFor(listen string, bound netip.Addr) string {
	leaf := k.current(time.Now()).Leaf
	if host, _, _ := net.SplitHostPort(listen); leaf.VerifyHostname(host) == nil {
		return host
	}
	for _, name := range leaf.DNSNames {
		if !strings.HasPrefix(name, "*") {
			return name
		}
	}
	switch {
	case !bound.IsUnspecified():
		return bound.String()
	case len(leaf.IPAddresses) > 0:
		return leaf.IPAddresses[0].String()
	}
	return "localhost"
}
