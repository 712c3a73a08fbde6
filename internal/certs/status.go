package certs

import (
	"cmp"
	"crypto/tls"
	"slices"
	"sync/atomic"
	"time"
)

// Status describes one certificate.
type Status struct {
	// Name is the name that was ordered, or the first one in a file.
	Name string
	// Names is everything that the certificate covers.
	Names []string
	// File is empty for a certificate that is ordered automatically.
	File   string
	Issuer string
	// NotBefore and NotAfter are zero until there is a certificate.
	NotBefore, NotAfter time.Time
	// Error is why the last order, renewal or replacement failed, until one
	// succeeds.
	Error string
}

// Status describes every certificate of the committed settings, by name.
func (m *Manager) Status() []Status {
	var all []Status
	for _, pair := range m.current.Load().pairs {
		cert := pair.cert.Load()
		status := describe(cert, &pair.problem)
		status.File = pair.Cert
		status.Name = cert.Leaf.Subject.CommonName
		if len(status.Names) > 0 {
			status.Name = status.Names[0]
		}
		all = append(all, status)
	}
	if a := m.authority.Load(); a != nil {
		for name, o := range *a.orders.Load() {
			status := describe(a.certificate(name), &o.problem)
			status.Name, status.Names = name, []string{name}
			// Another machine may have renewed it since this one failed to.
			if slices.ContainsFunc(a.cache.AllMatchingCertificates(name), a.isFresh) {
				status.Error = ""
			}
			all = append(all, status)
		}
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.File, b.File))
	})
	return all
}

func describe(cert *tls.Certificate, p *problem) Status {
	status := Status{Error: p.String()}
	if cert == nil {
		return status
	}
	leaf := cert.Leaf
	status.Names = slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		status.Names = append(status.Names, ip.String())
	}
	status.Issuer = cmp.Or(leaf.Issuer.CommonName, leaf.Issuer.String())
	status.NotBefore, status.NotAfter = leaf.NotBefore, leaf.NotAfter
	return status
}

// problem holds the text of the latest error, for any goroutine to read.
type problem struct {
	text atomic.Pointer[string]
}

// set records err, which may be nil, and reports whether that is news.
func (p *problem) set(err error) bool {
	var text string
	if err != nil {
		text = err.Error()
	}
	news := text != p.String()
	p.text.Store(&text)
	return news
}

func (p *problem) String() string {
	if text := p.text.Load(); text != nil {
		return *text
	}
	return ""
}
