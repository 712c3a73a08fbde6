package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
)

// Node shows a node's state in one line.
func Node(out *console.Console, node *api.NodeDetail) {
	line := []console.Span{console.Plain.Format("%s/%s is ", node.Pool, node.Name), State(node.State)}
	if node.Reason != "" {
		line = append(line, console.Plain.Of(": "+node.Reason))
	}
	out.Line(line...)
}

// Why shows how a node came to its state, and what must happen next.
func Why(out *console.Console, node *api.NodeDetail, now time.Time) {
	out.Line(console.Strong.Of(node.Pool+"/"+node.Name), console.Plain.Format(" at %s has been ", node.Address),
		State(node.State), console.Plain.Of(" for "+console.Age(now.Sub(node.Since))))
	facts := &console.Table{Indent: "  "}
	fact := func(name, value string) {
		if value != "" {
			facts.Row(console.Faint.Of(name), console.Plain.Of(value))
		}
	}
	fact("why", why(node.Node))
	fact("failing", strings.Join(node.Dependencies, ", "))
	fact("next", node.Next)
	fact("hint", node.Hint)
	if live := node.Liveness; live != nil {
		fact("liveness", strings.TrimSuffix(fmt.Sprintf("%s: %s", live.State, live.Reason), ": "))
	}
	fact("in flight", inFlight(node.Node))
	out.Table(facts)

	probes := console.NewTable("PROBED", "RESULT", "TOOK", "CAUSE")
	for _, probe := range last(node.Probes, shownProbes) {
		probes.Row(clock(probe.Time, now), State(probe.Result),
			console.Plain.Of(console.Duration(probe.Latency.Duration())), console.Plain.Of(probe.Cause))
	}
	out.Line()
	out.Table(probes)
	if len(node.Transitions) > 0 {
		out.Line()
		out.Table(transitions(last(node.Transitions, shownProbes), now))
	}
}

func transitions(transitions []api.Transition, now time.Time) *console.Table {
	table := console.NewTable("CHANGED", "FROM", "TO", "LASTED", "WHY")
	for i, change := range transitions {
		lasted := console.Age(now.Sub(change.Time)) + " so far"
		if i+1 < len(transitions) {
			lasted = console.Duration(transitions[i+1].Time.Sub(change.Time))
		}
		table.Row(clock(change.Time, now), State(change.From), State(change.To), console.Plain.Of(lasted), console.Plain.Of(change.Reason))
	}
	return table
}

func last[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }

// clock leaves out today's date.
func clock(t, now time.Time) console.Span {
	if t = t.Local(); t.Format(time.DateOnly) != now.Local().Format(time.DateOnly) {
		return console.Faint.Of(t.Format(time.DateTime))
	}
	return console.Faint.Of(t.Format(time.TimeOnly))
}

func inFlight(node api.Node) string {
	text := console.Count(node.InFlight-node.Streams, "request")
	if node.Streams > 0 {
		text += " and " + console.Count(node.Streams, "stream")
	}
	return text
}

// DrainProgress returns a function that shows what a drain is waiting for: in
// place on a terminal, and in a pipe when that has changed, once a second at most.
func DrainProgress(out *console.Console) func(api.Node) {
	var shown string
	var shownAt time.Time
	return func(node api.Node) {
		text := node.Name + ": waiting for " + inFlight(node)
		if node.InFlight == 0 || !out.Terminal() && (text == shown || time.Since(shownAt) < time.Second) {
			return
		}
		shown, shownAt = text, time.Now()
		if !node.DrainDeadline.IsZero() {
			text += ", " + console.Age(time.Until(node.DrainDeadline)) + " to the deadline"
		}
		out.Progress(text)
	}
}

// Drained shows how a drain ended. The verb is "drained" or "removed".
func Drained(out *console.Console, result *api.DrainResult, verb string) {
	name, took := result.Pool+"/"+result.Node, console.Duration(result.Took.Duration())
	switch {
	case result.Cut > 0:
		out.Line(console.Plain.Format("%s %s after %s; ", name, verb, took),
			console.Warning.Of("the deadline cut "+console.Count(result.Cut, "request")))
	case result.InFlight > 0:
		out.Linef("%s is draining, with %s in flight", name, console.Count(result.InFlight, "request"))
	default:
		out.Linef("%s %s in %s", name, verb, took)
	}
}

// Event shows an event in one line.
func Event(out *console.Console, event api.Event, now time.Time) {
	style := map[string]console.Style{"warning": console.Warning, "error": console.Bad}[event.Level]
	subject := event.Kind
	if event.Pool != "" {
		subject = strings.TrimSuffix(event.Pool+"/"+event.Node, "/")
	}
	line := []console.Span{clock(event.Time, now), console.Strong.Format("  %-10s ", subject)}
	// A message is written to stand alone, and so repeats what the columns say.
	message := strings.TrimPrefix(event.Message, subject+" ")
	if event.To != "" {
		message = strings.TrimPrefix(message, "is "+event.To+": ")
		line = append(line, State(event.From), console.Plain.Of(" -> "), State(event.To), console.Plain.Of("  "))
		style = console.Plain
	}
	out.Line(append(line, style.Of(message))...)
}
