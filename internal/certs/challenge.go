package certs

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
)

// responder answers challenges for this process, and for any other that shares
// its storage.
type responder struct {
	config *certmagic.Config
	issuer *certmagic.ACMEIssuer
}

// Challenge returns the body that answers an HTTP-01 challenge, if one is
// pending for this host, given without a port, at this path.
func (m *Manager) Challenge(host, path string) (answer string, ok bool) {
	a := m.authority.Load()
	host = strings.ToLower(host)
	if a == nil || a.order(host) == nil {
		return "", false
	}
	var body answerWriter
	request := &http.Request{Method: http.MethodGet, Host: host, URL: &url.URL{Path: path}}
	ok = a.responder.issuer.HandleHTTPChallenge(&body, request)
	return body.String(), ok
}

// answerWriter is an http.ResponseWriter that keeps only the body.
type answerWriter struct {
	strings.Builder
}

func (*answerWriter) Header() http.Header { return http.Header{} }
func (*answerWriter) WriteHeader(int)     {}

// handshake returns the certificate for a hello that reached the site with
// these names: the answer to a TLS-ALPN-01 challenge, if that is what it asks.
func (a *authority) handshake(names []string, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	if !slices.Contains(names, name) {
		name = names[0]
	} else if slices.Equal(hello.SupportedProtos, []string{acmez.ACMETLS1Protocol}) {
		return a.responder.config.GetCertificate(hello)
	}
	if cert := a.certificate(name); cert != nil {
		return cert, nil
	}
	return nil, errNoCertificate
}
