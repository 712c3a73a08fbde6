package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/match"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
)

func note(steps *[]Step, topic, format string, args ...any) {
	if step := (Step{topic, fmt.Sprintf(format, args...)}); !slices.Contains(*steps, step) {
		*steps = append(*steps, step)
	}
}

func (j *journey) note(topic, format string, args ...any) { note(j.steps, topic, format, args...) }

func whySite(s *site, host []byte) string {
	var names match.Hosts[string]
	for _, name := range s.Names {
		_ = names.Add(name, name) // compiling the site checked them
	}
	switch name, _ := names.Find(host, func(string) bool { return true }); name {
	case string(host):
		return fmt.Sprintf("which has the name %s", host)
	case "*":
		return fmt.Sprintf("which takes the hosts that no other site names, such as %s", host)
	default:
		return fmt.Sprintf("whose name %q matches %s", name, host)
	}
}

func (j *journey) explainChoice(r *route) {
	path := j.values.Path
	if string(path.Raw) != string(path.Clean) {
		j.note("path", "%s is matched as %q", path.Raw, path.Clean)
	}
	if r == j.site.unrouted {
		j.note("route", "none matches %q", path.Clean)
		return
	}
	why := map[Match]string{
		Prefix:      "the longest prefix of %q",
		FinalPrefix: "the longest prefix of %q, and final, so no regex route is tried",
		Exact:       "exactly %q, which beats all other routes",
		Regex:       "the first regex route to match %q, which beats any prefix",
		Named:       "to which %q was passed",
	}[r.Match]
	if len(r.Methods)+len(r.When) > 0 {
		why += "; its conditions hold"
	}
	j.note("route", "%q, "+why, r.Path, path.Clean)
}

func (j *journey) explainSkip(r *route, failed string) {
	j.note("skipped", "route %q, because of %s", r.Path, failed)
}

func explainReading(steps *[]Step, reading []byte, r *route) {
	owner := fmt.Sprintf("route %q", r.Path)
	if r.Path == "" {
		owner = "the site"
	}
	note(steps, "reading", "an application may read the path as %q, so the rules of %s apply too", reading, owner)
}

func (j *journey) explainFile(f *files, path []byte, err error) {
	if err != nil {
		j.note("file", "%q: %v", f.folder.Root+string(path), err)
	} else {
		j.note("file", "%q is there", f.folder.Root+string(path)+j.extras.file.Index)
	}
}

// explainGuards reports whether the request is known to end at a guard.
func (j *journey) explainGuards() (refused bool) {
	client := j.values.Client
	for _, g := range j.guards {
		switch {
		case len(g.access) == 0:
		case !client.IsValid():
			j.note("guard", "by the client's address, which was not given")
		case g.denies(client) && !g.satisfyAny:
			j.note("answer", "403, as %s is denied", client)
			return true
		case g.waivesAuth(client):
			j.note("guard", "%s is allowed, and need not authenticate", client)
		case !g.denies(client):
			j.note("guard", "%s is allowed", client)
		}
		for _, l := range g.rates {
			j.note("guard", "%d requests in %v and a burst of %d, for each %s", l.Requests, l.Per, l.Burst, cmp.Or(l.Key, "{client_ip}"))
		}
		for _, l := range g.connections {
			j.note("guard", "%d open requests for each %s", l.Max, cmp.Or(l.Key, "{client_ip}"))
		}
	}
	if j.route.cors != nil && isPreflight(j.values.Request) {
		j.note("answer", "204, to the CORS preflight")
		return true
	}
	for _, g := range j.guards {
		if g.maintenance != nil && g.maintenance.turnsAway(client, time.Now()) {
			j.note("answer", "503, for maintenance")
			return true
		}
		if g.basicAuth != nil && !g.waivesAuth(client) {
			j.note("guard", "a name and password from %s", g.basicAuth.File)
		}
		if g.forwardAuth != nil && !g.waivesAuth(client) {
			j.note("guard", "the consent of pool %q, asked at %s", g.forwardAuth.Pool, j.expand(g.forwardAuth.target, template.URL))
		}
	}
	return false
}

func (j *journey) explainOutcome() {
	status := fmt.Sprint(j.status, " ", http.StatusText(j.status))
	switch r := j.route; {
	case j.status == 0:
		host := j.values.Request.Host
		if j.values.Node = "{node}"; r.host != nil {
			host = j.expand(r.host, template.Field)
		}
		j.note("pool", "%q gets %s %s with Host %s", r.Pool, j.values.Request.Method, j.target(), host)
	case j.err != nil:
		j.note("answer", "%s: %v", status, j.err)
	case j.reason == traffic.Redirect:
		j.note("answer", "%s, to %s", status, j.location)
	case j.reason == traffic.FixedAnswer && r.Respond.Close:
		j.note("answer", "none: the request is dropped")
	case j.reason == traffic.FixedAnswer:
		j.note("answer", "%s, as the route says", status)
	case j.listed != nil:
		j.note("answer", "%s, with a listing of the folder", status)
	case j.reason == traffic.StaticFile:
		j.note("answer", "%s, with that file", status)
	default:
		j.note("answer", "%s", status)
	}
}

func (j *journey) explainPolicy() {
	r := j.route
	if j.status == 0 {
		j.explainEdits("request", r.requestEdits)
		if j.bodyLimit > 0 {
			j.note("limit", "the body may have %d bytes", j.bodyLimit)
		}
	}
	j.explainEdits("response", r.responseEdits)
	if r.cors != nil {
		j.note("response", "may be read by pages from %s", strings.Join(r.CORS.Origins, ", "))
	}
	if r.compress != nil {
		j.note("response", "is compressed if its type, its size and the client allow")
	}
}

func (j *journey) explainEdits(topic string, edits []headerEdit) {
	// Values are left out: they are often secrets, and this text gets pasted.
	for _, edit := range edits {
		j.note(topic, "%s %s", map[HeaderOp]string{SetHeader: "sets", AddHeader: "adds", RemoveHeader: "loses"}[edit.Op], edit.Name)
	}
}
