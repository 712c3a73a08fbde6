package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
)

// maxFileSize is several times a bundle of every public root.
const maxFileSize = 4 << 20

// Load reads the pair, and says what is wrong with it if it cannot be served.
func (p Pair) Load() (*tls.Certificate, error) {
	chain, err := readPEM(p.Cert)
	if err != nil {
		return nil, err
	}
	// X509KeyPair looks only at the leaf, and would accept a chain cut short.
	if _, err := parseCertificates(p.Cert, chain); err != nil {
		return nil, err
	}
	key, err := readPEM(p.Key)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("4,ENCRYPTED")) {
		return nil, fmt.Errorf("%s is protected by a passphrase; remove it with openssl pkey", p.Key)
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s is not the key of the first certificate in %s: %w", p.Key, p.Cert, err)
	}
	return &cert, nil
}

// LoadRoots reads a PEM file of CA certificates.
func LoadRoots(path string) (*x509.CertPool, error) {
	roots, err := readCertificates(path)
	if err != nil {
		return nil, err
	}
	return poolOf(roots), nil
}

func poolOf(roots []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, root := range roots {
		pool.AddCert(root)
	}
	return pool
}

func readCertificates(path string) ([]*x509.Certificate, error) {
	text, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	return parseCertificates(path, text)
}

func parseCertificates(path string, text []byte) ([]*x509.Certificate, error) {
	var found []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: certificate %d: %w", path, len(found)+1, err)
		}
		found = append(found, cert)
	}
	// pem.Decode passes over a damaged block in silence.
	if bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")) > len(found) {
		return nil, fmt.Errorf("%s has a certificate that is damaged or cut short", path)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return found, nil
}

func readPEM(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s is larger than %d MiB, too large for a PEM file", path, maxFileSize>>20)
	}
	text, err := os.ReadFile(path)
	// Not only at the start: a chain is often several files joined.
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}
