package demo

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/hlb/hlb/internal/console"
)

const promptInterval = 500 * time.Millisecond

// prompt is the user's terminal, with the score in front of what they type and
// the output scrolling past above it.
type prompt struct {
	*term.Terminal
	out    *os.File
	fd     int
	cooked *term.State
}

// openPrompt puts the terminal into raw mode until close.
func openPrompt(in, out *os.File) (*prompt, error) {
	fd := int(in.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	screen := struct {
		io.Reader
		io.Writer
	}{in, out}
	p := &prompt{Terminal: term.NewTerminal(screen, ""), out: out, fd: fd, cooked: cooked}
	p.show("")
	return p, nil
}

// show replaces the prompt. A terminal that cannot be written to also fails
// the next read, which ends the demo.
func (p *prompt) show(text string) {
	if width, height, err := term.GetSize(p.fd); err == nil && width > 0 {
		_ = p.SetSize(width, height)
	}
	p.SetPrompt(text)
	_, _ = p.Write(nil) // repaints
}

func (p *prompt) close() {
	// Both fail only if the terminal is gone.
	_, _ = p.out.WriteString(console.EraseLine)
	_ = term.Restore(p.fd, p.cooked)
}

func (d *demo) keepScore(ctx context.Context, p *prompt) {
	ticker := time.NewTicker(promptInterval)
	defer ticker.Stop()
	for {
		p.show(d.visitors.shares(d.instances) + " | " + d.visitors.score() + " > ")
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// lineReader returns a function that reads the lines of a pipe or a file.
func lineReader(in io.Reader) func() (string, error) {
	lines := bufio.NewScanner(in)
	return func() (string, error) {
		if !lines.Scan() {
			return "", errors.Join(io.EOF, lines.Err())
		}
		return lines.Text(), nil
	}
}

// listen queues the lines that read returns, and reports whether one said to
// quit. Reading is apart from acting, so that Ctrl-C works during a roll.
func (d *demo) listen(read func() (string, error)) (quit bool) {
	for {
		line, err := read()
		if err != nil {
			return false
		}
		switch strings.TrimSpace(line) {
		case "quit", "exit", "q":
			return true
		}
		d.typed <- line
	}
}

func (d *demo) obey(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case line := <-d.typed:
			if err := d.perform(ctx, line); err != nil && ctx.Err() == nil {
				d.out.Line(console.Warning.Of(err.Error()))
			}
		}
	}
}
