package alert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/hlb/hlb/internal/api"
)

const secretURL = "https://s3cret.invalid/hooks/s3cret?key=s3cret"

// rig runs an Alerter in a synctest bubble, and stands in for the network.
type rig struct {
	*Alerter
	stop   context.CancelFunc
	status atomic.Pointer[api.Status]
	// answer is the webhook's status, or 0 for a failure to connect.
	answer atomic.Int64
	logs   *observer.ObservedLogs

	mu    sync.Mutex
	calls []time.Time
	taken []Message
}

func newRig(t *testing.T, state State, status *api.Status) *rig {
	core, logs := observer.New(zap.DebugLevel)
	r := &rig{logs: logs}
	r.status.Store(status)
	r.answer.Store(http.StatusOK)
	r.Alerter = New(Options{Log: zap.New(core), Status: r.status.Load, Publish: func(api.Event) {}, State: state})
	r.client.Transport = r
	r.Apply(withWebhooks(Webhook{Name: "ops", URL: secretURL}))
	var ctx context.Context
	ctx, r.stop = context.WithCancel(t.Context())
	go r.Run(ctx)
	t.Cleanup(func() {
		if log := fmt.Sprint(logs.All()); strings.Contains(log, "s3cret") {
			t.Errorf("the log shows the URL: %s", log)
		}
	})
	return r
}

func withWebhooks(webhooks ...Webhook) Settings {
	s := Defaults()
	s.Source, s.Webhooks = "vps-1", webhooks
	return s
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, time.Now())
	w := httptest.NewRecorder()
	switch w.Code = int(r.answer.Load()); w.Code {
	case 0:
		return nil, errors.New("lookup " + req.URL.Hostname() + ": no such host")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "120")
	case http.StatusOK:
		var m Message
		if err := json.NewDecoder(req.Body).Decode(&m); err != nil {
			return nil, err
		}
		r.taken = append(r.taken, m)
	}
	return w.Result(), nil
}

func (r *rig) show(status *api.Status, d time.Duration) {
	r.status.Store(status)
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) expect(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	for _, m := range r.taken {
		got = append(got, m.Title)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the webhook took %q, want %q", got, want)
	}
}

var (
	healthy = pool(api.Ready, api.Ready, api.Ready)
	outage  = pool(api.Unready, api.Unready, api.Unready)
)

const fired, recovered = "pool api has no ready node", "pool api has recovered"

func TestAnOutageOfAMinuteGivesOneAlertAndOneRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, State{}, healthy)
		r.show(outage, 45*time.Second)
		r.Apply(withWebhooks(Webhook{Name: "ops", URL: secretURL}))
		r.show(outage, 15*time.Second)
		r.expect(t, fired)
		r.show(healthy, time.Hour)
		r.expect(t, fired, recovered)
	})
}

func TestWhatIsFoundTogetherIsOneMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, State{}, healthy)
		r.show(pool(api.Degraded, api.Unready, api.Damped), time.Hour)
		r.expect(t, "node api/b is unready, and 2 more")
	})
}

func TestDeliveryIsRetriedAndKeepsItsOrder(t *testing.T) {
	for answer, wantPause := range map[int64]time.Duration{0: time.Second, 502: time.Second, 429: 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, State{}, healthy)
			r.answer.Store(answer)
			r.show(outage, time.Minute)
			r.show(healthy, time.Hour)
			r.answer.Store(http.StatusOK)
			r.show(healthy, maxPause)
			r.expect(t, fired, recovered)
			if pause := r.calls[1].Sub(r.calls[0]); pause != wantPause || len(r.calls) > 30 {
				t.Errorf("answer %d: %d calls, the first two %v apart", answer, len(r.calls), pause)
			}
		})
	}
}

func TestARefusalIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, State{}, healthy)
		r.answer.Store(http.StatusNotFound)
		r.show(outage, time.Hour)
		if r.Counts()["ops"] != (Counts{Dropped: 1}) || len(r.calls) != 1 || r.logs.FilterMessage("alert given up").Len() != 1 {
			t.Errorf("counts %v, %d calls, log %v", r.Counts(), len(r.calls), r.logs.All())
		}
	})
}

func TestTheQueueIsBoundedInLengthAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, State{}, healthy)
		r.answer.Store(0)
		for range 50 {
			r.show(outage, time.Minute)
			r.show(healthy, time.Minute)
		}
		if queued := len(r.State().Queued["ops"]); queued != maxQueued {
			t.Errorf("%d messages wait", queued)
		}
		r.show(healthy, maxAge+maxPause)
		if counts := r.Counts()["ops"]; counts != (Counts{Dropped: 100}) {
			t.Errorf("counts = %+v", counts)
		}
	})
}

func TestMendingAWebhookSendsWhatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, State{}, healthy)
		r.answer.Store(0)
		r.show(outage, time.Hour)
		r.answer.Store(http.StatusOK)
		r.Apply(withWebhooks(Webhook{Name: "ops", URL: secretURL + "2"}))
		r.show(outage, 0)
		r.expect(t, fired)
	})
}

func TestASuccessorSendsWhatIsOwedAndNothingTwice(t *testing.T) {
	for answer, want := range map[int64][]string{200: {recovered}, 0: {fired, recovered}} {
		synctest.Test(t, func(t *testing.T) {
			old := newRig(t, State{}, healthy)
			old.answer.Store(answer)
			old.show(outage, time.Minute)
			old.stop()
			var state State
			if text, err := json.Marshal(old.State()); errors.Join(err, json.Unmarshal(text, &state)) != nil {
				t.Fatalf("the state does not survive JSON: %s", text)
			}
			r := newRig(t, state, outage)
			r.show(outage, time.Hour)
			r.show(healthy, time.Hour)
			r.expect(t, want...)
		})
	}
}
