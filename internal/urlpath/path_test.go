package urlpath

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func parsed(t *testing.T, target string) *Path {
	t.Helper()
	var p Path
	if err := p.Parse([]byte(target)); err != nil {
		t.Fatalf("%s: %v", target, err)
	}
	return &p
}

func TestCleanForm(t *testing.T) {
	for target, want := range map[string]string{
		"/": "/", "/a?b/../c": "/a", "//a///b/": "/a/b/", "/a/./b/../c": "/a/c", "/a/..": "/", "/a/b/.": "/a/b/",
		"/%61%2fb": "/a/b", "/a/%2E%2e/b": "/b", "/a%252F": "/a%2F", "/a;b+c": "/a;b+c", "/..a/...": "/..a/...",
	} {
		if got := parsed(t, target).Clean; string(got) != want {
			t.Errorf("%s reads as %s, want %s", target, got, want)
		}
	}
}

func TestPathsWithNoCleanForm(t *testing.T) {
	for target, want := range map[string]error{
		"/%": ErrEscape, "/%4": ErrEscape, "/%zz": ErrEscape, "/%u0041": ErrEscape, "/a%00": ErrEscape,
		"/..": ErrClimbs, "/a/../../b": ErrClimbs, "/%2e%2e%2fb": ErrClimbs, "/a//../..": ErrClimbs,
	} {
		if err := new(Path).Parse([]byte(target)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", target, err, want)
		}
	}
}

func TestSpellingSurvivesACut(t *testing.T) {
	for target, want := range map[string]string{
		"/api/a%2Fb;c+d": "a%2Fb;c+d", "//%61pi/a//b": "a//b", "/api/https%3A%2F%2Fx": "https%3A%2F%2Fx",
		"/api/../api/a%20b": "a%20b", "/api/a%2Fb%2Fc/../../d": "a/d", "/api/": "", "/api/./a%3Fb": "a%3Fb",
	} {
		p := parsed(t, target)
		if got := p.AppendSpelling(nil, len("/api/"), len(p.Clean)); string(got) != want {
			t.Errorf("%s leaves %q, want %q", target, got, want)
		}
	}
}

func TestReadingsIncludeWhatServersSee(t *testing.T) {
	for target, want := range map[string]string{
		"/admin/../public":     "/admin/../public",
		"/public/..;/admin":    "/admin",
		"/public/..%3B/admin":  "/admin",
		`/public\..\admin`:     "/admin",
		"/public/..%5Cadmin":   "/admin",
		"/a%2Fb/../admin":      "/admin",
		"/x/../admin/%2e%2e/y": "/admin/%2e%2e/y",
		"/admin//../x":         "/admin/x",
		"//host/admin":         "/admin",
		"/;a%2Fb/admin":        "/admin",
		"/caf%C3%A9":           "/café",
	} {
		readings, err := new(Readings).Of(parsed(t, target))
		if err != nil || !contains(readings, []byte(want)) {
			t.Errorf("%s reads as %q (%v), without %s", target, readings, err, want)
		}
	}
}

func TestFolding(t *testing.T) {
	if got := AppendFolded(nil, []byte("/ADMıN/ſ\u212a/É\xff")); string(got) != "/admin/sk/é\xff" {
		t.Errorf("got %q", got)
	}
}

// checkPath compares with the standard library's idea of decoding and cleaning.
func checkPath(t rapid.TB, target string) {
	var p Path
	if p.Parse([]byte(target)) != nil {
		return
	}
	decoded, err := url.PathUnescape(string(p.Raw))
	if err != nil || path.Clean(decoded) != path.Clean(string(p.Clean)) || len(p.Clean) > len(path.Clean(decoded))+1 {
		t.Fatalf("%q reads as %q (%v)", target, p.Clean, err)
	}
	if readings, err := new(Readings).Of(&p); err == nil && !contains(readings, p.Clean) {
		t.Fatalf("the readings %q lack %q", readings, p.Clean)
	}
	cut := len(p.Clean) / 2
	var again Path
	joined := p.AppendSpelling(p.AppendSpelling(nil, 0, cut), cut, len(p.Clean))
	if err := again.Parse(joined); err != nil || string(again.Clean) != string(p.Clean) {
		t.Fatalf("%q is spelled %q, which reads as %q (%v)", target, joined, again.Clean, err)
	}
}

func TestCleanAgreesWithTheStandardLibrary(t *testing.T) {
	piece := rapid.SampledFrom([]string{"/", "/", "a", "B", ".", "..", "%2F", "%2e", "%25", "%41", ";", `\`, "%20", "?", "é"})
	rapid.Check(t, func(t *rapid.T) {
		checkPath(t, "/"+strings.Join(rapid.SliceOfN(piece, 0, 14).Draw(t, "pieces"), ""))
	})
}

func FuzzPath(f *testing.F) {
	f.Add("a/%2e%2e;x/b%2F//c?d")
	f.Add("./\x00")
	f.Fuzz(func(t *testing.T, rest string) { checkPath(t, "/"+rest) })
}

func TestReadingsAreBoundedInBytes(t *testing.T) {
	for length, want := range map[int]error{100: nil, 60_000: ErrAmbiguous} {
		var p Path
		if err := p.Parse([]byte("/a;b//c/../%41/" + strings.Repeat("x", length))); err != nil {
			t.Fatal(err)
		}
		if _, err := new(Readings).Of(&p); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", length, err, want)
		}
	}
}
