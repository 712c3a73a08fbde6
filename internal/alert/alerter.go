package alert

import (
	"context"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
)

// The status is read four times within Settings.After, within these bounds.
const (
	minSurveyInterval = 50 * time.Millisecond
	maxSurveyInterval = 2 * time.Second
)

// Options connects an Alerter to the daemon.
type Options struct {
	Log *zap.Logger
	// Status is called under no lock of the Alerter's.
	Status func() *api.Status
	// Publish gets an event for each message.
	Publish func(api.Event)
	// State is what an earlier process left.
	State State
}

// State lets a successor send the recoveries that are owed, and no alert twice.
type State struct {
	Open   []Alert              `json:"open,omitempty"`
	Queued map[string][]Message `json:"queued,omitempty"`
}

// Alerter watches the status and calls the webhooks.
type Alerter struct {
	log     *zap.Logger
	status  func() *api.Status
	publish func(api.Event)
	client  *http.Client
	applied chan struct{}

	mu       sync.Mutex
	settings Settings
	tracker  tracker
	outboxes map[string]*outbox
	// inherited waits for the first settings to name its webhooks.
	inherited map[string][]Message
}

// New returns an Alerter with no webhooks.
func New(o Options) *Alerter {
	a := &Alerter{
		log: o.Log, status: o.Status, publish: o.Publish, client: newClient(), applied: make(chan struct{}, 1),
		tracker: tracker{incidents: map[string]*incident{}, observed: time.Now()}, inherited: o.State.Queued,
	}
	for _, alert := range o.State.Open {
		a.tracker.incidents[alert.Subject] = &incident{since: alert.Since, told: &alert}
	}
	return a
}

// Apply changes the settings, whose webhooks must be valid. Open alerts stay
// open, and a webhook that keeps its name keeps its queue.
func (a *Alerter) Apply(s Settings) {
	if s.Source == "" {
		s.Source, _ = os.Hostname() // A message without it is better than none.
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.outboxes
	a.settings, a.outboxes = s, map[string]*outbox{}
	for _, webhook := range s.Webhooks {
		o := old[webhook.Name]
		delete(old, webhook.Name)
		if o == nil {
			o = &outbox{queue: a.inherited[webhook.Name], changed: make(chan struct{}, 1)}
		} else if o.webhook != webhook {
			o.notify()
		}
		o.webhook = webhook
		a.outboxes[webhook.Name] = o
	}
	for _, removed := range old {
		removed.queue = nil
		removed.notify()
	}
	a.inherited = nil
	select {
	case a.applied <- struct{}{}:
	default:
	}
}

// Run watches and delivers until ctx ends. With no webhook it sleeps.
func (a *Alerter) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	for {
		a.mu.Lock()
		var due <-chan time.Time
		if len(a.outboxes) > 0 {
			due = time.After(min(max(a.settings.After/4, minSurveyInterval), maxSurveyInterval))
		}
		for _, o := range a.outboxes {
			if len(o.queue) > 0 && !o.sending {
				o.sending = true
				senders.Go(func() { a.send(ctx, o) })
			}
		}
		a.mu.Unlock()

		select {
		case <-due:
		case <-a.applied:
		case <-ctx.Done():
			return
		}
		for _, m := range a.review(a.status(), time.Now()) {
			a.announce(&m)
		}
	}
}

// review queues and returns the messages that status calls for.
func (a *Alerter) review(status *api.Status, now time.Time) (messages []Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.outboxes) == 0 {
		clear(a.tracker.incidents)
		return nil
	}
	firing, resolved := a.tracker.observe(survey(status, &a.settings, now), a.settings.After, now)
	if len(resolved) > 0 {
		messages = append(messages, newMessage(typeResolved, a.settings.Source, resolved, now))
	}
	if len(firing) > 0 {
		messages = append(messages, newMessage(typeFiring, a.settings.Source, firing, now))
	}
	for _, m := range messages {
		for _, o := range a.outboxes {
			o.add(m)
		}
	}
	return messages
}

func (a *Alerter) announce(m *Message) {
	event := api.Event{Time: m.Time, Kind: "alert", Level: "info", Message: "alert ended: " + m.Title}
	if m.Type == typeFiring {
		event.Level, event.Message = "warning", "alert raised: "+m.Title
	}
	a.log.Info("alert", zap.String("type", m.Type), zap.String("title", m.Title))
	a.publish(event)
}

// Test calls every webhook once, ahead of its queue, and says how each fared.
func (a *Alerter) Test(ctx context.Context) (*api.AlertTest, error) {
	a.mu.Lock()
	settings := a.settings
	a.mu.Unlock()
	if len(settings.Webhooks) == 0 {
		return nil, api.Errorf(api.Conflict, "no webhook is configured; add one to the alerts block, and reload")
	}
	now := time.Now()
	m := newMessage(typeTest, settings.Source, []Alert{{
		Subject: "test", Kind: "test", Severity: Warning, Since: now,
		Summary: "this is a test", Detail: "Alerts reach you here. Nothing is wrong.",
	}}, now)
	deliveries := make([]api.Delivery, len(settings.Webhooks))
	var calls sync.WaitGroup
	for i, webhook := range settings.Webhooks {
		calls.Go(func() {
			deliveries[i].Name = webhook.Name
			if err := a.call(ctx, &webhook, &m); err != nil {
				deliveries[i].Error = err.Error()
			}
		})
	}
	calls.Wait()
	return &api.AlertTest{Deliveries: deliveries}, nil
}

// Counts returns the totals of each webhook, by its name.
func (a *Alerter) Counts() map[string]Counts {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := make(map[string]Counts, len(a.outboxes))
	for name, o := range a.outboxes {
		counts[name] = o.Counts
	}
	return counts
}

// State returns what a successor needs.
func (a *Alerter) State() State {
	a.mu.Lock()
	defer a.mu.Unlock()
	state := State{Queued: map[string][]Message{}}
	for _, in := range a.tracker.incidents {
		if in.told != nil {
			state.Open = append(state.Open, *in.told)
		}
	}
	for name, o := range a.outboxes {
		if len(o.queue) > 0 {
			state.Queued[name] = slices.Clone(o.queue)
		}
	}
	return state
}
