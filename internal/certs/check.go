package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
)

// Check reads every file that the settings name, and contacts nobody. The
// error is the one that Prepare would give. Warnings are about certificates
// that can be served, but that clients will refuse.
func Check(s Settings, now time.Time) (warnings []string, err error) {
	plan, err := new(Manager).Prepare(s)
	if err != nil {
		return nil, err
	}
	for _, site := range s.Sites {
		var served []*tls.Certificate
		for _, pair := range site.Pairs {
			cert := plan.pairs[pair].cert.Load()
			served = append(served, cert)
			if err := validity(cert, now); err != nil {
				warnings = append(warnings, fmt.Sprintf("site %q: %s: %v", site.ID, pair.Cert, err))
			}
		}
		for _, name := range site.Names {
			covers := func(cert *tls.Certificate) bool { return cert.Leaf.VerifyHostname(name) == nil }
			if name != "*" && len(served) > 0 && !slices.ContainsFunc(served, covers) {
				warnings = append(warnings, fmt.Sprintf("site %q: no certificate of this site covers %s", site.ID, name))
			}
		}
	}
	return warnings, nil
}

// load validates the settings and returns the CA's roots, nil for the system's.
func (a ACME) load() (*x509.CertPool, error) {
	if a.Directory != "" {
		u, err := url.Parse(a.Directory)
		if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !certmagic.SubjectIsInternal(u.Host)) {
			return nil, fmt.Errorf("directory %q is not an https:// URL", a.Directory)
		}
	}
	if (a.EABKeyID == "") != (a.EABKey == "") {
		return nil, errors.New("external account binding needs both the key and its id")
	}
	if _, err := base64.RawURLEncoding.DecodeString(a.macKey()); err != nil {
		return nil, errors.New("the external account's key is not in base64url; give it as the CA showed it")
	}
	if a.CAFile == "" {
		return nil, nil
	}
	return LoadRoots(a.CAFile)
}

// macKey is EABKey in the one spelling that certmagic takes.
func (a ACME) macKey() string {
	return strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(strings.TrimSpace(a.EABKey))
}
