package certs

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/certs/certtest"
)

func pairOf(leaf certtest.Leaf) Pair { return Pair{leaf.CertFile, leaf.KeyFile} }

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func write(t *testing.T, content ...[]byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	must(t, os.WriteFile(path, slices.Concat(content...), 0o600))
	return path
}

func TestCertificateIsChosenByNameAndByKey(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	exact, wildcard := ca.Issue("a.test"), ca.Issue("*.b.test")
	older := ca.IssueWith(key, time.Now().Add(time.Hour), "a.test")
	s := newServer(t)
	s.load(ACME{}, site("*", pairOf(exact), pairOf(wildcard), pairOf(older)))

	for name, want := range map[string]certtest.Leaf{"a.test": exact, "A.Test": exact, "x.b.test": wildcard, "x.y.b.test": exact, "": exact} {
		if got := s.served(&tls.Config{ServerName: name, InsecureSkipVerify: true}); !got.Equal(want.Leaf) {
			t.Errorf("%q got the certificate for %v", name, got.DNSNames)
		}
	}
	for _, name := range []string{"a.test", "other.test"} {
		onlyRSA := &tls.Config{
			ServerName: name, InsecureSkipVerify: true,
			MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256},
		}
		if !s.served(onlyRSA).Equal(older.Leaf) {
			t.Errorf("a client that only knows RSA got another certificate for %s", name)
		}
	}
}

func TestReplacedFilesAreTakenUpUnlessBroken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ca := certtest.NewCA(dir)
	live := Pair{filepath.Join(dir, "fullchain.pem"), filepath.Join(dir, "privkey.pem")}
	point := func(link, target string) {
		must(t, os.Symlink(target, link+".new"))
		must(t, os.Rename(link+".new", link))
	}
	first, second, third := ca.Issue("a.test"), ca.Issue("a.test"), ca.Issue("a.test")
	point(live.Cert, first.CertFile)
	point(live.Key, first.KeyFile)
	s := newServer(t)
	s.load(ACME{}, site("a.test", live))
	awaitServed := func(want certtest.Leaf) {
		s.await("the replacement", func() bool {
			return s.served(ca.Client("a.test")).Equal(want.Leaf) && s.status("a.test").Error == ""
		})
	}

	expired := ca.IssueWith(first.PrivateKey.(crypto.Signer), time.Now().Add(-time.Hour), "a.test")
	for complaint, broken := range map[string]string{
		"is not the key": second.CertFile,
		"no such file":   filepath.Join(dir, "missing"),
		"no certificate": write(t),
		"cut short":      write(t, read(t, first.CertFile), read(t, ca.File)[:200]),
		"expired on":     expired.CertFile,
	} {
		point(live.Cert, broken)
		s.awaitError("a.test", complaint)
		if !s.served(ca.Client("a.test")).Equal(first.Leaf) {
			t.Errorf("%s: the old certificate is no longer served", complaint)
		}
	}
	point(live.Cert, first.CertFile)
	awaitServed(first)

	point(live.Cert, second.CertFile)
	point(live.Key, second.KeyFile)
	awaitServed(second)

	must(t, os.WriteFile(live.Cert, read(t, third.CertFile), 0o600))
	must(t, os.WriteFile(live.Key, read(t, third.KeyFile), 0o600))
	awaitServed(third)
}

func TestPlanChangesNothingUntilCommitted(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	s := newServer(t)
	s.load(ACME{}, site("a.test", pairOf(ca.Issue("a.test"))))
	_, err := s.Prepare(Settings{Sites: []Site{site("b.test", pairOf(ca.Issue("b.test")))}})
	must(t, err)
	if status := s.Status(); len(status) != 1 || status[0].Name != "a.test" {
		t.Errorf("the status is %+v", status)
	}
}

func TestFilesMayBeUntidy(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	leaf := ca.Issue()
	windows := func(path string) []byte {
		return append([]byte("\uFEFF"), bytes.ReplaceAll(read(t, path), []byte("\n"), []byte("\r\n"))...)
	}
	file := write(t, windows(leaf.KeyFile), []byte("Bag Attributes\r\n"), windows(leaf.CertFile), windows(ca.File))
	cert, err := Pair{file, file}.Load()
	must(t, err)
	if len(cert.Certificate) != 2 || !cert.Leaf.Equal(leaf.Leaf) {
		t.Errorf("read a chain of %d for %v", len(cert.Certificate), cert.Leaf.DNSNames)
	}
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t.TempDir())
	a, b := ca.Issue("a.test"), ca.Issue("*.b.test")
	one := func(s Site) Settings { return Settings{Sites: []Site{s}} }
	for want, settings := range map[string]Settings{
		"/missing.pem: no such file":   one(site("a.test", Pair{"/missing.pem", a.KeyFile})),
		b.KeyFile + " is not the key":  one(site("a.test", Pair{a.CertFile, b.KeyFile})),
		a.KeyFile + " holds no cert":   one(site("a.test", Pair{a.KeyFile, a.CertFile})),
		"not a regular file":           one(site("a.test", Pair{os.DevNull, a.KeyFile})),
		"too large":                    one(site("a.test", Pair{write(t, make([]byte, maxFileSize+1)), a.KeyFile})),
		"passphrase":                   one(site("a.test", Pair{a.CertFile, write(t, []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----"))})),
		b.KeyFile + " holds no cert":   one(Site{Pairs: []Pair{pairOf(a)}, ClientCA: b.KeyFile}),
		"is a wildcard":                one(site("*.example.com")),
		"not a DNS name":               one(site("192.0.2.1")),
		`"localhost" is not a public`:  one(site("localhost")),
		`"db.internal" is not a publi`: one(site("db.internal")),
		"not an https:// URL":          {ACME: ACME{Directory: "http://ca.example.com/directory"}},
		"both the key and its id":      {ACME: ACME{EABKeyID: "kid"}},
		"not in base64url":             {ACME: ACME{EABKeyID: "kid", EABKey: "?"}},
	} {
		if _, err := Check(settings, time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}

	settings := one(Site{ID: "a", Names: []string{"a.test", "x.b.test", "*.b.test", "*"}, Pairs: []Pair{pairOf(a), pairOf(b)}})
	if warnings, err := Check(settings, time.Now()); err != nil || warnings != nil {
		t.Errorf("good settings got %v and %v", warnings, err)
	}
	warnings, err := Check(one(site("b.test", pairOf(b))), time.Now().AddDate(1, 0, 0))
	if err != nil || len(warnings) != 2 || !strings.Contains(warnings[0], "expired") || !strings.Contains(warnings[1], "covers b.test") {
		t.Errorf("an expired certificate for another name got %v and %v", warnings, err)
	}
}
