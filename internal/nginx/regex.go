package nginx

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

const maxPatternLength = 4 << 10

// pcreSpellings turns what PCRE can spell in another way into RE2.
var pcreSpellings = strings.NewReplacer(`\\`, `\\`, `\/`, `/`, `\Z`, `$`, `\h`, `[ \t]`, `(?>`, `(?:`)

func compile(expression string, ignoreCase bool) (*regexp.Regexp, error) {
	if hasPlaceholder(expression) {
		return nil, errors.New("a regular expression holds an environment variable; fill it in with envsubst first")
	}
	if len(expression) > maxPatternLength {
		return nil, fmt.Errorf("the regular expression is longer than %d bytes", maxPatternLength)
	}
	expression = pcreSpellings.Replace(expression)
	if ignoreCase {
		expression = "(?i)" + expression
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, errors.New("the regular expression is not RE2, which has no look-around and no back-references")
	}
	return compiled, nil
}

var (
	// notWellKnown is the usual way to hide dot files from all but certbot.
	notWellKnown = regexp.MustCompile(`^\\?/\\\.\(\?!well-known(\\?/)?\)(\.\*)?$`)
	// lookahead finds fixed text at the start, and what must not follow it.
	lookahead = regexp.MustCompile(`^(\^(?:[\w/-]|\\[./-])*|\^\(\?:[\w/|-]+\))\(\?!((?:[^()]|\([^()]*\))*)\)([^|]*)$`)
	// beyondRE2 finds look-around and back-references.
	beyondRE2 = regexp.MustCompile(`\(\?<?[!=](?:[^()]|\([^()]*\))*\)|\\[1-9]`)
)

// compileWithException also takes the common uses of negative look-ahead. It
// returns what the subject must match, and what it must not, if anything.
func compileWithException(expression string, ignoreCase bool) (match, except *regexp.Regexp, err error) {
	var exception string
	if notWellKnown.MatchString(expression) {
		expression, exception = `/\.`, `^/\.well-known(/[^./][^/]*)*/?$`
	} else if parts := lookahead.FindStringSubmatch(expression); parts != nil {
		expression, exception = parts[1]+parts[3], parts[1]+"(?:"+parts[2]+")"
	}
	if match, err = compile(expression, ignoreCase); err == nil && exception != "" {
		except, err = compile(exception, ignoreCase)
	}
	return match, except, err
}

// widen returns an expression that matches at least what one beyond RE2 does.
func widen(expression string, ignoreCase bool) *regexp.Regexp {
	wider, err := compile(beyondRE2.ReplaceAllString(expression, ".*"), ignoreCase)
	if err != nil {
		return regexp.MustCompile("^/")
	}
	return wider
}

// anchoredPrefix returns the text that every match of a pattern starts its subject with.
func anchoredPrefix(pattern *regexp.Regexp) string {
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return ""
	}
	if literal := tree.Sub[1]; literal.Op == syntax.OpLiteral && literal.Flags&syntax.FoldCase == 0 {
		return string(literal.Rune)
	}
	return ""
}
