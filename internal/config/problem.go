package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
)

const (
	// maxProblems bounds a report. What lies beyond it is mostly repetition.
	maxProblems = 100
	// excerptMargin is how many bytes of a line are shown on each side of a mistake.
	excerptMargin = 80
)

// Problem is one mistake in a configuration.
type Problem struct {
	// File is empty, and Line zero, for a mistake that has no place.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	// Mend says what to write instead.
	Mend string `json:"mend,omitempty"`
	// Source is the line, and Marker the text that underlines the mistake in it.
	Source string `json:"source,omitempty"`
	Marker string `json:"-"`
}

// Summary is the problem on one line.
func (p Problem) Summary() string {
	if p.Mend == "" {
		return p.heading()
	}
	return p.heading() + "; " + p.Mend
}

func (p Problem) heading() string {
	if p.Line == 0 {
		return p.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.Summary()
	}
	text := fmt.Sprintf("%s\n%5d | %s\n      | %s", p.heading(), p.Line, p.Source, p.Marker)
	if p.Mend != "" {
		text += "\n      = " + p.Mend
	}
	return text
}

// Problems is the error for a configuration with mistakes, in the order of
// their files and lines.
type Problems []Problem

func (ps Problems) Error() string {
	parts := make([]string, len(ps))
	for i, p := range ps {
		parts[i] = p.String()
	}
	count := "1 problem"
	switch {
	case len(ps) >= maxProblems:
		count = fmt.Sprintf("the first %d problems", len(ps))
	case len(ps) > 1:
		count = fmt.Sprintf("%d problems", len(ps))
	}
	return count + " in the configuration\n\n" + strings.Join(parts, "\n\n")
}

// mistake is a problem that is yet to be given its place.
type mistake struct{ message, mend string }

func (m mistake) Error() string { return m.message }

// errSettled stands for a value that is unusable, and needs no further report.
var errSettled = errors.New("already reported")

// report records err as a problem at a place.
func (l *loader) report(at hcl.Range, err error) {
	if l.failures++; errors.Is(err, errSettled) {
		return
	}
	m := mistake{message: err.Error()}
	errors.As(err, &m)
	// A file that is included many times would else repeat its mistakes.
	key := at.String() + m.message
	if len(l.problems) < maxProblems && !l.reported[key] {
		l.reported[key] = true
		l.problems = append(l.problems, placed{at, m})
	}
}

func (l *loader) warn(at hcl.Range, message, mend string) {
	if len(l.warnings) < maxProblems {
		l.warnings = append(l.warnings, placed{at, mistake{message, mend}})
	}
}

type placed struct {
	at hcl.Range
	mistake
}

// describe puts problems in order, and adds their source lines.
func (l *loader) describe(found []placed) Problems {
	slices.SortStableFunc(found, func(a, b placed) int {
		return cmp.Or(
			cmp.Compare(l.files[a.at.Filename].rank(), l.files[b.at.Filename].rank()),
			cmp.Compare(a.at.Start.Byte, b.at.Start.Byte))
	})
	problems := make(Problems, len(found))
	for i, f := range found {
		p := Problem{Message: printable(f.message), Mend: printable(f.mend)}
		if file := l.files[f.at.Filename]; file != nil {
			p.File, p.Line, p.Column = f.at.Filename, f.at.Start.Line, f.at.Start.Column
			p.Source, p.Marker = excerpt(file.shown(), f.at)
		}
		problems[i] = p
	}
	return problems
}

func excerpt(text []byte, at hcl.Range) (line, marker string) {
	start := min(at.Start.Byte, len(text))
	before := string(text[max(0, start-excerptMargin):start])
	before = printable(before[strings.LastIndexByte(before, '\n')+1:])
	after, _, _ := strings.Cut(string(text[start:min(len(text), start+excerptMargin)]), "\n")
	marked := printable(after[:max(0, min(len(after), at.End.Byte-start))])
	marker = strings.Repeat(" ", len([]rune(before))) + strings.Repeat("^", max(1, len([]rune(marked))))
	return before + printable(after), marker
}

// printable keeps a file's bytes from steering the terminal that shows them.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// place names a range in a message about another one.
func place(at hcl.Range) string { return at.Filename + ":" + strconv.Itoa(at.Start.Line) }

// closest returns the choice that word is most likely a slip for, if any.
func closest(word string, choices []string) (string, bool) {
	const longestSlip = 64
	if len(word) > longestSlip {
		return "", false
	}
	word = strings.ToLower(word)
	best, bestDistance := "", min(3, len(word)/3+1)+1
	for _, choice := range choices {
		distance := levenshtein.Distance(word, strings.ToLower(choice), nil)
		if len(word) >= 4 && len(choice) >= 4 && (strings.Contains(choice, word) || strings.Contains(word, choice)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best, best != ""
}

// suggest is the mend for a word that is not among choices.
func suggest(word string, choices []string) string {
	const mostListed = 40
	if best, ok := closest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(choices) > mostListed {
		choices = append(slices.Clip(choices[:mostListed]), "...")
	}
	return "the choices are " + strings.Join(choices, ", ")
}
