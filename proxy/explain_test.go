package proxy

import (
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestExplain(t *testing.T) {
	t.Parallel()
	settings := Settings{Sites: []Site{{Names: []string{"shop.test", "*.shop.test", "xn--bcher-kva.test"}, Secure: true, Routes: []Route{
		{Path: "/", Files: &Files{Root: folderOf(t, "a.css", ""), Else: "@app"}},
		{Path: "@app", Match: Named, Pool: "web"},
		{Path: "/api/", Pool: "beta", When: []Condition{{Value: "{header.X-Beta}", Equals: "1"}}},
		{Path: "/api/", Pool: "api", StripPrefix: true, Policy: Policy{
			RateLimits:     []RateLimit{{Requests: 5, Per: time.Second}},
			RequestHeaders: []HeaderEdit{{Name: "X-Key", Value: "hunter2"}},
		}},
		{Path: "/admin/", Pool: "web", Policy: Policy{Access: []AccessRule{{Allow: true, Range: office}, {}}}},
	}}}}
	outsider := netip.MustParseAddr("203.0.113.1")
	for _, c := range []struct {
		Question
		pool  string
		lines []string
	}{
		{Question{URL: "https://EU.shop.test/api/a%2Fb?c#d"}, "api", []string{
			`"*.shop.test" matches eu.shop.test`, `route "/api/", because of {header.X-Beta}`, "5 requests in 1s", "gets GET /a%2Fb?c", "sets X-Key",
		}},
		{Question{URL: "https://shop.test/api/", Method: "post", Header: []string{"x-beta: 1"}}, "beta", []string{"conditions hold", "gets POST /api/"}},
		{Question{URL: "https://bücher.test/a.css"}, "", []string{`a.css" is there`, "200 OK"}},
		{Question{URL: "https://shop.test?x"}, "web", []string{`route    "@app"`, "gets GET /?x"}},
		{Question{URL: "https://shop.test/x/..;/ADMIN/", Client: outsider}, "", []string{`read the path as "/admin/"`, "403, as 203.0.113.1 is denied"}},
		{Question{URL: "https://shop.test/%zz"}, "", []string{"400 Bad Request: the path has a malformed"}},
		{Question{URL: "http://shop.test/a"}, "", []string{"to https://shop.test/a"}},
		{Question{URL: "https://other.test:8443"}, "", []string{"none serves other.test over HTTPS on port 8443"}},
	} {
		e, err := Explain(settings, c.Question)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range c.lines {
			if text := e.String(); e.Pool != c.pool || !strings.Contains(text, line) || strings.Contains(text, "hunter2") {
				t.Errorf("%s: want the pool %q and %q, got %q and\n%s", c.URL, c.pool, line, e.Pool, text)
			}
		}
	}
	for _, q := range []Question{{URL: "/api"}, {URL: "ftp://a/"}, {URL: "http:///a"}, {URL: "http://a/", Header: []string{"no colon"}}} {
		if _, err := Explain(settings, q); err == nil {
			t.Errorf("%+v was accepted", q)
		}
	}
}
