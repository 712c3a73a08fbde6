// Package certs supplies each site's TLS configuration. Certificates come from
// the user's files, which are watched, or from an ACME CA through certmagic.
package certs

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/caddyserver/certmagic"
)

// Settings is everything about certificates that a reload can change.
type Settings struct {
	ACME ACME
	// Sites lists the sites that are served over TLS, and no others.
	Sites []Site
}

// ACME says where certificates are ordered. The zero value is Let's Encrypt.
type ACME struct {
	Email string
	// Directory is the URL of another CA.
	Directory string
	// CAFile holds the roots that the directory's own certificate chains to,
	// in place of the system's.
	CAFile string
	// EABKeyID and EABKey bind the account to one that the CA already knows.
	// The key is in base64url, as CAs hand it out.
	EABKeyID, EABKey string
}

// Site is the TLS side of one site.
type Site struct {
	// ID is what the proxy calls the site. Sites may share one only if their
	// other fields are equal.
	ID string
	// Names are in lower case.
	Names []string
	// Pairs are the user's own certificates. Without any, one is ordered for
	// each name.
	Pairs []Pair
	// ClientCA is a file of roots. If set, clients must show a certificate
	// that chains to one of them.
	ClientCA string
	// ClientOptional also admits clients that show no certificate at all.
	ClientOptional bool
	// MinVersion is tls.VersionTLS13 to refuse TLS 1.2. Nothing older than
	// TLS 1.2 is ever spoken.
	MinVersion uint16
}

// Pair names the PEM files of a certificate chain and of its key, which may be
// the same file.
type Pair struct {
	Cert, Key string
}

// Listeners are bound addresses on which the proxy answers the CA's
// challenges. A zero address rules out the challenge that needs it.
type Listeners struct {
	HTTP, HTTPS netip.AddrPort
}

// Orderable returns nil if the CA can be asked to certify name, and otherwise
// the reason why not.
func (a ACME) Orderable(name string) error {
	switch {
	case strings.Contains(name, "*"):
		return fmt.Errorf("%q is a wildcard, which cannot get a certificate automatically; list the names, or set cert and key in the tls block", name)
	case certmagic.SubjectIsIP(name) || !certmagic.SubjectQualifiesForCert(name):
		return fmt.Errorf("%q is not a DNS name, so it cannot get a certificate automatically; set cert and key in the tls block", name)
	case a.Directory == "" && !Public(name):
		return fmt.Errorf("%q is not a public name; set cert and key in the tls block, or a private CA's directory in the acme block", name)
	}
	return nil
}

// Public reports whether name is one that a public CA could certify through
// an HTTP or TLS challenge.
func Public(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || strings.Contains(name, "*") || certmagic.SubjectIsIP(name) {
		return false
	}
	switch name[dot+1:] {
	case "test", "example", "invalid", "lan", "localdomain":
		return false
	}
	return certmagic.SubjectQualifiesForPublicCert(name)
}
