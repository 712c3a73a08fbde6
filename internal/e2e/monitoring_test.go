package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
)

const adminOnTCP = `admin {
  socket = "admin.sock"
  listen = "127.0.0.1:0"
}
`

func adminURL(p *Proxy) string { return "http://" + p.Status().Address(api.ListenAdmin) }

func token(t *testing.T, p *Proxy, role string) string {
	t.Helper()
	text, err := os.ReadFile(p.Path("state/" + role + ".token"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// startPrometheus has one scrape p, and returns a function that evaluates a query.
func startPrometheus(t *testing.T, p *Proxy) func(query string) string {
	t.Helper()
	config := fmt.Sprintf(`scrape_configs:
  - job_name: hlb
    scrape_interval: 1s
    authorization: {credentials_file: %q}
    static_configs: [{targets: [%q]}]
`, p.Path("state/read.token"), p.Status().Address(api.ListenAdmin))
	if err := os.WriteFile(p.Path("prometheus.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(p.Path("prometheus.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), "prometheus",
		"--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr = p.Dir, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it

	var listening [][]byte
	Eventually(t, "Prometheus listens", func() bool {
		text, _ := os.ReadFile(log.Name())
		listening = regexp.MustCompile(`Listening on.*(127\.0\.0\.1:[1-9]\d*)\s`).FindSubmatch(text)
		return listening != nil
	})
	return func(query string) string {
		resp, err := http.PostForm(fmt.Sprintf("http://%s/api/v1/query", listening[1]), url.Values{"query": {query}})
		if err != nil {
			return ""
		}
		defer resp.Body.Close()
		var answer struct {
			Data struct {
				Result []struct{ Value [2]json.Number }
			}
		}
		if json.NewDecoder(resp.Body).Decode(&answer) != nil || len(answer.Data.Result) != 1 {
			return ""
		}
		return answer.Data.Result[0].Value[1].String()
	}
}

func TestPrometheusCountsWhatWasSent(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("prometheus"); err != nil {
		t.Skip("prometheus is not installed")
	}
	p := Start(t, Pool("api", "", NewApp(t, "a"), NewApp(t, "b"))+adminOnTCP+`site "*" {
  route "/api" { pool = "api" }
}`)
	evaluate := startPrometheus(t, p)
	for i := range 200 {
		if p.Get("/api"); i%10 == 0 {
			p.Get(fmt.Sprint("/elsewhere/", i))
		}
		if i == 100 {
			p.Run("reload")
		}
	}
	for query, want := range map[string]string{
		`sum(hlb_requests_total)`:                                 "220",
		`count(hlb_requests_total)`:                               "2",
		`hlb_requests_total{pool="api",code="200",reason="none"}`: "200",
		`hlb_requests_total{code="404",reason="no_route"}`:        "20",
		`sum(hlb_request_duration_seconds_count)`:                 "220",
		`sum(hlb_node_attempts_total)`:                            "200",
		`hlb_reloads_total{result="success"}`:                     "1",
	} {
		Eventually(t, query+" is "+want, func() bool { return evaluate(query) == want })
	}
}

// appOf is an instance that answers everything with a handler of the test's.
func appOf(t *testing.T, name string, handler http.HandlerFunc) *App {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &App{Name: name, Address: server.Listener.Addr().String()}
}

// inbox is a webhook.
type inbox struct {
	url    string
	mu     sync.Mutex
	titles []string
}

func newInbox(t *testing.T) *inbox {
	in := new(inbox)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m alert.Message
		_ = json.NewDecoder(r.Body).Decode(&m) // a bad body shows as an empty title
		in.mu.Lock()
		defer in.mu.Unlock()
		in.titles = append(in.titles, m.Title)
	}))
	t.Cleanup(server.Close)
	in.url = server.URL + "/s3cret"
	return in
}

// expect waits for as many messages as want has, and compares them.
func (in *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	Eventually(t, "the webhook is told: "+want[len(want)-1], func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		got = slices.Clone(in.titles)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the webhook was told %q, want %q", got, want)
	}
}

func TestAnOutageIsOneAlertAndOneRecoveryEvenAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	var failures atomic.Int64 // how many more probes fail
	health := func(w http.ResponseWriter, _ *http.Request) {
		if failures.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	in := newInbox(t)
	p := Start(t, Config(appOf(t, "a", health), appOf(t, "b", health))+adminOnTCP+fmt.Sprintf(`alerts {
  after = "2s"
  webhook "ops" { url = %q }
}`, in.url))
	const test, fired = "this is a test", "pool api has no ready node"

	failures.Store(1)
	Eventually(t, "probes pass again", func() bool { return failures.Load() < -6 })
	if result := p.Run("test-alert"); result.Status != 0 {
		t.Fatal(result)
	}
	in.expect(t, test)

	failures.Store(1 << 40)
	in.expect(t, test, fired)
	// A call that is still under way at the hand-over is made again.
	Eventually(t, "the delivery is counted", func() bool {
		return strings.Contains(getMetrics(t, p), `hlb_alert_messages_total{result="delivered",webhook="ops"} 1`)
	})
	if result := p.Run("upgrade"); result.Status != 0 {
		t.Fatal(result)
	}
	failures.Store(0)
	in.expect(t, test, fired, "pool api has recovered")
	if status := p.Run("status", "--json").Stdout; strings.Contains(p.Log()+status, "s3cret") {
		t.Error("the webhook's URL is shown")
	}
}

func getMetrics(t *testing.T, p *Proxy) string {
	t.Helper()
	resp := callTCP(t, p, "read", "GET /metrics", "")
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

// callTCP makes a call such as "GET /v1/status" with the token of a role.
func callTCP(t *testing.T, p *Proxy, role, call, body string) *http.Response {
	t.Helper()
	method, target, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, adminURL(p)+target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+token(t, p, role))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func TestAMissedHeartbeatAlertsAndTheLastBeatOutlivesACrash(t *testing.T) {
	t.Parallel()
	in := newInbox(t)
	config := func(period string) string {
		return Config(NewApp(t, "a")) + adminOnTCP + fmt.Sprintf(`monitor "backup" { heartbeat = %q }
alerts {
  after = "1s"
  webhook "ops" { url = %q }
}`, period, in.url)
	}
	p := Start(t, config("1s"))
	in.expect(t, "monitor backup is down")
	p.Configure(config("1h"))
	p.Run("reload")
	callTCP(t, p, "beat", "POST /v1/monitors/backup/beat", "").Body.Close()
	in.expect(t, "monitor backup is down", "monitor backup has recovered")

	before := p.Status().Monitors[0].LastBeat
	p.Kill()
	p.Start()
	p.Await("the monitor is up", func(s *api.Status) bool { return s.Monitors[0].State == "up" })
	if after := p.Status().Monitors[0].LastBeat; !after.Equal(before) {
		t.Errorf("the last beat was at %v, and is now at %v", before, after)
	}
}

func TestAReasonIsTheSameEverywhereAndLogsRotate(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Pool("api", `hold = "0s"`, a)+Site+adminOnTCP+`log { access = "access.log" }`)
	logged := func(name string, texts ...string) {
		t.Helper()
		var line []byte
		Eventually(t, name+" has a line", func() bool {
			line, _ = os.ReadFile(p.Path(name))
			return len(line) > 0
		})
		for _, text := range texts {
			if !strings.Contains(string(line), text) {
				t.Errorf("%s lacks %s: %s", name, text, line)
			}
		}
	}
	p.Get("/a?token=s3cret")
	logged("access.log", `"target":"/a?token=REDACTED"`, `"status":200`, `"upstream_ms":`, `"attempts":1`, `"node":"a"`)

	if err := os.Rename(p.Path("access.log"), p.Path("access.log.1")); err != nil {
		t.Fatal(err)
	}
	p.Signal(syscall.SIGUSR1)
	Eventually(t, "the log is reopened", func() bool { _, err := os.Stat(p.Path("access.log")); return err == nil })
	a.Sick.Store(true)
	p.AwaitState("api/a", api.Unready)
	resp, err := http.Get(p.URL)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	logged("access.log", `"status":503`, `"reason":"no_ready_node"`)
	if header := resp.Header.Get("Proxy-Status"); !strings.Contains(header, "no_ready_node") {
		t.Errorf("Proxy-Status: %s", header)
	}
	if !strings.Contains(getMetrics(t, p), `code="503",pool="api",reason="no_ready_node"`) {
		t.Error("the metrics lack the reason")
	}
}
