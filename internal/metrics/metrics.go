// Package metrics shows hlb to Prometheus. It reads counters that exist anyway,
// when it is scraped, so it costs a request nothing. Every label's value comes
// from the configuration or from a fixed list, and none from a client.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/traffic"
)

const maxScrapes = 4

// Sources are where the figures come from. All are needed.
type Sources struct {
	Status func() *api.Status
	Meters *traffic.Meters
	Alerts func() map[string]alert.Counts
	// DroppedAccessLines and DroppedLogLines count what the access logs, and
	// hlb's own log, have lost.
	DroppedAccessLines, DroppedLogLines func() uint64
}

// Metrics is the handler of /metrics.
type Metrics struct {
	http.Handler
	reloads, drains *prometheus.CounterVec
	cut             prometheus.Counter
}

// New returns the metrics of one daemon.
func New(sources Sources) *Metrics {
	m := &Metrics{
		reloads: results("hlb_reloads_total", "Reloads of the configuration.", "success", "failure"),
		drains:  results("hlb_drains_total", "Drains that ended: with the node idle, or cut at the deadline.", "idle", "cut"),
		cut: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "hlb_drain_cut_requests_total", Help: "Requests and streams that a drain's deadline ended.",
		}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.reloads, m.drains, m.cut, collector{sources},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorHandling:       promhttp.ContinueOnError,
	})
	return m
}

// results makes a counter whose series start at zero, so that increase() sees
// the first event too.
func results(name, help string, values ...string) *prometheus.CounterVec {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

// Reloaded counts a reload, which failed unless err is nil.
func (m *Metrics) Reloaded(err error) {
	result := "success"
	if err != nil {
		result = "failure"
	}
	m.reloads.WithLabelValues(result).Inc()
}

// Drained counts a drain that ended, and the requests that it cut.
func (m *Metrics) Drained(cut int) {
	result := "idle"
	if cut > 0 {
		result = "cut"
	}
	m.drains.WithLabelValues(result).Inc()
	m.cut.Add(float64(cut))
}
