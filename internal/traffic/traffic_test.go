package traffic

import (
	"context"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryReasonHasItsOwnCodeAndARowInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for reason := range reasonCount {
		code := reason.String()
		if !regexp.MustCompile(`^[a-z_]+$`).MatchString(code) || seen[code] {
			t.Errorf("reason %d has the code %q", reason, code)
		}
		seen[code] = true
		if !strings.Contains(string(manual), "| `"+code+"` |") {
			t.Errorf("docs/monitoring.md has no row for %s", code)
		}
	}
}

func TestMeterCountsExactlyFromManyGoroutines(t *testing.T) {
	var m Meter
	var recorders sync.WaitGroup
	for range 8 {
		recorders.Go(func() {
			for range 500 {
				m.Record(200, ReasonNone, time.Millisecond, 1, false)
				m.Record(503, NoReadyNode, time.Hour, 3, true)
				m.Record(999, ReasonNone, -time.Second, 0, false)
			}
		})
	}
	recorders.Wait()

	want := map[Answer]uint64{{200, ReasonNone}: 4000, {503, NoReadyNode}: 4000, {0, ReasonNone}: 4000}
	if got := maps.Collect(m.Answers()); !maps.Equal(got, want) {
		t.Errorf("answers = %v, want %v", got, want)
	}
	totals := Totals{Seconds: 4000*3600 + 4, Errors: 4000, Retries: 8000, Holds: 4000}
	totals.Buckets[0], totals.Buckets[1], totals.Buckets[len(Bounds)] = 4000, 4000, 4000
	if got := m.Totals(); got != totals {
		t.Errorf("totals = %+v, want %+v", got, totals)
	}
}

func TestRecordDoesNotAllocate(t *testing.T) {
	var m Meter
	if n := testing.AllocsPerRun(100, func() { m.Record(200, ReasonNone, time.Millisecond, 1, false) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestQuantile(t *testing.T) {
	var m Meter
	if empty := m.Totals(); empty.Quantile(0.99) != 0 {
		t.Error("no requests have a latency")
	}
	for range 80 {
		m.Record(200, ReasonNone, 7*time.Millisecond, 1, false)
	}
	for range 20 {
		m.Record(200, ReasonNone, time.Minute, 1, false)
	}
	totals := m.Totals()
	for q, want := range map[float64]time.Duration{0.4: 7500 * time.Microsecond, 0.99: 30 * time.Second} {
		if got := totals.Quantile(q); got != want {
			t.Errorf("quantile %v = %v, want %v", q, got, want)
		}
	}
}

func TestSamplesCoverAnHourAndSurviveAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meters Meters
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go meters.Run(ctx)

		meters.Meter("old", "api").Record(200, ReasonNone, 0, 1, false)
		meters.Meter("kept", "api").Record(200, ReasonNone, 0, 1, false)
		time.Sleep(SampleInterval + time.Second)
		meters.Keep(func(l Labels) bool { return l.Site == "kept" })
		meters.Meter("kept", "api").Record(502, ConnectFailed, 0, 1, false)
		time.Sleep(SampleInterval)

		samples := meters.Samples(time.Time{})
		if len(samples) != 2 || samples[0].Requests() != 2 || samples[1].Requests() != 1 || samples[1].Errors != 1 {
			t.Fatalf("samples = %+v", samples)
		}
		if later := meters.Samples(samples[0].Time); len(later) != 1 || len(meters.All()) != 1 {
			t.Errorf("%d later samples and %d meters, want one of each", len(later), len(meters.All()))
		}
		time.Sleep(2 * time.Hour)
		if n := len(meters.Samples(time.Time{})); n != maxSamples {
			t.Errorf("%d samples are kept", n)
		}
	})
}
