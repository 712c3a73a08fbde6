package monitor

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/certtest"
)

func start(t *testing.T, beats map[string]Beat, settings ...Settings) (*Set, <-chan api.Event) {
	events := make(chan api.Event, 100)
	s := NewSet(Options{Log: zap.NewNop(), Publish: func(e api.Event) { events <- e }, Beats: beats})
	s.Apply(settings)
	t.Cleanup(s.Close)
	return s, events
}

var backup = Settings{Name: "backup", Heartbeat: time.Hour, Grace: DefaultGrace(time.Hour)}

func expectAfter(t *testing.T, s *Set, d time.Duration, want string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := s.Status()[0]; got.State != want {
		t.Errorf("the monitor is %s (%s), want %s", got.State, got.Reason, want)
	}
}

func beat(t *testing.T, s *Set) {
	t.Helper()
	if m, err := s.Beat("backup"); err != nil || m.State != up {
		t.Fatalf("beat: %+v, %v", m, err)
	}
}

func TestAHeartbeatIsMissedAfterItsPeriodAndGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, events := start(t, nil, backup)
		expectAfter(t, s, time.Hour, pending)
		beat(t, s)
		expectAfter(t, s, 65*time.Minute, up)
		s.Apply([]Settings{backup})
		expectAfter(t, s, time.Minute-time.Second, up)
		expectAfter(t, s, time.Second, down)
		beat(t, s)
		expectAfter(t, s, 66*time.Minute, down)

		var changes []string
		for len(events) > 0 {
			changes = append(changes, (<-events).To)
		}
		if !slices.Equal(changes, []string{up, down, up, down}) {
			t.Errorf("events: %v", changes)
		}
		if _, err := s.Beat("other"); api.CodeOf(err) != api.NotFound {
			t.Errorf("a beat for no monitor: %v", err)
		}
	})
}

func TestARestartNeitherLosesABeatNorPutsOffTheAlert(t *testing.T) {
	for _, meanwhile := range []string{up, pending} {
		synctest.Test(t, func(t *testing.T) {
			old, _ := start(t, nil, backup)
			if meanwhile == up {
				beat(t, old)
			}
			time.Sleep(time.Hour)
			var beats map[string]Beat
			if text, err := json.Marshal(old.Beats()); errors.Join(err, json.Unmarshal(text, &beats)) != nil {
				t.Fatalf("the beats do not survive JSON: %s", text)
			}
			s, _ := start(t, beats, backup)
			expectAfter(t, s, 5*time.Minute, meanwhile)
			expectAfter(t, s, time.Minute, down)
		})
	}
}

func TestOnlyFailuresInARowBringAURLDown(t *testing.T) {
	m := newMonitor(Settings{URL: "https://example.com", Probe: DefaultProbe()}, time.Now())
	var verdicts string
	for _, letter := range "fpffpfffpfpp" {
		m.judgeFetch(checker.Result{Outcome: map[rune]checker.Outcome{'p': checker.Passed, 'f': checker.Failed}[letter]}, time.Now())
		verdicts += m.verdict[:1]
	}
	if verdicts != "puuuuuuddddu" || m.status().RecentProbes != "fpffpfffpfpp" {
		t.Errorf("verdicts %s, status %+v", verdicts, m.status())
	}
}

func TestAURLIsFetchedAsAVisitorWould(t *testing.T) {
	ca := certtest.NewCA(t.TempDir())
	var page atomic.Value
	page.Store("Welcome")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "s3cret" || r.RequestURI != "/a%2Fb?key=s3cret" || r.TLS.ServerName != "localhost" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, page.Load())
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("localhost").Certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	site := Settings{Name: "site", Probe: DefaultProbe()}
	site.URL = strings.Replace(server.URL, "127.0.0.1", "ada:s3cret@localhost", 1) + "/a%2Fb?key=s3cret"
	site.Probe.Interval, site.Probe.Body = 10*time.Millisecond, "Welcome"
	s, events := start(t, nil, site)
	expect := func(state, reason string) api.Monitor {
		t.Helper()
		select {
		case <-events:
		case <-time.After(time.Minute):
		}
		m := s.Status()[0]
		if m.State != state || !strings.Contains(m.Reason, reason) || strings.Contains(fmt.Sprint(m), "s3cret") {
			t.Fatalf("got %+v, want %s for %q", m, state, reason)
		}
		return m
	}
	expect(down, "certificate")
	site.Probe.TLS = &tls.Config{RootCAs: ca.Pool}
	s.Apply([]Settings{site})
	if m := expect(up, ""); !m.CertificateExpires.After(time.Now()) {
		t.Errorf("the certificate expires at %v", m.CertificateExpires)
	}
	page.Store("Sorry")
	expect(down, "Welcome")
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"HTTPS://Example.COM":       "example.com:443 example.com /",
		"http://bücher.example:81/": "xn--bcher-kva.example:81 xn--bcher-kva.example:81 /",
		"http://[::1]/a b#c":        "[::1]:80 [::1] /a%20b",
		"http://my_app:3000?x=1":    "my_app:3000 my_app:3000 /?x=1",
		"example.com":               "whole URL",
		"ftp://example.com":         "whole URL",
		"http://example.com:70000":  "port",
	} {
		v, err := (&Settings{URL: url}).visit()
		got := fmt.Sprint(err)
		if err == nil {
			got = v.target.Address + " " + v.probe.Host + " " + v.probe.Path
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}
