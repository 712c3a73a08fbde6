package checker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func (p *Prober) checkHTTP(ctx context.Context, r *Result) error {
	header := http.Header{"Accept": {"application/json, */*"}, "Connection": {"close"}}
	a, err := p.fetch(ctx, cmp.Or(p.probe.Method, http.MethodGet), cmp.Or(p.probe.Path, "/"), header, nil, r)
	refused := r.Status != 0 && !p.probe.accepts(r.Status)
	if err != nil && !refused {
		return err
	}
	var degraded bool
	degraded, r.Failing = readHealthJSON(a.body)
	switch {
	case refused:
		r.Outcome, r.Hint = Failed, statusHint(r.Status, a.header.Get("Location"))
		r.Cause = strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.Status, http.StatusText(r.Status)))
	case !bytes.Contains(a.body, []byte(p.probe.Body)):
		r.Outcome, r.Cause = Failed, fmt.Sprintf("the body does not contain %q", p.probe.Body)
	case p.probe.BodyPattern != nil && !p.probe.BodyPattern.Match(a.body):
		r.Outcome, r.Cause = Failed, fmt.Sprintf("the body does not match %q", p.probe.BodyPattern)
	case degraded:
		r.Outcome, r.Cause = Degraded, "it reports itself degraded"
	default:
		return nil
	}
	if len(r.Failing) > 0 {
		r.Cause += " (" + summarize(r.Failing) + ")"
	}
	return nil
}

func (p *Probe) accepts(status int) bool {
	if len(p.Status) == 0 {
		return status/100 == 2
	}
	return slices.ContainsFunc(p.Status, func(r StatusRange) bool { return r.From <= status && status <= r.To })
}

// statusHint names the setting that usually mends a status which is more
// likely a mistake in the probe than a sick node.
func statusHint(status int, location string) string {
	switch {
	case status/100 == 3 && strings.HasPrefix(location, "https://"):
		return "the application redirects to HTTPS: set `headers = { X-Forwarded-Proto = \"https\" }`"
	case status/100 == 3:
		return "probes follow no redirects: set `path` to the final one, or accept this code with `status`"
	case status == http.StatusBadRequest, status == http.StatusMisdirectedRequest:
		return "the application may refuse unknown hosts: set `host`"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "send credentials with `headers`, or set `host` if the application refuses unknown hosts"
	case status == http.StatusNotFound:
		return "check `path`; set `port` for a separate health port, or `host` for a virtual host"
	case status == http.StatusMethodNotAllowed:
		return "set `method` to one that the endpoint allows"
	default:
		return ""
	}
}
