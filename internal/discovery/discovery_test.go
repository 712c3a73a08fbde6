package discovery

import (
	"fmt"
	"testing"

	"github.com/hlb/hlb/internal/discovery/dnstest"
)

func TestLookup(t *testing.T) {
	server := dnstest.Start(t,
		"api.test. A 127.0.0.2", "api.test. A 127.0.0.1", "api.test. AAAA ::1", "spare.test. A 127.0.0.3",
		"_api._tcp.test. SRV 20 1 82 spare.test.", "_api._tcp.test. SRV 10 5 81 api.test.",
		"_api._tcp.test. SRV 30 1 81 api.test.", "_api._tcp.test. SRV 10 1 83 stale.test.",
		"_none._tcp.test. SRV 0 0 0 .",
	)
	expect := func(q Query, want string) {
		t.Helper()
		q.Server = server.Address
		records, err := q.Lookup(t.Context())
		got := fmt.Sprint(records)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", q, got, want)
		}
	}
	expect(Query{Name: "api.test.", Port: 80}, "[{127.0.0.1:80 api.test. 0 false} {127.0.0.2:80 api.test. 0 false} {[::1]:80 api.test. 0 false}]")
	expect(Query{Name: "API.test.", Port: 80, Family: "ip6"}, "[{[::1]:80 API.test. 0 false}]")
	srv := Query{Name: "_api._tcp.test.", SRV: true, Family: "ip4"}
	expect(srv, "[{127.0.0.1:81 api.test. 5 false} {127.0.0.2:81 api.test. 5 false} {127.0.0.3:82 spare.test. 1 true}]")
	expect(Query{Name: "_none._tcp.test.", SRV: true}, "looking up _none._tcp.test.: no addresses")
	expect(Query{Name: "other.test.", Port: 80}, "looking up other.test.: no such host")

	// Half an answer would look as if nodes had gone.
	server.Break("A")
	expect(Query{Name: "api.test.", Port: 80}, "looking up api.test.: server misbehaving")
}
