package console

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Table is rows of cells in aligned columns. It stands in for text/tabwriter,
// which would count colour codes as width.
type Table struct {
	// Indent comes before each row.
	Indent string
	rows   [][]Span
}

// NewTable returns a table with the given headings, if any.
func NewTable(headings ...string) *Table {
	t := &Table{}
	if len(headings) > 0 {
		row := make([]Span, len(headings))
		for i, heading := range headings {
			row[i] = Faint.Of(heading)
		}
		t.Row(row...)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...Span) {
	for len(cells) > 0 && cells[len(cells)-1].Text == "" {
		cells = cells[:len(cells)-1]
	}
	t.rows = append(t.rows, slices.Clone(cells))
}

// Table writes t.
func (c *Console) Table(t *Table) {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], width(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(t.Indent)
		for i, cell := range row {
			text.WriteString(c.render(row[i : i+1]))
			if i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", widths[i]-width(cell)+2))
			}
		}
		text.WriteByte('\n')
	}
	c.write(text.String(), false)
}

func width(cell Span) int { return utf8.RuneCountInString(Clean(cell.Text)) }
