package checker

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var healthAnswers = []struct {
	body     string
	degraded bool
	failing  []Dependency
}{
	{`OK`, false, nil},
	{`["degraded"]`, false, nil},
	{`{"status":"ok","note":"not degraded","debug":false}`, false, nil},
	{"\uFEFF{\"status\":\"DEGRADED\"}\r\n", true, nil},
	{`{"degraded":true,"redis":"down","db":"up"}`, true, []Dependency{{"redis", "down", ""}}},
	{`{"checks":{"db":false,"cache":true}}`, false, []Dependency{{"db", "down", ""}}},
	{`{"dependencies":{"db":{"ok":false,"error":"refused"}}}`, false, []Dependency{{"db", "down", "refused"}}},
	{`{"status":"warn","checks":{"db:time":[{"status":"pass"},{"status":"warn","output":"slow"}]}}`, true, []Dependency{{"db:time", "warn", "slow"}}},
	{`{"status":"DOWN","components":{"db":{"status":"DOWN","details":{"error":"gone"}},"ping":{"status":"UP"}}}`, false, []Dependency{{"db", "DOWN", "gone"}}},
	{`{"status":"error","error":{"db":{"status":"down"}},"details":{"db":{"status":"down"}}}`, false, []Dependency{{"db", "down", ""}}},
	{`{"checks":[{"name":"queue","status":"DOWN"},{"name":"db","status":"UP"},7]}`, false, []Dependency{{"queue", "DOWN", ""}}},
	{`{"checks":{"a\u001b[2J\n":"down"}}`, false, []Dependency{{"a [2J ", "down", ""}}},
}

func TestHealthJSON(t *testing.T) {
	for _, c := range healthAnswers {
		if degraded, failing := readHealthJSON([]byte(c.body)); degraded != c.degraded || !slices.Equal(failing, c.failing) {
			t.Errorf("%s: got %t, %q", c.body, degraded, failing)
		}
	}
}

func FuzzHealthJSON(f *testing.F) {
	for _, c := range healthAnswers {
		f.Add([]byte(c.body))
	}
	f.Add([]byte(`{"checks":[` + strings.Repeat(`{"name":"`+strings.Repeat("é", 300)+`","status":"down"},`, 20) + `0]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, failing := readHealthJSON(body)
		if len(failing) > maxDependencies {
			t.Errorf("%d dependencies", len(failing))
		}
		for _, d := range failing {
			for _, text := range []string{d.Name, d.Status, d.Detail} {
				if !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxText+1 || strings.ContainsFunc(text, unicode.IsControl) {
					t.Errorf("unsafe text %q", text)
				}
			}
		}
	})
}
