package config

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/proxy"
)

// restoreScope returns a function that undoes what a block adds to the scope.
func (l *loader) restoreScope() func() {
	outer := l.scope
	return func() { l.scope = outer }
}

// anyGroups stands in for a faulty pattern, so that {1} is not reported too.
var anyGroups = regexp.MustCompile(strings.Repeat("()", 9))

// addGroups lets templates use the groups of a regular expression.
func (l *loader) addGroups(expression string) error {
	compiled, err := compilePattern(expression)
	if err != nil {
		compiled = anyGroups
	}
	l.scope = l.scope.With(compiled, nil)
	return err
}

var nginxVariable = regexp.MustCompile(`\$([1-9]|host|http_\w+|request_uri|uri|scheme|remote_addr|args)\b`)

// textTemplate reads text with request values in it. What env() and file() give
// is never taken for one.
func textTemplate(v value) (string, error) {
	s, err := v.evaluate(template.Quote)
	if err != nil {
		return "", err
	}
	if _, err := v.scope.Parse(s); err != nil {
		return "", v.foreign(err)
	}
	return s, nil
}

// fieldTemplate is a textTemplate for a header field or a URL.
func fieldTemplate(v value) (string, error) {
	s, err := textTemplate(v)
	if !httpguts.ValidHeaderFieldValue(s) {
		return "", v.expected("text on one line, without control characters")
	}
	if variable := nginxVariable.FindString(v.written()); variable != "" {
		v.warn(v.expr.Range(), variable+" is sent as it stands", "request values are written in braces, such as {host}, {uri} or {1}")
	}
	return s, err
}

// requestValue reads a template, or the bare name of a single request value.
func requestValue(v value) (string, error) {
	name, err := nonEmpty(v)
	if err != nil || strings.Contains(name, "{") {
		return textTemplate(v)
	}
	parsed, err := v.scope.Parse("{" + name + "}")
	if err != nil {
		return "", v.foreign(err)
	}
	if _, constant := parsed.Constant(); constant {
		return "", mistake{v.String() + " is not a request value", `write a name such as "client_ip", "header.Accept" or "query.page"`}
	}
	return "{" + name + "}", nil
}

// comparison reads text to be equal to, a regular expression after "~", or a
// list of either, which becomes one expression.
func comparison(v value) (equals, expression string, err error) {
	items := v.items()
	alternatives, err := list(func(item value) (string, error) {
		s, err := text(item)
		// A secret that happens to start with "~" is still only text.
		if rest, isPattern := strings.CutPrefix(s, "~"); isPattern && strings.HasPrefix(item.written(), `"~`) {
			expression = "(?:" + rest + ")"
			if len(items) == 1 && rest != "" {
				expression = rest
			}
			_, err = compilePattern(rest)
			return expression, err
		}
		equals = s
		return "^" + regexp.QuoteMeta(s) + "$", err
	})(v)
	switch {
	case len(items) == 0:
		return "", "", v.expected("at least one value")
	case len(items) > 1:
		return "", strings.Join(alternatives, "|"), err
	}
	return equals, expression, err
}

// decodeConditions adds the groups of those that must hold to the scope.
func decodeConditions(b *block) []proxy.Condition {
	read := func(not bool) reader[[]proxy.Condition] {
		return entries(func(name, wanted value) (c proxy.Condition, err error) {
			c.Not = not
			if c.Value, err = checked(name, requestValue); err == nil {
				c.Equals, c.Pattern, err = comparison(wanted)
			}
			if err == nil && c.Pattern != "" && !not {
				err = b.addGroups(c.Pattern)
			}
			return c, err
		})
	}
	var when, unless []proxy.Condition
	set(b, "when", &when, read(false))
	set(b, "unless", &unless, read(true))
	return append(when, unless...)
}

var lookupName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// decodeLookups adds each lookup to the scope, for what follows it.
func decodeLookups(b *block) []proxy.Lookup {
	var lookups []proxy.Lookup
	taken, outer := names{}, b.scope.Lookup
	empty := &template.Lookup{From: &template.Template{}, Default: &template.Template{}}
	b.scope.Lookup = func(name string) (*template.Lookup, error) {
		if _, defined := taken[name]; defined || b.incomplete {
			return empty, nil
		}
		if outer != nil {
			return outer(name)
		}
		return nil, nil
	}
	b.each("lookup", labelled("tier"), func(b *block) {
		lookup := decodeLookup(b)
		if found, _ := b.scope.Lookup(lookup.Name); found != nil && !b.incomplete || template.Builtin(lookup.Name) {
			b.report(b.labelsAt[0], mistake{fmt.Sprintf("{%s} is already a request value", lookup.Name), "choose another name"})
		} else if !lookupName.MatchString(lookup.Name) {
			b.report(b.labelsAt[0], mistake{b.source(b.labelsAt[0]) + " cannot name a lookup", "use letters, digits and _, starting with a letter"})
		}
		taken[lookup.Name] = b.at
		lookups = append(lookups, lookup)
	})
	return lookups
}

func decodeLookup(b *block) proxy.Lookup {
	lookup := proxy.Lookup{Name: b.labels[0]}
	need(b, "from", &lookup.From, requestValue, `"header.X-Plan"`)
	set(b, "default", &lookup.Default, textTemplate)
	set(b, "cases", &lookup.Cases, entries(func(wanted, result value) (c proxy.Case, err error) {
		defer b.restoreScope()()
		if c.Equals, c.Pattern, err = comparison(wanted); err != nil {
			wanted.fail(err)
			return c, errSettled
		}
		if c.Pattern != "" {
			_ = b.addGroups(c.Pattern) // comparison has compiled it.
		}
		c.Result, err = textTemplate(result)
		return c, err
	}))
	return lookup
}
