package alert

import (
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
)

// deliver sends alerts to a server on loopback, and returns what arrived.
func deliver(t *testing.T, w Webhook, alerts ...Alert) (header http.Header, body string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		header, body = r.Header, string(data)
	}))
	w.URL = server.URL + "/sendMessage"
	m := newMessage(typeFiring, "vps-1", alerts, epoch)
	m.ID = "msg_1"
	err := New(Options{}).call(t.Context(), &w, &m)
	if server.Close(); err != nil || w.Validate() != nil {
		t.Fatal(err, w.Validate())
	}
	return header, body
}

var quoting = Alert{
	Subject: "node api/a", Kind: "node_unready", Severity: Critical, Since: epoch,
	Summary: "node api/a is unready", Detail: "db: <!channel> & ```@everyone\n",
}

func TestEachServiceGetsItsOwnBodyWithNoMarkup(t *testing.T) {
	for w, want := range map[Webhook]string{
		{}: `{"id":"msg_1","type":"alert.firing","timestamp":"2030-01-01T00:00:00Z","source":"vps-1","title":"node api/a is unready",` +
			`"alerts":[{"subject":"node api/a","kind":"node_unready","severity":"critical","summary":"node api/a is unready",` +
			`"detail":"db: <!channel> & ` + "```" + `@everyone\n","since":"2030-01-01T00:00:00Z"}]}`,
		{Format: Slack}: `{"text":"🚨 hlb on vps-1: node api/a is unready\ndb: &lt;!channel&gt; &amp; ` + "```" + `@everyone ",` +
			`"mrkdwn":false,"unfurl_links":false,"unfurl_media":false}`,
		{Format: Discord}: "{\"content\":\"🚨 `hlb on vps-1: node api/a is unready`\\n```\\ndb: <!channel> & '''@everyone \\n```\"," +
			`"allowed_mentions":{"parse":[]}}`,
		{Format: Telegram, ChatID: "-100"}: `{"chat_id":"-100","text":"🚨 hlb on vps-1: node api/a is unready\ndb: <!channel> & ` + "```" +
			`@everyone ","link_preview_options":{"is_disabled":true}}`,
	} {
		header, body := deliver(t, w, quoting)
		body = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(body)
		if body != want || header.Get("Content-Type") != "application/json" {
			t.Errorf("%s, as %s:\n got %s\nwant %s", w.format(), header.Get("Content-Type"), body, want)
		}
	}
}

func TestNtfyGetsItsHeaders(t *testing.T) {
	alert := Alert{Severity: Critical, Summary: "monitor café is down\r\nX-Click: x", Detail: "status 502"}
	header, body := deliver(t, Webhook{Format: Ntfy, Token: "tk_1"}, alert)
	title, err := new(mime.WordDecoder).DecodeHeader(header.Get("X-Title"))
	got := []string{title, body, header.Get("X-Priority"), header.Get("X-Tags"), header.Get("Authorization")}
	want := []string{"hlb on vps-1: monitor café is down  X-Click: x", "status 502", "high", "rotating_light", "Bearer tk_1"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestALargeOutageFitsDiscord(t *testing.T) {
	long := Alert{Summary: strings.Repeat("x", 5000), Detail: strings.Repeat("é", 5000)}
	_, body := deliver(t, Webhook{Format: Discord}, slices.Repeat([]Alert{long}, 1000)...)
	var got discordBody
	if err := json.Unmarshal([]byte(body), &got); err != nil || utf8.RuneCountInString(got.Content) > 2000 || !strings.Contains(body, "994 more") {
		t.Errorf("%v: %s", err, body)
	}
}

func TestSignature(t *testing.T) {
	// printf 'msg_1.1893456000.{}' | openssl dgst -sha256 -hmac key -binary | base64
	if got := signature([]byte("key"), "msg_1", "1893456000", []byte("{}")); got != "v1,B0daXQCOQTgsM2IgVWj3injzysESFSSn0+Mop9oM5zg=" {
		t.Errorf("signature = %s", got)
	}
	for _, secret := range []string{"key", "whsec_a2V5"} {
		header, body := deliver(t, Webhook{Secret: secret}, quoting)
		want := signature([]byte("key"), header.Get("Webhook-Id"), header.Get("Webhook-Timestamp"), []byte(body))
		if got := header.Get("Webhook-Signature"); got != want {
			t.Errorf("with %s the signature is %q, want %q", secret, got, want)
		}
	}
}

func TestATestAlertReportsEachWebhookButNotItsURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/s3cret/gone":
			http.Error(w, "Cannot POST "+r.URL.Path, http.StatusNotFound)
		case "/s3cret/moved":
			http.Redirect(w, r, "/s3cret/good", http.StatusFound)
		case "/s3cret/broken":
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	a := New(Options{Log: zap.NewNop()})
	if _, err := a.Test(t.Context()); api.CodeOf(err) != api.Conflict {
		t.Errorf("with no webhook: %v", err)
	}
	want := map[string]string{"good": "", "gone": "404 Not Found; check", "moved": "redirects", "broken": "EOF"}
	var webhooks []Webhook
	for name := range want {
		webhooks = append(webhooks, Webhook{Name: name, URL: server.URL + "/s3cret/" + name})
	}
	a.Apply(withWebhooks(webhooks...))
	result, err := a.Test(t.Context())
	if err != nil || len(result.Deliveries) != len(want) {
		t.Fatal(result, err)
	}
	for _, d := range result.Deliveries {
		if !strings.Contains(d.Error, want[d.Name]) || (d.Error == "") != (d.Name == "good") || strings.Contains(d.Error, "s3cret") {
			t.Errorf("%s: %q", d.Name, d.Error)
		}
	}
}

func TestValidate(t *testing.T) {
	for w, want := range map[Webhook]string{
		{URL: "s3cret"}:                                               "whole URL",
		{URL: "https://x/\ns3cret"}:                                   "whole URL",
		{URL: "https://x/s3cret", Format: "teams"}:                    "unknown",
		{URL: "https://API.telegram.org/bots3cret"}:                   "sendMessage",
		{URL: "https://api.telegram.org/bots3cret/sendMessage"}:       "chat_id",
		{URL: "https://hooks.slack.com/services/s3cret", ChatID: "1"}: "for Telegram",
		{URL: "https://ntfy.sh/"}:                                     "topic",
		{URL: "https://x/", Token: "s3cret\n"}:                        "one line",
		{URL: "https://x/", Secret: "whsec_s3cret!"}:                  "base64",
	} {
		if err := w.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: %v, want %q", w, err, want)
		}
	}
}
