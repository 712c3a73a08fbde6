package metrics

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/traffic"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	requests = describe("hlb_requests_total", "Finished requests.", "site", "pool", "code", "reason")
	duration = describe("hlb_request_duration_seconds", "Time that requests took. A stream counts up to its head.", "site", "pool")
	retries  = describe("hlb_retries_total", "Attempts after a request's first.", "site", "pool")
	holds    = describe("hlb_held_requests_total", "Requests that had to wait for a node.", "site", "pool")

	poolServing = describe("hlb_pool_serving_nodes", "Nodes that get new requests.", "pool")
	poolHeld    = describe("hlb_pool_held_requests", "Requests that wait for a ready node.", "pool")
	poolQueued  = describe("hlb_pool_queued_requests", "Requests that wait for a node below its cap.", "pool")

	nodeState     = describe("hlb_node_state", "1 for the state that the node is in, and 0 for the others.", "pool", "node", "state")
	nodeLive      = describe("hlb_node_live", "0 if the node fails its liveness probe, else 1.", "pool", "node")
	nodeInFlight  = describe("hlb_node_in_flight_requests", "Requests in flight, streams included.", "pool", "node")
	nodeStreams   = describe("hlb_node_streams", "Open WebSockets and event streams.", "pool", "node")
	nodeAttempts  = describe("hlb_node_attempts_total", "Attempts sent to the node.", "pool", "node")
	nodeFailures  = describe("hlb_node_failures_total", "Attempts that broke, timed out or got a 5xx.", "pool", "node")
	nodeEjections = describe("hlb_node_ejections_total", "Times that the node was ejected.", "pool", "node")
	probes        = describe("hlb_probes_total", "Readiness probes.", "pool", "node", "result")
	probeDuration = describe("hlb_probe_duration_seconds", "Time that the last readiness probe took.", "pool", "node")

	certificateExpiry = describe("hlb_certificate_expiry_timestamp_seconds", "When the certificate expires.", "names", "source")
	certificateError  = describe("hlb_certificate_error", "1 if the last order or load of the certificate failed.", "names", "source")

	monitorUp       = describe("hlb_monitor_up", "0 if the monitor is down, else 1.", "monitor", "kind")
	monitorDuration = describe("hlb_monitor_duration_seconds", "Time that the last fetch of the URL took.", "monitor")
	monitorBeat     = describe("hlb_monitor_last_beat_timestamp_seconds", "When the last heartbeat came.", "monitor")

	buildInfo    = describe("hlb_build_info", "Always 1.", "version")
	connections  = describe("hlb_client_connections", "Open connections from clients.")
	reloadOK     = describe("hlb_last_reload_successful", "0 if the last reload failed, else 1.")
	droppedLines = describe("hlb_log_dropped_lines_total", "Lines lost to a full or blocked log.", "log")
	alerts       = describe("hlb_alert_messages_total", "Messages for a webhook, delivered or dropped.", "webhook", "result")
)

var nodeStates = []api.State{
	api.Starting, api.Ready, api.Degraded, api.Unready, api.Damped, api.Ejected, api.Draining, api.Drained,
}

type collector struct{ Sources }

// Describe names nothing, since the series come and go with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, status := scrape(metrics), c.Status()
	out.gauge(buildInfo, 1, status.Version)
	out.gauge(connections, float64(status.Connections))
	out.flag(reloadOK, status.LastReload == nil || status.LastReload.Error == "")
	out.counter(droppedLines, c.DroppedAccessLines(), "access")
	out.counter(droppedLines, c.DroppedLogLines(), "daemon")
	for webhook, counts := range c.Alerts() {
		out.counter(alerts, counts.Delivered, webhook, "delivered")
		out.counter(alerts, counts.Dropped, webhook, "dropped")
	}
	for labels, meter := range c.Meters.All() {
		out.meter(labels, meter)
	}
	for i := range status.Pools {
		out.pool(&status.Pools[i])
	}
	for _, cert := range status.Certificates {
		names := strings.Join(cert.Names, ",")
		out.timestamp(certificateExpiry, cert.Expires, names, cert.Source)
		out.flag(certificateError, cert.Error != "", names, cert.Source)
	}
	for _, m := range status.Monitors {
		out.flag(monitorUp, m.State != "down", m.Name, m.Kind)
		out.timestamp(monitorBeat, m.LastBeat, m.Name)
		if m.Latency > 0 {
			out.gauge(monitorDuration, m.Latency.Duration().Seconds(), m.Name)
		}
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) meter(l traffic.Labels, meter *traffic.Meter) {
	for answer, n := range meter.Answers() {
		s.counter(requests, n, l.Site, l.Pool, strconv.Itoa(answer.Status), answer.Reason.String())
	}
	totals := meter.Totals()
	buckets := make(map[float64]uint64, len(traffic.Bounds))
	var within uint64
	for i, bound := range traffic.Bounds {
		within += totals.Buckets[i]
		buckets[bound.Seconds()] = within
	}
	s.send(prometheus.NewConstHistogram(duration, totals.Requests(), totals.Seconds, buckets, l.Site, l.Pool))
	if l.Pool != "" {
		s.counter(retries, totals.Retries, l.Site, l.Pool)
		s.counter(holds, totals.Holds, l.Site, l.Pool)
	}
}

func (s scrape) pool(p *api.Pool) {
	s.gauge(poolServing, float64(p.Serving), p.Name)
	s.gauge(poolHeld, float64(p.Held), p.Name)
	s.gauge(poolQueued, float64(p.Queued), p.Name)
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if n.Leaving { // Its successor may have the same name.
			continue
		}
		for _, state := range nodeStates {
			s.flag(nodeState, n.State == state, p.Name, n.Name, string(state))
		}
		if n.Liveness != nil {
			s.flag(nodeLive, n.Liveness.State != api.Dead, p.Name, n.Name)
		}
		s.gauge(nodeInFlight, float64(n.InFlight), p.Name, n.Name)
		s.gauge(nodeStreams, float64(n.Streams), p.Name, n.Name)
		s.gauge(probeDuration, n.ProbeLatency.Duration().Seconds(), p.Name, n.Name)
		s.counter(nodeAttempts, n.Counts.Requests, p.Name, n.Name)
		s.counter(nodeFailures, n.Counts.Failures, p.Name, n.Name)
		s.counter(nodeEjections, n.Counts.Ejections, p.Name, n.Name)
		s.counter(probes, n.Counts.ProbesPassed, p.Name, n.Name, "pass")
		s.counter(probes, n.Counts.ProbesFailed, p.Name, n.Name, "fail")
	}
}

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s.send(prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(value), labels...))
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (s scrape) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

// timestamp leaves out a time that is not known, which would read as 1970.
func (s scrape) timestamp(desc *prometheus.Desc, t time.Time, labels ...string) {
	if !t.IsZero() {
		s.gauge(desc, float64(t.Unix()), labels...)
	}
}

// send loses only that series if a label is not UTF-8, as a file's path may be.
func (s scrape) send(metric prometheus.Metric, err error) {
	if err == nil {
		s <- metric
	}
}
