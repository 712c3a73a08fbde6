package nginx

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Verdict is what became of a directive. One that applies in several places
// gets the gravest of its verdicts.
type Verdict uint8

// The verdicts.
const (
	unjudged Verdict = iota
	// Unnecessary directives ask for what hlb does anyway, or have no effect.
	Unnecessary
	Converted
	// Differs marks what deserves a look, but leaves requests answered as they were.
	Differs
	// Unsupported directives change behaviour, and were left out.
	Unsupported
)

func (d *directive) judge(verdict Verdict, reason string) {
	if d != nil && verdict > d.verdict {
		d.verdict, d.reason = verdict, reason
	}
}

// judgeAll judges a directive with all that is in it. The reason is given once.
func (d *directive) judgeAll(verdict Verdict, reason string) {
	if d.verdict != Unsupported {
		d.verdict, d.reason = verdict, reason
	}
	walk(d.block, func(inner *directive) {
		if verdict != Unsupported || inner.verdict != Unsupported {
			inner.verdict, inner.reason, inner.guard = verdict, "", false
		}
	})
}

// unguarded judges a directive that was left out, and may control access.
func (d *directive) unguarded(reason string) {
	d.judgeAll(Unsupported, reason)
	d.guard = true
}

// Finding is the verdict on one directive.
type Finding struct {
	File string
	Line int
	// Name is the directive's, and Text its first words.
	Name, Text string
	Verdict    Verdict
	// Reason is empty for what was converted, or shares the fate of its block.
	Reason string
}

// Result is an imported configuration.
type Result struct {
	// HCL is hlb's configuration. Unless the result is Complete, it lacks the
	// unsupported directives, and denies all where those controlled access.
	HCL []byte
	// Findings has every directive, in order.
	Findings []Finding
}

func findingOf(d *directive) Finding {
	const longestText = 100
	text := []rune(printable(strings.Join(append([]string{d.name}, d.args...), " ")))
	if len(text) > longestText {
		text = append(text[:longestText], []rune("...")...)
	}
	reason := d.reason
	if d.guard && reason != "" {
		reason += "; it may control access, so what it covers denies all"
	}
	return Finding{printable(d.file), d.line, printable(d.name), string(text), d.verdict, printable(reason)}
}

// printable spells placeholders out, and drops what could steer a terminal.
func printable(s string) string {
	s = replacePlaceholders(s, func(text string) string { return text }, func(name string) string { return "${" + name + "}" })
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}

// Complete reports whether nothing that changes behaviour was left out.
func (r *Result) Complete() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == Unsupported })
}

// Report accounts for every directive, with the gravest last, where a terminal
// leaves them in view.
func (r *Result) Report() string {
	var report strings.Builder
	r.writeUnnecessary(&report)
	r.writeEach(&report, Differs, "To look at")
	r.writeEach(&report, Unsupported, "Unsupported")
	counts := map[Verdict]int{}
	for _, f := range r.Findings {
		counts[f.Verdict]++
	}
	fmt.Fprintf(&report, "%d directives: %d converted, %d unnecessary, %d to look at, %d unsupported.\n",
		len(r.Findings), counts[Converted], counts[Unnecessary], counts[Differs], counts[Unsupported])
	return report.String()
}

func (r *Result) writeEach(report *strings.Builder, verdict Verdict, heading string) {
	// A file that is included twice has each of its findings twice.
	written := map[Finding]bool{}
	for _, f := range r.Findings {
		if f.Verdict != verdict || f.Reason == "" || written[f] {
			continue
		}
		if len(written) == 0 {
			fmt.Fprintf(report, "%s:\n", heading)
		}
		written[f] = true
		fmt.Fprintf(report, "  %s:%d: %s\n      %s\n", f.File, f.Line, f.Text, f.Reason)
	}
	if len(written) > 0 {
		report.WriteByte('\n')
	}
}

func (r *Result) writeUnnecessary(report *strings.Builder) {
	var reasons []string
	names, listed := map[string][]string{}, map[[2]string]bool{}
	for _, f := range r.Findings {
		name := f.Name
		if words := strings.Fields(f.Text); len(words) > 1 && (name == "include" || strings.HasSuffix(name, "_header")) {
			name += " " + words[1]
		}
		if f.Verdict != Unnecessary || f.Reason == "" || listed[[2]string{f.Reason, name}] {
			continue
		}
		if names[f.Reason] == nil {
			reasons = append(reasons, f.Reason)
		}
		listed[[2]string{f.Reason, name}] = true
		var file string
		if f.File != r.Findings[0].File {
			file = filepath.Base(f.File) + ":"
		}
		names[f.Reason] = append(names[f.Reason], fmt.Sprintf("%s (%s%d)", name, file, f.Line))
	}
	if len(reasons) == 0 {
		return
	}
	report.WriteString("Unnecessary, with the line of the first of each:\n")
	for _, reason := range reasons {
		fmt.Fprintf(report, "  %s\n      %s\n", strings.Join(names[reason], ", "), reason)
	}
	report.WriteByte('\n')
}
