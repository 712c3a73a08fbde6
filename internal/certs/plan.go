package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/mholt/acmez/v3"
)

// cipherSuites limits TLS 1.2 to forward secrecy and authenticated
// encryption, which TLS 1.3 always has.
var cipherSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}

// Plan is settings whose files have all been read. It holds nothing open, so a
// plan that is not committed is simply dropped.
type Plan struct {
	manager *Manager
	acme    ACME
	roots   *x509.CertPool
	sites   map[string]siteTLS
	pairs   map[Pair]*watchedPair
	ordered map[string]bool
}

type siteTLS struct {
	config     *tls.Config
	clientAuth string
}

// Prepare does all that can fail in taking up new settings, and changes
// nothing. The error has a line for each site at fault.
func (m *Manager) Prepare(s Settings) (*Plan, error) {
	p := &Plan{
		manager: m,
		acme:    s.ACME,
		sites:   make(map[string]siteTLS),
		pairs:   make(map[Pair]*watchedPair),
		ordered: make(map[string]bool),
	}
	var problems []error
	var err error
	if p.roots, err = s.ACME.load(); err != nil {
		problems = append(problems, fmt.Errorf("acme: %w", err))
	}
	for _, site := range s.Sites {
		if err := p.add(site); err != nil {
			problems = append(problems, fmt.Errorf("site %q: %w", site.ID, err))
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return p, nil
}

// TLS returns the configuration for a site's handshakes, or nil if the site is
// not in the plan. Two sites have the same clientAuth exactly when they admit
// the same clients, and it is empty if they ask for no certificate.
func (p *Plan) TLS(site string) (config *tls.Config, clientAuth string) {
	s := p.sites[site]
	return s.config, s.clientAuth
}

func (p *Plan) add(site Site) (err error) {
	config := &tls.Config{
		MinVersion:   max(site.MinVersion, tls.VersionTLS12),
		CipherSuites: cipherSuites,
		NextProtos:   []string{"h2", "http/1.1"},
		// Small first records would cost a system call each.
		DynamicRecordSizingDisabled: true,
	}
	if len(site.Pairs) > 0 {
		err = p.serveFiles(config, site.Pairs)
	} else {
		err = p.serveOrdered(config, site.Names)
	}
	if err != nil {
		return err
	}
	clientAuth, err := verifyClients(config, site)
	p.sites[site.ID] = siteTLS{config, clientAuth}
	return err
}

func (p *Plan) serveFiles(config *tls.Config, pairs []Pair) error {
	watched := make([]*watchedPair, len(pairs))
	for i, pair := range pairs {
		if p.pairs[pair] == nil {
			w, err := openPair(pair)
			if err != nil {
				return err
			}
			p.pairs[pair] = w
		}
		watched[i] = p.pairs[pair]
	}
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return choosePair(watched, hello), nil
	}
	return nil
}

func (p *Plan) serveOrdered(config *tls.Config, names []string) error {
	for _, name := range names {
		if err := p.acme.Orderable(name); err != nil {
			return err
		}
		p.ordered[name] = true
	}
	config.NextProtos = append(config.NextProtos, acmez.ACMETLS1Protocol)
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		a := p.manager.authority.Load()
		if a == nil {
			return nil, errNoCertificate
		}
		return a.handshake(names, hello)
	}
	return nil
}

// verifyClients applies the site's client authentication, and returns its id.
// The id depends on the roots and not on their file, so that connections made
// before a reload stay good unless the reload changed whom the site trusts.
func verifyClients(config *tls.Config, site Site) (id string, err error) {
	if site.ClientCA == "" {
		return "", nil
	}
	roots, err := readCertificates(site.ClientCA)
	if err != nil {
		return "", err
	}
	config.ClientCAs = poolOf(roots)
	config.ClientAuth = tls.RequireAndVerifyClientCert
	if site.ClientOptional {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	slices.SortFunc(roots, func(a, b *x509.Certificate) int { return slices.Compare(a.Raw, b.Raw) })
	digest := sha256.New()
	for _, root := range slices.CompactFunc(roots, (*x509.Certificate).Equal) {
		digest.Write(root.Raw)
	}
	return config.ClientAuth.String() + ":" + hex.EncodeToString(digest.Sum(nil)), nil
}
