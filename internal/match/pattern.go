package match

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hlb/hlb/internal/urlpath"
)

// Pattern is a regular expression that turns most paths away without running.
type Pattern struct {
	*regexp.Regexp
	start    string // what every match starts the path with
	required []byte // what every match holds
}

// Compile parses a regular expression for paths. In it "." matches a line feed
// too, or "%0A" in a path would slip past "^/admin/.*$".
func Compile(expression string) (*Pattern, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile("(?s)" + expression)
	if err != nil {
		return nil, err
	}
	pattern := &Pattern{Regexp: compiled}
	parts := sequence(tree)
	for i, part := range parts {
		text := leadingText(part)
		if i == 1 && parts[0].Op == syntax.OpBeginText {
			pattern.start = text
		} else if len(text) >= len(pattern.required) {
			pattern.required = []byte(text)
		}
	}
	return pattern, nil
}

// Folded returns a pattern that ignores letter case, for the paths that
// urlpath.AppendFolded yields.
func (p *Pattern) Folded() *Pattern {
	return &Pattern{
		Regexp:   regexp.MustCompile("(?i)" + p.String()),
		start:    string(urlpath.AppendFolded(nil, []byte(p.start))),
		required: urlpath.AppendFolded(nil, p.required),
	}
}

// Match reports whether the pattern matches anywhere in path.
func (p *Pattern) Match(path []byte) bool {
	return bytes.Contains(path, p.required) && p.Regexp.Match(path)
}

// sequence returns the parts that a match consists of, one after another.
func sequence(tree *syntax.Regexp) []*syntax.Regexp {
	if tree.Op != syntax.OpConcat && tree.Op != syntax.OpCapture {
		return []*syntax.Regexp{tree}
	}
	var parts []*syntax.Regexp
	for _, sub := range tree.Sub {
		parts = append(parts, sequence(sub)...)
	}
	return parts
}

// leadingText returns the bytes that every match of part starts with.
func leadingText(part *syntax.Regexp) string {
	if part.Op != syntax.OpLiteral {
		return ""
	}
	var text strings.Builder
	for _, r := range part.Rune {
		if r == utf8.RuneError || part.Flags&syntax.FoldCase != 0 && unicode.SimpleFold(r) != r {
			break
		}
		text.WriteRune(r)
	}
	return text.String()
}
