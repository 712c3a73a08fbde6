// Package certtest mints throwaway CAs and certificates for tests and
// benchmarks on loopback. Like httptest, it panics if it cannot do its work.
package certtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// CA is a root that nobody else trusts.
type CA struct {
	// File holds the root's certificate, and so does Pool.
	File string
	Pool *x509.CertPool

	dir  string
	root tls.Certificate
}

// Leaf is a certificate that is good for servers and for clients.
type Leaf struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewCA returns a CA that writes its files, and those of its leaves, under dir.
func NewCA(dir string) *CA {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Test CA " + rand.Text()[:8]},
		NotBefore:             time.Now().AddDate(-1, 0, 0),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	key := newKey()
	root := mint(dir, template, key, tls.Certificate{Leaf: template, PrivateKey: key})
	ca := &CA{File: root.CertFile, Pool: x509.NewCertPool(), dir: dir, root: root.Certificate}
	ca.Pool.AddCert(root.Leaf)
	return ca
}

// Issue returns a P-256 certificate, good for 90 days, for host names,
// wildcards and addresses. Without any, it is for localhost and its addresses.
func (ca *CA) Issue(names ...string) Leaf {
	return ca.IssueWith(newKey(), time.Now().AddDate(0, 0, 90), names...)
}

// IssueWith is Issue with a given key and end of validity.
func (ca *CA) IssueWith(key crypto.Signer, notAfter time.Time, names ...string) Leaf {
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1", "::1"}
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		NotBefore:   time.Now().AddDate(0, 0, -7),
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return mint(ca.dir, template, key, ca.root)
}

// Client returns a configuration that trusts only this CA.
func (ca *CA) Client(serverName string) *tls.Config {
	return &tls.Config{RootCAs: ca.Pool, ServerName: serverName}
}

func mint(dir string, template *x509.Certificate, key crypto.Signer, signer tls.Certificate) Leaf {
	der := must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	dir = must(os.MkdirTemp(dir, "cert"))
	return Leaf{
		Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))},
		CertFile:    writePEM(filepath.Join(dir, "cert.pem"), "CERTIFICATE", der),
		KeyFile:     writePEM(filepath.Join(dir, "key.pem"), "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

func writePEM(path, kind string, der []byte) string {
	return must(path, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

func newKey() crypto.Signer {
	return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("certtest: " + err.Error())
	}
	return value
}
