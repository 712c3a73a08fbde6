package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
)

var pathParameters = regexp.MustCompile(`;[^/]*`)

func unescaped(text string) string {
	decoded, _ := url.PathUnescape(text)
	return decoded
}

// frameworks are ways in which applications read a raw path, written without
// the code under test.
var frameworks = map[string]func(raw string) string{
	"raw":        func(raw string) string { return raw },
	"decoding":   unescaped,
	"cleaning":   func(raw string) string { return path.Clean(unescaped(raw)) },
	"dots first": func(raw string) string { return unescaped(path.Clean(raw)) },
	"servlet":    func(raw string) string { return path.Clean(unescaped(pathParameters.ReplaceAllString(raw, ""))) },
	"windows":    func(raw string) string { return path.Clean(strings.ReplaceAll(unescaped(raw), `\`, "/")) },
	"url parser": func(raw string) string {
		if reference, err := url.Parse(strings.ReplaceAll(raw, `\`, "/")); err == nil {
			return (&url.URL{Path: "/"}).ResolveReference(reference).Path
		}
		return ""
	},
}

var forbiddenPaths = regexp.MustCompile(`(?is)^/(admin|debug)(/|$)|^/metrics/?$|^/v1/.*/keys$`)

// spellingRig guards some paths, in each way that there is, of an application
// that says "secret" if any framework would take a request for one of them. Its
// files say so where they are hidden, guarded or outside the root.
func spellingRig(t testing.TB) *rig {
	dir := folderOf(t, "outside", "secret", "www/open", "public", "www/admin/x", "secret", "www/.x", "secret", "www/keys.html", "secret")
	if err := os.Symlink("..", dir+"/www/up"); err != nil {
		t.Fatal(err)
	}
	return siteRig(t, func(w http.ResponseWriter, r *http.Request) {
		raw, _, _ := strings.Cut(r.RequestURI, "?")
		for name, read := range frameworks {
			if forbiddenPaths.MatchString(read(raw)) {
				fmt.Fprintf(w, "secret: %s reads %s as %s\n", name, raw, read(raw))
			}
		}
	}, Site{Routes: []Route{
		{Path: "/", Pool: "api"},
		{Path: "/public/", Pool: "api"},
		{Path: "/mounted", Pool: "api", StripPrefix: true, AddPrefix: "/public/"},
		{Path: "/admin/", Pool: "api", Policy: denyAll},
		{Path: "/metrics", Match: Exact, Pool: "api", Policy: Policy{BasicAuth: adaOnly(t)}},
		{Path: "/Debug/", Respond: &Respond{Status: 404}},
		{Path: "^/v1/.*/keys$", Match: Regex, Pool: "api", Policy: denyAll},
		{Path: "/files", StripPrefix: true, Files: &Files{Root: dir + "/www", Try: []string{"{path}", "{path}.html"}}},
		{Path: "/files/admin/", Pool: "api", Policy: denyAll},
		{Path: "/files/keys.html", Match: Exact, Pool: "api", Policy: denyAll},
	}})
}

func TestKnownTricksMeetTheGuard(t *testing.T) {
	t.Parallel()
	spellingRig(t).expectAll(map[string]string{
		"/admin/x": "403", "/ADMIN/x": "403", "/%61dmin/x": "403", "//admin/x": "403", "/admin%2Fx": "403", "/admin;a/x": "403",
		"/public/../admin/x": "403", "/admin/../public/x": "403", "/public/..;/admin/x": "403", `/public\..\admin/x`: "403",
		"/public/%2e%2e/admin/x": "403", "//host/admin/x": "403", "/metrics/": "401", "/Metrics;x": "401", "/debug/x": "404",
		"/V1/a%0Ab/Keys": "403", "/files/keys": "403", "/filesadmin/x": "200 ", "/files/up/outside": "404",
		"/public/A%2Fb;c": "200 ", "/administration": "200 ", "/files/open": "200 public",
	})
}

func TestOpenRoutesStayOpenUnderAGuardedSite(t *testing.T) {
	t.Parallel()
	routesRig(t,
		Route{Path: "/", Pool: "api", Policy: denyAll},
		Route{Path: "/Public/", Pool: "api", BodyLimit: 100},
		Route{Path: "/Public/small", Pool: "api", BodyLimit: 1},
		Route{Path: "/café/", Pool: "api"},
		Route{Path: `^/Open/\d+$`, Match: Regex, Pool: "api"},
	).expectAll(map[string]string{
		"/Public/": "200", "/Public/A%20b%2Fc;d": "200", "/caf%C3%A9/x": "200", "/Open/1": "200", "/public/": "403", "/Public/..;/x": "403",
	})
}

func TestTheLeastBodyLimitAmongReadingsApplies(t *testing.T) {
	t.Parallel()
	routesRig(t, Route{Path: "/", Pool: "api"}, Route{Path: "/small", Pool: "api", BodyLimit: 1}).
		expectAll(map[string]string{"POST /small": "413", "POST /SMALL": "413"}, "Content-Length: 2")
}

func (r *rig) expectNoSecret(t rapid.TB, target string) {
	if !message.ValidTarget([]byte(target)) || len(target) > 2000 {
		return
	}
	if g := r.ask(target); strings.HasPrefix(g.body, "secret") || g.StatusCode >= 500 {
		t.Fatalf("%s got %d %s", target, g.StatusCode, g.body)
	}
}

// misspelling draws another spelling of a forbidden path, or of a path near it.
func misspelling(t *rapid.T) string {
	goal := rapid.SampledFrom([]string{
		"admin/x", "admin", "metrics", "debug/x", "v1/a/keys", "mounted/../admin/x",
		"files/admin/x", "files/.x", "files/keys", "files/../outside", "files/up/outside",
	}).Draw(t, "goal")
	often := func(common string, rare ...string) string {
		if rapid.IntRange(0, 2).Draw(t, "odd") < 2 {
			return common
		}
		return rapid.SampledFrom(rare).Draw(t, "spelling")
	}
	slash := func() string {
		return often("/", "//", "%2F", "%2f", `\`, "%5C", ";a/", "%3B/", "/./", "/%2e/", "/;/", "")
	}
	dots := func() string { return often("..", "%2e%2E", ".%2e", "..;", "..%3Ba") }
	target := "/"
	for segment := range strings.SplitSeq(goal, "/") {
		target += often("", "public"+slash()+dots()+slash(), "a%2Fb/"+dots()+"/", "/host/")
		if segment == ".." {
			target += dots() + slash()
			continue
		}
		target += often(segment, strings.ToUpper(segment), fmt.Sprintf("%%%x", segment[0])+segment[1:]) + slash()
	}
	return strings.TrimSuffix(target, "/") + often("", "/", ";", "/.", "/../../public/x", "?/../x")
}

func TestNoSpellingGetsRoundAGuardOrOutOfARoot(t *testing.T) {
	t.Parallel()
	r := spellingRig(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			r.expectNoSecret(t, misspelling(t))
		}
	})
}

func FuzzPathSpellings(f *testing.F) {
	for _, seed := range []string{"public/..;/admin/x", "files/%2e%2e/outside", `mounted/a%2Fb/..\metrics`, "//V1/a/keys;x", "debug%2fx"} {
		f.Add(seed)
	}
	r := spellingRig(f)
	f.Fuzz(func(t *testing.T, rest string) {
		(&rig{t: t, addr: r.addr}).expectNoSecret(t, "/"+rest)
	})
}

func TestAGuardedFolderIsGuardedWithoutItsSlash(t *testing.T) {
	t.Parallel()
	routesRig(t,
		Route{Path: "/", Pool: "api"},
		Route{Path: "/admin/", Pool: "api", Policy: denyAll},
		Route{Path: "/debug/", Match: Exact, Respond: &Respond{Status: 404}},
		Route{Path: "/metrics", Match: Exact, Pool: "api", Policy: denyAll},
		Route{Path: "/team/", Pool: "api", Policy: denyAll},
		Route{Path: "/team", Match: Exact, Pool: "api"},
	).expectAll(map[string]string{
		"/admin": "403", "/Admin?x": "403", "/admin;x": "403", "/%61dmin": "403", "/debug": "404", "/admin\xa0": "403", "/metrics\x85": "403",
		"/metrics%20": "403", "/metrics/\xa0": "403", "/admins": "200", "/team": "200", "/voil%C3%A0": "200",
	})
}

func TestARewrittenPathNeverStartsLikeAHost(t *testing.T) {
	t.Parallel()
	routesRig(t,
		Route{Path: "/strip/", Pool: "api", StripPrefix: true},
		Route{Path: "/root/", Pool: "api", StripPrefix: true, AddPrefix: "/"},
		Route{Path: "/rest/", Pool: "api", Rewrites: []Rewrite{{To: "/{rest}"}}},
	).expectAll(map[string]string{
		"/strip///x/admin": "200 GET /x/admin", "/root//x/admin": "200 GET /x/admin", "/rest//x/admin": "200 GET /x/admin",
		`/strip/\x/admin`: "400", `/root//\x/admin`: "400", `/rest/\x/admin`: "400", `/strip/x\y//z`: `200 GET /x\y//z`,
	})
}

func TestAQuestionCannotBeSteeredOrMisspelled(t *testing.T) {
	t.Parallel()
	r := siteRig(t, func(w http.ResponseWriter, r *http.Request) {
		asked := path.Clean(r.URL.Path)
		for name := range r.Header {
			if strings.HasPrefix(name, "Remote") || asked != "/" && strings.Contains(strings.ToLower(name), "original") {
				w.WriteHeader(http.StatusTeapot)
				return
			}
		}
		if strings.HasPrefix(asked, "/verify/") && asked != "/verify/good" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}, Site{Routes: []Route{{Path: "/", Pool: "api", Policy: Policy{
		ForwardAuth: &ForwardAuth{Pool: "api", Path: "/verify/{cookie.token}", CopyHeaders: []string{"Remote-User"}},
	}}}})
	for token, want := range map[string]string{"good": "200", "bad": "401", "../health": "400", "%2e%2e/health": "400"} {
		r.expectAll(map[string]string{"/": want}, "Cookie: token="+token)
	}
	for _, line := range []string{"X-Original_URL: /open", "X.Original.URL: /open", "Remote.User: root"} {
		r.expectAll(map[string]string{"/": "200"}, "Cookie: token=good", line)
	}
}

func TestRequestValuesStayData(t *testing.T) {
	t.Parallel()
	to := func(pattern, location string) Route {
		return Route{Path: pattern, Match: Regex, Redirect: &Redirect{To: location}}
	}
	siteRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.RequestURI+"/")
		w.WriteHeader(http.StatusFound)
	}, Site{Lookups: []Lookup{{Name: "who", From: "{host}", Default: "{header.Who}"}}, Routes: []Route{
		{Path: "/", Pool: "api", StripPrefix: true, AddPrefix: "/v2/"},
		{Path: "/old", Redirect: &Redirect{To: "https://new.example{rest}"}},
		to("^/label/(.*)", "https://{1}.new.example/"),
		to("^/page(.*)", "https://new.example{1}.html"),
		to(`^/two(/\w)(.*)`, "https://new.example{1}{2}"),
		to("^/who", "/login?user={who}"),
		{Path: "/script", Respond: &Respond{Body: "f('{query.q}')", ContentType: "text/javascript"}},
		{Path: "/html", Respond: saying("{query.q}"), Policy: Policy{ResponseHeaders: []HeaderEdit{{Name: "Content-Type", Value: "text/html"}}}},
	}}).expectAll(map[string]string{
		"/old": "302 https://new.example", "/old/a": "302 https://new.example/a",
		"/old@other.example": "302 https://new.example/@other.example", "/old.other.example": "302 https://new.example/.other.example",
		"/label/a": "302 https://a.new.example/", "/label/other.example/": "302 https://other.example%2F.new.example/",
		"/page/a/b": "302 https://new.example/a/b.html", "/two/abc": "302 https://new.example/abc",
		`/\other.example`: "302 /other.example/", "/who": "302 /login?user=a%26admin%3D1",
		"/script?q='": `200 f('\u0027')`, "/html?q=<b>": "200 &lt;b&gt;",
	}, "Who: a&admin=1")
}

func TestAReadingMeetsTheGuardOfAFallback(t *testing.T) {
	t.Parallel()
	routesRig(t,
		Route{Path: "/", Pool: "api"},
		Route{Path: "/admin/", Files: &Files{Root: folderOf(t, "admin/a.css", "style"), Else: "@admin"}},
		Route{Path: "@admin", Match: Named, Pool: "api", Policy: denyAll},
	).expectAll(map[string]string{"/admin/x": "403", "/ADMIN/x": "403", "/x/..;/admin/x": "403", "/admin": "403", "/admin/a.css": "200 style"})
}
