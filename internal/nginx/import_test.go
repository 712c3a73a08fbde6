package nginx

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/config"
)

var update = flag.Bool("update", false, "write the golden files afresh")

var samples = []string{"testdata/certbot.conf", "testdata/docker.conf", "testdata/partial.conf", "testdata/debian/nginx.conf"}

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// importText imports text as if it were a file in a folder that is empty.
func importText(text string) (*Result, error) {
	const path = "testdata/none/site.conf"
	return convert(newReader(path), path, text)
}

func mustImport(t *testing.T, text string) *Result {
	t.Helper()
	result, err := importText(text)
	if err != nil {
		t.Fatal(err)
	}
	if err := config.Vet("output", result.HCL); err != nil {
		t.Fatalf("%v\n%s", err, result.HCL)
	}
	return result
}

// squeezed returns the output with each run of spaces and line breaks as one space.
func squeezed(r *Result) string { return strings.Join(strings.Fields(string(r.HCL)), " ") }

func TestGolden(t *testing.T) {
	for _, path := range samples {
		result, err := Import(path)
		if err != nil {
			t.Fatal(err)
		}
		if partial := strings.Contains(path, "partial"); result.Complete() == partial {
			t.Errorf("%s: complete is %v", path, result.Complete())
		}
		if err := config.Vet(path, result.HCL); err != nil {
			t.Error(err)
		}
		for extension, got := range map[string]string{".hcl": string(result.HCL), ".txt": result.Report()} {
			golden := strings.TrimSuffix(path, ".conf") + extension
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if got != readText(t, golden) {
				t.Errorf("%s differs; go test -update writes it afresh:\n%s", golden, got)
			}
		}
	}
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	clean := readText(t, samples[0])
	want := mustImport(t, clean)
	for name, text := range map[string]string{
		"BOM":             "\uFEFF" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"Latin-1 comment": strings.ReplaceAll(clean, "# managed", "# g\xe9r\xe9"),
		"host case":       strings.ReplaceAll(clean, "server_name shop.example.com", "server_name Shop.Example.COM"),
	} {
		if got := mustImport(t, text); string(got.HCL) != string(want.HCL) || !got.Complete() {
			t.Errorf("%s:\n%s", name, got.HCL)
		}
	}
}

func TestErrorsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"server {\n  listen 80\n}":                 "site.conf:2: listen is not ended by a semicolon",
		"server {\n  root /a\n  index b;\n}":       "site.conf:2: root has the wrong number of arguments",
		"server {\n}\n}\nserver { }":               "site.conf:3: this } closes no block",
		"\nserver {\n location / {\n}":             "site.conf:2: the server block is never closed",
		"server {\n  listen 80;;\n}":               "site.conf:2: unexpected ;",
		"server {\n  return 200 \"a;\n}":           "site.conf:2: the quote that opens here is never closed",
		"server {\n  server_name {{ host }};\n}":   "site.conf:2: this looks like a template",
		"server {\n  proxy_pass http://a;\n}":      "site.conf:2: proxy_pass is not allowed in server",
		"\xff\xfes\x00e\x00":                       "site.conf:1: the file is not UTF-8",
		"events {}\nhttp {\n  include sites/*;\n}": "site.conf:3: include sites/*",
		strings.Repeat("a {", 200_000):             "site.conf:1: blocks nest more than",
	} {
		if _, err := importText(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

// Each of these is left out, and the application behind it must not be exposed.
func TestLostAccessControlDeniesAll(t *testing.T) {
	for _, guard := range []string{
		"include missing.conf;",
		"auth_jwt realm;",
		"auth_request /check?role=admin;",
		"auth_basic staff;",
		"allow office.test; deny all;",
		"access_by_lua_block { if not ok then return { 403 } end }",
		"valid_referers none; if ($invalid_referer) { return 403; }",
		"if ($geoip_country_code != NL) { return 403; }",
		"if ($http_user_agent ~ (?<!good)bot) { return 403; }",
		"set $deny 0; if ($ssl_client_verify != SUCCESS) { set $deny 1; } if ($deny) { return 403; }",
		"set $who $ssl_client_s_dn; if ($who != admin) { return 403; }",
		"if (-f /srv/closed) { return 403; }",
		"rewrite (?<!public)/secret /login redirect;",
		"rewrite ^/v1/(.*) /$1; rewrite ^/admin /login redirect;",
		"set_real_ip_from 0.0.0.0/0; real_ip_header X-Forwarded-For; allow 192.0.2.1; deny all;",
	} {
		for _, layout := range []string{
			"server { location / { %s proxy_pass http://app:1; } }",
			"server { %s location / { proxy_pass http://app:1; } location = /x { proxy_pass http://app:1; } }",
			"server { location / { %s if ($arg_a) { add_header A b; } proxy_pass http://app:1; } }",
			"server { root /srv; location / { try_files $uri @app; } location @app { %s proxy_pass http://app:1; } }",
		} {
			text := fmt.Sprintf(layout, guard)
			result := mustImport(t, text)
			if out := squeezed(result); result.Complete() || strings.Contains(out, "pool = ") || !strings.Contains(out, "respond = 403") {
				t.Errorf("%s\n%s%s", text, result.HCL, result.Report())
			}
		}
	}
}

func TestAServerThatWouldBeOpenedFailsTheImport(t *testing.T) {
	for _, head := range []string{
		"listen 127.0.0.1:80; server_name b.test;",
		"listen 192.0.2.1:80;",
		"listen unix:/run/b.sock;",
		"server_name b.test; allow 10.0.0.7; deny all;",
		"server_name b.test; rewrite ^/old /new; if ($http_x_key != k) { return 403; }",
		"server_name b.test; rewrite ^/old /new last; return 403;",
	} {
		result := mustImport(t, `server { listen 80; server_name a.test; set_real_ip_from 10.0.0.0/8; return 204; }
			server { `+head+` location / { proxy_pass http://app:1; } }`)
		if result.Complete() || strings.Contains(squeezed(result), "pool = ") {
			t.Errorf("%s\n%s", head, result.HCL)
		}
	}
}

func TestReportedReasons(t *testing.T) {
	const plain = "server { return 204; } "
	for _, c := range []struct {
		text, want string
		complete   bool
	}{
		{plain + "server { listen 443 ssl; return 204; }", "without an ssl_certificate", false},
		{plain + "server { listen 443 ssl; ssl_reject_handshake on; }", "no request reaches it", true},
		{"location / { proxy_pass http://backend; }", "no upstream here is named backend", true},
		{"location / { limit_req off; proxy_pass http://a:1; }", "nginx has no limit_req off", false},
		{"set_real_ip_from 10.0.0.1; " + plain, "from X-Forwarded-For", true},
	} {
		if result := mustImport(t, c.text); result.Complete() != c.complete || !strings.Contains(result.Report(), c.want) {
			t.Errorf("%s\nwant %q in\n%s", c.text, c.want, result.Report())
		}
	}
}

func TestConversions(t *testing.T) {
	const tls = "listen 443 ssl; ssl_certificate /etc/letsencrypt/live/a.example.com-0001/fullchain.pem; ssl_certificate_key /k; return 204;"
	for text, want := range map[string]string{
		"location /a { return 204; }":                                                      `site "*" { body_limit = "1MB" route "/a" { respond = 204 } }`,
		"server { " + tls + " }":                                                           `site "a.example.com" { tls = true`,
		"server { server_name a.example.com 192.0.2.1; " + tls + " }":                      `site "a.example.com" { tls = true`,
		"server { server_name *.example.com; " + tls + " }":                                `cert = "/etc/letsencrypt/live/`,
		"server { server_name a.example.com; return 204; }":                                `"*" { tls = false`,
		"server { listen 81; return 204; } server { listen 82; return 205; }":              `ports = [82]`,
		"server { listen 80 proxy_protocol; set_real_ip_from 10.0.0.1; }":                  `proxy_protocol = ["10.0.0.1"]`,
		`server { return 200 '${x} %{y} {host}'; set $x 1; }`:                              "",
		`server { set $x '$${y}'; return 200 '%{y} {host} "q"'; }`:                         `body = "%%{{y} {{host} \"q\""`,
		"server { location / { proxy_pass http://[::1]:8000; } }":                          `address = "[::1]:8000"`,
		"server { location /a/ { proxy_pass http://unix:/run/a.sock:/b/; } }":              `add_prefix = "/b/"`,
		`server { if ($ssl_protocol = "") { return 301 https://a.test/; } }`:               `when = { scheme = "http" }`,
		"server { allow ::1; deny all; location /a/ { proxy_pass http://a:1; } root /a; }": `true allow = ["::1"] # nginx adds`,
		"server { more_set_headers 'Server: x'; return 204; }":                             `response_headers = { "Server" = "x" }`,
	} {
		if result := mustImport(t, text); !strings.Contains(squeezed(result), want) || result.Complete() != (want != "") {
			t.Errorf("%s\nwant %s in\n%s%s", text, want, result.HCL, result.Report())
		}
	}
}

func TestHostileFilesAreRefused(t *testing.T) {
	repeat := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	for name, c := range map[string]struct{ text, other, want string }{
		"huge":           {strings.Repeat("#", MaxSize+1), "", "more than 8 MiB"},
		"cycle":          {"include other;", "include site;", "includes itself"},
		"inheritance":    {"server {" + "add_header A " + strings.Repeat("a", 60_000) + ";" + repeat(200, "location /%d/%d { return 204; }") + "}", "", "too large"},
		"names on ports": {"server {" + repeat(1000, "listen %[2]d; server_name a%[1]d;") + "}", "", "too large"},
		"addresses":      {"server {" + repeat(5000, "listen a%d-%d:80;") + "}", "", "too large"},
		"directives":     {strings.Repeat("a;", MaxDirectives+1), "", "directives"},
		"output":         {"server {" + repeat(40, "location /%d/%d { return 200 "+strings.Repeat("a", 60_000)+"; }") + "}", "", "too large"},
		"doubling":       {"server { set $a x;" + strings.Repeat("set $a $a$a;", 100) + "return 200 $a; }", "", "could not be carried"},
		"map chain":      {repeat(1000, "map $m%[2]d $m%[1]d { default 1; }") + "server { return 200 $m0; }", "", "deep"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for name, text := range map[string]string{"site": c.text, "other": c.other} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			result, err := Import(filepath.Join(dir, "site"))
			said := fmt.Sprint(err)
			if err == nil && !result.Complete() {
				said = result.Report()
			}
			if !strings.Contains(said, c.want) {
				t.Errorf("want %q, got %.500s", c.want, said)
			}
		})
	}
}

// checkAnswer holds for any text: it is refused, or every directive has a
// verdict, and an import that calls itself complete is one that hlb takes.
func checkAnswer(t interface{ Fatalf(string, ...any) }, text string) {
	result, err := importText(text)
	if err != nil {
		return
	}
	if slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Verdict == unjudged }) {
		t.Fatalf("a directive has no verdict: %+v", result.Findings)
	}
	if report := result.Report(); !result.Complete() && !strings.Contains(report, "Unsupported:\n") || strings.ContainsAny(report, "\x00\x1b") {
		t.Fatalf("the report is wrong:\n%q", report)
	}
	if err := config.Vet("output", result.HCL); err != nil && result.Complete() {
		t.Fatalf("%v", err)
	}
}

// seeds returns all the nginx files that the tests have.
func seeds(t testing.TB) (texts []string) {
	differential, _ := filepath.Glob("../e2e/testdata/nginx/*.conf")
	for _, path := range append(differential, samples[:3]...) {
		texts = append(texts, strings.NewReplacer("LISTEN", "80", "APP_A", "a:1", "APP_B", "b:1", "ROOT", "/srv").Replace(readText(t, path)))
	}
	return texts
}

func TestShuffledFilesAreAccountedFor(t *testing.T) {
	var statements []string
	for _, text := range seeds(t) {
		for line := range strings.Lines(text) {
			if strings.Contains(line, ";") && strings.Count(line, "{") == strings.Count(line, "}") && !strings.Contains(line, "include") {
				statements = append(statements, line)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.SampledFrom(statements), 0, 3)
		checkAnswer(t, fmt.Sprintf("server {\n%slocation /x/ {\n%s}\n}",
			strings.Join(lines.Draw(t, "server"), ""), strings.Join(lines.Draw(t, "location"), "")))
	})
}

func FuzzImport(f *testing.F) {
	for _, text := range seeds(f) {
		for server := range strings.SplitAfterSeq(text, "\n}\n") {
			f.Add(server)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			t.Skip("it would read this machine's files")
		}
		checkAnswer(t, text)
	})
}
