package config

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/hlb/hlb/proxy"
)

// routeList is the routes of one site while they are decoded.
type routeList struct {
	site *proxy.Site
	// heads is where each route starts, and taken what each one matches.
	heads []hcl.Range
	taken names
	// faulty marks the routes, and unsettled the site, whose settings are not
	// whole: a mistake has been reported, or a value is not known.
	faulty    []bool
	unsettled bool
	// fallbacks are the places that lead to a named route, by its name.
	fallbacks names
}

func decodeRoutes(b *block, site *proxy.Site, shared inherited) {
	routes := routeList{site: site, taken: names{}, fallbacks: names{}, unsettled: b.unsettled()}
	b.each("route", labelled("/"), func(b *block) { routes.decode(b, shared) })
	if b.incomplete {
		return
	}
	for _, route := range site.Routes {
		delete(routes.fallbacks, route.Path)
	}
	for name, at := range routes.fallbacks {
		b.report(at, mistake{"the site has no route " + b.source(at), fmt.Sprintf("add route %q { ... }", name)})
	}
	if len(site.Routes) == 0 && len(site.Rewrites) == 0 {
		b.lacks("route", `add one, such as route "/" { pool = "api" }`)
	}
	routes.check(b)
}

// check gives the proxy's own objections their places. It names one at a time,
// so a site that it refuses is shown to it again, route by route.
func (r *routeList) check(b *block) {
	if len(b.problems) >= maxProblems || r.unsettled || proxy.CheckSite(*r.site) == nil {
		return
	}
	part := *r.site
	refused := func(at hcl.Range, routes ...proxy.Route) bool {
		part.Routes = routes
		err := proxy.CheckSite(part)
		if err != nil {
			b.report(at, b.foreign(errors.Unwrap(err)))
		}
		return err != nil
	}
	if refused(b.at) {
		return
	}
	for i, route := range r.site.Routes {
		if r.faulty[i] || len(b.problems) >= maxProblems {
			continue
		}
		if route.Files != nil && strings.HasPrefix(route.Files.Else, "@") {
			refused(r.heads[i], route, proxy.Route{Path: route.Files.Else, Match: proxy.Named})
		} else {
			refused(r.heads[i], route)
		}
	}
}

var matches = map[string]proxy.Match{
	"prefix": proxy.Prefix, "final_prefix": proxy.FinalPrefix, "exact": proxy.Exact, "regex": proxy.Regex,
}

func (r *routeList) decode(b *block, shared inherited) {
	defer b.restoreScope()()
	route := &shared.Route
	route.Path = b.labels[0]
	decodeMatch(b, route)
	kind := route.Match
	if kind == proxy.FinalPrefix {
		kind = proxy.Prefix
	}
	identity := fmt.Sprintf("%q %d %q %#v", route.Path, kind, route.Methods, route.When)
	if !b.unsettled() {
		r.taken.claim(b.loader, identity, fmt.Sprintf("route %.80q", route.Path), b.labelsAt[0])
	}

	r.decodeAction(b, route)
	decodeForwarding(b, route)
	logged := true
	set(b, "log", &logged, boolean)
	route.Unlogged = !logged
	shared.decode(b, r.site.ID()+" "+identity)
	r.site.Routes, r.heads = append(r.site.Routes, *route), append(r.heads, b.at)
	r.faulty = append(r.faulty, b.unsettled())
}

func decodeMatch(b *block, route *proxy.Route) {
	known := set(b, "match", &route.Match, choice(matches)) || !b.has("match")
	set(b, "methods", &route.Methods, list(method))
	route.When = decodeConditions(b)
	switch {
	case route.Match == proxy.Regex || !known:
		if err := b.addGroups(route.Path); err != nil && known {
			b.report(b.labelsAt[0], err)
		}
	case strings.HasPrefix(route.Path, "@") && !b.has("match"):
		route.Match = proxy.Named
	case !strings.HasPrefix(route.Path, "/"):
		b.report(b.labelsAt[0], mistake{"a route's path starts with a slash", `add one; for a regular expression, set match = "regex"`})
	case strings.HasSuffix(route.Path, "*") && route.Match != proxy.Exact:
		b.report(b.labelsAt[0], mistake{"a route's path has no wildcards", "remove the *: a path matches all that start with it"})
	case strings.Contains(route.Path, "?"):
		b.report(b.labelsAt[0], mistake{"a route's path is not compared with the query", `use when = { "query.NAME" = "value" }`})
	}
}

func (r *routeList) decodeAction(b *block, route *proxy.Route) {
	set(b, "pool", &route.Pool, poolName)
	optional(b, "redirect", &route.Redirect, decodeRedirect)
	optional(b, "respond", &route.Respond, decodeRespond)
	optional(b, "files", &route.Files, r.decodeFiles)
	var actions []string
	for _, action := range []string{"pool", "redirect", "respond"} {
		if b.has(action) && !b.isFalse(action) {
			actions = append(actions, action)
		}
	}
	if route.Files != nil && route.Files.Else != "" {
		actions = append(actions, "else in files")
	}
	switch {
	case len(actions) > 1:
		b.fail(actions[1], "the route has both "+actions[0]+" and "+actions[1], "keep one of the two")
	case len(actions) == 0 && (!b.has("files") || b.isFalse("files")) && !b.has("rewrite"):
		b.lacks("an action", "add one of pool, files, redirect and respond", "pool", "files", "redirect", "respond")
	}
}

func decodeForwarding(b *block, route *proxy.Route) {
	several(b, "rewrite", &route.Rewrites, decodeRewrite)
	if set(b, "strip_prefix", &route.StripPrefix, boolean) && route.StripPrefix && route.Match == proxy.Regex {
		b.fail("strip_prefix", "a regex route has no prefix to strip", `capture what is to stay, and write rewrite = "/{1}"`)
	}
	set(b, "add_prefix", &route.AddPrefix, target)
	set(b, "host", &route.Host, fieldTemplate)
	set(b, "fix_location", &route.Locations, func(v value) ([]proxy.Replacement, error) {
		if route.KeepLocation = v.written() != "true"; !route.KeepLocation || v.written() == "false" {
			return nil, nil
		}
		return entries(func(from, to value) (r proxy.Replacement, err error) {
			if r.From, err = checked(from, fieldTemplate); err == nil {
				r.To, err = fieldTemplate(to)
			}
			return r, err
		})(v)
	})
}

var redirectStatus = choice(map[string]int{"301": 301, "302": 302, "303": 303, "307": 307, "308": 308})

func decodeRewrite(b *block) proxy.Rewrite {
	defer b.restoreScope()()
	rewrite := proxy.Rewrite{When: decodeConditions(b)}
	set(b, "from", &rewrite.Pattern, func(v value) (string, error) {
		expression, err := nonEmpty(v)
		if err != nil {
			return "", err
		}
		return expression, b.addGroups(expression)
	})
	need(b, "to", &rewrite.To, fieldTemplate, `"/new/{1}"`)
	set(b, "status", &rewrite.Status, redirectStatus)
	if set(b, "reroute", &rewrite.Reroute, boolean); rewrite.Reroute {
		b.refuse("redirects the client, so there is nothing to reroute", "remove status or reroute", "status")
	}
	return rewrite
}

func decodeRedirect(b *block) *proxy.Redirect {
	redirect := &proxy.Redirect{Status: http.StatusFound}
	need(b, "to", &redirect.To, fieldTemplate, `"https://example.com{uri}"`)
	set(b, "status", &redirect.Status, redirectStatus)
	return redirect
}

func decodeRespond(b *block) *proxy.Respond {
	respond := &proxy.Respond{Status: http.StatusOK}
	set(b, "status", &respond.Status, integer(200, 599))
	set(b, "body", &respond.Body, textTemplate)
	set(b, "content_type", &respond.ContentType, oneLine)
	if set(b, "close", &respond.Close, boolean); respond.Close {
		b.refuse("is never sent with close = true", "remove one of the two", "status", "body", "content_type")
	}
	return respond
}

func (r *routeList) decodeFiles(b *block) *proxy.Files {
	files := &proxy.Files{Index: []string{"index.html"}}
	need(b, "root", &files.Root, laterPath, `"/var/www/html"`)
	set(b, "index", &files.Index, list(nonEmpty))
	set(b, "try", &files.Try, list(textTemplate))
	var fallback string
	if set(b, "fallback", &fallback, textTemplate) {
		if files.Try == nil {
			files.Try = []string{"{path}", "{path}/"}
		}
		files.Try = append(files.Try, fallback)
	}
	if set(b, "else", &files.Else, textTemplate) && strings.HasPrefix(files.Else, "@") {
		r.fallbacks[files.Else] = b.attributes["else"].Expr.Range()
	}
	set(b, "listing", &files.Listing, boolean)
	set(b, "precompressed", &files.Precompressed, boolean)
	set(b, "cache_control", &files.CacheControl, oneLine)
	set(b, "types", &files.Types, table(extension, oneLine))
	set(b, "default_type", &files.DefaultType, oneLine)
	return files
}

var extension = scalar(`a file name's extension, such as "csv"`, func(s string) (string, bool) {
	s = strings.ToLower(strings.TrimPrefix(s, "."))
	return s, validToken(s)
})
