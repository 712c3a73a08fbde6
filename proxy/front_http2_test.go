package proxy

import (
	"testing"

	"golang.org/x/net/http2"
)

func TestMalformedHTTP2RequestIsLoggedAndReachesNoNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{rawNode(t, func(*wire) { t.Error("the node got a request") })}, func(s *setup) { s.clients.H2C = true })
	client := r.dial().say(http2.ClientPreface)
	f := frames{http2.NewFramer(client, client.in)}
	_ = f.WriteSettings()
	f.head(1, ":method", "GET", ":scheme", "http", ":authority", "a.test", ":path", "/", "a", "b\r\n\r\nGET /admin HTTP/1.1")
	if line := r.logged(); line["status"] != 400.0 || line["reason"] != "bad_request" {
		t.Errorf("logged %v", line)
	}
}

func TestCleartextHTTP2IsOffByDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, ""))})
	if g := r.dial().say(http2.ClientPreface).answer(); g.StatusCode < 400 {
		t.Errorf("got %d", g.StatusCode)
	}
}
