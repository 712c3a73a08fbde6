package checker

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/sock"
)

// MaxAnswer is the most that is read of an answer's head, and of its body.
const MaxAnswer = 64 << 10

// Target is where a probe goes.
type Target struct {
	// Network is "tcp" or "unix".
	Network, Address string
	// ServerName is the name that the address was looked up by, if any.
	ServerName string
}

// Prober runs one probe against one target. Each check opens a connection of
// its own: one kept alive would go on passing after the listener had closed.
type Prober struct {
	probe  *Probe
	target Target
}

// NewProber returns a prober. It holds nothing that needs closing.
func NewProber(p Probe, t Target) *Prober {
	if host, _, err := net.SplitHostPort(t.Address); err == nil && t.Network != "unix" {
		t.ServerName = cmp.Or(t.ServerName, host)
		if p.Port != 0 {
			t.Address = net.JoinHostPort(host, strconv.Itoa(int(p.Port)))
		}
	}
	return &Prober{probe: &p, target: t}
}

// Check runs the probe once, within its timeout. It follows no redirects.
func (p *Prober) Check(ctx context.Context) Result {
	r := Result{Time: time.Now()}
	limited, cancel := context.WithTimeout(ctx, p.probe.Timeout)
	defer cancel()

	var err error
	switch p.probe.Kind {
	case TCP:
		err = p.checkTCP(limited)
	case HTTP:
		err = p.checkHTTP(limited, &r)
	case GRPC:
		err = p.checkGRPC(limited, &r)
	}
	r.Latency = time.Since(r.Time)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		r.Outcome, r.Cause = Skipped, "cancelled"
	case limited.Err() != nil || isTimeout(err):
		r.Outcome, r.Cause = TimedOut, fmt.Sprintf("no answer within %s", p.probe.Timeout)
	default:
		r.Outcome, r.Cause, r.Hint = classify(err)
	}
	r.Cause = plain(r.Cause)
	return r
}

func (p *Prober) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	return dialer.DialContext(ctx, p.target.Network, p.target.Address)
}

func (p *Prober) checkTCP(ctx context.Context) error {
	conn, err := sock.Dial(ctx, p.target.Network, p.target.Address, p.probe.Timeout)
	if err == nil {
		conn.Close()
	}
	return err
}

// answer is as much of a response as a probe reads.
type answer struct {
	header, trailer http.Header
	body            []byte
}

// fetch sends one request, and notes the status and the certificate in r.
func (p *Prober) fetch(ctx context.Context, method, path string, header http.Header, body io.Reader, r *Result) (answer, error) {
	scheme := "http"
	if p.probe.TLS != nil {
		scheme = "https"
	}
	req, err := http.NewRequestWithContext(ctx, method, scheme+"://node"+path, body)
	if err != nil {
		return answer{}, err
	}
	req.Header = header
	req.Header.Set("User-Agent", "hlb-probe")
	for name, value := range p.probe.Headers {
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(p.probe.Host, req.Header.Get("Host"), p.authority())

	conn, err := p.transport().NewClientConn(ctx, scheme, "node:0")
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	resp, err := conn.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	r.Status = resp.StatusCode
	if resp.TLS != nil && len(resp.TLS.PeerCertificates) > 0 {
		r.CertExpiry = resp.TLS.PeerCertificates[0].NotAfter
	}
	content, err := io.ReadAll(io.LimitReader(resp.Body, MaxAnswer))
	return answer{header: resp.Header, trailer: resp.Trailer, body: content}, err
}

// authority is the Host that a client of the target would send.
func (p *Prober) authority() string {
	_, port, err := net.SplitHostPort(p.target.Address)
	if err != nil || p.target.Network == "unix" {
		return "localhost"
	}
	usual := ":80"
	if p.probe.TLS != nil {
		usual = ":443"
	}
	return strings.TrimSuffix(net.JoinHostPort(strings.TrimSuffix(p.target.ServerName, "."), port), usual)
}

func (p *Prober) transport() *http.Transport {
	t := &http.Transport{
		DialContext:            p.dial,
		DisableCompression:     true,
		MaxResponseHeaderBytes: MaxAnswer,
		Protocols:              new(http.Protocols),
	}
	http2 := p.probe.HTTP2 || p.probe.Kind == GRPC
	t.Protocols.SetHTTP1(!http2)
	t.Protocols.SetHTTP2(http2)
	t.Protocols.SetUnencryptedHTTP2(http2)
	if p.probe.TLS != nil {
		t.TLSClientConfig = p.tlsConfig()
	}
	return t
}

func (p *Prober) tlsConfig() *tls.Config {
	c := p.probe.TLS.Clone()
	c.ServerName = cmp.Or(c.ServerName, p.target.ServerName, "localhost")
	c.NextProtos = nil // the transport offers what it speaks
	return c
}
