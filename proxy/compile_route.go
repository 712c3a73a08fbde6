package proxy

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/urlpath"
)

func (c *siteCompiler) route(r *route) {
	settings, scope := r.Route, c.matching(r)
	r.limits = limits{cmp.Or(r.Timeout, unrouted.timeout), r.BodyLimit, r.BufferRequests, r.BufferResponses}
	r.rewrites = c.rewrites(settings.Rewrites, scope)
	c.prefixChange(r)
	c.action(r, scope)
	if settings.Host != "" {
		r.host = c.template(settings.Host, scope)
		if text, constant := r.host.Constant(); constant {
			if _, valid := message.SplitHost([]byte(text)); !valid {
				c.failf("the host %q is not a name with an optional port", text)
			}
		}
	}
	for _, mend := range settings.Locations {
		r.locations = append(r.locations, replacement{c.fieldTemplate(mend.From, scope), c.fieldTemplate(mend.To, scope)})
	}
	r.policy = c.policy(&settings.Policy, scope)
	r.movesURLs = r.locations != nil || r.host != nil || r.StripPrefix || r.AddPrefix != ""
	r.namesNode = strings.Contains(r.Host, "{node}") ||
		slices.ContainsFunc(r.RequestHeaders, func(e HeaderEdit) bool { return strings.Contains(e.Value, "{node}") })
}

// matching compiles what selects a route, and returns the scope that results.
func (c *siteCompiler) matching(r *route) template.Scope {
	for _, method := range r.Methods {
		if !message.ValidToken([]byte(method)) {
			c.failf("%q is not a method", method)
		}
	}
	var scope template.Scope
	r.when, scope = c.conditions(r.When, c.scope)
	switch r.Match {
	case Regex:
		r.pattern = c.pattern(r.Path)
		return scope.With(r.pattern.Regexp, nil)
	case Named:
		return scope
	}
	// Requests are matched in their clean form, so any other could never match.
	var path urlpath.Path
	if !strings.HasPrefix(r.Path, "/") {
		c.failf("the path %q must start with a slash", r.Path)
	} else if path.Parse([]byte(r.Path+"x")) == nil && string(path.Clean) != r.Path+"x" && !strings.Contains(r.Path, "%25") {
		c.failf("the path %q would never match: paths are compared decoded and without the query, so write %q",
			r.Path, strings.TrimSuffix(string(path.Clean), "x"))
	}
	scope.Prefix = len(r.Path)
	return scope
}

// conditions also returns scope with the groups of the conditions' patterns.
func (c *siteCompiler) conditions(settings []Condition, scope template.Scope) ([]condition, template.Scope) {
	var conditions []condition
	for _, s := range settings {
		compiled := condition{Condition: s, value: c.template(s.Value, scope)}
		if s.Pattern != "" {
			compiled.pattern = c.pattern(s.Pattern)
			if !s.Not {
				scope = scope.With(compiled.pattern.Regexp, compiled.value)
			}
		}
		conditions = append(conditions, compiled)
	}
	return conditions, scope
}

func (c *siteCompiler) rewrites(settings []Rewrite, outer template.Scope) []rewrite {
	var rewrites []rewrite
	for _, s := range settings {
		compiled, scope := rewrite{Rewrite: s}, outer
		compiled.when, scope = c.conditions(s.When, scope)
		if s.Pattern != "" {
			compiled.pattern = c.pattern(s.Pattern)
			scope = scope.With(compiled.pattern.Regexp, nil)
		}
		if s.Status != 0 {
			compiled.to = c.location(s.To, s.Status, scope)
		} else if compiled.named = c.namedRoute(s.To); compiled.named == nil {
			compiled.to = c.target(s.To, scope)
		}
		rewrites = append(rewrites, compiled)
	}
	return rewrites
}

// target compiles a template for a path and query.
func (c *siteCompiler) target(text string, scope template.Scope) *template.Template {
	if !message.ValidTarget([]byte("/"+text)) || !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "{") {
		c.failf("%q must be a path that starts with a slash, with any space or # written as a %% escape", text)
	}
	return c.template(text, scope)
}

func (c *siteCompiler) location(text string, status int, scope template.Scope) *template.Template {
	if !slices.Contains([]int{301, 302, 303, 307, 308}, status) {
		c.failf("a redirect's status is 301, 302, 303, 307 or 308, not %d", status)
	}
	if text == "" {
		c.failf("a redirect needs somewhere to go")
	}
	return c.fieldTemplate(text, scope)
}

func (c *siteCompiler) prefixChange(r *route) {
	if r.StripPrefix && (r.Match == Regex || r.Match == Named) {
		c.failf("only a prefix or an exact path can be stripped; rewrite with a group such as {1} instead")
	}
	if r.AddPrefix != "" && (!message.ValidTarget([]byte(r.AddPrefix)) || strings.Contains(r.AddPrefix, "?")) {
		c.failf("the prefix %q must start with a slash and hold no space, ? or #", r.AddPrefix)
	}
	// Cutting "/api" off "/apiadmin" would reach "/admin" past a guard on "/api/admin".
	cuts := r.StripPrefix && (r.AddPrefix == "" || strings.HasSuffix(r.AddPrefix, "/")) ||
		slices.ContainsFunc(r.Rewrites, func(s Rewrite) bool { return strings.Contains(s.To, "/{rest}") }) ||
		r.Files != nil && slices.ContainsFunc(r.Files.Try, func(s string) bool { return strings.Contains(s, "{rest}") })
	r.wholeSegments = cuts && r.Match <= FinalPrefix && !strings.HasSuffix(r.Path, "/")
}

func (c *siteCompiler) action(r *route, scope template.Scope) {
	actions := 0
	if r.Pool != "" {
		actions++
	}
	if r.Redirect != nil {
		actions++
		r.redirect = c.location(r.Redirect.To, cmp.Or(r.Redirect.Status, http.StatusFound), scope)
	}
	if r.Respond != nil {
		actions++
		r.fixed = c.fixedAnswer(r.Respond, r.ResponseHeaders, scope)
	}
	if r.Files != nil {
		r.files = c.files(r.Files, scope)
		if r.Files.Else != "" {
			actions++
		}
	}
	if actions > 1 {
		c.failf("the route has more than one action; only files can be combined with another")
	}
	r.filesOnly = actions == 0
}

func (c *siteCompiler) fixedAnswer(settings *Respond, edits []HeaderEdit, scope template.Scope) *fixedAnswer {
	contentType := cmp.Or(settings.ContentType, "text/plain; charset=utf-8")
	answer := &fixedAnswer{
		status:      c.status(settings.Status, http.StatusOK),
		contentType: c.optionalField("Content-Type", contentType),
		body:        c.template(settings.Body, scope),
	}
	for _, edit := range edits {
		if message.KindOf(edit.Name) == message.ContentType {
			contentType = edit.Value
		}
	}
	switch mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";"); {
	case strings.Contains(mediaType, "html"), strings.Contains(mediaType, "xml"):
		answer.place = template.Markup
	case strings.Contains(mediaType, "json"), strings.Contains(mediaType, "javascript"):
		answer.place = template.JSON
	}
	return answer
}

func (c *siteCompiler) status(status, otherwise int) int {
	if status != 0 && (status < 200 || status > 599) {
		c.failf("the status %d is not from 200 to 599", status)
	}
	return cmp.Or(status, otherwise)
}

func (c *siteCompiler) files(settings *Files, scope template.Scope) *files {
	if settings.Root == "" {
		c.failf("files need a root folder")
	}
	f := &files{
		Files:        settings,
		cacheControl: c.optionalField("Cache-Control", settings.CacheControl),
		folder: static.Folder{
			Root: filepath.Clean(settings.Root), Index: settings.Index, Types: map[string]string{},
			DefaultType: settings.DefaultType, Precompressed: settings.Precompressed, Cache: c.cache,
		},
	}
	c.checkField("Content-Type", settings.DefaultType)
	for extension, contentType := range settings.Types {
		c.checkField("Content-Type", contentType)
		f.folder.Types[strings.ToLower(strings.TrimPrefix(extension, "."))] = contentType
	}
	for _, index := range settings.Index {
		if index == "" || index[0] == '.' || strings.Contains(index, "/") {
			c.failf("the index %q must be the plain name of a file", index)
		}
	}
	try := settings.Try
	if len(try) == 0 {
		try = []string{"{path}", "{path}/"}
	}
	for _, text := range try {
		f.try = append(f.try, candidate{c.template(text, scope), strings.HasSuffix(text, "/")})
	}
	if f.elseRoute = c.namedRoute(settings.Else); f.elseRoute == nil && settings.Else != "" {
		f.elsePath = c.target(settings.Else, scope)
	}
	return f
}

// namedRoute returns the route that text names, or nil if text is not "@name".
func (c *siteCompiler) namedRoute(text string) *route {
	if c.named[text] == nil && strings.HasPrefix(text, "@") {
		c.failf("the site has no route %q", text)
	}
	return c.named[text]
}
