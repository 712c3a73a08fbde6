package nginx

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// test is the condition of an if.
type test struct {
	// subject is a template, and wanted the text or the "~pattern" for it.
	subject, wanted string
	pattern         *regexp.Regexp
	not             bool
}

func (t test) conditions() conditions {
	entry := []pair{{subject(t.subject), quote(t.wanted)}}
	if t.not {
		return conditions{unless: entry}
	}
	return conditions{when: entry}
}

// conditionWords returns what stands between the parentheses of an if.
func conditionWords(d *directive) []string {
	words := slices.Clone(d.args)
	words[0] = strings.TrimPrefix(words[0], "(")
	end := len(words) - 1
	if words[end] = strings.TrimSuffix(words[end], ")"); words[end] == "" {
		words = words[:end]
	}
	if len(words) > 0 && words[0] == "" {
		words = words[1:]
	}
	return words
}

func (sc *script) parseTest(words []string) (t test, err error) {
	if len(words) != 1 && len(words) != 3 {
		return t, errors.New("this form of condition is not converted")
	}
	if len(words) == 3 && words[0] == "$ssl_protocol" && words[2] == "" {
		words = []string{"$scheme", words[1], "http"}
	}
	if t.subject, err = sc.translate(words[0]); err != nil {
		return t, err
	}
	if constant(t.subject) {
		// A condition needs some request value to look at.
		t.subject = sc.lookup("fixed", "{scheme}", nil, t.subject)
	}
	if len(words) == 1 {
		t.wanted, t.not = "~^0?$", true
		return t, nil
	}
	operator, negated := strings.CutPrefix(words[1], "!")
	t.not = negated
	switch operator {
	case "=":
		if t.wanted, err = sc.translate(words[2]); err == nil && (!constant(t.wanted) || strings.HasPrefix(t.wanted, "~")) {
			err = errors.New("a condition compares with fixed text only")
		}
	case "~", "~*":
		if t.pattern, err = compile(words[2], operator == "~*"); err == nil {
			t.wanted = "~" + t.pattern.String()
		}
	default:
		err = errors.New("this form of condition is not converted")
	}
	return t, err
}

func (sc *script) branch(d *directive) {
	words := conditionWords(d)
	if len(words) == 2 && sc.fileTest(d, words[0], words[1]) {
		return
	}
	t, err := sc.parseTest(words)
	if err != nil {
		sc.refuse(d, err.Error())
		return
	}
	v := sc.variables
	if !t.not {
		v = v.matching(t.pattern)
	}
	inner := runScript(sc.scope.enter(d.block), v, sc.inServer)
	sc.mergeAssignments(t, inner)
	configures := slices.ContainsFunc(d.block, func(d *directive) bool {
		return convertible[d.name].contexts != scripted && d.name != "include" && d.verdict != Unnecessary
	})
	if configures && sc.inServer && inner.answer == nil {
		d.unguarded("nginx allows only return, rewrite, set and break in an if at this level")
		sc.scope.denied = true
		return
	}
	if inner.answer != nil && sc.inServer && len(sc.results) > 0 {
		sc.refuse(d, fmt.Sprintf("hlb would skip it after the rewrite on line %d; move it above that", sc.results[0].source.line))
		return
	}
	// Only one branch becomes a request's route, but the redirects of all apply.
	onlyRedirects := !slices.ContainsFunc(inner.rewrites, func(w rewrite) bool { return w.status == 0 })
	if inner.answer == nil && (!configures || onlyRedirects) {
		sc.adopt(d, t, inner, configures)
	}
	if inner.answer != nil || configures {
		sc.branches = append(sc.branches, branch{t.conditions(), inner, len(sc.rewrites)})
	}
}

// adopt takes over the rewrites of an if block, under its condition.
func (sc *script) adopt(d *directive, t test, inner *script, configures bool) {
	sc.scope.denied = sc.scope.denied || inner.scope.denied
	if !configures && inner.scope.own["break"] != nil && len(inner.rewrites) == 0 {
		sc.refuse(d, "a break under a condition is not converted")
	}
	for _, w := range inner.rewrites {
		w.conditions = t.conditions().and(w.conditions)
		sc.addRewrite(w)
	}
	inner.rewrites = nil
}

// refuse leaves out an if. One that could have turned requests away is a guard.
func (sc *script) refuse(d *directive, reason string) {
	d.judgeAll(Unsupported, reason)
	for _, inner := range d.block {
		switch inner.name {
		case "return", "rewrite":
			d.guard, sc.scope.denied = true, true
		case "set":
			sc.variables = sc.with(strings.TrimPrefix(inner.arg(0), "$"), overwrittenGroup)
		}
	}
}

// mergeAssignments turns each variable that an if block sets into a lookup
// between its new value and its old one.
func (sc *script) mergeAssignments(t test, inner *script) {
	if inner.answer != nil {
		return
	}
	names := map[string]bool{}
	for _, d := range inner.scope.own["set"] {
		names[strings.ToLower(strings.TrimPrefix(d.arg(0), "$"))] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		changed, assigned := inner.assigned[name]
		if !assigned {
			continue
		}
		before := sc.assigned[name]
		// A lookup sees the groups of its own case, and no others.
		foreign := sc.usesGroups(t.subject+before) || sc.usesGroups(changed) && (t.not || t.pattern == nil || t.pattern.NumSubexp() == 0)
		if foreign || changed == overwrittenGroup || before == overwrittenGroup {
			sc.variables = sc.with(name, overwrittenGroup)
			continue
		}
		key := t.wanted
		if t.pattern == nil && !strings.HasPrefix(key, "~") && !hasPlaceholder(key) && strings.ToLower(key) != strings.ToUpper(key) {
			key = "~^" + regexp.QuoteMeta(key) + "$" // A plain case would ignore letter case.
		}
		if t.not {
			changed, before = before, changed
		}
		sc.variables = sc.with(name, sc.lookup(name, t.subject, []pair{{key, quote(changed)}}, before))
	}
}

// usesGroups reports whether a template draws on a regular expression.
func (c *converter) usesGroups(text string) bool {
	return slices.ContainsFunc(requestValue.FindAllString(text, -1), func(value string) bool {
		return subject(value) == value && c.lookupNames[strings.Trim(value, "{}")] == 0
	})
}

// fileTest converts the idioms that ask whether a file exists.
func (sc *script) fileTest(d *directive, operator, path string) bool {
	operator, missing := strings.CutPrefix(operator, "!")
	if operator != "-f" && operator != "-e" || len(d.block) == 0 {
		return false
	}
	first, inner := d.block[0], sc.scope.enter(d.block)
	switch {
	case path != "$request_filename":
		file, err := sc.with("document_root", last(sc.scope.peek("root")).arg(0)).translate(path)
		if err != nil || missing || !constant(file) || len(d.block) > 1 || first.name != "return" || first.arg(0) != "503" {
			return false
		}
		sc.maintenance = keyed("if_exists", quote(file))
	case sc.inServer:
		return false
	case !missing && len(d.block) == 1 && first.name == "break":
		sc.filesFirst = true
	case missing && inner.own["return"] == nil && inner.own["set"] == nil && (inner.own["proxy_pass"] != nil) != (len(inner.own["rewrite"]) == 1):
		sc.filesFirst, sc.missing = true, d
		return true
	default:
		return false
	}
	d.judgeAll(Converted, "")
	return true
}
