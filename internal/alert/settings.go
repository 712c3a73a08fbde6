// Package alert tells people about sustained trouble, and about its end.
//
// It reads the same status that an operator would, at intervals, so nothing on
// the request path knows of it.
package alert

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Settings says what counts as trouble, and whom to tell. Start from Defaults.
type Settings struct {
	// After is how long trouble must last before anyone is told. It must then
	// be gone for half as long to count as over.
	After time.Duration
	// CertificateExpiry is how close to its end a certificate is trouble.
	CertificateExpiry time.Duration
	// Source names this hlb in its messages. Empty means the host's name.
	Source   string
	Webhooks []Webhook
}

// Defaults returns the default settings, which have no webhook.
func Defaults() Settings {
	return Settings{After: 30 * time.Second, CertificateExpiry: 14 * 24 * time.Hour}
}

// Format is the kind of body that a webhook takes.
type Format string

// The formats.
const (
	JSON     Format = "json"
	Slack    Format = "slack"
	Discord  Format = "discord"
	Telegram Format = "telegram"
	Ntfy     Format = "ntfy"
)

// Formats lists the formats.
var Formats = []Format{JSON, Slack, Discord, Telegram, Ntfy}

var formatByHost = map[string]Format{
	"hooks.slack.com":  Slack,
	"discord.com":      Discord,
	"discordapp.com":   Discord,
	"api.telegram.org": Telegram,
	"ntfy.sh":          Ntfy,
}

// Webhook is one receiver of alerts.
type Webhook struct {
	Name string
	// URL is a secret: no log, error or status may show any of it.
	URL string
	// Format, if empty, follows from the URL's host, and is JSON for an unknown one.
	Format Format
	// Secret signs each call as the Standard Webhooks specification describes.
	Secret string
	// Token is sent as a bearer token, as a protected ntfy topic needs.
	Token string
	// ChatID is the Telegram chat to write to.
	ChatID string
}

// Validate reports what would keep the webhook from working.
func (w *Webhook) Validate() error {
	u, err := url.Parse(w.URL)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return errors.New("url must be a whole URL that starts with https:// or http://")
	}
	switch format := w.format(); {
	case !slices.Contains(Formats, format):
		return fmt.Errorf("format %q is unknown; use one of %q", format, Formats)
	case format == Telegram && !strings.HasSuffix(u.Path, "/sendMessage"):
		return errors.New("a Telegram url has the form https://api.telegram.org/botTOKEN/sendMessage")
	case format == Telegram && w.ChatID == "":
		return errors.New("a Telegram webhook needs a chat_id")
	case format != Telegram && w.ChatID != "":
		return errors.New(`chat_id is for Telegram; remove it, or set format = "telegram"`)
	case format == Ntfy && strings.Trim(u.Path, "/") == "":
		return errors.New("an ntfy url ends in the topic, as in https://ntfy.sh/TOPIC")
	case !httpguts.ValidHeaderFieldValue(w.Token):
		return errors.New("token must be one line of text")
	}
	_, err = w.signingKey()
	return err
}

func (w *Webhook) format() Format {
	if w.Format != "" {
		return w.Format
	}
	if u, err := url.Parse(w.URL); err == nil {
		if format, known := formatByHost[strings.ToLower(u.Hostname())]; known {
			return format
		}
	}
	return JSON
}

func (w *Webhook) signingKey() ([]byte, error) {
	encoded, standard := strings.CutPrefix(w.Secret, "whsec_")
	if !standard {
		return []byte(w.Secret), nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) == 0 {
		return nil, errors.New(`a secret that starts with "whsec_" must go on in base64`)
	}
	return key, nil
}
