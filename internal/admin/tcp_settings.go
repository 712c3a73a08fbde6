package admin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// minTokenLength keeps a chosen token beyond guessing over a network.
const minTokenLength = 24

// TCPSettings describes the admin API's TCP listener.
type TCPSettings struct {
	// Listen is host:port. Empty means no TCP listener.
	Listen string
	// CertFile and KeyFile turn TLS on, which any address beyond loopback needs.
	CertFile, KeyFile string
	// Tokens replace the generated ones, where they are not empty.
	Tokens Tokens
}

// Tokens are the secrets that open the TCP listener.
type Tokens struct {
	// Admin allows everything, Read only looking, and Beat only heartbeats.
	Admin, Read, Beat string
}

// Validate reports what is wrong or unsafe in s. It reads no file.
func (s *TCPSettings) Validate() error {
	if s.Listen == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(s.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return fmt.Errorf("listen = %q is not an address and a port, such as \"127.0.0.1:9900\"", s.Listen)
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("the admin listener's tls block needs both cert and key")
	case s.CertFile == "" && !isLoopback(host):
		return fmt.Errorf("other machines can reach %s, and would see the token in the clear; "+
			"listen on 127.0.0.1:%s and use an SSH tunnel, or add a tls block with cert and key", s.Listen, port)
	}
	return s.Tokens.validate()
}

func (t Tokens) validate() error {
	seen := map[string]bool{}
	for _, each := range []struct{ key, token string }{{"token", t.Admin}, {"read_token", t.Read}, {"beat_token", t.Beat}} {
		switch {
		case each.token == "":
		case len(each.token) < minTokenLength:
			return fmt.Errorf("%s must have %d characters or more; leave it out to have one generated", each.key, minTokenLength)
		case strings.ContainsFunc(each.token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return fmt.Errorf("%s must be ASCII, with no space or line break", each.key)
		case seen[each.token]:
			return fmt.Errorf("%s must differ from the other tokens", each.key)
		}
		seen[each.token] = true
	}
	return nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
