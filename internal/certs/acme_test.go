package certs

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/certs/acmetest"
)

// Each test orders names of its own, because certmagic keeps the challenges of
// a whole process in one table.

func (s *server) newCA(o acmetest.Options) (*acmetest.CA, ACME) {
	o.HTTP, o.HTTPS = s.bound.HTTP, s.bound.HTTPS
	ca := acmetest.New(s.t, o)
	return ca, ACME{Email: "ops@example.com", Directory: ca.Directory, CAFile: ca.CAFile}
}

// issued waits for a visit to get a certificate for name from ca.
func (s *server) issued(ca *acmetest.CA, name string) *x509.Certificate {
	s.t.Helper()
	s.await("a certificate for "+name, func() bool {
		_, err := s.visit(trusting(ca, name))
		return err == nil
	})
	return s.served(trusting(ca, name))
}

func trusting(ca *acmetest.CA, name string) *tls.Config {
	return &tls.Config{RootCAs: ca.Roots, ServerName: name}
}

func (s *server) awaitError(name, text string) {
	s.t.Helper()
	s.await("the error "+text, func() bool { return strings.Contains(s.status(name).Error, text) })
}

func TestEachChallengeGetsACertificate(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*server, *acmetest.Options){
		"http-01":     func(s *server, _ *acmetest.Options) { s.offered.HTTPS = netip.AddrPort{} },
		"tls-alpn-01": func(s *server, _ *acmetest.Options) { s.offered.HTTP = netip.AddrPort{} },
		// Both are offered, and only one reaches the server.
		"behind-a-cdn": func(s *server, o *acmetest.Options) { o.HTTPS = s.bound.HTTP },
		"port-80-shut": func(s *server, o *acmetest.Options) { o.HTTP = s.bound.HTTPS },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t)
			options := acmetest.Options{HTTP: s.bound.HTTP, HTTPS: s.bound.HTTPS}
			arrange(s, &options)
			ca := acmetest.New(t, options)
			ca.Start()
			name += ".test"
			s.load(ACME{Directory: ca.Directory, CAFile: ca.CAFile}, site(name))
			cert := s.issued(ca, name)
			if status := s.status(name); !status.NotAfter.Equal(cert.NotAfter) || status.Error != "" || !strings.Contains(status.Issuer, "Pebble") {
				t.Errorf("the status is %+v for a certificate that ends at %v", status, cert.NotAfter)
			}
		})
	}
}

func TestChallengeIsAnsweredOnASiteThatWantsClientCertificates(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.offered.HTTP = netip.AddrPort{}
	ca, acme := s.newCA(acmetest.Options{})
	ca.Start()
	private := site("private.test")
	private.ClientCA = ca.CAFile
	s.load(acme, private)
	s.await("a certificate", func() bool { return !s.status("private.test").NotAfter.IsZero() })
}

func TestCertificateIsRenewedAndAFailedRenewalShows(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.renewEvery = 100 * time.Millisecond
	ca, acme := s.newCA(acmetest.Options{Lifetime: 3 * time.Second})
	ca.Start()
	s.load(acme, site("renewed.test"))
	s.await("a certificate", func() bool { return !s.status("renewed.test").NotAfter.IsZero() })
	first := s.status("renewed.test").NotAfter
	s.await("a renewal", func() bool { return s.status("renewed.test").NotAfter.After(first) })

	ca.Stop()
	s.awaitError("renewed.test", "connection refused")
	client := trusting(ca, "renewed.test")
	last := s.status("renewed.test").NotAfter
	client.Time = func() time.Time { return last }
	if cert := s.served(client); !cert.NotAfter.Equal(last) {
		t.Errorf("the certificate being served ends at %v, and the renewed one at %v", cert.NotAfter, last)
	}
}

func TestOrderIsRetriedUntilTheCAIsUp(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	ca, acme := s.newCA(acmetest.Options{})
	s.load(acme, site("patient.test"))
	s.awaitError("patient.test", "connection refused")
	ca.Start()
	s.issued(ca, "patient.test")
	if status := s.status("patient.test"); status.Error != "" {
		t.Errorf("the error outlived the order: %s", status.Error)
	}
	s.authority.Load().order("patient.test").problem.set(errNoCertificate)
	if status := s.status("patient.test"); status.Error != "" {
		t.Errorf("an error shows beside a certificate that another machine renewed: %s", status.Error)
	}
}

func TestStorage(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	ca, acme := s.newCA(acmetest.Options{})
	ca.Start()
	s.load(acme, site("stored.test"))
	first := s.issued(ca, "stored.test")
	s.Close()
	if !s.served(trusting(ca, "stored.test")).Equal(first) {
		t.Error("a closed manager serves another certificate")
	}

	var certFile string
	var keys int
	must(t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, info.Mode())
		}
		switch filepath.Ext(path) {
		case ".key":
			keys++
		case ".crt":
			certFile = path
		}
		return nil
	}))
	if keys != 2 {
		t.Errorf("%d keys are stored; want the account's and the certificate's", keys)
	}

	must(t, os.WriteFile(certFile, []byte("damaged"), 0o600))
	s.restart(s.dir)
	s.load(acme, site("stored.test"))
	second := s.issued(ca, "stored.test")

	ca.Stop()
	s.restart(s.dir)
	s.load(acme, site("stored.test"))
	if !s.served(trusting(ca, "stored.test")).Equal(second) {
		t.Error("the first handshake after a restart got another certificate")
	}
}

func TestOnlyConfiguredNamesAreOrdered(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	ca, acme := s.newCA(acmetest.Options{})
	s.load(acme, site("kept.test"), site("dropped.test"))
	s.awaitError("dropped.test", "connection refused")
	s.load(acme, site("kept.test"))
	ca.Start()
	kept := s.issued(ca, "kept.test")
	if _, err := s.visit(trusting(ca, "stranger.test")); err == nil {
		t.Error("a name that is not configured was served")
	}
	if _, ok := s.Challenge("kept.test", "/.well-known/acme-challenge/token"); ok {
		t.Error("a challenge that is not pending was answered")
	}

	s.load(acme, Site{ID: "kept.test", Names: []string{"kept.test", "added.test"}})
	s.issued(ca, "added.test")
	if !s.served(trusting(ca, "kept.test")).Equal(kept) {
		t.Error("a reload replaced a good certificate")
	}
	stored, _ := filepath.Glob(s.dir + "/certificates/*/*")
	if len(stored) != 2 || len(s.Status()) != 2 {
		t.Errorf("want only two names; stored %v, with the status %+v", stored, s.Status())
	}
}

func TestOldCertificateServesUntilTheNewCAHasIssued(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	before, acme := s.newCA(acmetest.Options{})
	before.Start()
	s.load(acme, site("moving.test"))
	s.issued(before, "moving.test")

	after, acme := s.newCA(acmetest.Options{})
	s.load(acme, site("moving.test"))
	s.awaitError("moving.test", "connection refused")
	s.served(trusting(before, "moving.test"))
	after.Start()
	s.issued(after, "moving.test")
}

func TestExternalAccountBinding(t *testing.T) {
	t.Parallel()
	const key = "zWNDZM6eQGHWpSRTPal5eIUYFTu7EajVIoguysqZ9wG44nMEtx3MUAsUDkMTQ12W_w"
	s := newServer(t)
	ca, acme := s.newCA(acmetest.Options{Accounts: map[string]string{"kid-1": key}})
	ca.Start()
	s.load(acme, site("bound.test"))
	s.awaitError("bound.test", "externalAccountRequired")

	acme.EABKeyID, acme.EABKey = "kid-1", key+"==\n"
	s.load(acme, site("bound.test"))
	s.issued(ca, "bound.test")
}

func TestProcessesThatShareStorageAnswerForEachOther(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	ca, acme := s.newCA(acmetest.Options{})
	s.load(acme, site("shared.test"))
	// What another process leaves in storage while its challenge is pending.
	folder := strings.NewReplacer("https://", "", ":", "-", "/", "-").Replace(ca.Directory)
	file := filepath.Join(s.dir, "acme", folder, "challenge_tokens", "shared.test.json")
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(`{"type": "http-01", "token": "abc", "keyAuthorization": "abc.xyz",
		"identifier": {"type": "dns", "value": "shared.test"}}`), 0o600))
	if answer, _ := s.Challenge("Shared.Test", "/.well-known/acme-challenge/abc"); answer != "abc.xyz" {
		t.Errorf("the answer is %q", answer)
	}
	if answer, ok := s.Challenge("shared.test", "/.well-known/acme-challenge/other"); ok {
		t.Errorf("another token got %q", answer)
	}
}
