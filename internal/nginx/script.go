package nginx

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// script is what the rewrite, return, if, set and break of one block come to.
type script struct {
	variables
	// scope is the block's. It is denied if a condition could not be converted.
	scope    *scope
	inServer bool

	rewrites []rewrite
	// results has what the rewrites that do not end the script pass to the next.
	results  []rewriteResult
	branches []branch
	// answer is the return that ends the script, if any.
	answer *directive
	// maintenance is the block for "if this file exists, return 503".
	maintenance body
	// filesFirst is set if a file that exists is served, and missing is the if
	// block for when none does.
	filesFirst bool
	missing    *directive
}

// conditions say which requests a route or a rewrite takes.
type conditions struct{ when, unless []pair }

func (c conditions) and(other conditions) conditions {
	return conditions{slices.Concat(c.when, other.when), slices.Concat(c.unless, other.unless)}
}

func (c conditions) writeTo(b *body) {
	if len(c.when) > 0 {
		b.set("when", mapOf(c.when))
	}
	if len(c.unless) > 0 {
		b.set("unless", mapOf(c.unless))
	}
}

// branch is an if block that answers, or that changes the settings.
type branch struct {
	conditions
	*script
	// after counts the outer rewrites that come before it.
	after int
}

type rewrite struct {
	source *directive
	from   *regexp.Regexp
	conditions
	to      string
	status  int
	reroute bool
	// continues is set if nginx would go on to the next rewrite.
	continues bool
}

type rewriteResult struct {
	source *directive
	// path is a template.
	path string
}

// mayMatch errs towards true.
func (r rewriteResult) mayMatch(pattern *regexp.Regexp) bool {
	at := requestValue.FindStringIndex(r.path)
	if at == nil {
		return pattern.MatchString(r.path)
	}
	fixed, wanted := r.path[:at[0]], anchoredPrefix(pattern)
	return strings.HasPrefix(fixed, wanted) || strings.HasPrefix(wanted, fixed)
}

func runScript(s *scope, v variables, inServer bool) *script {
	sc := &script{variables: v, scope: s, inServer: inServer}
	stopped := false
	for _, d := range s.directives {
		if convertible[d.name].contexts != scripted && d.name != "if" {
			continue
		}
		if stopped || sc.exhausted() {
			d.judgeAll(Unnecessary, "is never reached")
			continue
		}
		d.judge(Converted, "")
		switch d.name {
		case "set":
			sc.assign(d)
		case "rewrite":
			sc.rewrite(d)
		case "if":
			sc.branch(d)
		case "return":
			sc.answer, stopped = d, true
		case "break":
			stopped = true
			for i := range sc.rewrites {
				sc.rewrites[i].reroute = sc.rewrites[i].reroute && !sc.rewrites[i].continues
			}
		}
	}
	return sc
}

var variableName = regexp.MustCompile(`^\$\w+$`)

func (sc *script) assign(d *directive) {
	name := strings.TrimPrefix(d.arg(0), "$")
	if _, builtin := builtins[name]; builtin || !variableName.MatchString(d.arg(0)) {
		d.judge(Unsupported, "only variables of your own can be set")
		return
	}
	value, err := sc.translate(d.arg(1))
	if err != nil {
		// This only matters if the variable is used, and is reported there.
		value = overwrittenGroup
		d.judge(Differs, err.Error())
	}
	sc.variables = sc.with(name, value)
}

var (
	absoluteTarget = regexp.MustCompile(`^(https?://|\$scheme)`)
	matchesAll     = regexp.MustCompile(`^\^?/?(\.\*\$?)?$`)
	rewriteFlags   = map[string]int{"": 0, "last": 0, "break": 0, "redirect": http.StatusFound, "permanent": http.StatusMovedPermanently}
)

func (sc *script) rewrite(d *directive) {
	from, except, err := compileWithException(d.arg(0), false)
	status, known := rewriteFlags[d.arg(2)]
	if err == nil && !known {
		err = errors.New("the flag is none of last, break, redirect and permanent")
	}
	var to string
	if err == nil {
		to, err = sc.matching(from).translate(d.arg(1))
	}
	if status == 0 && absoluteTarget.MatchString(d.arg(1)) {
		status = http.StatusFound
	}
	if err != nil {
		// A redirect may be what keeps a client from the content.
		if d.judge(Unsupported, err.Error()); status != 0 {
			d.guard, sc.scope.denied = true, true
		}
		return
	}
	w := rewrite{source: d, from: from, to: keepingQuery(to), status: status, continues: status == 0 && d.arg(2) == ""}
	w.reroute = status == 0 && d.arg(2) != "break" && !sc.inServer
	if except != nil {
		w.unless = []pair{{"path", quote("~" + except.String())}}
	}
	sc.addRewrite(w)
}

// addRewrite finds the chains that hlb, which applies one rewrite, would cut short.
func (sc *script) addRewrite(w rewrite) {
	sc.work += len(sc.results)
	for _, earlier := range sc.results {
		if !earlier.mayMatch(w.from) {
			continue
		}
		earlier.source.judge(Unsupported, fmt.Sprintf("its result may be rewritten again on line %d; merge the two, or end this one with last", w.source.line))
		if w.status != 0 {
			earlier.source.guard, sc.scope.denied = true, true
		}
	}
	if w.continues {
		path, _, _ := strings.Cut(strings.ReplaceAll(w.to, "{?query}", "?"), "?")
		sc.results = append(sc.results, rewriteResult{w.source, path})
	}
	sc.rewrites = append(sc.rewrites, w)
}

// keepingQuery follows nginx: the old query comes after a new one, unless the
// target ends in a question mark.
func keepingQuery(to string) string {
	cut, dropped := strings.CutSuffix(to, "?")
	switch {
	case dropped:
		return withoutQuery(cut)
	case strings.Contains(strings.ReplaceAll(to, "{?query}", ""), "?"):
		return to + "&{query}"
	}
	return to
}

// withoutQuery returns a rewrite's target that does not get the request's query added.
func withoutQuery(to string) string {
	if strings.Contains(to, "?") || strings.Contains(to, "{uri}") {
		return to
	}
	return to + "?"
}

func writeRewrites(b *body, rewrites []rewrite) {
	for _, w := range rewrites {
		var content body
		if w.from != nil && !matchesAll.MatchString(w.from.String()) {
			content.set("from", quote(w.from.String()))
		}
		w.writeTo(&content)
		content.set("to", quote(asTarget(w.to, w.status == 0)))
		if w.status != 0 {
			content.set("status", strconv.Itoa(w.status))
		}
		if w.reroute {
			content.set("reroute", "true")
		}
		if len(rewrites) == 1 {
			b.addShort("rewrite", "to", content)
		} else {
			b.add("rewrite", content)
		}
	}
}

// asTarget makes a template fit to be a request's target, if it is to be one.
func asTarget(to string, internal bool) string {
	if !internal {
		return to
	}
	if !strings.HasPrefix(to, "/") && !strings.HasPrefix(to, "{") && !strings.HasPrefix(to, "@") {
		to = "/" + to
	}
	return strings.NewReplacer(" ", "%20", "#", "%23").Replace(to)
}
