package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

func TestWrongUsageHasStatus2AndFailure1(t *testing.T) {
	t.Parallel()
	p := New(t, `pool "api" { hodl = "3s" }`)
	for _, c := range []struct {
		args   string
		status int
		phrase string
	}{
		{"", 2, "Usage: hlb"},
		{"staus", 2, `did you mean "status"`},
		{"drain", 2, "hlb drain --help"},
		{"drain a --timeout 30", 2, "such as 500ms, 30s"},
		{"wait a --timeout=-1s", 2, "positive duration"},
		{"roll api", 2, "--exec"},
		{"roll api --exec=", 2, "--exec"},
		{"run", 2, "--config"},
		{"run --config hlb.hcl --to 127.0.0.1:1", 2, "can't be used together"},
		{"run --config hlb.hcl", 1, "hlb.hcl:1"},
		{"check --config hlb.hcl", 1, "hold"},
		{"check --config absent.hcl", 1, "absent.hcl"},
		{"status", 1, "cannot reach hlb"},
	} {
		if result := expectCommand(t, p, strings.Fields(c.args), c.status, c.phrase); result.Stdout != "" {
			t.Errorf("hlb %s wrote to standard output: %s", c.args, result.Stdout)
		}
	}
	expectCommand(t, p, strings.Fields("check --config hlb.hcl --json"), 1, `"valid":false`, `"line":1`)
}

func TestEveryCommandHasAnExampleAndIsInTheManuals(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	manual, page := strings.ReplaceAll(p.Run("manual").Stdout, `\-`, "-"), contents("../../docs/cli.md")
	commands := regexp.MustCompile(`(?m)^  ([a-z][a-z -]*?)  `).FindAllStringSubmatch(p.Run("--help").Stdout, -1)
	if len(commands) < 20 {
		t.Fatalf("the help lists only %q", commands)
	}
	for _, match := range commands {
		command := "hlb " + match[1]
		_, examples, _ := strings.Cut(p.Run(append([]string{"help"}, strings.Fields(match[1])...)...).Stdout, "Example")
		for place, text := range map[string]string{"its examples": examples, "the manual page": manual, "docs/cli.md": page} {
			if !strings.Contains(text, command) {
				t.Errorf("%s is not in %s", command, place)
			}
		}
	}
}

func TestCommandsPrintTextAndJSON(t *testing.T) {
	t.Parallel()
	a, c := NewApp(t, "a"), NewApp(t, "c")
	p := Start(t, Config(a, NewApp(t, "b"))+`monitor "backup" { heartbeat = "1h" }`)
	for _, step := range []struct{ args, text, json string }{
		{"version", "hlb devel", `"platform"`},
		{"check --config hlb.hcl", "1 site, 1 pool", `"valid":true`},
		{"status", "a " + a.Address + " ready", `"in_flight":0`},
		{"drain a", "api/a drained", `"state":"drained"`},
		{"why api/a", "hlb enable", `"transitions"`},
		{"wait a", "passed", `"nodes":["a"]`},
		{"enable a", "api/a is ready", `"name":"a"`},
		{"add api/c " + c.Address + " --weight 2", "api/c is", `"weight":2`},
		{"wait api", "a, b, c", `"pool":"api"`},
		{"status", "overrides the file", `"origin":"added"`},
		{"events --no-follow", "-> drained", `"to":"drained"`},
		{"beat backup", "", `"state":"up"`},
		{"reload", "Reloaded", `"changes"`},
	} {
		args := strings.Fields(step.args)
		if text := expectCommand(t, p, args, 0, step.text).Stdout; strings.Contains(text, "\x1b") {
			t.Errorf("hlb %s wrote colours to a pipe: %q", step.args, text)
		}
		for line := range strings.Lines(expectCommand(t, p, append(args, "--json"), 0, step.json).Stdout) {
			if !json.Valid([]byte(line)) {
				t.Errorf("hlb %s --json wrote %s", step.args, line)
			}
		}
	}
	expectCommand(t, p, []string{"remove", "c"}, 0, "api/c removed")
	expectCommand(t, p, []string{"wait", "c"}, 1, `no pool or node "c"`)
	expectCommand(t, p, []string{"add", "c", c.Address}, 1, "POOL/c")
	p.Configure("mistake")
	expectCommand(t, p, []string{"reload"}, 1, "still serving", "hlb.hcl:1")
}

func TestDrainShowsItsProgressAndItsLosses(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a, NewApp(t, "b")))
	hangOn(t, p, a)
	drain := startJob(t, p, "drain", "a")
	drain.await("waiting for 1 request")
	if status := drain.stop(os.Interrupt); status != 1 || !strings.Contains(drain.written(), "the drain goes on") {
		t.Errorf("interrupted, its status is %d", status)
	}
	expectCommand(t, p, []string{"drain", "a", "--no-wait"}, 0, "1 request in flight")
	expectCommand(t, p, []string{"drain", "b"}, 1, "last ready node")
	expectCommand(t, p, []string{"drain", "a", "--timeout", "50ms"}, 3, "cut 1 request")
}

func TestWatchAndEventsFollowChanges(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	watch, events := startJob(t, p, "status", "--watch"), startJob(t, p, "events")
	watch.await("2 of 2 serving")
	events.await("ready")
	expectCommand(t, p, []string{"drain", "a"}, 0)
	watch.await("1 of 2 serving")
	events.await("-> drained")
	if watched, followed := watch.stop(os.Interrupt), events.stop(os.Interrupt); watched != 0 || followed != 0 {
		t.Errorf("after Ctrl-C their statuses are %d and %d", watched, followed)
	}
}

func TestANodesAnswerCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"status": "fail", "checks": {"queue\u001b[2J\u009b\u202e\r": {"status": "fail"}}}`)
	}))
	defer app.Close()
	p := New(t, Config(&App{Name: "a", Address: app.Listener.Addr().String()}))
	p.Start()
	Eventually(t, "it has been probed", func() bool { return len(p.Node("api/a").Dependencies) > 0 })
	for _, args := range []string{"why a", "why a --json", "status", "events --no-follow", "wait a --timeout 300ms"} {
		result := p.Run(strings.Fields(args)...)
		if written := result.Stdout + result.Stderr; strings.ContainsAny(written, "\x1b\u009b\u202e\r") || args == "why a" && !strings.Contains(written, "queue") {
			t.Errorf("hlb %s wrote %q", args, written)
		}
	}
}

func TestTestAlertReportsEachWebhook(t *testing.T) {
	t.Parallel()
	hooks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/good" {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer hooks.Close()
	p := Start(t, Config(NewApp(t, "a"))+fmt.Sprintf(`
alerts {
  webhook "good" { url = "%[1]s/good" }
  webhook "bad" { url = "%[1]s/bad" }
}
`, hooks.URL))
	expectCommand(t, p, []string{"test-alert"}, 1, "good delivered", "404", "1 of 2 webhooks")
}

func TestRunNeedsNoFile(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	run := startJob(t, p, "run", "--listen", "127.0.0.1:0", "--to", NewApp(t, "a").Address, "--ready", "/ready")
	Eventually(t, "its node passes", func() bool { return p.Run("wait", "default").Status == 0 })
	if got := <-getLater("http://" + p.Status().Address(api.ListenHTTP)); got != "200 a" {
		t.Errorf("got %s", got)
	}
	if status := run.stop(os.Interrupt); status != 0 {
		t.Errorf("after Ctrl-C its status is %d", status)
	}
}

func TestCheckAndStatusPointOutATCPCheck(t *testing.T) {
	t.Parallel()
	p := Start(t, fmt.Sprintf("pool \"api\" {\n  node \"a\" { address = %q }\n}\n", NewApp(t, "a").Address)+Site)
	expectCommand(t, p, []string{"check", "--config", "hlb.hcl"}, 0, `pool "api": its check is only a TCP connect`)
	expectCommand(t, p, []string{"status"}, 0, "only a TCP connect")
}

func TestPartialImportIsWrittenOnlyOnRequestAndCanBeExplained(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	importing := func(directive string, flags ...string) []string {
		site := "server { listen 8080; location /shop/ { proxy_pass http://127.0.0.1:4001; " + directive + " } }"
		if err := os.WriteFile(p.Path("site.conf"), []byte(site), 0o600); err != nil {
			t.Fatal(err)
		}
		return append([]string{"import", "nginx", "site.conf"}, flags...)
	}
	const unsupported = "sub_filter old new;"
	if hcl := expectCommand(t, p, importing(unsupported), 1, "sub_filter", "--allow-partial").Stdout; hcl != "" {
		t.Errorf("a refused import wrote %s", hcl)
	}
	expectCommand(t, p, importing(unsupported, "--allow-partial", "--json"), 3, `"complete":false`, "127.0.0.1:4001")
	p.Configure(expectCommand(t, p, importing(""), 0).Stdout)
	expectCommand(t, p, []string{"explain", "http://localhost:8080/shop/cart", "--config", "hlb.hcl"}, 0, "/shop/", "pool")
}

func TestBashCompletesNodes(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	p := Start(t, Config(NewApp(t, "a"), NewApp(t, "b")))
	bash := exec.Command("bash", "-c", `eval "$(./hlb completion bash)"; COMP_WORDS=(hlb drain --force ap) COMP_CWORD=3; _hlb ./hlb; echo "${COMPREPLY[@]}"`)
	bash.Dir, bash.Env = p.Dir, p.Command(t.Context()).Env
	if output, err := bash.CombinedOutput(); string(output) != "api/a api/b\n" {
		t.Errorf("completed to %q, %v", output, err)
	}
}

func TestPackagedConfigurationsAreValid(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	for _, path := range []string{"hlb.hcl", "compose/config/hlb.hcl"} {
		p.Configure(contents("../../packaging/" + path))
		expectCommand(t, p, []string{"check", "--config", "hlb.hcl"}, 0, "1 site")
	}
}

func TestAResultThatCannotBeWrittenIsAFailure(t *testing.T) {
	t.Parallel()
	readOnly, err := os.Open(os.DevNull)
	must(t, err)
	defer readOnly.Close()
	cmd := New(t, "").Command(t.Context(), "version", "--json")
	cmd.Stdout = readOnly
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("got %v, want exit status 1", err)
	}
}
