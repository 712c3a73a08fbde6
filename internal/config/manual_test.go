package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var hclBlock = regexp.MustCompile("(?ms)^ *```hcl\n(.*?)^ *```$")

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// examples returns the HCL blocks of the manual, by their places.
func examples(t testing.TB) map[string]string {
	pages, _ := filepath.Glob("../../docs/*.md")
	top, _ := filepath.Glob("../../*.md")
	found := map[string]string{}
	for _, page := range append(pages, top...) {
		text := readText(t, page)
		for _, at := range hclBlock.FindAllStringSubmatchIndex(text, -1) {
			found[fmt.Sprint(filepath.Base(page), ":", 1+strings.Count(text[:at[0]], "\n"))] = text[at[2]:at[3]]
		}
	}
	if len(found) == 0 {
		t.Fatal("the manual has no examples")
	}
	return found
}

func TestEveryExampleInTheManualLoads(t *testing.T) {
	for place, text := range examples(t) {
		if err := Vet(place, []byte(text)); err != nil {
			t.Error(err)
		}
	}
}

func TestExampleFileLoads(t *testing.T) {
	c, err := Load("../../config.example.hcl")
	if err != nil || len(c.Warnings) > 0 {
		t.Fatal(err, c)
	}
	// What it leaves in comments must be right too.
	commented := regexp.MustCompile(`(?m)^( *)# ( *(?:\w+ += |\w+ (?:"[^"]*" )?\{|\}))`)
	whole := commented.ReplaceAllString(readText(t, "../../config.example.hcl"), "$1$2")
	if err := Vet("uncommented", []byte(whole)); err != nil || !strings.Contains(whole, "\nsite \"api.example.com\"") {
		t.Error(err, whole)
	}
}

func TestTheReferenceHasEveryKey(t *testing.T) {
	reference := readText(t, "../../docs/configuration.md")
	asked := regexp.MustCompile(`(?:\b(?:set|need|optional|several|decodeHeaders)\(b, |b\.(?:one|each|switchedOff)\()"(\w+)"`)
	sources, _ := filepath.Glob("*.go")
	keys := 0
	for _, source := range sources {
		for _, key := range asked.FindAllStringSubmatch(readText(t, source), -1) {
			if keys++; !regexp.MustCompile("`" + key[1] + "[` ]").MatchString(reference) {
				t.Errorf("%s reads %s, which docs/configuration.md lacks", source, key[1])
			}
		}
	}
	if keys < 100 {
		t.Errorf("found only %d keys", keys)
	}
}

// checkAnswer holds for any text: it loads, or each problem has its place.
func checkAnswer(t interface{ Fatalf(string, ...any) }, text string) {
	err := Vet("fuzz.hcl", []byte(text))
	problems, ok := errors.AsType[Problems](err)
	if err != nil && (!ok || len(problems) == 0) {
		t.Fatalf("%v is not a list of problems", err)
	}
	for _, p := range problems {
		if p.Line < 1 || p.Line > 1+strings.Count(text, "\n")+strings.Count(text, "\r") || p.Message == "" || strings.ContainsAny(p.Source+p.Summary(), "\n\x1b") {
			t.Fatalf("%#v", p)
		}
	}
}

func TestDamagedExamplesGetPlacedReports(t *testing.T) {
	words := regexp.MustCompile(`"[^"\n]*"|\w+|\s+|.`).FindAllString(readText(t, "../../config.example.hcl"), -1)
	rapid.Check(t, func(t *rapid.T) {
		damaged := append([]string{}, words...)
		for range rapid.IntRange(1, 4).Draw(t, "edits") {
			damaged[rapid.IntRange(0, len(words)-1).Draw(t, "at")] = rapid.SampledFrom(words).Draw(t, "word")
		}
		checkAnswer(t, strings.Join(damaged, ""))
	})
}

func FuzzVet(f *testing.F) {
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkAnswer(t, text) })
}
