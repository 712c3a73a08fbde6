package config

import (
	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/monitor"
)

const (
	maxWebhooks = 16
	maxMonitors = 1000
)

func decodeAlerts(b *block) {
	alerts := &b.config.Alerts
	set(b, "after", &alerts.After, duration)
	set(b, "certificate_expiry", &alerts.CertificateExpiry, duration)
	set(b, "source", &alerts.Source, oneLine)
	taken := names{}
	b.each("webhook", labelled("ops"), func(b *block) {
		alerts.Webhooks = append(alerts.Webhooks, decodeWebhook(b, taken))
		b.atMost(maxWebhooks, len(alerts.Webhooks))
	})
}

func decodeWebhook(b *block, taken names) alert.Webhook {
	formats := map[string]alert.Format{}
	for _, format := range alert.Formats {
		formats[string(format)] = format
	}
	webhook := alert.Webhook{Name: b.name(taken)}
	need(b, "url", &webhook.URL, webURL, `env("ALERT_URL")`)
	set(b, "format", &webhook.Format, choice(formats))
	set(b, "secret", &webhook.Secret, nonEmpty)
	set(b, "token", &webhook.Token, oneLine)
	set(b, "chat_id", &webhook.ChatID, nonEmpty)
	b.validate(webhook.Validate)
	return webhook
}

func decodeMonitor(b *block, taken names) monitor.Settings {
	m := monitor.Settings{Name: b.name(taken), Probe: monitor.DefaultProbe()}
	set(b, "url", &m.URL, webURL)
	set(b, "heartbeat", &m.Heartbeat, period)
	if b.has("heartbeat") && !b.has("url") {
		m.Grace = monitor.DefaultGrace(m.Heartbeat)
		set(b, "grace", &m.Grace, duration)
	} else {
		decodeExchange(b, &m.Probe)
		decodeSchedule(b, &m.Probe)
		optional(b, "tls", &m.Probe.TLS, decodeClientTLS)
	}
	b.atMost(maxMonitors, len(taken))
	b.validate(m.Validate)
	return m
}
