package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/traffic"
)

// everything returns a scrape in which each metric occurs.
func everything(t *testing.T) string {
	t.Helper()
	var meters traffic.Meters
	meters.Meter("example.com", "api").Record(200, traffic.ReasonNone, 3*time.Millisecond, 2, false)
	meters.Meter("example.com", "api").Record(503, traffic.NoReadyNode, 3*time.Second, 0, true)
	status := &api.Status{
		Version: "1.2.3", LastReload: &api.ReloadAttempt{Error: "bad"},
		Pools: []api.Pool{{Name: "api", Nodes: []api.Node{
			{Name: "a", State: api.Draining, Leaving: true},
			{Name: "a", State: api.Damped, Liveness: &api.Liveness{State: api.Dead}, Counts: api.NodeCounts{ProbesFailed: 7}},
		}}},
		Certificates: []api.Certificate{
			{Names: []string{"a.example", "b.example"}, Source: "acme", Expires: time.Unix(1000, 0)},
			{Names: []string{"c.example"}, Source: "/etc/\xff.pem"},
		},
		Monitors: []api.Monitor{
			{Name: "backup", Kind: "heartbeat", State: "down", LastBeat: time.Unix(5, 0)},
			{Name: "site", Kind: "url", State: "up", Latency: api.Seconds(time.Second / 4)},
		},
	}
	m := New(Sources{
		Status: func() *api.Status { return status }, Meters: &meters,
		Alerts:             func() map[string]alert.Counts { return map[string]alert.Counts{"ops": {Delivered: 2}} },
		DroppedAccessLines: func() uint64 { return 9 }, DroppedLogLines: func() uint64 { return 0 },
	})
	m.Reloaded(errors.New("bad"))
	m.Drained(3)
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func TestScrape(t *testing.T) {
	scraped := everything(t)
	for want := range strings.Lines(`hlb_requests_total{code="200",pool="api",reason="none",site="example.com"} 1
hlb_requests_total{code="503",pool="api",reason="no_ready_node",site="example.com"} 1
hlb_request_duration_seconds_bucket{pool="api",site="example.com",le="0.0025"} 0
hlb_request_duration_seconds_bucket{pool="api",site="example.com",le="0.005"} 1
hlb_request_duration_seconds_bucket{pool="api",site="example.com",le="5"} 2
hlb_request_duration_seconds_sum{pool="api",site="example.com"} 3.003
hlb_retries_total{pool="api",site="example.com"} 1
hlb_held_requests_total{pool="api",site="example.com"} 1
hlb_node_state{node="a",pool="api",state="damped"} 1
hlb_node_state{node="a",pool="api",state="draining"} 0
hlb_node_live{node="a",pool="api"} 0
hlb_probes_total{node="a",pool="api",result="fail"} 7
hlb_drains_total{result="cut"} 1
hlb_drain_cut_requests_total 3
hlb_reloads_total{result="failure"} 1
hlb_reloads_total{result="success"} 0
hlb_last_reload_successful 0
hlb_certificate_expiry_timestamp_seconds{names="a.example,b.example",source="acme"} 1000
hlb_monitor_up{kind="heartbeat",monitor="backup"} 0
hlb_monitor_duration_seconds{monitor="site"} 0.25
hlb_log_dropped_lines_total{log="access"} 9
hlb_alert_messages_total{result="delivered",webhook="ops"} 2
`) {
		if !strings.Contains(scraped, "\n"+want) {
			t.Errorf("missing: %s", want)
		}
	}
}

const rules = "../../packaging/prometheus-rules.yml"

func TestTheManualAndTheRulesNameRealMetrics(t *testing.T) {
	scraped := everything(t)
	manual, err := os.ReadFile("../../docs/metrics.md")
	shipped, err2 := os.ReadFile(rules)
	if err = errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`hlb_\w+`)
	for _, name := range names.FindAllString(string(manual)+string(shipped), -1) {
		if !strings.Contains(scraped, "\n"+name) {
			t.Errorf("%s does not exist", name)
		}
	}
	for _, declared := range regexp.MustCompile(`# TYPE (hlb_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if !strings.Contains(string(manual), "`"+declared[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", declared[1])
		}
	}
}

func TestPromtoolAcceptsTheNamesAndTheRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", rules}, {"test", "rules", "testdata/rules_test.yml"}} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Stdin = strings.NewReader(everything(t))
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
