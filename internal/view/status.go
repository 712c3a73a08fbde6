// Package view lays out the admin API's answers for people.
package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
)

// shownProbes is the length of a node's strip of probes.
const shownProbes = 10

// TCPCheck is said of a pool with no readiness path.
const TCPCheck = "its check is only a TCP connect, which a sick application passes; give it a readiness path"

// Status shows every node, certificate and monitor, and whatever needs attention.
func Status(out *console.Console, status *api.Status, now time.Time) {
	summary := fmt.Sprintf("  pid %d, up %s, %s", status.PID, console.Age(now.Sub(status.Started)),
		console.Count(status.Connections, "connection"))
	out.Line(console.Strong.Of("hlb "+status.Version), console.Faint.Of(summary+listeners(status)))
	for _, pool := range status.Pools {
		out.Line()
		showPool(out, pool, now)
	}
	if len(status.Certificates) > 0 {
		out.Line()
		out.Table(certificates(status.Certificates, now))
	}
	if len(status.Monitors) > 0 {
		out.Line()
		out.Table(monitors(status.Monitors, now))
	}
	if warnings := warnings(status, now); len(warnings) > 0 {
		out.Line()
		Warnings(out, warnings)
	}
}

// Warnings shows each warning, which may have several lines.
func Warnings(out *console.Console, warnings []string) {
	for _, warning := range warnings {
		first, rest, _ := strings.Cut(warning, "\n")
		out.Line(console.Warning.Of("warning: "), console.Plain.Of(first))
		out.Lines(rest)
	}
}

func listeners(status *api.Status) string {
	var text strings.Builder
	for _, l := range status.Listeners {
		if l.Kind != api.ListenAdminSocket {
			fmt.Fprintf(&text, ", %s %s", l.Kind, l.Address)
		}
	}
	return text.String()
}

func showPool(out *console.Console, pool api.Pool, now time.Time) {
	style := console.Good
	if pool.Serving == 0 {
		style = console.Bad
	} else if slices.ContainsFunc(pool.Nodes, func(n api.Node) bool { return !n.Serving && !n.Backup }) {
		style = console.Warning
	}
	heading := []console.Span{console.Strong.Of("pool " + pool.Name), style.Format("  %d of %d serving", pool.Serving, len(pool.Nodes))}
	if pool.Held > 0 {
		heading = append(heading, console.Warning.Of(", "+console.Count(pool.Held, "request")+" held"))
	}
	if pool.Roll != nil {
		heading = append(heading, console.Notice.Format(", rolled by %s for %s", pool.Roll.Holder, console.Age(now.Sub(pool.Roll.Since))))
	}
	out.Line(heading...)
	out.Table(nodes(pool.Nodes, now))
	notes := pool.Notes
	if pool.Check == "tcp" {
		notes = append([]string{TCPCheck}, notes...)
	}
	for _, note := range notes {
		out.Line(console.Notice.Of("  note: "), console.Plain.Of(note))
	}
}

func nodes(nodes []api.Node, now time.Time) *console.Table {
	headings := []string{"NODE", "ADDRESS", "STATE", "FOR", "IN FLIGHT", "PROBES"}
	if len(nodes) > 0 && nodes[0].Liveness != nil {
		headings = append(headings, "LIVENESS")
	}
	table := console.NewTable(append(headings, "WHY")...)
	table.Indent = "  "
	for _, node := range nodes {
		row := []console.Span{
			console.Plain.Of(node.Name), console.Plain.Of(node.Address), State(node.State),
			console.Plain.Of(console.Age(now.Sub(node.Since))), console.Plain.Of(strconv.Itoa(node.InFlight)),
			probeStrip(node.RecentProbes),
		}
		if node.Liveness != nil {
			row = append(row, State(node.Liveness.State))
		}
		table.Row(append(row, console.Plain.Of(why(node)))...)
	}
	return table
}

var probeSigns = strings.NewReplacer("p", "+", "d", "~", "f", "x")

func probeStrip(recent string) console.Span {
	recent = recent[max(0, len(recent)-shownProbes):]
	style := console.Good
	if strings.HasSuffix(recent, "f") {
		style = console.Bad
	} else if strings.ContainsAny(recent, "fd") {
		style = console.Warning
	}
	return style.Of(probeSigns.Replace(recent))
}

// why is the node's reason, and whatever else sets it apart.
func why(node api.Node) string {
	var marks []string
	mark := func(applies bool, text string) {
		if applies {
			marks = append(marks, text)
		}
	}
	mark(node.Serving && node.State != api.Ready && node.State != api.Degraded, "still serving")
	mark(node.Leaving, "leaving")
	mark(node.Backup, "backup")
	mark(node.Weight > 1, "weight "+strconv.Itoa(node.Weight))
	mark(node.Streams > 0, console.Count(node.Streams, "stream"))
	mark(node.Origin == api.FromCommand, "added by command, overrides the file")
	if len(marks) == 0 {
		return node.Reason
	}
	return strings.TrimSpace(node.Reason + " [" + strings.Join(marks, ", ") + "]")
}

var stateStyles = map[string]console.Style{
	"ready": console.Good, "alive": console.Good, "up": console.Good, "pass": console.Good, "rolled": console.Good,
	"degraded": console.Warning, "damped": console.Warning, "ejected": console.Warning, "rolled_back": console.Warning,
	"unready": console.Bad, "dead": console.Bad, "down": console.Bad, "fail": console.Bad, "failed": console.Bad,
	"draining": console.Notice, "drained": console.Notice,
}

// State colours the name of a state, verdict or outcome by how welcome it is.
func State[S ~string](state S) console.Span { return stateStyles[string(state)].Of(string(state)) }

func certificates(certificates []api.Certificate, now time.Time) *console.Table {
	const soon = 14 * 24 * time.Hour
	table := console.NewTable("CERTIFICATE", "SOURCE", "EXPIRES", "LAST ERROR")
	for _, c := range certificates {
		left, date := c.Expires.Sub(now), c.Expires.Local().Format(time.DateOnly)
		expiry := console.Plain.Format("%s, in %s", date, console.Age(left))
		switch {
		case c.Expires.IsZero():
			expiry = console.Warning.Of("not issued yet")
		case left <= 0:
			expiry = console.Bad.Of("expired on " + date)
		case left < soon:
			expiry.Style = console.Warning
		}
		table.Row(console.Plain.Of(strings.Join(c.Names, ", ")), console.Plain.Of(c.Source), expiry, console.Bad.Of(c.Error))
	}
	return table
}

func monitors(monitors []api.Monitor, now time.Time) *console.Table {
	table := console.NewTable("MONITOR", "KIND", "STATE", "FOR", "WHY")
	for _, m := range monitors {
		table.Row(console.Plain.Of(m.Name), console.Plain.Of(m.Kind), State(m.State),
			console.Plain.Of(console.Age(now.Sub(m.Since))), console.Plain.Of(m.Reason))
	}
	return table
}

func warnings(status *api.Status, now time.Time) []string {
	warnings := slices.Clone(status.Warnings)
	if reload := status.LastReload; reload != nil && reload.Error != "" {
		warnings = append(warnings, fmt.Sprintf("a reload failed %s ago, and the configuration from before it is serving:\n%s",
			console.Age(now.Sub(reload.Time)), reload.Error))
	}
	for _, old := range status.OldProcesses {
		warnings = append(warnings, fmt.Sprintf("process %d (hlb %s) was replaced %s ago and is finishing %s",
			old.PID, old.Version, console.Age(now.Sub(old.Since)), console.Count(old.Connections, "connection")))
	}
	return warnings
}
