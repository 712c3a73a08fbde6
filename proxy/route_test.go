package proxy

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

// reflectRequest answers with the request line and the Host that it got, and
// with the request's fields under "Got-".
func reflectRequest(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		w.Header()["Got-"+name] = values
	}
	w.Header().Set("Got-Host", r.Host)
	fmt.Fprint(w, r.Method, " ", r.RequestURI)
}

// siteRig serves one site for every host, on both listeners.
func siteRig(t testing.TB, handler http.HandlerFunc, s Site) *rig {
	s.Names, s.Secure, s.Cleartext = append(s.Names, "*"), true, true
	return newRig(t, []string{node(t, handler)}, func(setup *setup) { setup.sites = []Site{s} })
}

func routesRig(t testing.TB, routes ...Route) *rig {
	return siteRig(t, reflectRequest, Site{Routes: routes})
}

// ask sends a request with no body on a connection of its own. request is a
// target, or a method and a target.
func (r *rig) ask(request string, lines ...string) got {
	r.t.Helper()
	method, target, found := strings.Cut(request, " ")
	if !found {
		method, target = http.MethodGet, request
	}
	client := r.dial()
	defer client.Close()
	return client.say(method + strings.TrimPrefix(get(target, lines...), "GET")).answer(method)
}

// expectAll checks requests against "STATUS", "STATUS BODY" or "STATUS LOCATION".
func (r *rig) expectAll(cases map[string]string, lines ...string) {
	r.t.Helper()
	for request, want := range cases {
		g := r.ask(request, lines...)
		if summary := fmt.Sprint(g.StatusCode, " ", g.Header.Get("Location"), g.body); summary != want && summary[:3] != want {
			r.t.Errorf("%s: got %.200q, want %.200q", request, summary, want)
		}
	}
}

// expectFields takes pairs of a name and all its values, joined with "|".
func (g got) expectFields(t testing.TB, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if values := strings.Join(g.Header.Values(pairs[i]), "|"); values != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], values, pairs[i+1])
		}
	}
}

func saying(text string) *Respond { return &Respond{Body: text} }

func TestRoutePrecedence(t *testing.T) {
	t.Parallel()
	r := routesRig(t,
		Route{Path: "/a", Respond: saying("short")},
		Route{Path: "/a/b", Respond: saying("long")},
		Route{Path: "/a/b", Methods: []string{"POST"}, Respond: saying("post")},
		Route{Path: "/a/b", When: []Condition{{Value: "{query.v}", Equals: "2"}, {Value: "{header.X-Old}", Pattern: ".", Not: true}}, Respond: saying("v2")},
		Route{Path: `\.js$`, Match: Regex, Respond: saying("script")},
		Route{Path: `^/a/(\w+)\.\w+$`, Match: Regex, Respond: saying("file {1}")},
		Route{Path: "/a/x.js", Match: Exact, Respond: saying("exact")},
		Route{Path: "/a/final/", Match: FinalPrefix, Respond: saying("final")},
		Route{Path: "/read", Methods: []string{"GET"}, Respond: saying("read")},
	)
	r.expectAll(map[string]string{
		"/about": "200 short", "/a/b/c": "200 long", "POST /a/b": "200 post", "/a/b?v=%32": "200 v2", "/a/y.js": "200 script",
		"/a/y.css?z.js": "200 file y", "/a/x.js": "200 exact", "/a/final/y.js": "200 final", "//a/./%62": "200 long",
		"HEAD /read": "200", "PUT /read": "404", "/": "404", "/a/%zz": "400", "/a/../../b": "400", "/a/%00": "400",
	})
	r.expectAll(map[string]string{"/a/b?v=2": "200 long"}, "X-Old: 1")
}

func portOf(address string) uint16 { return netip.MustParseAddrPort(address).Port() }

func TestSitesByNameSchemeAndPort(t *testing.T) {
	t.Parallel()
	r := routesRig(t)
	other := r.listen(false)
	site := func(text string, s Site) Site {
		s.Label, s.Routes = text, []Route{{Path: "/", Respond: saying(text)}}
		return s
	}
	r.settings.Sites = []Site{
		site("any", Site{Names: []string{"*"}}),
		site("secure", Site{Names: []string{"secure.test", "localhost"}, Secure: true, HSTS: "max-age=60"}),
		site("plain twin", Site{Names: []string{"localhost"}, HSTS: "max-age=60"}),
		site("wild", Site{Names: []string{"*.wild.test"}}),
		site("tenant {name}", Site{Names: []string{`~^(?P<name>\w+)\.tenants\.test$`}}),
		site("tied", Site{Names: []string{"*"}, Ports: []uint16{portOf(other)}}),
		site("far", Site{Names: []string{"far.test"}, Secure: true, Ports: []uint16{8443}}),
	}
	r.install()
	ask := func(client *wire, host string) *wire {
		return client.say("GET /p?q HTTP/1.1\r\nHost: " + host + "\r\n\r\n")
	}
	for host, want := range map[string]string{"x.test": "any", "A.b.WILD.test.:80": "wild", "wild.test": "any", "ada.tenants.test": "tenant ada"} {
		ask(r.dial(), host).expect(200, want)
	}
	ask(r.dial(), "localhost").expect(200, "plain twin").expectFields(t, "Strict-Transport-Security", "")
	ask(r.dialTLS(), "localhost").expect(200, "secure").expectFields(t, "Strict-Transport-Security", "max-age=60")
	ask(r.dialTLS(), "x.test").expect(404)
	ask(r.dial(), "secure.test").expect(308).expectFields(t, "Location", "https://secure.test/p?q")
	ask(r.dial(), "far.test").expect(308).expectFields(t, "Location", "https://far.test:8443/p?q")
	ask(dial(t, other), "x.test").expect(200, "tied")
	ask(dial(t, other), "secure.test").expect(200, "tied")

	r.settings.Clients.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	r.install()
	ask(r.dial(), "secure.test\r\nX-Forwarded-Proto: https").expect(200, "secure")
}

func TestTargetsPassUnchangedWithAndWithoutAStrippedPrefix(t *testing.T) {
	t.Parallel()
	r := routesRig(t,
		Route{Path: "/", Pool: "api"},
		Route{Path: "/strip", Pool: "api", StripPrefix: true},
		Route{Path: "/swap/", Pool: "api", StripPrefix: true, AddPrefix: "/v2/"},
		Route{Path: "^/group(/.*)", Match: Regex, Pool: "api", Rewrites: []Rewrite{{To: "{1}"}}})
	for _, rest := range []string{"/a%2Fb", "/a%2f%2Fb", "/a;b=c", "/a+b%2B%20", "/a//b/", "/%41%7e?x=%2F;+&&", "/a?"} {
		r.expectAll(map[string]string{
			rest: "200 GET " + rest, "/strip" + rest: "200 GET " + rest, "/swap" + rest: "200 GET /v2" + rest, "/group" + rest: "200 GET " + rest,
		})
	}
	r.expectAll(map[string]string{
		"/a/../b": "200 GET /a/../b", "/strip?x": "200 GET /?x", "/stripped": "200 GET /stripped", "/strip//x/y": "200 GET /x/y",
		"/swap/../swap/a": "200 GET /v2/a", "/swap/a%2Fb/../../c": "200 GET /v2/c", "/swap/..;/c": "400", `/swap/..\c`: "400",
	})
}

func TestRewritesAndRedirects(t *testing.T) {
	t.Parallel()
	r := siteRig(t, reflectRequest, Site{
		Lookups: []Lookup{{Name: "to", From: "{path}", Default: "/", Cases: []Case{{Equals: "/go/A", Result: "/alpha"}, {Pattern: `/(\d+)$`, Result: "/n/{1}"}}}},
		Rewrites: []Rewrite{
			{Pattern: `^/old/(.*)`, To: "/new/{1}"},
			{Pattern: `^(/.*\.com)/$`, To: "{1}", Status: 301},
			{When: []Condition{{Value: "{query.ban}", Pattern: "."}}, To: "@banned"},
			{When: []Condition{{Value: "{query.lang}", Pattern: "^(de|fr)"}}, To: "/{1}{path}?", Status: 302},
		},
		Routes: []Route{
			{Path: "/", Pool: "api"},
			{Path: "@banned", Match: Named, Respond: &Respond{Status: 403, Body: "not {path}"}},
			{Path: "/go/", Redirect: &Redirect{To: "https://{host}{to}", Status: 307}},
			{Path: "/docs/", Redirect: &Redirect{To: "{rest}/{?query}"}},
			{Path: `^/u/(.+)`, Match: Regex, Pool: "api", Rewrites: []Rewrite{{To: "/user?id={1}&{query}"}}},
			{Path: "/again", Pool: "api", Rewrites: []Rewrite{{To: "/u/7", Reroute: true}}},
			{Path: "/loop", Pool: "api", Rewrites: []Rewrite{{To: "{path}{path}", Reroute: true}}},
		},
	})
	r.expectAll(map[string]string{
		"/old/a%20b?c": "200 GET /new/a%20b?c", "/x?ban=1": "403 not /x", "/x?lang=fr-CA": "302 /fr/x",
		"/go/a": "307 https://localhost/alpha", "/go/12": "307 https://localhost/n/12", "/docs/a%0d%0a?b": "302 a%0d%0a/?b",
		"/u/a&admin=1": "200 GET /user?id=a%26admin%3D1", "/again?x=1": "200 GET /user?id=7&x=1", "/loop": "500",
		"//evil.com/": "301 /evil.com", `/\evil.com/`: "301 /evil.com",
	})
}

func TestFixedAnswers(t *testing.T) {
	t.Parallel()
	r := routesRig(t,
		Route{Path: "/page", Respond: &Respond{Body: "<p>{query.q}", ContentType: "text/html"}},
		Route{Path: "/empty", Respond: &Respond{Status: 204}, Unlogged: true},
		Route{Path: "/drop", Respond: &Respond{Close: true}})
	r.expectAll(map[string]string{"/empty": "204 "})
	if text, _ := r.dial().say(get("/drop")).rest(); text != "" || r.logged()["status"] != float64(statusDropped) {
		t.Errorf("a dropped request got %q, or was not the first to be logged", text)
	}
	r.expectAll(map[string]string{"/page?q=%3Cscript%3E": "200 <p>&lt;script&gt;", "HEAD /page": "200 "})
}

func TestHeaderEdits(t *testing.T) {
	t.Parallel()
	r := routesRig(t, Route{Path: "/", Pool: "api", Host: "{node}", BodyLimit: 3, Policy: Policy{
		RequestHeaders: []HeaderEdit{
			{Name: "X-User", Value: "{path}"}, {Name: "X-Forwarded-Proto", Value: "https"}, {Name: "X-Blank", Value: "{query.none}"},
			{Op: AddHeader, Name: "X-List", Value: "b"}, {Op: RemoveHeader, Name: "cookie"},
		},
		ResponseHeaders: []HeaderEdit{
			{Name: "X-Node", Value: "{node}"}, {Op: RemoveHeader, Name: "Got-Via"},
			{Name: "X-Always", Value: "1"}, {Name: "X-Success", Value: "1", SuccessOnly: true},
		},
	}})
	g := r.ask("/a%0D%0AEvil:1", "X-User: root", "X_User: root", "X-Blank: x", "X-List: a", "Cookie: a=b")
	g.expectFields(t, "Got-X-User", "/a%0D%0AEvil:1", "Got-X_user", "", "Got-X-Forwarded-Proto", "https", "Got-X-Blank", "",
		"Got-X-List", "a|b", "Got-Cookie", "", "Got-Via", "", "X-Success", "1", "Got-X-Forwarded-Host", "localhost", "X-Node", g.Header.Get("Got-Host"))
	if _, _, err := net.SplitHostPort(g.Header.Get("Got-Host")); err != nil {
		t.Errorf("the Host is not the node's address: %v", err)
	}
	r.ask("POST /", "Content-Length: 4").expectFields(t, "X-Always", "1", "X-Success", "")
}

func TestLocationsAreMended(t *testing.T) {
	t.Parallel()
	r := siteRig(t, func(w http.ResponseWriter, r *http.Request) {
		self := r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
		to := strings.ReplaceAll(r.URL.RawQuery, "SELF", self)
		w.Header()["Location"], w.Header()["Refresh"] = []string{to}, []string{"1; url=" + to}
		w.WriteHeader(http.StatusFound)
	}, Site{Routes: []Route{
		{Path: "/", Pool: "api"},
		{Path: "/keep", Pool: "api", KeepLocation: true},
		{Path: "/app/", Pool: "api", StripPrefix: true, Host: "inner"},
		{Path: "/swap/", Pool: "api", StripPrefix: true, AddPrefix: "/v2/"},
		{Path: "/own", Pool: "api", Locations: []Replacement{{"http://old/", "{scheme}://{host}/new/"}}},
	}})
	r.expectAll(map[string]string{
		"/?http://SELF/a?b": "302 http://localhost/a?b", "/?https://elsewhere/a": "302 https://elsewhere/a", "/?/a": "302 /a",
		"/app/?http://inner/login": "302 http://localhost/app/login", "/app/?/login": "302 /app/login", "/app/?/app/x": "302 /app/x",
		"/app/?next": "302 next", "/app/?//cdn/x": "302 //cdn/x", "/swap/?/v2/x": "302 /swap/x", "/swap/?/v20": "302 /v20",
		"/own?http://old/x": "302 http://localhost/new/x",
	})
	r.ask("/app/?/login").expectFields(t, "Refresh", "1; url=/app/login")
	if kept := r.ask("/keep?http://SELF/").Header.Get("Location"); !strings.HasPrefix(kept, "http://127.0.0.1:") {
		t.Errorf("the Location became %q", kept)
	}
}

func TestMistakesInRoutesAreRefused(t *testing.T) {
	t.Parallel()
	for want, route := range map[string]Route{
		"must start with a slash": {Path: "api"},
		`write "/a b"`:            {Path: "/a%20b"},
		"no look-ahead":           {Path: "(?!a)", Match: Regex},
		"more than one action":    {Path: "/", Pool: "api", Respond: saying("")},
		`no pool "apu"`:           {Path: "/", Pool: "apu"},
		`no route "@app"`:         {Path: "/", Files: &Files{Root: "/srv", Else: "@app"}},
		"not a request value":     {Path: "/", Respond: saying("{hots}")},
		"in terms of itself":      {Path: "/", Respond: saying("{circle}")},
		"not 200":                 {Path: "/", Redirect: &Redirect{To: "/", Status: 200}},
		"line break":              {Path: "/", Policy: Policy{ResponseHeaders: []HeaderEdit{{Name: "A", Value: "b\r\nc: d"}}}},
		"hlb writes":              {Path: "/", Policy: Policy{RequestHeaders: []HeaderEdit{{Name: "Transfer-Encoding", Value: "x"}}}},
		"any site act":            {Path: "/", Policy: Policy{CORS: &CORS{Origins: []string{"*"}, Credentials: true}}},
		"not an origin":           {Path: "/", Policy: Policy{CORS: &CORS{Origins: []string{"example.com"}}}},
		"at least one request":    {Path: "/", Policy: Policy{RateLimits: []RateLimit{{}}}},
		"no such file":            {Path: "/", Policy: Policy{BasicAuth: &BasicAuth{File: "/nowhere/users"}}},
	} {
		s := Site{Names: []string{"a.test"}, Routes: []Route{route}}
		if want == "in terms of itself" {
			s.Lookups = []Lookup{{Name: "circle", From: "{circle}"}}
		}
		_, err := Compile(Settings{Sites: []Site{s}}, Env{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), `site "a.test"`) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFindingAPlainRouteAmongGuardedOnesAllocatesNothing(t *testing.T) {
	s := Site{Names: []string{"*.shop.test"}, Routes: []Route{{Path: "/admin/", Pool: "api", Policy: denyAll}}}
	for i := range 1000 {
		s.Routes = append(s.Routes, Route{Path: fmt.Sprintf("/service%d/", i), Pool: "api"})
	}
	table, err := newTable(Settings{Sites: []Site{s}})
	if err != nil {
		t.Fatal(err)
	}
	var j journey
	host := []byte("eu.shop.test")
	for _, target := range [][]byte{[]byte("/service7/users?id=1"), []byte("/service7/Ada%20L%2F/")} {
		allocations := testing.AllocsPerRun(100, func() {
			j.values.Target = target
			if j.travel(table.findSite(host, 80, false)); j.route.Path != "/service7/" || len(j.guards) > 0 {
				t.Fatalf("reached %s, with %d guards", j.route.Path, len(j.guards))
			}
			j.end()
		})
		if allocations != 0 {
			t.Errorf("%s takes %v allocations", target, allocations)
		}
	}
}
