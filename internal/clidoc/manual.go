// Package clidoc derives the manual page and shell completion from the command
// line's grammar, so that neither can fall behind it.
package clidoc

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

// Section is a part of the manual that the grammar knows nothing of.
type Section struct {
	Title string
	// Items are pairs of a term and what it means.
	Items [][2]string
}

// Manual returns the application's page for section 1, in roff.
func Manual(app *kong.Application, summary, version string, sections []Section) string {
	var page roff
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"%s %s\" \"User Commands\"\n", strings.ToUpper(app.Name), app.Name, escape(version))
	page.macro(".SH", "NAME")
	page.text(app.Name + " - " + summary)
	page.macro(".SH", "SYNOPSIS")
	page.macro(".B", app.Name)
	page.text("<command> [flags]")
	page.macro(".SH", "DESCRIPTION")
	page.prose(app.Help)
	page.macro(".SH", "OPTIONS")
	page.values(app.Node)
	page.macro(".SH", "COMMANDS")
	for _, command := range app.Leaves(true) {
		page.macro(".SS", app.Name+" "+command.Summary())
		page.prose(command.Help + "\n\n" + command.Detail)
		page.values(command)
	}
	for _, section := range sections {
		page.macro(".SH", section.Title)
		for _, item := range section.Items {
			page.item(item[0], item[1])
		}
	}
	return page.String()
}

type roff struct{ strings.Builder }

var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`).Replace

func (r *roff) macro(name, argument string) { fmt.Fprintf(r, "%s \"%s\"\n", name, escape(argument)) }

// text writes one line. The zero-width escape keeps a leading dot from starting a macro.
func (r *roff) text(line string) { fmt.Fprintf(r, "\\&%s\n", escape(line)) }

func (r *roff) item(term, meaning string) {
	r.WriteString(".TP\n")
	r.macro(".B", term)
	r.text(meaning)
}

// prose writes paragraphs. As in a Go comment, an indented one is an example.
func (r *roff) prose(text string) {
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		before, after := ".PP\n", ""
		if strings.HasPrefix(paragraph, "\t") {
			before, after = ".IP\n.EX\n", ".EE\n"
		}
		r.WriteString(before)
		for line := range strings.SplitSeq(paragraph, "\n") {
			r.text(strings.TrimPrefix(line, "\t"))
		}
		r.WriteString(after)
	}
}

func (r *roff) values(command *kong.Node) {
	for _, argument := range command.Positional {
		r.item(argument.Summary(), argument.Help)
	}
	for _, flag := range command.Flags {
		if flag.Hidden {
			continue
		}
		meaning := kong.DefaultHelpValueFormatter(flag.Value)
		if flag.HasDefault && flag.PlaceHolder != "" {
			meaning += " Default: " + flag.Default + "."
		}
		r.item(flag.String(), meaning)
	}
}
