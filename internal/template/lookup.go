package template

import (
	"regexp"

	"github.com/hlb/hlb/internal/message"
)

// Lookup is a request value that is chosen by another.
type Lookup struct {
	From *Template
	// Exact is keyed in lower case, and tried before Patterns.
	Exact    map[string]*Template
	Patterns []PatternCase
	Default  *Template
}

// PatternCase is the result for the values that match a pattern.
type PatternCase struct {
	Pattern *regexp.Regexp
	Result  *Template
}

// choose uses the room beyond scratch's length.
func (l *Lookup) choose(scratch []byte, v *Values) *Template {
	key := l.From.Append(scratch, v, Verbatim)[len(scratch):]
	if result := l.Exact[string(message.AppendLower(key[len(key):], key))]; result != nil {
		return result
	}
	for _, c := range l.Patterns {
		if c.Pattern.Match(key) {
			return c.Result
		}
	}
	return l.Default
}

func (l *Lookup) weight() int {
	heaviest := l.Default.weight
	for _, result := range l.Exact {
		heaviest = max(heaviest, result.weight)
	}
	for _, c := range l.Patterns {
		heaviest = max(heaviest, c.Result.weight)
	}
	return l.From.weight + heaviest
}
