package clidoc

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func sampleGrammar() *kong.Application {
	var grammar struct {
		Admin string
		Drain struct {
			Node    string `arg:"" complete:"node"`
			Timeout string `short:"t" help:".Starts with a dot, and has a \\ in it."`
			Force   bool
		} `cmd:""`
		Import struct {
			Nginx struct {
				File string `arg:""`
			} `cmd:""`
		} `cmd:""`
		Shell struct {
			Name string `arg:"" enum:"bash,zsh"`
		} `cmd:""`
		Secret struct{} `cmd:"" hidden:""`
	}
	return kong.Must(&grammar, kong.Name("hlb")).Model
}

func TestComplete(t *testing.T) {
	lookup := func(kind string, flags map[string]string) []string { return []string{kind + flags["admin"]} }
	for typed, want := range map[string]string{
		"":                    "drain import shell",
		"s":                   "shell",
		"import ":             "nginx",
		"import nginx ":       "",
		"shell z":             "zsh",
		"drain ":              "node",
		"drain --f":           "--force",
		"drain --force ":      "node",
		"drain -t ":           "",
		"drain -t 5s ":        "node",
		"drain node ":         "--help --admin --timeout --force",
		"--admin @a drain ":   "node@a",
		"drain --admin=@a ":   "node@a",
		"drain --admin = @a ": "node@a",
	} {
		if got := strings.Join(Complete(sampleGrammar(), strings.Split(typed, " "), lookup), " "); got != want {
			t.Errorf("after %q: %q, want %q", typed, got, want)
		}
	}
}

func TestManualEscapesTextAndHidesWhatIsHidden(t *testing.T) {
	page := Manual(sampleGrammar(), "a proxy", "1.0", nil)
	for _, want := range []string{`.SS "hlb import nginx <file>`, `\&.Starts with a dot, and has a \e in it.`, `\-\-force`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s:\n%s", want, page)
		}
	}
	if strings.Contains(page, "secret") {
		t.Error("the page shows a hidden command")
	}
}
