package console

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCleanSpellsOutWhatCouldDriveATerminal(t *testing.T) {
	for text, want := range map[string]string{
		`naïve "東京" \n`:    `naïve "東京" \n`,
		"\x1b[2Jgone\r\n":  `\x1b[2Jgone\r\n`,
		"\u009b\u202e\x7f": `\u009b\u202e\x7f`,
		"\x9b\xff":         `\x9b\xff`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNoTextGetsAControlCharacterThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		var out strings.Builder
		c, table := New(&out), NewTable(text)
		c.Line(Bad.Of(text))
		c.Table(table)
		got := out.String()
		if !utf8.ValidString(got) || strings.Count(got, "\n") != 2 || strings.ContainsFunc(strings.ReplaceAll(got, "\n", ""), unicode.IsControl) {
			t.Fatalf("wrote %q", got)
		}
	})
}

func TestJSONKeepsValuesAndEscapesControlCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u009b\U000e0041"
		encoded, _ := json.Marshal(text)
		var out strings.Builder
		New(&out).JSON(encoded)
		var got string
		if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got != text || strings.Contains(out.String(), "\u009b") {
			t.Fatalf("wrote %q (%v) for %q", out.String(), err, text)
		}
	})
}

func TestColumnsAlignWithAndWithoutColour(t *testing.T) {
	table := NewTable("NODE", "STATE", "WHY")
	table.Row(Plain.Of("größer"), Good.Of("ready"), Plain.Of(""))
	table.Row(Plain.Of("a\tb"), Bad.Of("unready"), Plain.Of("503"))
	const want = "NODE    STATE    WHY\ngrößer  ready\na\\tb    unready  503\n"

	var plain, coloured strings.Builder
	New(&plain).Table(table)
	(&Console{out: &coloured, colour: true}).Table(table)
	stripped := strings.NewReplacer("\x1b[0m", "", "\x1b[2m", "", "\x1b[31m", "", "\x1b[32m", "").Replace(coloured.String())
	if plain.String() != want || stripped != want || coloured.String() == want {
		t.Errorf("plain:\n%s\ncoloured:\n%s", &plain, &coloured)
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0.0ms", 1200 * time.Microsecond: "1.2ms", 999 * time.Millisecond: "999ms", 59990 * time.Millisecond: "59.9s",
		61 * time.Second: "1m01s", 25 * time.Hour / 2: "12h30m", 50 * time.Hour: "2d02h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("Duration(%v) = %s, want %s", d, got, want)
		}
	}
}
