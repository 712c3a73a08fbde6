package view

import (
	"cmp"
	"strings"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/roll"
	"github.com/hlb/hlb/internal/shell"
)

// RollProgress returns a function that shows each step of a roll.
func RollProgress(out *console.Console) func(roll.Progress) {
	draining := DrainProgress(out)
	styles := map[roll.Step]console.Style{roll.Done: console.Good, roll.Fail: console.Bad, roll.Rollback: console.Warning}
	return func(p roll.Progress) {
		if p.Draining != nil {
			draining(*p.Draining)
			return
		}
		line := []console.Span{
			console.Faint.Format("[%d/%d] ", p.Turn, p.Turns), console.Strong.Of(p.Node + "  "), styles[p.Step].Of(string(p.Step)),
		}
		if p.Detail != "" {
			line = append(line, console.Plain.Of(strings.Repeat(" ", 10-len(p.Step))+p.Detail))
		}
		out.Line(line...)
	}
}

// RollPlan shows what a roll would do.
func RollPlan(out *console.Console, plan *roll.Report) {
	out.Linef("Would roll %s of pool %s, in this order:", console.Count(plan.Count(roll.Pending), "node"), plan.Pool)
	table := &console.Table{Indent: "  "}
	for _, node := range plan.Nodes {
		name := console.Strong.Of(node.Name)
		for _, step := range [][2]string{
			{"skipped", node.Detail}, {"exec", node.Exec.Line}, {"smoke", node.Smoke.Line}, {"rollback", node.Rollback.Line},
		} {
			if step[1] != "" {
				table.Row(name, console.Faint.Of(step[0]), console.Plain.Of(step[1]))
				name = console.Span{}
			}
		}
	}
	out.Table(table)
}

// RollReport shows where a roll has left each node, and how to go on if it stopped.
func RollReport(out *console.Console, report *roll.Report) {
	rolled := report.Count(roll.Rolled)
	if report.Error == "" && rolled == len(report.Nodes) {
		out.Linef("Rolled %s of pool %s in %s", console.Count(rolled, "node"), report.Pool, console.Duration(report.Took.Duration()))
	} else {
		out.Linef("Rolled %d of %s of pool %s:", rolled, console.Count(len(report.Nodes), "node"), report.Pool)
		table := console.NewTable("NODE", "ROLL", "STATE")
		table.Indent = "  "
		for _, node := range report.Nodes {
			table.Row(console.Plain.Of(node.Name), State(node.Outcome), State(cmp.Or(node.State, "unknown")), console.Plain.Of(node.Detail))
		}
		out.Table(table)
	}
	if report.Cut > 0 {
		out.Line(console.Warning.Of("Drain deadlines cut " + console.Count(report.Cut, "request")))
	}
	if report.Error != "" {
		out.Line()
		out.Table(waysOn(report))
	}
}

func waysOn(report *roll.Report) *console.Table {
	table := &console.Table{}
	way := func(goal, how string) { table.Row(console.Plain.Of(goal), console.Strong.Of(how)) }
	for _, node := range report.Nodes {
		if node.Outcome == roll.Failed {
			name := shell.Quote(report.Pool + "/" + node.Name)
			way("To see what is wrong:", "hlb why "+name)
			if node.State == api.Drained {
				way("To put it back as it is:", "hlb enable "+name)
			}
		}
	}
	way("To go on, once it is mended:", "repeat the roll with --from "+shell.Quote(report.Resume))
	return table
}
