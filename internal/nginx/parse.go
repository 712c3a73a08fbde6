package nginx

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// directive is one statement of an nginx file, and what became of it.
type directive struct {
	name string
	args []string
	// block is nil for a directive that ends in a semicolon.
	block []*directive
	file  string
	line  int

	verdict Verdict
	reason  string
	// guard is set if it is unsupported, and may have kept someone out.
	guard bool
}

// arg returns an argument, or "" if there is none.
func (d *directive) arg(i int) string {
	if d == nil || i >= len(d.args) {
		return ""
	}
	return d.args[i]
}

func (d *directive) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", d.file, d.line, printable(fmt.Sprintf(format, args...)))
}

// walk visits directives and all that is in them.
func walk(directives []*directive, visit func(*directive)) {
	for _, d := range directives {
		visit(d)
		walk(d.block, visit)
	}
}

// parser reads one file by nginx's rules for words, quotes and comments.
type parser struct {
	file, rest string
	line       int
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parse(file, text string) ([]*directive, error) {
	text = lineEnds.Replace(strings.TrimPrefix(text, "\uFEFF"))
	p := &parser{file: file, rest: text, line: 1}
	if before, _, found := strings.Cut(text, "\x00"); found {
		p.line += strings.Count(before, "\n")
		return nil, p.errorf("the file is not UTF-8 text; save it as UTF-8")
	}
	return p.block(nil, 0)
}

func (p *parser) errorf(format string, args ...any) error {
	return (&directive{file: p.file, line: p.line}).errorf(format, args...)
}

func (p *parser) advance(n int) {
	p.rest, p.line = p.rest[n:], p.line+strings.Count(p.rest[:n], "\n")
}

const spaces = " \t\n"

// more skips spaces and comments, and reports whether anything follows.
func (p *parser) more() bool {
	for {
		p.advance(len(p.rest) - len(strings.TrimLeft(p.rest, spaces)))
		if !strings.HasPrefix(p.rest, "#") {
			return p.rest != ""
		}
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.advance(len(comment))
	}
}

// block reads the directives inside owner, or those of the file if that is nil.
func (p *parser) block(owner *directive, depth int) ([]*directive, error) {
	if depth > MaxDepth {
		return nil, p.errorf("blocks nest more than %d deep", MaxDepth)
	}
	directives := []*directive{}
	for p.more() {
		switch p.rest[0] {
		case '}':
			if owner == nil {
				return nil, p.errorf("this } closes no block")
			}
			p.advance(1)
			return directives, nil
		case ';', '{':
			return nil, p.errorf("unexpected %c, which nginx refuses too; remove it", p.rest[0])
		}
		d, err := p.directive(depth)
		if err != nil {
			return nil, err
		}
		directives = append(directives, d)
	}
	if owner != nil {
		return nil, owner.errorf("the %.40s block is never closed; add a }", owner.name)
	}
	return directives, nil
}

func (p *parser) directive(depth int) (d *directive, err error) {
	d = &directive{file: p.file, line: p.line}
	if d.name, err = p.word(); err != nil {
		return nil, err
	}
	for p.more() && p.rest[0] != '}' {
		switch {
		case p.rest[0] == ';':
			p.advance(1)
			return d, nil
		case strings.HasPrefix(p.rest, "{{") || strings.HasPrefix(p.rest, "{%"):
			return nil, p.errorf("this looks like a template; fill it in, and import the result")
		case p.rest[0] == '{' && strings.Contains(d.name, "_by_lua"):
			d.block = []*directive{}
			return d, p.skipCode(d)
		case p.rest[0] == '{':
			p.advance(1)
			d.block, err = p.block(d, depth+1)
			return d, err
		}
		arg, err := p.word()
		if err != nil {
			return nil, err
		}
		d.args = append(d.args, arg)
	}
	return nil, d.errorf("%.40s is not ended by a semicolon; add one", d.name)
}

// skipCode passes over a block in another language, by counting its braces.
func (p *parser) skipCode(owner *directive) error {
	open := 0
	for i := range len(p.rest) {
		switch p.rest[i] {
		case '{':
			open++
		case '}':
			if open--; open == 0 {
				p.advance(i + 1)
				return nil
			}
		}
	}
	return owner.errorf("the %.40s block is never closed; add a }", owner.name)
}

var unescape = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

func (p *parser) word() (string, error) {
	enders, start := spaces+";{", 0
	if p.rest[0] == '"' || p.rest[0] == '\'' {
		enders, start = p.rest[:1], 1
	}
	end := start
	for end < len(p.rest) && strings.IndexByte(enders, p.rest[end]) < 0 {
		if p.rest[end] == '\\' || strings.HasPrefix(p.rest[end:], "${") {
			end++
		}
		end++
	}
	if start == 1 && end >= len(p.rest) {
		return "", p.errorf("the quote that opens here is never closed")
	}
	word := p.rest[start:min(end, len(p.rest))]
	if !utf8.ValidString(word) {
		return "", p.errorf("the file is not UTF-8 text; save it as UTF-8")
	}
	p.advance(len(word) + 2*start)
	if start == 1 && p.rest != "" && strings.IndexByte(spaces+";{)", p.rest[0]) < 0 {
		return "", p.errorf("a space or a semicolon must follow the closing quote")
	}
	return unescape.Replace(word), nil
}
