package config

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// maxStringParts bounds the lines and escapes of one string, which HCL joins
// in quadratic time.
const maxStringParts = 5000

// screen looks at a file's tokens before HCL parses them, and reports whether
// it may. The parser recurses without limit on brackets and on operators, so
// the first are bounded here and the second, which hlb has no use for, refused.
//
// Values that lack their quotes are reported and overwritten in text, so that
// the rest of the file can still be checked.
func (l *loader) screen(name string, text []byte) bool {
	if at, found := firstInvalid(name, text); found {
		l.report(at, mistake{"the file is not UTF-8 text", "save it as UTF-8"})
		return false
	}
	if at, found := pastMaxTokens(name, text); found {
		l.report(at, mistake{fmt.Sprintf("the file has more than %d words and marks", maxTokens), "split it, and use include"})
		return false
	}
	// The parser repeats whatever the lexer complains of.
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos)
	var open brackets
	parts, sound := 0, true
	for i := 0; i < len(tokens) && len(l.problems) < maxProblems; i++ {
		token := tokens[i]
		err := open.track(token)
		switch token.Type {
		case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
			parts = 0
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			if parts++; parts > maxStringParts {
				err = mistake{fmt.Sprintf("the string has more than %d lines or parts", maxStringParts), `read it with file("PATH")`}
			}
		case hclsyntax.TokenEqual:
			i += l.unquoted(tokens[i+1:], text)
		case hclsyntax.TokenTemplateControl:
			err = mistake{"%{ starts a directive in HCL", "write %%{ for the characters themselves"}
		case hclsyntax.TokenSemicolon:
			err = mistake{"unexpected ;", "put each key on a line of its own, with no semicolon; hlb import nginx converts a file of nginx's"}
		case hclsyntax.TokenApostrophe:
			err = mistake{"unexpected '", "use double quotes"}
		case hclsyntax.TokenQuotedNewline:
			err = mistake{"the string does not end on its line", `add the closing "`}
		}
		if err != nil {
			l.report(token.Range, err)
			return false
		}
		if slices.Contains(operators, token.Type) {
			l.report(token.Range, mistake{"unexpected " + string(token.Bytes), "put the value in double quotes; hlb computes no expressions"})
			sound = false
		}
	}
	return sound && len(l.problems) < maxProblems
}

// maxTokens bounds what HCL's lexer is given, since it takes some hundreds of
// bytes for each token.
const maxTokens = 300_000

// pastMaxTokens counts runs of letters, runs of digits, and all other characters
// but spaces. That is never fewer than the lexer finds, spaces in strings aside.
func pastMaxTokens(name string, text []byte) (hcl.Range, bool) {
	count, last := 0, ' '
	for i, r := range string(text) {
		if class := runClass(r); class != ' ' && (class != last || class == '.') {
			count++
		}
		if last = runClass(r); count > maxTokens {
			at := hcl.Pos{Line: 1 + bytes.Count(text[:i], []byte{'\n'}), Column: i - bytes.LastIndexByte(text[:i], '\n'), Byte: i}
			return hcl.Range{Filename: name, Start: at, End: at}, true
		}
	}
	return hcl.Range{}, false
}

func runClass(r rune) rune {
	switch {
	case r == ' ':
		return ' '
	case unicode.IsLetter(r) && r <= unicode.MaxASCII:
		return 'a'
	case '0' <= r && r <= '9':
		return '0'
	default:
		return '.'
	}
}

// brackets holds the ones that are open.
type brackets []hclsyntax.Token

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen: hclsyntax.TokenCParen, hclsyntax.TokenTemplateInterp: hclsyntax.TokenTemplateSeqEnd,
}

func (open *brackets) track(token hclsyntax.Token) error {
	switch token.Type {
	case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
		if *open = append(*open, token); len(*open) > MaxDepth {
			return mistake{fmt.Sprintf("brackets nest more than %d deep", MaxDepth), "look for ones that are not closed"}
		}
	case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
		if len(*open) == 0 {
			return mistake{fmt.Sprintf("this %s closes nothing", token.Bytes), "remove it"}
		}
		last := (*open)[len(*open)-1]
		if *open = (*open)[:len(*open)-1]; closers[last.Type] != token.Type {
			return mistake{fmt.Sprintf("this %s closes the %s of line %d", token.Bytes, last.Bytes, last.Range.Start.Line), "close that one first"}
		}
	}
	return nil
}

var operators = []hclsyntax.TokenType{
	hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenPercent,
	hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
	hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
	hclsyntax.TokenBang, hclsyntax.TokenQuestion,
}

var bareLiteral = regexp.MustCompile(`^(true|false|-?[0-9]+(\.[0-9]+)?)$`)

// unquoted handles the value that tokens start with if it is bare text, such
// as 30s or 127.0.0.1:80, and returns how many tokens that is.
func (l *loader) unquoted(tokens hclsyntax.Tokens, text []byte) int {
	n := slices.IndexFunc(tokens, func(t hclsyntax.Token) bool {
		switch t.Type {
		case hclsyntax.TokenNewline, hclsyntax.TokenComment, hclsyntax.TokenEOF, hclsyntax.TokenComma, hclsyntax.TokenEqual,
			hclsyntax.TokenOBrace, hclsyntax.TokenCBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen,
			hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc, hclsyntax.TokenSemicolon, hclsyntax.TokenTemplateSeqEnd:
			return true
		}
		return false
	})
	if n <= 0 {
		return 0
	}
	switch tokens[n].Type {
	case hclsyntax.TokenOParen, hclsyntax.TokenOBrack, hclsyntax.TokenOQuote, hclsyntax.TokenEqual:
		return 0
	}
	at := hcl.RangeBetween(tokens[0].Range, tokens[n-1].Range)
	bare := at.SliceBytes(text)
	if bareLiteral.Match(bare) {
		return n
	}
	l.report(at, mistake{"the value needs double quotes", "write " + withQuotes(l.source(at))})
	for i := range bare {
		bare[i] = ' '
	}
	bare[0] = '0'
	l.overwritten[position{at.Filename, at.Start.Byte}] = true
	return n
}

func withQuotes(bare string) string {
	if len(bare) >= 2 && bare[0] == '\'' && bare[len(bare)-1] == '\'' {
		bare = bare[1 : len(bare)-1]
	}
	return strconv.Quote(bare)
}

// secretLine finds the values of the keys that hold credentials. It goes by
// the text, so that it also works in a file that does not parse.
var secretLine = regexp.MustCompile(`(?i)\b(?:\w*token|secret|url|eab_key|authorization|[\w-]*api-key)"?[ \t]*=[ \t]*"?([^"\n]*)`)

// maskSecrets hides the credentials that are written out in text.
func maskSecrets(text []byte) []byte {
	text = bytes.Clone(text)
	for _, match := range secretLine.FindAllSubmatchIndex(text, -1) {
		secret := text[match[2]:match[3]]
		if len(secret) > 0 && secret[len(secret)-1] == '(' {
			continue // A call of env or file only says where the secret is.
		}
		for i := range secret {
			secret[i] = '*'
		}
	}
	return text
}

// source returns what is written at a place, fit for a message.
func (l *loader) source(at hcl.Range) string {
	written := at.SliceBytes(l.files[at.Filename].shown())
	if len(written) > excerptMargin {
		return string(written[:excerptMargin]) + "..."
	}
	return string(written)
}
