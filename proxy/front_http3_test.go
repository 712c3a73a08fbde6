package proxy

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

func TestHTTP3IsAdvertisedOnlyOverTLSAndWhenOn(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"HTTP/1.1", "h2", "h2c"} {
		for _, on := range []bool{true, false} {
			v := hops{client, "HTTP/1.1"}.start(t, only(says(200, "")), func(s *setup) { s.clients.HTTP3 = on })
			want := ""
			if on && client != "h2c" {
				want = `h3="` + strings.TrimPrefix(v.tlsAddr, "127.0.0.1") + `"; ma=86400`
			}
			if got := v.expect(v.request("GET", "/", nil), 200).Header.Get("Alt-Svc"); got != want {
				t.Errorf("%s with http3 = %v: got %q, want %q", client, on, got, want)
			}
		}
	}
}

func TestHTTP3ResumesSessionsWithout0RTT(t *testing.T) {
	t.Parallel()
	v := hops{"h3", "HTTP/1.1"}.start(t, only(says(200, "")))
	config := v.ca.Client("localhost")
	config.NextProtos, config.ClientSessionCache = []string{"h3"}, tls.NewLRUClientSessionCache(1)
	eventually(t, "a session is resumed", func() bool {
		conn, err := quic.DialAddrEarly(t.Context(), strings.TrimPrefix(v.url, "https://"), config, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.CloseWithError(0, "") }()
		v.client.Transport = new(http3.Transport).NewClientConn(conn)
		v.expect(v.request("GET", "/", nil), 200)
		if conn.ConnectionState().Used0RTT {
			t.Fatal("0-RTT was accepted")
		}
		return conn.ConnectionState().TLS.DidResume
	})
}

func TestHTTP3RefusesWhatHTTP1Would(t *testing.T) {
	t.Parallel()
	v := hops{"h3", "HTTP/1.1"}.start(t, only(says(200, "")))
	fragment := v.request("GET", "/", nil)
	fragment.URL.RawQuery = "a#b"
	v.expect(fragment, 400)
	host := v.request("GET", "/", nil)
	host.Host = "a.test,b.test"
	v.expect(host, 400)
	v.expect(v.request(http.MethodConnect, "", nil), 501)
}

func TestEndingServeQUICFinishesItsRequests(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	v := hops{"h3", "HTTP/1.1"}.start(t, only(answersAfter(arrived, release)))
	slow := v.begin(v.request("POST", "/", nil))
	receive(t, "the request", arrived)
	go close(release)
	v.stopQUIC()
	v.check(receive(t, "the slow request", slow), 200, "released")
}
