package proxy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/match"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/urlpath"
)

// siteCompiler turns a Site into a site. It keeps the first error and carries
// on with stand-ins, so that its methods need return none.
type siteCompiler struct {
	*Table
	site  *site
	scope template.Scope
	named map[string]*route
	// lookups holds nil for one that is being compiled.
	lookups map[string]*template.Lookup
	guards  map[string]*guard
	// place is the site or route being compiled, as errors name it.
	place string
	err   error
}

func (t *Table) compileSite(settings *Site) (*site, error) {
	s := &site{Site: settings, id: settings.ID()}
	c := &siteCompiler{
		Table: t, site: s,
		named: map[string]*route{}, lookups: map[string]*template.Lookup{}, guards: map[string]*guard{},
	}
	c.place, c.scope.Lookup = fmt.Sprintf("site %q", s.id), c.lookup
	c.names()
	for _, lookup := range settings.Lookups {
		_, err := c.lookup(lookup.Name)
		c.check(err)
	}
	for i := range settings.Routes {
		r := &route{Route: &settings.Routes[i]}
		if s.routes = append(s.routes, r); r.Match == Named {
			c.named[r.Path] = r
		}
	}
	s.hsts = c.optionalField("Strict-Transport-Security", settings.HSTS)
	s.rewrites = c.rewrites(settings.Rewrites, c.scope)
	s.unrouted = &route{Route: &Route{Policy: settings.Policy}, limits: *unrouted}
	s.unrouted.policy = c.policy(&settings.Policy, c.scope)
	for _, r := range s.routes {
		c.place = fmt.Sprintf("site %q, route %q", s.id, r.Path)
		c.route(r)
	}
	if c.err == nil {
		s.index()
	}
	return s, c.err
}

func (c *siteCompiler) check(err error) {
	if err != nil && c.err == nil {
		c.err = fmt.Errorf("%s: %w", c.place, err)
	}
}

func (c *siteCompiler) failf(format string, args ...any) { c.check(fmt.Errorf(format, args...)) }

func (c *siteCompiler) template(text string, scope template.Scope) *template.Template {
	t, err := scope.Parse(text)
	c.check(err)
	return cmp.Or(t, &template.Template{})
}

func (c *siteCompiler) pattern(expression string) *match.Pattern {
	pattern, err := match.Compile(expression)
	if err != nil {
		c.failf("%w (patterns are RE2, which has no look-ahead and no back-references)", err)
		pattern, _ = match.Compile("")
	}
	return pattern
}

// names brings the groups of the site's host patterns into scope.
func (c *siteCompiler) names() {
	for _, name := range slices.Backward(c.site.Names) {
		if expression, isPattern := strings.CutPrefix(name, "~"); isPattern {
			c.scope = c.scope.With(c.pattern(expression).Regexp, c.template("{host}", c.scope))
		}
	}
}

var lookupName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c *siteCompiler) lookup(name string) (*template.Lookup, error) {
	if lookup, seen := c.lookups[name]; lookup != nil {
		return lookup, nil
	} else if seen {
		return nil, fmt.Errorf("{%s} is defined in terms of itself", name)
	}
	i := slices.IndexFunc(c.site.Lookups, func(l Lookup) bool { return l.Name == name })
	if i < 0 {
		return nil, nil
	}
	if template.Builtin(name) || !lookupName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a value: use letters, digits and _, and no name that hlb defines", name)
	}
	c.lookups[name] = nil
	settings := &c.site.Lookups[i]
	lookup := &template.Lookup{
		From: c.template(settings.From, c.scope), Default: c.template(settings.Default, c.scope),
		Exact: map[string]*template.Template{},
	}
	for _, row := range settings.Cases {
		if row.Pattern == "" {
			lookup.Exact[string(message.AppendLower(nil, []byte(row.Equals)))] = c.template(row.Result, c.scope)
			continue
		}
		pattern := c.pattern(row.Pattern).Regexp
		result := c.template(row.Result, c.scope.With(pattern, lookup.From))
		lookup.Patterns = append(lookup.Patterns, template.PatternCase{Pattern: pattern, Result: result})
	}
	c.lookups[name] = lookup
	return lookup, nil
}

// index files the routes for matching.
func (s *site) index() {
	ordered := slices.Clone(s.routes)
	slices.SortStableFunc(ordered, func(a, b *route) int { return cmp.Compare(a.turn(), b.turn()) })
	for _, r := range ordered {
		r.file(&s.paths, r.Path)
		s.uneven = s.uneven || r.refuses() || r.guard != s.unrouted.guard || r.BodyLimit != s.routes[0].BodyLimit
	}
	if !s.uneven {
		return
	}
	byFoldedPath := map[string][]*route{}
	s.folders = map[string]bool{}
	for _, r := range ordered {
		folded := string(urlpath.AppendFolded(nil, []byte(r.Path)))
		s.cased = s.cased || folded != r.Path
		if r.Match == Regex {
			s.foldedPaths.AddPattern(r.pattern.Folded(), r)
			continue
		}
		r.file(&s.foldedPaths, folded)
		guarded := r.guard != nil || r.refuses() || r.BodyLimit != 0 || r.files != nil && r.files.elseRoute != nil
		if bare, slashed := strings.CutSuffix(folded, "/"); slashed && guarded && bare != "" {
			s.folders[bare] = true
		}
		for _, other := range byFoldedPath[folded] {
			if other.Path != r.Path && (other.Match == Exact) == (r.Match == Exact) {
				other.twins = append(other.twins, r)
			}
		}
		byFoldedPath[folded] = append(byFoldedPath[folded], r)
	}
}

// turn puts the routes with conditions before the others, but for patterns,
// whose order is the file's.
func (r *route) turn() int {
	if r.Match == Regex || len(r.Methods)+len(r.When) > 0 {
		return 0
	}
	return 1
}

func (r *route) file(paths *match.Paths[*route], path string) {
	switch r.Match {
	case Exact:
		paths.AddExact(path, r)
	case Regex:
		paths.AddPattern(r.pattern, r)
	case Prefix, FinalPrefix:
		paths.AddPrefix(path, r.Match == FinalPrefix, r)
	}
}
