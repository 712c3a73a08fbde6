package match

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func anything[T any](T) bool { return true }

func TestHostPrecedence(t *testing.T) {
	var hosts Hosts[string]
	for _, name := range []string{"*", `~^\d+\.`, "www.*", "www.shop.*", "*.com", "*.example.com", "www.example.com"} {
		if err := hosts.Add(name, name); err != nil {
			t.Fatal(err)
		}
	}
	for host, want := range map[string]string{
		"www.example.com": "www.example.com", "a.b.example.com": "*.example.com", "example.com": "*.com",
		"badexample.com": "*.com", "www.shop.org": "www.shop.*", "www.org": "www.*", "12.org": `~^\d+\.`, "com": "*", "": "*",
	} {
		if got, _ := hosts.Find([]byte(host), anything); got != want {
			t.Errorf("%q found %q, want %q", host, got, want)
		}
	}
	if got, _ := hosts.Find([]byte("www.example.com"), func(name string) bool { return name[0] == '*' }); got != "*.example.com" {
		t.Errorf("after a refusal found %q", got)
	}
	for _, name := range []string{"a*.com", "*.*", "a.*.com", "~("} {
		if hosts.Add(name, name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

type modelRoute struct {
	kind, path string
	accepted   bool
}

// modelFind is the documented order, written in the plainest way.
func modelFind(routes []modelRoute, path string) int {
	longest, pattern := -1, -1
	for i, r := range routes {
		switch {
		case !r.accepted:
		case r.kind == "exact":
			if r.path == path {
				return i
			}
		case r.kind == "pattern":
			if pattern < 0 && regexp.MustCompile(r.path).MatchString(path) {
				pattern = i
			}
		case strings.HasPrefix(path, r.path) && (longest < 0 || len(r.path) > len(routes[longest].path)):
			longest = i
		}
	}
	if pattern >= 0 && (longest < 0 || routes[longest].kind != "final") {
		return pattern
	}
	return longest
}

func TestPathsAgreeWithAModel(t *testing.T) {
	text := rapid.StringMatching(`/[abB/]{0,4}`)
	forms := rapid.SampledFrom([]string{"^%s", "%s$", "(?i)^%s", "^(%s)+a", "^%s|b$", "^%s?b", "^(%s|/a)", "(?i)%s.", "^%s$"})
	rapid.Check(t, func(t *rapid.T) {
		var paths Paths[int]
		routes := make([]modelRoute, rapid.IntRange(0, 12).Draw(t, "routes"))
		for i := range routes {
			r := &routes[i]
			r.kind = rapid.SampledFrom([]string{"exact", "prefix", "final", "pattern"}).Draw(t, "kind")
			r.path, r.accepted = text.Draw(t, "path"), rapid.IntRange(0, 4).Draw(t, "accepted") < 4
			switch r.kind {
			case "exact":
				paths.AddExact(r.path, i)
			case "pattern":
				r.path = fmt.Sprintf(forms.Draw(t, "form"), r.path)
				pattern, err := Compile(r.path)
				if err != nil {
					t.Fatal(err)
				}
				paths.AddPattern(pattern, i)
			default:
				paths.AddPrefix(r.path, r.kind == "final", i)
			}
		}
		for _, path := range rapid.SliceOfN(text, 10, 10).Draw(t, "requests") {
			got, found := paths.Find([]byte(path), func(i int) bool { return routes[i].accepted })
			if want := modelFind(routes, path); found != (want >= 0) || found && got != want {
				t.Fatalf("%s found %d (%t), want %d of %v", path, got, found, want, routes)
			}
		}
	})
}

func TestDotMatchesALineFeed(t *testing.T) {
	if pattern, _ := Compile(`^/admin/.*$`); !pattern.Match([]byte("/admin/a\nb")) {
		t.Error("a line feed slipped past the pattern")
	}
}

func TestFindingAllocatesNothing(t *testing.T) {
	var hosts Hosts[int]
	var paths Paths[int]
	for i := range 1000 {
		pattern, _ := Compile(fmt.Sprintf(`^/v%d/\d+$`, i))
		paths.AddPattern(pattern, -1)
		paths.AddPrefix(fmt.Sprintf("/service%d/", i), false, i)
		_ = hosts.Add(fmt.Sprintf("*.site%d.example", i), i)
	}
	host, path := []byte("a.rather.long.name.under.site777.example"), []byte("/service777/users")
	allocations := testing.AllocsPerRun(100, func() {
		site, _ := hosts.Find(host, anything)
		if route, _ := paths.Find(path, anything); site != 777 || route != 777 {
			t.Fatalf("found site %d and route %d", site, route)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
