package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/hlb/hlb/internal/certs/certtest"
)

// hops names the protocols on the two sides of hlb.
type hops struct{ client, node string }

// allHops has every protocol at least once on each side.
var allHops = []hops{
	{"HTTP/1.1", "HTTP/1.1"}, {"HTTP/1.1", "h2c"},
	{"h2", "HTTP/1.1"}, {"h2", "h2c"}, {"h2c", "h2"},
	{"h3", "HTTP/1.1"}, {"h3", "h2"},
}

// versionRig is a rig with a client and nodes that speak given protocols.
type versionRig struct {
	*rig
	hops
	client *http.Client
	url    string
	// stopQUIC cancels ServeQUIC, and waits for it.
	stopQUIC func()
}

// start runs a node for each handler. A nil one refuses connections.
func (h hops) start(t *testing.T, handlers []http.HandlerFunc, changes ...func(*setup)) *versionRig {
	ca := certtest.NewCA(t.TempDir())
	var addresses []string
	for _, handler := range handlers {
		addresses = append(addresses, h.startNode(t, ca, handler))
	}
	v := &versionRig{hops: h}
	v.rig = newRig(t, addresses, append([]func(*setup){func(s *setup) {
		s.clients.H2C, s.upstream.HTTP2 = true, h.node != "HTTP/1.1"
		if h.node == "h2" {
			s.upstream.TLS = ca.Client("localhost")
		}
	}}, changes...)...)

	transport := &http.Transport{TLSClientConfig: v.ca.Client("localhost"), Protocols: new(http.Protocols), DisableCompression: true}
	v.client, v.url = &http.Client{Transport: transport, Timeout: patienceOfTests}, "https://"+v.tlsAddr
	t.Cleanup(v.client.CloseIdleConnections)
	switch h.client {
	case "HTTP/1.1":
		transport.Protocols.SetHTTP1(true)
	case "h2":
		transport.Protocols.SetHTTP2(true)
	case "h2c":
		transport.Protocols.SetUnencryptedHTTP2(true)
		v.url = "http://" + v.addr
	case "h3":
		v.startQUIC()
	}
	return v
}

func (h hops) startNode(t *testing.T, ca *certtest.CA, handler http.HandlerFunc) string {
	if handler == nil {
		// Not t.TempDir, whose name can be too long for a socket.
		dir, err := os.MkdirTemp("", "hlb")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { os.Remove(dir) })
		return "unix:" + dir + "/none"
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(h.node == "HTTP/1.1")
	server.Config.Protocols.SetUnencryptedHTTP2(h.node == "h2c")
	server.Config.Protocols.SetHTTP2(h.node == "h2")
	if server.EnableHTTP2 = h.node == "h2"; server.EnableHTTP2 {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue().Certificate}}
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

func (v *versionRig) startQUIC() {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		v.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := v.server.ServeQUIC(ctx, socket); err != nil {
			v.t.Error(err)
		}
	}()
	v.stopQUIC = func() {
		cancel()
		receive(v.t, "ServeQUIC to return", served)
	}
	transport := &http3.Transport{TLSClientConfig: v.ca.Client("localhost"), DisableCompression: true}
	v.client.Transport, v.url = transport, "https://"+socket.LocalAddr().String()
	v.t.Cleanup(func() {
		transport.Close()
		socket.Close()
		receive(v.t, "ServeQUIC to return", served)
		cancel()
	})
}

// request makes one with further header names and values.
func (v *versionRig) request(method, target string, body io.Reader, header ...string) *http.Request {
	request, err := http.NewRequest(method, v.url+target, body)
	if err != nil {
		v.t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	return request
}

// do reads the whole answer. If none came, its status is zero.
func (v *versionRig) do(request *http.Request) got {
	response, err := v.client.Do(request)
	if err != nil {
		return got{Response: new(http.Response), err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return got{response, string(body), err}
}

// open returns an answer whose body is still to be read.
func (v *versionRig) open(request *http.Request) io.ReadCloser {
	v.t.Helper()
	response, err := v.client.Do(request)
	if err != nil || response.StatusCode != http.StatusOK {
		v.t.Fatalf("got %v, %v", response, err)
	}
	v.t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

// begin makes a request in the background.
func (v *versionRig) begin(request *http.Request) <-chan got {
	result := make(chan got, 1)
	go func() { result <- v.do(request) }()
	return result
}

// check compares an answer's status, and its body if one is given.
func (v *versionRig) check(g got, status int, body ...string) got {
	v.t.Helper()
	if g.err != nil || g.StatusCode != status || len(body) > 0 && g.body != body[0] {
		v.t.Fatalf("got %d %.200q (%v), want %d %.200q", g.StatusCode, g.body, g.err, status, body)
	}
	return g
}

func (v *versionRig) expect(request *http.Request, status int, body ...string) got {
	v.t.Helper()
	return v.check(v.do(request), status, body...)
}

func (v *versionRig) expectNext(body io.Reader, want string) {
	v.t.Helper()
	text := make([]byte, len(want))
	if n, err := io.ReadFull(body, text); string(text[:n]) != want {
		v.t.Fatalf("read %q (%v), want %q", text[:n], err, want)
	}
}

func (v *versionRig) expectReason(want string) {
	v.t.Helper()
	if line := v.logged(); line["reason"] != want {
		v.t.Errorf("logged %v, want the reason %q", line, want)
	}
}
