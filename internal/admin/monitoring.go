package admin

import (
	_ "embed"
	"net/http"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/traffic"
)

//go:embed openapi.yaml
var openAPI []byte

// HandleMonitoring adds the routes for the metrics, the dashboard's charts and
// the OpenAPI document. It must precede serving.
func (h *Handler) HandleMonitoring(metrics http.Handler, meters *traffic.Meters) {
	h.Handle("GET /metrics", metrics)
	h.route("GET /v1/traffic", answer(func(r *http.Request) (*api.Traffic, error) { return trafficHistory(meters, r) }))
	h.route("GET /v1/access", answer(access))
	h.route("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // fails only if the caller has left
		return nil
	})
}

func trafficHistory(meters *traffic.Meters, r *http.Request) (*api.Traffic, error) {
	q := readQuery(r)
	var after time.Time
	if text := q.text("after"); text != "" && after.UnmarshalText([]byte(text)) != nil {
		q.reject("after", "a time such as 2030-01-31T12:00:00Z")
	}
	if err := q.err(); err != nil {
		return nil, err
	}
	history := &api.Traffic{Interval: api.Seconds(traffic.SampleInterval), Samples: []api.TrafficSample{}}
	for _, s := range meters.Samples(after) {
		history.Samples = append(history.Samples, api.TrafficSample{
			Time: s.Time.UTC(), Requests: s.Requests(), Errors: s.Errors, Retries: s.Retries, Holds: s.Holds,
			P50: api.Seconds(s.Quantile(0.5)), P99: api.Seconds(s.Quantile(0.99)),
		})
	}
	return history, nil
}
