package alert

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The types of message.
const (
	typeFiring   = "alert.firing"
	typeResolved = "alert.resolved"
	typeTest     = "alert.test"
)

// These keep a text within the least that a service takes, which is Discord's
// 2,000 characters.
const (
	maxListed = 6
	maxLine   = 240
)

// Message is one call to a webhook, and the body of the JSON format. What is
// found together goes in one message.
type Message struct {
	// ID stays the same when a call is repeated.
	ID     string    `json:"id"`
	Type   string    `json:"type"`
	Time   time.Time `json:"timestamp"`
	Source string    `json:"source"`
	Title  string    `json:"title"`
	Alerts []Alert   `json:"alerts"`
}

func newMessage(kind, source string, alerts []Alert, now time.Time) Message {
	title := alerts[0].Summary
	if len(alerts) > 1 {
		title += fmt.Sprintf(", and %d more", len(alerts)-1)
	}
	return Message{ID: "msg_" + rand.Text(), Type: kind, Time: now.UTC(), Source: source, Title: title, Alerts: alerts}
}

// look is how a message stands out: by a sign, or by ntfy's tag and priority.
type look struct{ sign, tag, priority string }

func (m *Message) look() look {
	switch {
	case m.Type == typeTest:
		return look{"🔔", "bell", "default"}
	case m.Type == typeResolved:
		return look{"✅", "white_check_mark", "default"}
	case m.Alerts[0].Severity == Critical:
		return look{"🚨", "rotating_light", "high"}
	}
	return look{"⚠️", "warning", "default"}
}

func (m *Message) heading() string { return oneLine("hlb on " + m.Source + ": " + m.Title) }

func (m *Message) details() string {
	if only := m.Alerts[0]; len(m.Alerts) == 1 && only.Detail != "" {
		return oneLine(only.Detail)
	}
	var lines []string
	for _, alert := range m.Alerts[:min(len(m.Alerts), maxListed)] {
		lines = append(lines, oneLine(strings.TrimSuffix(alert.Summary+": "+alert.Detail, ": ")))
	}
	if more := len(m.Alerts) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("%d more: see hlb status", more))
	}
	return strings.Join(lines, "\n")
}

// oneLine bounds text that may quote a node, in bytes, and keeps it on its line.
func oneLine(text string) string {
	if len(text) > maxLine {
		text = strings.ToValidUTF8(text[:maxLine], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

type slackBody struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

type discordBody struct {
	Content         string `json:"content"`
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

type telegramBody struct {
	ChatID      string `json:"chat_id"`
	Text        string `json:"text"`
	LinkPreview struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
}

// slackEscapes disarms Slack's mentions and links, which stand between < and >.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// encode returns the body for a webhook, and sets the headers that go with it.
// A node's words can end up in it, and must not ping anyone or become markup.
func (m *Message) encode(w *Webhook, header http.Header) ([]byte, error) {
	header.Set("Content-Type", "application/json")
	look := m.look()
	text := look.sign + " " + m.heading() + "\n" + m.details()
	switch w.format() {
	case Slack:
		return json.Marshal(slackBody{Text: slackEscapes.Replace(text)})
	case Discord:
		// Markdown cannot be turned off there, but in a code block.
		return json.Marshal(discordBody{Content: fmt.Sprintf("%s `%s`\n```\n%s\n```", look.sign,
			strings.ReplaceAll(m.heading(), "`", "'"), strings.ReplaceAll(m.details(), "`", "'"))})
	case Telegram:
		body := telegramBody{ChatID: w.ChatID, Text: text}
		body.LinkPreview.Disabled = true
		return json.Marshal(body)
	case Ntfy:
		header.Set("Content-Type", "text/plain; charset=utf-8")
		header.Set("X-Title", mime.BEncoding.Encode("UTF-8", m.heading()))
		header.Set("X-Tags", look.tag)
		header.Set("X-Priority", look.priority)
		return []byte(m.details()), nil
	}
	return json.Marshal(m)
}

func (m *Message) request(ctx context.Context, w *Webhook, now time.Time) (*http.Request, error) {
	header := http.Header{"User-Agent": {"hlb"}}
	body, err := m.encode(w, header)
	if err != nil {
		return nil, err
	}
	if w.Token != "" {
		header.Set("Authorization", "Bearer "+w.Token)
	}
	key, err := w.signingKey()
	if err != nil {
		return nil, err
	}
	if len(key) > 0 {
		timestamp := strconv.FormatInt(now.Unix(), 10)
		header.Set("Webhook-Id", m.ID)
		header.Set("Webhook-Timestamp", timestamp)
		header.Set("Webhook-Signature", signature(key, m.ID, timestamp, body))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	return req, nil
}

func signature(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
