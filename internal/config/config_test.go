package config

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

const (
	onePool = `pool "api" {
  node "a" { address = "127.0.0.1:3000" }
}
`
	oneRoute = `  route "/" { pool = "api" }` + "\n"
	smallest = onePool + "site \"*\" {\n" + oneRoute + "}\n"
)

// write makes a folder of files, given as names and contents in turn, and
// returns the path of the first.
func write(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func mustLoad(t testing.TB, text string, others ...string) *Config {
	t.Helper()
	c, err := Load(write(t, append([]string{"hlb.hcl", text}, others...)...))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	c := mustLoad(t, smallest)
	want := pool.Defaults("api")
	want.Nodes = []pool.NodeSettings{{Name: "a", Address: "127.0.0.1:3000", Weight: 1}}
	equal(t, "pools", c.Pools, []pool.Settings{want})
	equal(t, "listen", c.Listen, Listen{HTTP: []string{":80"}})
	equal(t, "proxy", c.Proxy, proxy.Settings{
		Sites:     []proxy.Site{{Names: []string{"*"}, Routes: []proxy.Route{{Path: "/", Pool: "api", Timeout: time.Minute}}}},
		Upstreams: map[string]proxy.Upstream{"api": {ConnectTimeout: 2 * time.Second, IdleTimeout: time.Minute, Retries: 2}},
		Clients:   proxy.Clients{HeadTimeout: 10 * time.Second, IdleTimeout: 75 * time.Second},
	})
	equal(t, "log", c.AccessLogs["*"].Path, accesslog.Stdout)
	equal(t, "warnings", c.Warnings, nil)
}

func TestPool(t *testing.T) {
	ca := certtest.NewCA(t.TempDir())
	c := mustLoad(t, fmt.Sprintf(`pool "api" {
  node "a" {
    address = "unix:/run/a.sock"
    weight  = 3
    backup  = true
  }
  dns "API.internal" { port = 81 }
  tls { ca_file = %q }
  readiness {
    path    = "/ready?full=1"
    status  = [204, "300-399"]
    headers = { Accept = "text/plain" }
    port    = 9000
    tls     = false
  }
  liveness { grpc = true }
  hash    = "cookie.sid"
  hold    = "0s"
  damping = false
  ejection { time = "1d" }
}`, ca.File))
	p, upstream := c.Pools[0], c.Proxy.Upstreams["api"]
	equal(t, "nodes", p.Nodes, []pool.NodeSettings{{Name: "a", Address: "unix:/run/a.sock", Weight: 3, Backup: true}})
	equal(t, "dns", p.DNS[0].Name, "api.internal")
	probe := checker.DefaultProbe()
	probe.Kind, probe.Path, probe.Port, probe.Headers = checker.HTTP, "/ready?full=1", 9000, map[string]string{"Accept": "text/plain"}
	probe.Status = []checker.StatusRange{{From: 204, To: 204}, {From: 300, To: 399}}
	equal(t, "readiness", p.Readiness, probe)
	if p.Liveness.Kind != checker.GRPC || p.Liveness.TLS != upstream.TLS || !upstream.TLS.RootCAs.Equal(ca.Pool) || upstream.TLS.InsecureSkipVerify {
		t.Errorf("liveness %+v, TLS %+v", p.Liveness, upstream.TLS)
	}
	equal(t, "hash", upstream.Hash, proxy.HashKey{Source: proxy.HashCookie, Name: "sid"})
	equal(t, "balance", p.Balance, pool.ConsistentHash)
	equal(t, "hold", p.Hold, 0)
	equal(t, "damping", p.Damping.Enabled, false)
	equal(t, "longest ejection", p.Ejection.MaxTime, 24*time.Hour)
}

func TestWhichSitesGetTLSAndWhatIsBound(t *testing.T) {
	leaf := certtest.NewCA(t.TempDir()).Issue()
	own := fmt.Sprintf("tls {\ncert = %q\nkey = %q\nmin_version = 1.3\n}\n", leaf.CertFile, leaf.KeyFile)
	both := Listen{HTTP: []string{":80"}, HTTPS: []string{":443"}}
	for _, c := range []struct {
		name, top, host, inside string
		secure                  bool
		listen                  Listen
	}{
		{"public name", "", "api.example.com", "", true, both},
		{"private name", "", "api.localhost", "", false, Listen{HTTP: []string{":80"}}},
		{"switched off", "", "api.example.com", "tls = false\n", false, Listen{HTTP: []string{":80"}}},
		{"own certificate", "", "*", own, true, both},
		{"own port", "", "*", own + "ports = [8443]\n", true, Listen{HTTPS: []string{":8443"}}},
		{"own cleartext port", "", "*", "ports = [8080]\n", false, Listen{HTTP: []string{":8080"}}},
		{"no https listed", `listen { http = ":81" }`, "api.example.com", "", false, Listen{HTTP: []string{":81"}}},
		{"private CA", `acme { directory = "https://127.0.0.1:14000/dir" }`, "api.test", "tls = true\n", true, both},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := mustLoad(t, fmt.Sprintf("%s\n%ssite %q {\n%s%s}", c.top, onePool, c.host, c.inside, oneRoute))
			equal(t, "secure", got.Proxy.Sites[0].Secure, c.secure)
			equal(t, "has a certificate", len(got.Certs.Sites) == 1, c.secure)
			equal(t, "listen", got.Listen, c.listen)
			if c.inside == own {
				equal(t, "version", got.Certs.Sites[0].MinVersion, tls.VersionTLS13)
			}
		})
	}
}

func TestSitesThatShareANameGetTheirOwnIDs(t *testing.T) {
	c := mustLoad(t, onePool+`site "example.com" {
  tls = false
  log = "plain.log"
  route "/" { respond = 204 }
}
site "example.com" {
`+oneRoute+"}")
	plain, secure := c.Proxy.Sites[0].ID(), c.Proxy.Sites[1].ID()
	if plain == secure || c.Certs.Sites[0].ID != secure {
		t.Fatalf("IDs %q and %q, certificate for %q", plain, secure, c.Certs.Sites[0].ID)
	}
	equal(t, "own log", c.AccessLogs[plain].Path, filepath.Join(filepath.Dir(c.Path), "plain.log"))
	equal(t, "inherited log", c.AccessLogs[secure].Path, accesslog.Stdout)
}

func TestRoutesInheritFromTheirSite(t *testing.T) {
	c := mustLoad(t, onePool+`site "*" {
  body_limit       = "1.5MB"
  compress         = true
  deny             = ["10.1.0.0/16"]
  response_headers = { "X-Site" = "1" }
  rate_limit { requests = 5 }

  route "/a" { pool = "api" }
  route "/b" {
    pool       = "api"
    body_limit = 0
    compress   = false
    allow      = ["10.0.0.0/8", "10.1.2.3"]
    response_headers { remove = "Server" }
    rate_limit { requests = 5 }
  }
  route "/c" {
    pool       = "api"
    rate_limit = false
    response_headers { inherit = false }
  }
}`)
	site := c.Proxy.Sites[0]
	a, b, other := site.Routes[0], site.Routes[1], site.Routes[2]
	equal(t, "a's policy", a.Policy, site.Policy)
	equal(t, "limits", []int64{a.BodyLimit, b.BodyLimit}, []int64{3 << 19, 0})
	equal(t, "compression", []bool{a.Compress != nil, b.Compress != nil}, []bool{true, false})
	equal(t, "b's headers", b.ResponseHeaders, []proxy.HeaderEdit{{Name: "X-Site", Value: "1"}, {Op: proxy.RemoveHeader, Name: "Server"}})
	equal(t, "b's access", b.Access, []proxy.AccessRule{
		{Allow: true, Range: netip.MustParsePrefix("10.1.2.3/32")}, {Range: netip.MustParsePrefix("10.1.0.0/16")},
		{Allow: true, Range: netip.MustParsePrefix("10.0.0.0/8")}, {},
	})
	if a.RateLimits[0].Zone == b.RateLimits[0].Zone || a.RateLimits[0].Burst != 4 || other.RateLimits != nil || other.ResponseHeaders != nil {
		t.Errorf("a %+v\nb %+v\nc %+v", a.Policy, b.Policy, other.Policy)
	}
}

func TestConditions(t *testing.T) {
	t.Setenv("KEY", "~not a pattern")
	c := mustLoad(t, `site "*" {
  route "/" {
    when     = { method = ["GET", "a.b"], host = "~^(\\w+)\\.", "header.X-Key" = env("KEY") }
    unless   = { "{scheme}{port}" = "http80" }
    redirect = "/{1}"
  }
}`)
	equal(t, "conditions", c.Proxy.Sites[0].Routes[0].When, []proxy.Condition{
		{Value: "{method}", Pattern: `^GET$|^a\.b$`}, {Value: "{host}", Pattern: `^(\w+)\.`},
		{Value: "{header.X-Key}", Equals: "~not a pattern"}, {Value: "{scheme}{port}", Equals: "http80", Not: true},
	})
}

func TestEnvAndFile(t *testing.T) {
	t.Setenv("PORT", "3001")
	c := mustLoad(t, `pool "api" {
  node "a" { address = "${env("UNSET_HOST", "localhost")}:${env("PORT")}" }
}
site "*" {
  request_headers = { "X-Key" = "{host} ${file("key")}" }
`+oneRoute+"}", "key", "\uFEFFa{host}b\r\n")
	equal(t, "address", c.Pools[0].Nodes[0].Address, "localhost:3001")
	equal(t, "the file stays text", c.Proxy.Sites[0].RequestHeaders[0].Value, "{host} a{{host}b")
}

func TestIncludesKeepTheirOrderAndTheirFolder(t *testing.T) {
	c := mustLoad(t, "include = [\"sites/*.hcl\", \"pool.hcl\"]\n",
		"pool.hcl", onePool,
		"sites/.swap.hcl", "not HCL",
		"sites/b.hcl", "site \"b.test\" {\n"+oneRoute+"}",
		"sites/a.hcl", "site \"a.test\" {\nroute \"/1\" { files = \".\" }\ninclude = \"../shared/routes\"\nroute \"/3\" { respond = 204 }\n}",
		"shared/routes", "timeout = \"5s\"\nroute \"/2\" { files = \".\" }")
	sites, dir := c.Proxy.Sites, filepath.Dir(c.Path)
	equal(t, "sites", []string{sites[0].ID(), sites[1].ID()}, []string{"a.test", "b.test"})
	routes := sites[0].Routes
	equal(t, "routes", routes[0].Path+routes[1].Path+routes[2].Path, "/1/2/3")
	equal(t, "roots", []string{routes[0].Files.Root, routes[1].Files.Root}, []string{dir + "/sites", dir + "/shared"})
	equal(t, "timeout", routes[2].Timeout, 5*time.Second)
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	clean := onePool + "site \"xn--bcher-kva.test\" \"*.example.test\" {\n  route \"/\" {\n    respond {\n      body = <<EOT\none\ntwo\nEOT\n    }\n  }\n}\n"
	want := mustLoad(t, clean).Proxy
	for name, text := range map[string]string{
		"BOM":          "\uFEFF" + clean,
		"CRLF":         strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"no last line": strings.TrimSpace(clean),
		"host case":    strings.Replace(clean, "*.example.test", "*.Example.TEST.", 1),
		"Unicode host": strings.Replace(clean, "xn--bcher-kva", "Bücher", 1),
	} {
		equal(t, name, mustLoad(t, text).Proxy, want)
	}
}

func TestWarnings(t *testing.T) {
	c := mustLoad(t, `listen { http = ":8080" }
pool "spare" {}
site "example.com" {
  route "/" { files = "missing" }
  route "/old" { redirect = "https://$host/" }
}`)
	for i, want := range []string{`hlb.hcl:2:1: pool "spare" has no nodes`, "no route uses", "without TLS", "missing: no such file", "$host is sent as it stands"} {
		if i >= len(c.Warnings) || !strings.Contains(c.Warnings[i], want) {
			t.Errorf("warning %d lacks %q: %q", i, want, c.Warnings)
		}
	}
}

func TestFromFlags(t *testing.T) {
	c, err := FromFlags(Flags{Listen: []string{"127.0.0.1:0"}, To: []string{"http://localhost:3000/", "unix:/run/${x}.sock"}, Ready: "/ready"})
	if err != nil {
		t.Fatal(err)
	}
	p := c.Pools[0]
	equal(t, "pool", []string{p.Name, p.Nodes[0].Address, p.Nodes[1].Address, p.Readiness.Path, c.Proxy.Sites[0].Routes[0].Pool, c.Path},
		[]string{"default", "localhost:3000", "unix:/run/${x}.sock", "/ready", "default", ""})
	equal(t, "listen", c.Listen.HTTP, []string{"127.0.0.1:0"})

	_, err = FromFlags(Flags{Listen: []string{"80"}, To: []string{"app", "b:1", "b:1"}, Ready: "ready"})
	for _, want := range []string{`--listen cannot be "80"`, `--to cannot be "app"`, "--to has the same address twice", `--ready cannot be "ready"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v\nlacks %q", err, want)
		}
	}
}
