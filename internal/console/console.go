// Package console writes text for people: coloured on a terminal, plain in a
// pipe, and never able to drive the terminal, whoever wrote the words.
package console

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// Style is an SGR parameter.
type Style string

// The styles, by what they mean.
const (
	Plain   Style = ""
	Strong  Style = "1"
	Faint   Style = "2"
	Bad     Style = "31"
	Good    Style = "32"
	Warning Style = "33"
	Notice  Style = "36"
)

// Span is text in one style.
type Span struct {
	Text  string
	Style Style
}

// Of returns text in the style.
func (s Style) Of(text string) Span { return Span{text, s} }

// Format returns formatted text in the style.
func (s Style) Format(format string, args ...any) Span { return s.Of(fmt.Sprintf(format, args...)) }

// EraseLine clears a terminal's current line.
const EraseLine = "\r\x1b[K"

const eraseScreen = "\x1b[H\x1b[J"

// Console is one output stream. It is safe for concurrent use.
type Console struct {
	out      io.Writer
	terminal *os.File // nil in a pipe
	colour   bool

	mu      sync.Mutex
	pending bool // the cursor is at the end of a line that the next write replaces
	err     error
}

// New returns a console that writes to out. It honours NO_COLOR and TERM=dumb.
func New(out io.Writer) *Console {
	c := &Console{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.terminal, c.colour = file, os.Getenv("NO_COLOR") == ""
	}
	return c
}

// Through returns a console with c's colours that writes to a line editor,
// which owns the cursor.
func (c *Console) Through(editor io.Writer) *Console { return &Console{out: editor, colour: c.colour} }

// Terminal reports whether what was written can be redrawn.
func (c *Console) Terminal() bool { return c.terminal != nil }

// Line writes the spans as one line.
func (c *Console) Line(spans ...Span) { c.write(c.render(spans)+"\n", false) }

// Linef writes one plain line.
func (c *Console) Linef(format string, args ...any) { c.Line(Plain.Format(format, args...)) }

// Lines writes text that has line breaks of its own.
func (c *Console) Lines(text string) {
	for line := range strings.Lines(text) {
		c.Line(Plain.Of(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", " ")))
	}
}

// Progress writes a line that, on a terminal, the next one replaces.
func (c *Console) Progress(text string) {
	if !c.Terminal() {
		c.Line(Plain.Of(text))
		return
	}
	// A line that wrapped could not be erased.
	width, _ := c.size()
	runes := []rune(Clean(text))
	c.write(string(runes[:min(len(runes), width-1)]), true)
}

// Settle erases the line that Progress left, if there is one.
func (c *Console) Settle() { c.write("", false) }

// Redraw replaces a terminal's screen with what draw writes, in one write so
// that it does not flicker. In a pipe it appends.
func (c *Console) Redraw(draw func(*Console)) {
	var frame strings.Builder
	draw(&Console{out: &frame, colour: c.colour})
	if !c.Terminal() {
		c.write(frame.String()+"\n", false)
		return
	}
	_, height := c.size()
	lines := strings.SplitAfter(frame.String(), "\n")
	if shown := height - 2; len(lines) > height {
		lines = append(lines[:shown], fmt.Sprintf("... and %d more lines\n", len(lines)-1-shown))
	}
	c.write(eraseScreen+strings.Join(lines, ""), false)
}

func (c *Console) size() (width, height int) {
	width, height, err := term.GetSize(int(c.terminal.Fd()))
	if err != nil || width < 2 || height < 3 {
		return 80, 24
	}
	return width, height
}

func (c *Console) write(text string, pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending {
		text = EraseLine + text
	}
	c.pending = pending
	if _, err := io.WriteString(c.out, text); err != nil {
		c.err = err
	}
}

// Err returns why some of the output was lost, if any was.
func (c *Console) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Console) render(spans []Span) string {
	var line strings.Builder
	for _, span := range spans {
		text := Clean(span.Text)
		if c.colour && span.Style != Plain && text != "" {
			text = "\x1b[" + string(span.Style) + "m" + text + "\x1b[0m"
		}
		line.WriteString(text)
	}
	return line.String()
}

// Clean spells out, as Go escapes, whatever is not a visible character or a
// space: control codes, line breaks, direction overrides and invalid UTF-8.
func Clean(text string) string {
	if isPrintableASCII(text) {
		return text
	}
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return clean.String()
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// JSON writes an encoded value as one line. The encoder leaves some control
// characters as they are; escaping them too changes no value.
func (c *Console) JSON(encoded []byte) {
	text := string(encoded)
	if isPrintableASCII(text) {
		c.write(text+"\n", false)
		return
	}
	var line strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	c.write(line.String()+"\n", false)
}
