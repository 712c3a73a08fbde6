package alert

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
)

const (
	callTimeout = 10 * time.Second
	// maxQueued bounds the messages that wait for one webhook. The oldest goes.
	maxQueued = 64
	// The pause between attempts doubles from firstPause to maxPause, until the
	// message is older than maxAge.
	firstPause = time.Second
	maxPause   = 5 * time.Minute
	maxAge     = 6 * time.Hour
)

// outbox holds one webhook's messages. They leave in order, so that a recovery
// never overtakes its alert. The Alerter's lock guards it.
type outbox struct {
	webhook Webhook
	queue   []Message
	sending bool
	// changed cuts a pause short when a reload has mended or removed the webhook.
	changed chan struct{}
	Counts
}

// Counts says how one webhook's messages have fared.
type Counts struct{ Delivered, Dropped uint64 }

func (o *outbox) add(m Message) {
	if len(o.queue) == maxQueued {
		o.queue = o.queue[1:]
		o.Dropped++
	}
	o.queue = append(o.queue, m)
}

func (o *outbox) notify() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// send runs until the outbox is empty or ctx ends.
func (a *Alerter) send(ctx context.Context, o *outbox) {
	for pause := firstPause; ; {
		webhook, m, ok := a.next(o)
		if !ok {
			return
		}
		err := a.call(ctx, &webhook, &m)
		if err != nil && ctx.Err() != nil {
			return
		}
		wait, again := retryAfter(err, pause)
		if !again || time.Since(m.Time) > maxAge {
			a.finish(o, &m, err)
			pause = firstPause
			continue
		}
		if pause == firstPause {
			a.log.Warn("alert not delivered; trying again", zap.String("webhook", webhook.Name), zap.Error(err))
		}
		select {
		case <-time.After(wait):
			pause = min(2*pause, maxPause)
		case <-o.changed:
		case <-ctx.Done():
			return
		}
	}
}

func (a *Alerter) next(o *outbox) (Webhook, Message, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if o.sending = len(o.queue) > 0; !o.sending {
		return Webhook{}, Message{}, false
	}
	return o.webhook, o.queue[0], true
}

func (a *Alerter) finish(o *outbox, m *Message, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(o.queue) == 0 || o.queue[0].ID != m.ID {
		return // It was pushed out, and counted, during the call.
	}
	o.queue = slices.Delete(o.queue, 0, 1)
	if err == nil {
		o.Delivered++
		return
	}
	o.Dropped++
	a.log.Error("alert given up", zap.String("webhook", o.webhook.Name), zap.String("alert", m.Title), zap.Error(err))
}

// refusal is an answer other than 2xx. Its body is left out of the error,
// since many servers repeat the path there.
type refusal struct {
	status int
	wait   time.Duration
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("the webhook answered %d %s", r.status, http.StatusText(r.status))
	switch {
	case r.status < 400:
		return text + "; give the URL that it redirects to"
	case !r.temporary():
		return text + "; check its url, format and token"
	}
	return text
}

func (r *refusal) temporary() bool {
	return r.status >= 500 || r.status == http.StatusTooManyRequests || r.status == http.StatusRequestTimeout
}

func retryAfter(err error, pause time.Duration) (wait time.Duration, again bool) {
	if r, refused := errors.AsType[*refusal](err); refused {
		return max(pause, r.wait), r.temporary()
	}
	return pause, err != nil
}

// call makes one attempt. Its error shows nothing of the URL.
func (a *Alerter) call(ctx context.Context, w *Webhook, m *Message) error {
	req, err := m.request(ctx, w, time.Now())
	if err != nil {
		return withoutURL(err, "")
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return withoutURL(err, req.URL.Hostname())
	}
	resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	return &refusal{status: resp.StatusCode, wait: min(time.Duration(seconds)*time.Second, maxPause)}
}

// withoutURL also hides the host, which is the secret part at some services.
func withoutURL(err error, host string) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if host == "" {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), host, "HOST"))
}

func newClient() *http.Client {
	return &http.Client{
		Timeout:   callTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		// Following a redirect would turn the POST into a GET that seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
