package certs

import (
	"crypto/tls"
	"testing"

	"github.com/hlb/hlb/internal/certs/certtest"
)

func TestOnlySafeVersionsAndCiphersAreSpoken(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	pair := pairOf(ca.Issue("usual.test", "strict.test"))
	strict := site("strict.test", pair)
	strict.MinVersion = tls.VersionTLS13
	s := newServer(t)
	s.load(ACME{}, site("usual.test", pair), strict)

	for _, c := range []struct {
		name            string
		version, cipher uint16
		accepted        bool
	}{
		{"usual.test", tls.VersionTLS13, 0, true},
		{"usual.test", tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, true},
		{"usual.test", tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, false},
		{"usual.test", tls.VersionTLS11, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, false},
		{"strict.test", tls.VersionTLS13, 0, true},
		{"strict.test", tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, false},
	} {
		client := ca.Client(c.name)
		client.MinVersion, client.MaxVersion, client.CipherSuites = c.version, c.version, []uint16{c.cipher}
		if _, err := s.visit(client); (err == nil) != c.accepted {
			t.Errorf("%s with %s and %s: %v", c.name, tls.VersionName(c.version), tls.CipherSuiteName(c.cipher), err)
		}
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	ca, staff, others := certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir())
	pairs := []Pair{pairOf(ca.Issue("*.a.test"))}
	s := newServer(t)
	s.load(ACME{},
		Site{ID: "1", Names: []string{"required.a.test"}, Pairs: pairs, ClientCA: staff.File},
		Site{ID: "2", Names: []string{"optional.a.test"}, Pairs: pairs, ClientCA: staff.File, ClientOptional: true},
	)
	member, stranger := staff.Issue("member").Certificate, others.Issue("stranger").Certificate
	for i, c := range []struct {
		name     string
		shown    tls.Certificate
		accepted bool
	}{
		{"required.a.test", member, true},
		{"required.a.test", stranger, false},
		{"required.a.test", tls.Certificate{}, false},
		{"optional.a.test", member, true},
		{"optional.a.test", stranger, false},
		{"optional.a.test", tls.Certificate{}, true},
	} {
		client := ca.Client(c.name)
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.shown, nil }
		if _, err := s.visit(client); (err == nil) != c.accepted {
			t.Errorf("case %d, %s: %v", i, c.name, err)
		}
	}
}

// All sites and reloads share the ticket keys, so a ticket must be worth no
// more than the certificate that was shown for it.
func TestSessionsResumeAcrossReloadsButNotPastClientAuthentication(t *testing.T) {
	t.Parallel()
	ca, staff, others := certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir())
	pairs := []Pair{pairOf(ca.Issue("a.test"))}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, trustedAtFirst := range []string{"", others.File} {
			s := newServer(t)
			client := ca.Client("a.test")
			client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
			client.Certificates = []tls.Certificate{others.Issue("stranger").Certificate}
			for reloads := range 2 {
				s.load(ACME{}, Site{Pairs: pairs, ClientCA: trustedAtFirst})
				if state, err := s.visit(client); err != nil || state.DidResume != (reloads > 0) {
					t.Fatalf("after %d reloads: %v, or the wrong kind of handshake", reloads, err)
				}
			}
			s.load(ACME{}, Site{Pairs: pairs, ClientCA: staff.File})
			if _, err := s.visit(client); err == nil {
				t.Errorf("%s: a ticket got a stranger in", tls.VersionName(version))
			}
		}
	}
}

func TestClientAuthIDsAreEqualWhenTheSameClientsAreAdmitted(t *testing.T) {
	t.Parallel()
	a, b := certtest.NewCA(t.TempDir()), certtest.NewCA(t.TempDir())
	pairs := []Pair{pairOf(a.Issue())}
	id := func(roots string, optional bool) string {
		plan, err := new(Manager).Prepare(Settings{Sites: []Site{{ID: "site", Pairs: pairs, ClientCA: roots, ClientOptional: optional}}})
		must(t, err)
		_, id := plan.TLS("site")
		return id
	}
	both, reversed := write(t, read(t, a.File), read(t, b.File)), write(t, read(t, b.File), read(t, a.File))
	if id("", false) != "" || id(both, false) != id(reversed, false) {
		t.Error("equal policies have different ids")
	}
	distinct := map[string]bool{"": true, id(a.File, false): true, id(a.File, true): true, id(b.File, false): true, id(both, false): true}
	if len(distinct) != 5 {
		t.Errorf("different policies share an id: %v", distinct)
	}
}
