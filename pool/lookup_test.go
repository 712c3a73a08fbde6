package pool

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/discovery"
	"github.com/hlb/hlb/internal/discovery/dnstest"
)

func TestNodesFollowDNS(t *testing.T) {
	var addresses, records [2]string
	for i := range addresses {
		app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		defer app.Close()
		addresses[i] = app.Listener.Addr().String()
		records[i] = fmt.Sprintf("_api._tcp.test. SRV 1 65535 %d app.test.", app.Listener.Addr().(*net.TCPAddr).Port)
	}
	const host = "app.test. A 127.0.0.1"
	server := dnstest.Start(t, host, records[0])
	s := Defaults("api")
	s.Readiness = checker.Probe{Kind: checker.HTTP, Interval: 20 * ms, Timeout: time.Minute, Fails: 3, Passes: 2}
	s.DNS = []discovery.Query{{Name: "_api._tcp.test.", SRV: true, Server: server.Address, Refresh: 10 * ms}}
	start := func(o Options) *Set {
		set := NewSet(o)
		t.Cleanup(set.Close)
		if err := set.Apply([]Settings{s}); err != nil {
			t.Fatal(err)
		}
		return set
	}
	set := start(Options{})
	p := set.Pool("api")
	await := func(what string, reached func(Status) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !reached(p.Status()); time.Sleep(ms) {
			if time.Now().After(deadline) {
				t.Fatalf("never saw %s: %+v", what, p.Status())
			}
		}
	}

	await("the first node", func(s Status) bool { return s.Serving == 1 })
	if n := p.Status().Nodes[0]; n.Weight != MaxWeight || n.Origin != FromDNS || p.Node(addresses[0]).ServerName() != "app.test" {
		t.Errorf("%+v", n)
	}

	server.Break("SRV")
	await("the failure", func(s Status) bool { return s.LookupError != "" })
	if p.Status().Serving != 1 || start(Options{Verdicts: set.Verdicts()}).Pool("api").Status().Serving != 1 {
		t.Error("a failed lookup lost the node, here or across an upgrade")
	}

	server.Set(host, records[1])
	await("the new node alone", func(s Status) bool {
		if s.Serving == 0 {
			t.Fatal("the pool was empty in between")
		}
		return len(s.Nodes) == 1 && s.Nodes[0].Address == addresses[1] && s.LookupError == ""
	})

	if _, err := p.Drain(addresses[1], DrainOptions{Force: true}); err != nil {
		t.Fatal(err)
	}
	server.Set(host, records[0])
	await("the drained node go", func(Status) bool { return p.Node(addresses[1]) == nil })
	server.Set(host, records[0], records[1])
	await("it return drained", func(s Status) bool {
		return slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Name == addresses[1] && n.State == Drained })
	})
}

// resolve feeds the pool a DNS answer, and lets new nodes pass their probes.
func (r *rig) resolve(host string, instance int) {
	query := discovery.Query{Name: "_api._tcp.test.", SRV: true}
	l := &lookup{query: query}
	r.mu.Lock()
	r.Pool.settings.DNS, r.lookups = []discovery.Query{query}, map[string]*lookup{query.String(): l}
	r.recordLookup(l, []discovery.Record{{Address: netip.MustParseAddrPort(address(instance)), Host: host}}, nil, time.Now())
	r.mu.Unlock()
	r.pass(time.Second)
}

func TestDrainOfANodeThatDNSHasDroppedHoldsWhenItReturns(t *testing.T) {
	simulate(t, testSettings(0), func(r *rig) {
		r.resolve("app.test.", 1)
		request := r.start(Want{})
		r.resolve("app.test.", 2)
		r.drain(address(1), DrainOptions{})
		request.Release()
		r.resolve("app.test.", 1)
		r.expect(address(1), Drained, false)
	})
}

func TestAddressFoundByANewNameIsVerifiedAgainstThatName(t *testing.T) {
	simulate(t, testSettings(0), func(r *rig) {
		r.resolve("blue.test.", 1)
		r.resolve("green.test.", 1)
		n := r.Node(address(1))
		if n.ServerName() != "green.test" || !n.Serving() || r.happened(PoolEmptied) > 0 {
			r.t.Errorf("its name is %s: %+v", n.ServerName(), r.Status().Nodes)
		}
		r.must(r.Add(NodeSettings{Name: address(1), Address: address(1), Weight: 5}))
		if r.Node(address(1)) != n {
			r.t.Error("a change of weight made it a new node")
		}
	})
}
