package nginx

import (
	"regexp"
	"strings"
)

type locationKind uint8

const (
	prefixKind locationKind = iota
	exactKind
	regexKind
	namedKind
)

// location is a location block, or the server around them all.
type location struct {
	source *directive
	scope  *scope
	kind   locationKind
	path   string
	// stopsRegexes is set by ^~.
	stopsRegexes bool
	// pattern must match the path, and except, if there is one, must not.
	pattern, except *regexp.Regexp

	parent *location
	// prefixes, exacts and regexes are the locations directly inside, and inner
	// all of them in order.
	prefixes, exacts map[string]*location
	regexes, inner   []*location
	// prefixList is prefixes in order, and stoppers those with a ^~ that is not final.
	prefixList, stoppers []*location
}

// readLocations fills in the locations inside l.
func (l *location) readLocations() {
	l.prefixes, l.exacts = map[string]*location{}, map[string]*location{}
	seen := map[string]bool{}
	for _, d := range l.scope.own["location"] {
		child := &location{source: d, scope: l.scope.enter(d.block), parent: l}
		if !child.parseHead() {
			continue
		}
		identity := string(rune(child.kind)) + child.path
		switch {
		case seen[identity]:
			d.judgeAll(Unnecessary, "an earlier location takes the same requests")
			continue
		case l.kind == regexKind && child.kind != regexKind, l.kind == exactKind, l.kind == namedKind,
			child.kind != regexKind && l.parent != nil && !strings.HasPrefix(child.path, l.path):
			d.judgeAll(Unsupported, "nginx does not allow this location inside the one around it")
			continue
		case child.kind == regexKind:
			l.regexes = append(l.regexes, child)
		case child.kind == prefixKind:
			l.prefixes[child.path] = child
		default:
			l.exacts[child.path] = child
		}
		d.judge(Converted, "")
		seen[identity] = true
		l.inner = append(l.inner, child)
		child.readLocations()
	}
	l.sortPrefixes()
}

var modifierSyntax = regexp.MustCompile(`^(=|\^~|~\*|~)?`)

// parseHead reports whether the location is to become a route.
func (l *location) parseHead() bool {
	d := l.source
	modifier := modifierSyntax.FindString(d.arg(0))
	l.path = strings.TrimPrefix(d.arg(0), modifier) + d.arg(1)
	switch {
	case len(d.args) == 2 && modifier != d.arg(0):
		return l.leaveOut("the location has two paths", widen("^/", false))
	case strings.HasPrefix(modifier, "~"):
		l.kind = regexKind
		var err error
		if l.pattern, l.except, err = compileWithException(l.path, modifier == "~*"); err != nil {
			return l.leaveOut(err.Error(), widen(l.path, modifier == "~*"))
		}
		l.path = modifier + l.path
		return true
	case len(l.path) > maxPatternLength:
		return l.leaveOut("the path is too long", widen("^/", false))
	case hasPlaceholder(l.path):
		return l.leaveOut("a route's path cannot come from the environment; fill it in with envsubst first", widen("^/", false))
	case strings.HasPrefix(l.path, "@") && modifier == "":
		l.kind = namedKind
		return true
	case !strings.HasPrefix(l.path, "/") || strings.Contains(l.path, "//"):
		d.judgeAll(Unnecessary, "matches no request")
	case strings.ContainsAny(l.path, "*?%") && l.guards():
		return l.leaveOut("nginx takes *, ? and % here as they stand, which is rarely meant; write the plain prefix", widen("^"+regexp.QuoteMeta(l.path), false))
	case strings.ContainsAny(l.path, "*?%"):
		d.judgeAll(Differs, "nginx takes *, ? and % here as they stand, so this matched no ordinary request, and was left out")
	case modifier == "=":
		l.kind = exactKind
		return true
	default:
		l.stopsRegexes = modifier == "^~"
		return true
	}
	return false
}

// leaveOut judges a location whose paths cannot be told. If it guards them, it
// stays as a route that denies a wider set.
func (l *location) leaveOut(reason string, wider *regexp.Regexp) (stays bool) {
	stays = l.guards()
	l.source.judgeAll(Unsupported, reason)
	l.kind, l.pattern, l.except, l.scope = regexKind, wider, nil, &scope{denied: true}
	l.source.guard = stays
	return stays
}

// guards reports whether the location may keep a request from what another would serve.
func (l *location) guards() (guards bool) {
	walk(l.source.block, func(d *directive) {
		guards = guards || d.guard || d.reason == notHTTP || d.name == "return" || d.name == "internal" ||
			mayGuard.MatchString(d.name) && d.name != "access_log"
	})
	return guards
}

// find returns the location that nginx would choose for a path, and whether
// that choice is final.
func (l *location) find(path string) (found *location, final bool) {
	if exact := l.exacts[path]; exact != nil {
		return exact, true
	}
	found = l
	longest := l.longestPrefix(path)
	if longest != nil {
		if found, final = longest.find(path); final || longest.stopsRegexes {
			return found, final
		}
	}
	for _, r := range l.regexes {
		if r.pattern.MatchString(path) && (r.except == nil || !r.except.MatchString(path)) {
			found, _ = r.find(path)
			return found, true
		}
	}
	return found, false
}

func (l *location) longestPrefix(path string) *location {
	for end := min(len(path), maxPatternLength); end > 0 && len(l.prefixes) > 0; end-- {
		if found := l.prefixes[path[:end]]; found != nil {
			return found
		}
	}
	return nil
}

// flatten lists the locations inside l so that the regexes come in the order in
// which nginx tries them: those inside a prefix before those beside it, and
// those inside a regex before that one.
func (l *location) flatten() []*location {
	var early, late []*location
	for _, child := range l.inner {
		if inside := child.flatten(); child.kind == regexKind {
			late = append(append(late, inside...), child)
		} else {
			early = append(append(early, child), inside...)
		}
	}
	return append(early, late...)
}

// final reports whether hlb's final_prefix does for l just what ^~ does.
func (l *location) final() bool { return l.stopsRegexes && len(l.inner) == 0 && l.parent.parent == nil }

// reach returns the conditions under which nginx gets to try the regex location l.
func (c *converter) reach(l *location) (reach conditions) {
	start := anchoredPrefix(l.pattern)
	var excluded []string
	exclude := func(other *location) {
		if strings.HasPrefix(other.path, start) || strings.HasPrefix(start, other.path) {
			excluded = append(excluded, "~^"+regexp.QuoteMeta(other.path))
		}
	}
	for at := l; at.parent != nil; at = at.parent {
		switch {
		case at != l && at.kind == regexKind:
			reach.when = append(reach.when, pair{"path", quote("~" + at.pattern.String())})
		case at.kind == prefixKind && at.path != "/" && !strings.HasPrefix(start, at.path):
			reach.when = append(reach.when, pair{"path", quote("~^" + regexp.QuoteMeta(at.path))})
			start = at.path
		}
		if at.except != nil {
			excluded = append(excluded, "~"+at.except.String())
		}
		for _, other := range at.parent.rivals(at) {
			c.work++
			if at.kind == regexKind || other != at && strings.HasPrefix(other.path, at.path) && !other.final() {
				exclude(other)
			}
		}
	}
	if len(excluded) == 1 {
		reach.unless = []pair{{"path", quote(excluded[0])}}
	} else if len(excluded) > 1 {
		reach.unless = []pair{{"path", quoteAll(excluded)}}
	}
	return reach
}

// rivals returns the prefix locations inside l that can take a path away from child.
func (l *location) rivals(child *location) []*location {
	if child.kind != regexKind {
		return l.prefixList
	}
	return l.stoppers
}

// sortPrefixes fills in the lists that rivals returns.
func (l *location) sortPrefixes() {
	for _, child := range l.inner {
		if child.kind != prefixKind {
			continue
		}
		l.prefixList = append(l.prefixList, child)
		if child.stopsRegexes && !child.final() {
			l.stoppers = append(l.stoppers, child)
		}
	}
	if len(l.regexes) == 0 {
		return
	}
	for _, inner := range l.prefixList {
		for outer := inner; outer != nil && !inner.stopsRegexes; outer = l.longestPrefix(outer.path[:len(outer.path)-1]) {
			if outer.stopsRegexes && !outer.final() {
				inner.source.unguarded("it lets the regex locations back in below a ^~ location, which is not converted; give it ^~ too")
				inner.scope.denied = true
			}
		}
	}
}
