package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func problemsOf(t *testing.T, text string, others ...string) Problems {
	t.Helper()
	_, err := Load(write(t, append([]string{"hlb.hcl", text}, others...)...))
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("got %v, want problems", err)
	}
	return problems
}

func TestReport(t *testing.T) {
	t.Chdir(filepath.Dir(write(t, "hlb.hcl", `pool "api" {
  node "a" { adress = "127.0.0.1:3000" }
	hold = 30s # long
}
site "*" {
  route "/" { pool = "apii" }
}
`)))
	_, err := Load("hlb.hcl")
	equal(t, "report", fmt.Sprint(err), `3 problems in the configuration

hlb.hcl:2:14: unknown key "adress" in node
    2 |   node "a" { adress = "127.0.0.1:3000" }
      |              ^^^^^^
      = did you mean "address"?

hlb.hcl:3:9: the value needs double quotes
    3 |  hold = 30s # long
      |         ^^^
      = write "30s"

hlb.hcl:6:22: there is no pool "apii"
    6 |   route "/" { pool = "apii" }
      |                      ^^^^^^
      = did you mean "api"?`)
}

// Each case has one mistake, on the line that ends in "#!", and must give one report.
func TestEachMistakeIsReportedOnceWithItsMend(t *testing.T) {
	inPool := func(lines string) string { return "pool \"p\" {\n" + lines + "\n}\n" }
	inSite := func(lines string) string { return onePool + "site \"*\" {\n" + oneRoute + lines + "\n}\n" }
	inRoute := func(lines string) string { return inSite("route \"/x\" {\n" + lines + "\n}") }
	for _, c := range []struct{ text, want string }{
		{"pol \"api\" {} #!\n", `did you mean "pool"`},
		{"# nothing #!\n", "one pool block and one site block"},
		{"pool { #!\n}", `pool "api" { ... }`},
		{"pool \"a/b\" {} #!", "letters, digits"},
		{"listen = { http = 1 } #!", "listen is a block"},
		{"log {}\nlog {} #!", "already a log block"},
		{"server {\nlisten 80; #!\nroot /srv;\n}", "hlb import nginx"},
		{"site '*' {} #!", "use double quotes"},
		{"site example.com {} #!", `site "example.com" {`},
		{"state_dir: \"a\" #!", `a key like pool = "api"`},
		{"state_dir \"a\" #!", `a key like pool = "api"`},
		{"site \"*\" { #!\nroute \"/\" {\n}", "add the }"},
		{"state_dir {} #!", "state_dir is a key"},
		{"listen { http = [80] } #!", `such as ":80"`},
		{"listen {\nhttp = \":80\"\nhttps = \":80\" #!\n}", "already defined"},
		{"admin { listen = \":9900\" } #!", "tls block"},
		{"acme { email = \"ops\" } #!", "ops@example.com"},
		{"monitor \"m\" {} #!", "url"},
		{inPool("hold = \"soon\" #!"), `"30s"`},
		{inPool("hold = 30 #!"), "with its unit"},
		{inPool("hold = \"-1s\" #!"), "with its unit"},
		{inPool("hold = 1m30s #!"), `write "1m30s"`},
		{inPool("hold = '3s' #!"), `write "3s"`},
		{inPool("hold = \"1s\"\nhold = \"2s\" #!"), "already set"},
		{inPool("retries = -1 #!"), "from 0 to 10"},
		{inPool("balance = \"roundrobin\" #!"), `"round_robin"`},
		{inPool("queue_size = 5 #!"), "max_requests"},
		{inPool("node \"a\" {} #!"), `address = "127.0.0.1:3000"`},
		{inPool("node \"a\" { address = 127.0.0.1:80 } #!"), `write "127.0.0.1:80"`},
		{inPool("node \"a\" { address = \"http://a:1\" } #!"), "only the host and port"},
		{inPool("node \"a\" { address = \"127.0.0.300:1\" } #!"), "a host and port"},
		{inPool("node \"a\" { address = \"a:1\", weight = 2 } #!"), "a line of its own"},
		{inPool("node \"a\" { address = \"a:1\" }\nnode \"a\" { address = \"b:1\" } #!"), "hlb.hcl:2"},
		{inPool("node \"a\" { address = \"a:1\" }\nnode \"b\" { address = \"A:1\" } #!"), "this address"},
		{inPool("node \"a\" { address = env(\"NOT_SET\") } #!"), "is empty or not set"},
		{inPool("readiness { path = /health } #!"), `write "/health"`},
		{inPool("readiness { status = 200 } #!"), "set path too"},
		{inSite("tls {\ncert = \"none.pem\" #!\nkey = \"hlb.hcl\"\n}"), "none.pem: no such file"},
		{inSite("tls {\ncert = \"hlb.hcl\" #!\nkey = \"hlb.hcl\"\n}"), "no certificate in PEM form"},
		{inSite("hsts = true #!"), "over TLS"},
		{inSite("basic_auth = \"hlb.hcl\" #!"), "line 1"},
		{inSite("route \"/\" { respond = 204 } #!"), "already defined"},
		{inSite("route \"x\" { respond = 204 } #!"), "starts with a slash"},
		{inSite("route \"/x/*\" { respond = 204 } #!"), "no wildcards"},
		{inSite("route \"/a%20b\" { respond = 204 } #!"), `"/a b"`},
		{inSite("route \"/x\" {} #!"), "one of pool, files"},
		{inSite("route \"(?!x)(y)\" { #!\nmatch = \"regex\"\nredirect = \"/{1}\"\n}"), "RE2"},
		{inSite("route \"\\.png\" { respond = 204 } #!"), "double each backslash"},
		{inRoute("pool = api #!"), `write "api"`},
		{inRoute("pol = \"api\" #!"), `did you mean "pool"`},
		{inRoute("pool = \"api\"\nredirect = \"/\" #!"), "both pool and redirect"},
		{inRoute("redirect = \"/x/${1}y\" #!"), "write {1}"},
		{inRoute("redirect = \"${host}\" #!"), "write {host}"},
		{inRoute("redirect = \"%{Referer}\" #!"), "%%{"},
		{inRoute("redirect = \"/{hots}\" #!"), "{host}"},
		{inRoute("redirect = \"/{1}\" #!"), "regular expression"},
		{inRoute("redirect = upper(\"x\") #!"), `env("NAME")`},
		{inRoute("respond = 204\nbody_limit = \"10 megs\" #!"), `"10MB"`},
		{inRoute("respond = 204\nallow = [\n\"10.0.0.0/8\",\n\"10.0.0.0/33\", #!\n]"), "a range"},
		{inRoute("respond = 204\nmethods = [GET] #!"), `write "GET"`},
		{inRoute("respond = 204\nrequest_headers = { Host = \"x\" } #!"), "host ="},
		{inRoute("respond = 204\nresponse_headers = { A = \"a\\r\\nB: b\" } #!"), "one line"},
		{inRoute("files {\nroot = \".\"\nelse = \"@app\" #!\n}"), `add route "@app"`},
		{smallest + "site \"a.test\" \"*\" { #!\n" + oneRoute + "}", `the host "*" is already defined`},
		{onePool + "site \"a.test\" \"A.TEST\" { #!\n" + oneRoute + "}", "already defined"},
		{onePool + "site \"a.test:80\" { #!\n" + oneRoute + "}", "ports ="},
		{onePool + "site \"*.example.com\" { #!\ntls = true\n" + oneRoute + "}", "wildcard"},
		{"listen { http = \":80\" }\n" + inSite("ports = [81] #!"), `add ":81"`},
		{"listen { https = \":443\" }\n" + onePool + "site \"*\" { #!\n" + oneRoute + "}", "no http listener"},
		{"include = \"pools.hcl\" #!\nsite \"*\" {\n" + oneRoute + "}", "pools.hcl: no such file"},
		{"include = \"*.hcl\" #!", "includes itself"},
		{"state_dir = \"caf\xe9\" #!", "save it as UTF-8"},
	} {
		problems := problemsOf(t, c.text)
		before, _, _ := strings.Cut(c.text, "#!")
		line := 1 + strings.Count(before, "\n")
		if len(problems) != 1 || problems[0].Line != line || !strings.Contains(problems[0].Summary(), c.want) {
			t.Errorf("%s\nwant one problem on line %d with %q, got %v", c.text, line, c.want, problems)
		}
	}
}

func TestSecretsStayOutOfReports(t *testing.T) {
	const secret = "Hunter2{x}\"\x01 secret"
	t.Setenv("SECRET", secret)
	t.Setenv("NAME", "hunter2")
	problems := problemsOf(t, `
admin {
  listen = "127.0.0.1:1"
  token  = "hunter2" extra
}`)
	problems = append(problems, problemsOf(t, `
acme { directory = "http://${env("NAME")}.example.com/" }
alerts {
  webhook "a" { url = env("SECRET") }
  webhook "b" { url = "hooks.example.com/hunter2" }
  webhook "c" { url = hooks.example.com/hunter2 }
}
pool "api" {
  node "a" { address = file("secret") }
  balance = env("SECRET")
  tls { ca_file = env("NAME") }
}
site "*" {
  request_headers = { Authorization = "Bearer hunter2\n", "X-Key" = env("SECRET") }
  route "/" { pool = env("NAME") }
}
site "a.test" {
  route "/" {
    respond = 204
    rewrite = "${env("NAME")} x"
  }
}`, "secret", secret)...)
	if report := problems.Error(); len(problems) < 12 || strings.Contains(strings.ToLower(report), "hunter2") {
		t.Error(report)
	}
}

func TestHostileFilesAreRefused(t *testing.T) {
	var doubling []string
	for i := range MaxDepth - 1 {
		doubling = append(doubling, fmt.Sprint(i), fmt.Sprintf(`include = ["%[1]d", "%[1]d", "%[1]d", "%[1]d"]`, i+1))
	}
	doubling = append(doubling, fmt.Sprint(MaxDepth-1), "")
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"huge":          {[]string{strings.Repeat("#", MaxFileSize+1)}, "larger than 2 MiB"},
		"marks":         {[]string{"a = [" + strings.Repeat("1,", maxTokens)}, "words and marks"},
		"brackets":      {[]string{"a = " + strings.Repeat("[", 200_000)}, "nest more than"},
		"blocks":        {[]string{strings.Repeat("a {\n", 50_000)}, "nest more than"},
		"templates":     {[]string{"a = " + strings.Repeat(`"${`, 20_000)}, "nest more than"},
		"false closers": {[]string{"a = " + strings.Repeat("[)", 20_000)}, "closes"},
		"negations":     {[]string{"a = [" + strings.Repeat("!\n", 20_000) + "]"}, "unexpected !"},
		"long string":   {[]string{"a = <<E\n" + strings.Repeat("x\n", 20_000) + "E\n"}, "file("},
		"cycle":         {[]string{`include = "b"`, "b", `include = "./c/../hlb.hcl"`}, "includes itself"},
		"doubling":      {append([]string{`include = "1"`}, doubling...), "includes"},
		"device":        {[]string{`state_dir = file("/dev/zero")`}, "not a regular file"},
		"many mistakes": {[]string{strings.Repeat("unknown {}\n", 5000)}, "the first 100 problems"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if report := problemsOf(t, c.files[0], c.files[1:]...).Error(); !strings.Contains(report, c.want) || len(report) > 100_000 {
				t.Errorf("want %q in a short report, got %d bytes: %.500s", c.want, len(report), report)
			}
		})
	}
}

func TestLinksAndPipesCannotHangALoad(t *testing.T) {
	path := write(t, "hlb.hcl", `include = ["pipe", "again/hlb.hcl"]`)
	dir := filepath.Dir(path)
	if err := errors.Join(os.Symlink(".", dir+"/again"), syscall.Mkfifo(dir+"/pipe", 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); !strings.Contains(fmt.Sprint(err), "not a regular file") || !strings.Contains(fmt.Sprint(err), "through a link") {
		t.Error(err)
	}
}

func largeConfig(n int) []byte {
	var text strings.Builder
	text.WriteString("pool \"api\" {\n")
	for i := range n {
		fmt.Fprintf(&text, "  node \"n%d\" { address = \"127.0.0.1:%d\" }\n", i, 1000+i)
	}
	text.WriteString("}\nsite \"*\" {\n")
	for i := range n {
		fmt.Fprintf(&text, "  route \"/r%d/\" { pool = \"api\" }\n", i)
	}
	text.WriteString("}\n")
	for i := range n {
		fmt.Fprintf(&text, "site \"s%d.test\" {\n%s}\n", i, oneRoute)
	}
	return []byte(text.String())
}

func TestMemoryGrowsLinearly(t *testing.T) {
	allocated := func(n int) uint64 {
		var before, after runtime.MemStats
		text := largeConfig(n)
		runtime.ReadMemStats(&before)
		if err := Vet("large.hcl", text); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(250), allocated(1000); large > 6*small {
		t.Errorf("four times the nodes, routes and sites took %d bytes against %d", large, small)
	}
}

func BenchmarkVet(b *testing.B) {
	for _, n := range []int{100, 1000, 10_000} {
		text := largeConfig(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if err := Vet("large.hcl", text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
