package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/hlb/hlb/internal/certs"
)

// readablePath reads the path of a file that must be there now.
func readablePath(v value) (string, error) {
	path, err := filePath(v)
	if err != nil || v.isolated {
		return path, err
	}
	f, err := openRegular(path)
	if err != nil {
		return "", unreadable(v.describePath(path), err)
	}
	return path, f.Close()
}

func roots(v value) (*x509.CertPool, error) {
	path, err := readablePath(v)
	if err != nil || v.isolated {
		return nil, err
	}
	pool, err := certs.LoadRoots(path)
	if err != nil {
		return nil, v.foreign(err)
	}
	return pool, nil
}

func rootsPath(v value) (string, error) {
	if _, err := roots(v); err != nil {
		return "", err
	}
	return filePath(v)
}

func decodePair(b *block) certs.Pair {
	pair, _ := loadPair(b)
	return pair
}

// loadPair returns a nil certificate if it has reported why there is none.
func loadPair(b *block) (pair certs.Pair, certificate *tls.Certificate) {
	need(b, "cert", &pair.Cert, readablePath, `"/etc/hlb/cert.pem"`)
	need(b, "key", &pair.Key, readablePath, `"/etc/hlb/key.pem"`)
	if pair.Cert == "" || pair.Key == "" || b.isolated {
		return pair, nil
	}
	if certificate = b.certificates[pair]; certificate != nil {
		return pair, certificate
	}
	certificate, err := pair.Load()
	if err != nil {
		b.report(b.where("cert"), b.foreign(err))
	}
	b.certificates[pair] = certificate
	return pair, certificate
}

// decodeClientTLS reads how hlb connects to a server.
func decodeClientTLS(b *block) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	set(b, "ca_file", &config.RootCAs, roots)
	set(b, "server_name", &config.ServerName, hostName)
	verify := true
	if set(b, "verify", &verify, boolean); !verify {
		config.InsecureSkipVerify = true
		b.refuse("has no effect with verify = false", "remove one of the two", "ca_file")
	}
	if b.hasPair() {
		if _, certificate := loadPair(b); certificate != nil {
			config.Certificates = []tls.Certificate{*certificate}
		}
	}
	return config
}

// hasPair reports whether a block in which cert and key are optional has either.
func (b *block) hasPair() bool {
	b.keys = append(b.keys, "cert", "key")
	return b.has("cert") || b.has("key")
}

// decodeServerTLS reads how a site meets its clients.
func decodeServerTLS(b *block) *certs.Site {
	site := &certs.Site{}
	if b.hasPair() {
		site.Pairs = append(site.Pairs, decodePair(b))
	}
	b.each("certificate", unlabelled, func(b *block) { site.Pairs = append(site.Pairs, decodePair(b)) })
	set(b, "client_ca", &site.ClientCA, rootsPath)
	set(b, "client_auth", &site.ClientOptional, choice(map[string]bool{"required": false, "optional": true}))
	if !b.has("client_ca") {
		b.refuse("needs the CA of the clients' certificates", "set client_ca too", "client_auth")
	}
	set(b, "min_version", &site.MinVersion, choice(map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}))
	return site
}

// decodeHSTS returns the value of Strict-Transport-Security.
func decodeHSTS(b *block) string {
	maxAge := 365 * day
	var subdomains, preload bool
	set(b, "max_age", &maxAge, duration)
	set(b, "subdomains", &subdomains, boolean)
	set(b, "preload", &preload, boolean)
	field := fmt.Sprintf("max-age=%d", maxAge/time.Second)
	if subdomains {
		field += "; includeSubDomains"
	}
	if preload {
		field += "; preload"
	}
	return field
}
