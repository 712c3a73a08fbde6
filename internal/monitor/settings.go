// Package monitor watches URLs and heartbeats. It has no effect on routing.
package monitor

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"maps"
	"net"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/net/idna"

	"github.com/hlb/hlb/checker"
)

// Settings describes one monitor. It has either a URL or a Heartbeat.
type Settings struct {
	Name string

	URL string
	// Probe says what passes, and how often to look. Start from DefaultProbe.
	// The URL decides its kind and path, and TLS is only needed for a private CA.
	Probe checker.Probe

	// Heartbeat is the period within which a beat is due, and Grace how late
	// it may be all the same.
	Heartbeat, Grace time.Duration
}

// DefaultProbe returns a schedule that suits a URL across the internet.
func DefaultProbe() checker.Probe {
	return checker.Probe{Kind: checker.HTTP, Interval: 15 * time.Second, Timeout: 10 * time.Second, Fails: 3, Passes: 2}
}

// DefaultGrace is a tenth of the period. Without it, a job that cron starts
// once a period would be late whenever it ran longer than the time before.
func DefaultGrace(heartbeat time.Duration) time.Duration { return heartbeat / 10 }

// Validate reports what would keep the monitor from working.
func (s *Settings) Validate() error {
	switch {
	case (s.URL == "") == (s.Heartbeat <= 0):
		return errors.New(`a monitor needs either url = "https://..." or heartbeat = "1h", and not both`)
	case s.URL == "":
		return nil
	}
	_, err := s.visit()
	return err
}

// visit is how a URL is fetched.
type visit struct {
	probe  checker.Probe
	target checker.Target
	// shown is the URL without the parts that may hold credentials.
	shown string
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func (s *Settings) visit() (*visit, error) {
	u, err := url.Parse(s.URL)
	if err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
		return nil, errors.New("url must be a whole URL that starts with https:// or http://")
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, errors.New("the url's port must be from 1 to 65535")
	}
	name, host := u.Hostname(), u.Host
	if ascii, err := idna.Lookup.ToASCII(name); err == nil { // An IPv6 address stays as it is.
		name, host = ascii, ascii+host[len(name):]
	}
	v := &visit{
		probe:  s.Probe,
		target: checker.Target{Network: "tcp", Address: net.JoinHostPort(name, port), ServerName: name},
		shown:  u.Scheme + "://" + u.Host + u.EscapedPath(),
	}
	v.probe.Kind, v.probe.Path, v.probe.Host = checker.HTTP, u.RequestURI(), cmp.Or(s.Probe.Host, host)
	if v.probe.TLS = nil; u.Scheme == "https" {
		v.probe.TLS = cmp.Or(s.Probe.TLS, &tls.Config{})
	}
	if u.User != nil {
		password, _ := u.User.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		v.probe.Headers = map[string]string{"Authorization": "Basic " + credentials}
		maps.Copy(v.probe.Headers, s.Probe.Headers)
	}
	return v, nil
}
