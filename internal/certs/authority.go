package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync/atomic"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
)

var errNoCertificate = errors.New("no certificate has been issued yet")

// authority is certmagic set up for one CA and one pair of listeners. It lasts
// through every reload that changes neither.
type authority struct {
	acme      ACME
	roots     *x509.CertPool
	listeners Listeners
	log       *zap.Logger

	// cache holds the certificates, and renews them until it is stopped.
	cache  *certmagic.Cache
	config *certmagic.Config
	// responder answers challenges. It is apart from config in logging
	// nothing, because anyone on the internet can make it fail.
	responder responder
	// orders has the configured names. The map is replaced, never changed.
	orders atomic.Pointer[map[string]*order]
}

func (m *Manager) startAuthority(p *Plan, listeners Listeners) *authority {
	a := &authority{acme: p.acme, roots: p.roots, listeners: listeners, log: m.log}
	a.orders.Store(new(map[string]*order))
	// certmagic narrates every step at the lower levels.
	log := m.log.WithOptions(zap.IncreaseLevel(max(zap.ErrorLevel, m.log.Level())))
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return a.config, nil },
		RenewCheckInterval: m.renewEvery,
		Logger:             log,
	})
	a.config, _ = a.configure(m.dir, log)
	a.responder.config, a.responder.issuer = a.configure(m.dir, zap.NewNop())
	return a
}

func (a *authority) configure(dir string, log *zap.Logger) (*certmagic.Config, *certmagic.ACMEIssuer) {
	config := certmagic.New(a.cache, certmagic.Config{
		Storage: &certmagic.FileStorage{Path: dir},
		// Not nil, which would mean Let's Encrypt.
		Issuers: []certmagic.Issuer{},
		// Stapling would make loading a certificate wait on the network.
		OCSP:   certmagic.OCSPConfig{DisableStapling: true},
		Logger: log,
	})
	template := certmagic.ACMEIssuer{
		CA:                      cmp.Or(a.acme.Directory, certmagic.LetsEncryptProductionCA),
		Email:                   a.acme.Email,
		Agreed:                  true,
		TrustedRoots:            a.roots,
		DisableHTTPChallenge:    !a.listeners.HTTP.IsValid(),
		DisableTLSALPNChallenge: !a.listeners.HTTPS.IsValid(),
		// certmagic finds these addresses taken, and leaves them to the proxy.
		ListenHost:     a.listeners.host(),
		AltHTTPPort:    int(a.listeners.HTTP.Port()),
		AltTLSALPNPort: int(a.listeners.HTTPS.Port()),
		Logger:         log,
	}
	if a.acme.EABKeyID != "" {
		template.ExternalAccount = &acme.EAB{KeyID: a.acme.EABKeyID, MACKey: a.acme.macKey()}
	}
	acmeIssuer := certmagic.NewACMEIssuer(config, template)
	config.Issuers = []certmagic.Issuer{issuer{acmeIssuer, a}}
	return config, acmeIssuer
}

// host is the host that the listeners share, or else the one that overlaps all.
func (l Listeners) host() string {
	host := cmp.Or(l.HTTP.Addr(), l.HTTPS.Addr())
	if !host.IsValid() || l.HTTPS.IsValid() && l.HTTPS.Addr() != host {
		return ""
	}
	return host.String()
}

func (a *authority) suits(p *Plan, listeners Listeners) bool {
	return a.acme == p.acme && a.listeners == listeners && a.roots.Equal(p.roots)
}

// manage makes names the ones that are kept certified. The predecessor, if
// any, lends its certificates until this authority has its own.
func (a *authority) manage(names map[string]bool, predecessor *authority) {
	before := *a.orders.Load()
	orders := make(map[string]*order, len(names))
	for name := range names {
		if orders[name] = before[name]; orders[name] != nil {
			continue
		}
		orders[name] = &order{name: name}
		if predecessor != nil {
			orders[name].standIn = predecessor.certificate(name)
		}
	}
	a.orders.Store(&orders)
	for name, o := range before {
		if !names[name] {
			o.stop()
			a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: name}})
		}
	}
	for name, o := range orders {
		if before[name] == nil {
			a.start(o)
		}
	}
}

func (a *authority) close() {
	for _, o := range *a.orders.Load() {
		o.stop()
	}
	a.cache.Stop()
}

// order returns nil for a name that is not configured.
func (a *authority) order(name string) *order {
	return (*a.orders.Load())[name]
}

// certificate returns the best certificate at hand for name, or nil.
func (a *authority) certificate(name string) *tls.Certificate {
	o := a.order(name)
	if o == nil {
		return nil
	}
	var newest *tls.Certificate
	for _, cached := range a.cache.AllMatchingCertificates(name) {
		if newest == nil || cached.Leaf.NotBefore.After(newest.Leaf.NotBefore) {
			newest = &cached.Certificate
		}
	}
	return cmp.Or(newest, o.standIn)
}

func (a *authority) isFresh(cert certmagic.Certificate) bool { return !cert.NeedsRenewal(a.config) }
