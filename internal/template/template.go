// Package template fills request values such as {host} into text, escaped for
// the place where the text will stand.
//
// A value is a name in braces. Any other brace is text, so JSON needs no
// escapes, and "{{host}" is the text "{host}".
package template

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Template is text with request values in it.
type Template struct {
	parts []part
	// weight counts the parts that an expansion may visit, lookups included.
	weight int
}

// maxWeight stops lookups that use each other from multiplying without bound.
const maxWeight = 1000

type part struct {
	source source
	// text is the literal, or the name of a header, parameter or cookie.
	text string
	// index is the number of a group, or the length of the route's prefix.
	index  int
	groups Groups
	lookup *Lookup
	// inQuery is set after a literal "?".
	inQuery bool
	// beforeLabel is set if the text that follows could go on with a host's name.
	beforeLabel bool
}

type source uint8

const (
	literal source = iota
	scheme
	host
	authority
	port
	site
	method
	uri
	path
	rest
	query
	markedQuery
	clientIP
	clientSubject
	protocol
	requestID
	user
	node
	header
	parameter
	cookie
	group
	lookup
)

var sources = map[string]source{
	"scheme": scheme, "host": host, "authority": authority, "port": port, "site": site,
	"method": method, "uri": uri, "path": path, "rest": rest, "query": query, "?query": markedQuery,
	"client_ip": clientIP, "client_subject": clientSubject, "protocol": protocol,
	"request_id": requestID, "user": user, "node": node,
}

var families = map[string]source{"header": header, "query": parameter, "cookie": cookie}

// Scope is what names can mean where a template stands, beyond the values that
// every request has.
type Scope struct {
	// Groups are searched in order.
	Groups []Groups
	// Prefix is the length of what {rest} leaves out of the path.
	Prefix int
	// Lookup returns the lookup with a name, or nil. It may itself be nil.
	Lookup func(name string) (*Lookup, error)
}

// Groups are those of a pattern, matched against Subject or, if that is nil,
// against the path that chose the route.
type Groups struct {
	Pattern *regexp.Regexp
	Subject *Template
}

// With returns a scope in which the groups of pattern come first.
func (s Scope) With(pattern *regexp.Regexp, subject *Template) Scope {
	s.Groups = append([]Groups{{pattern, subject}}, s.Groups...)
	return s
}

const bracedName = `\{(\?query|\w+(?:\.[\w.\[\]-]+)?)\}`

var (
	unquoted  = regexp.MustCompile(bracedName)
	reference = regexp.MustCompile(`\{?` + bracedName)
	label     = regexp.MustCompile(`^[\w.-]`)
)

// Quote returns a template that yields text as it is.
func Quote(text string) string { return unquoted.ReplaceAllString(text, "{$0") }

// Builtin reports whether every request has a value with this name.
func Builtin(name string) bool { return sources[name] != literal }

// Parse reads a template.
func (s Scope) Parse(text string) (*Template, error) {
	t := &Template{}
	inQuery, end := false, 0
	addText := func(text string) {
		inQuery = inQuery || strings.Contains(text, "?")
		if last := len(t.parts) - 1; last >= 0 && t.parts[last].source == literal {
			t.parts[last].text += text
		} else if text != "" {
			t.parts = append(t.parts, part{text: text})
		}
	}
	for _, at := range reference.FindAllStringSubmatchIndex(text, maxWeight+1) {
		addText(text[end:at[0]])
		end = at[1]
		t.weight++
		if text[at[0]+1] == '{' {
			addText(text[at[0]+1 : end])
			continue
		}
		value, err := s.resolve(text[at[2]:at[3]])
		if err != nil {
			return nil, err
		}
		value.inQuery, value.beforeLabel = inQuery, label.MatchString(text[end:])
		t.parts = append(t.parts, value)
		t.weight += value.weight()
	}
	addText(text[end:])
	if t.weight > maxWeight {
		return nil, fmt.Errorf("the text draws on more than %d request values", maxWeight)
	}
	return t, nil
}

func (p *part) weight() int {
	switch {
	case p.lookup != nil:
		return p.lookup.weight()
	case p.groups.Subject != nil:
		return p.groups.Subject.weight
	}
	return 0
}

func (s Scope) resolve(name string) (part, error) {
	if source, known := sources[name]; known {
		return part{source: source, index: s.Prefix}, nil
	}
	if family, member, dotted := strings.Cut(name, "."); dotted && families[family] != literal {
		return part{source: families[family], text: member}, nil
	}
	number, err := strconv.Atoi(name)
	numbered := err == nil
	for _, groups := range s.Groups {
		if numbered && number <= groups.Pattern.NumSubexp() {
			return part{source: group, groups: groups, index: number}, nil
		}
		if index := groups.Pattern.SubexpIndex(name); index >= 0 {
			return part{source: group, groups: groups, index: index}, nil
		}
	}
	if numbered {
		return part{}, fmt.Errorf("{%s} needs a regular expression with that many groups in parentheses", name)
	}
	if s.Lookup != nil {
		if found, err := s.Lookup(name); found != nil || err != nil {
			return part{source: lookup, lookup: found}, err
		}
	}
	return part{}, fmt.Errorf("{%s} is not a request value: use {%s}, {header.NAME}, {query.NAME} or {cookie.NAME}, or write {{%[1]s} for the text itself",
		name, strings.Join(slices.Sorted(maps.Keys(sources)), "}, {"))
}

// Constant returns the template's text if it holds no request value.
func (t *Template) Constant() (text string, constant bool) {
	switch {
	case len(t.parts) == 0:
		return "", true
	case len(t.parts) == 1 && t.parts[0].source == literal:
		return t.parts[0].text, true
	}
	return "", false
}

// SetsQuery reports whether the template, as a URL, says what its query is.
func (t *Template) SetsQuery() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool {
		return p.source == uri || p.source == markedQuery || p.source == literal && strings.Contains(p.text, "?")
	})
}
