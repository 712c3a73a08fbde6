package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/internal/urlpath"
)

// maxReroutes bounds how often rewrites and fallbacks may pass a request on.
const maxReroutes = 10

// maxRewrittenTarget stops rewrites that repeat their input from growing it
// without bound.
const maxRewrittenTarget = message.MaxHead

// slashes are the same to a browser.
const slashes = `/\`

var (
	errRerouteLoop = errors.New("rewrites or fallbacks go round in a circle")
	errBadRewrite  = errors.New("the rewritten target is too long or not valid")
)

// journey follows a request through a site, to the route that answers it, and
// gathers the guards that it meets. It sends nothing, so serving a request and
// explaining one are the same code up to the point of acting on it.
type journey struct {
	values template.Values
	site   *site
	route  *route
	guards []*guard
	// bodyLimit is the least among the routes that a path can be read as reaching.
	bodyLimit int64
	outcome

	original urlpath.Path
	// text holds what templates yield. It only grows until the next request, so
	// slices of it stay valid.
	text []byte
	// extras is made when first needed, so that plain routes do not carry it.
	extras *journeyExtras
	// steps is nil unless the journey is being explained.
	steps *[]Step
}

type journeyExtras struct {
	// rewritten has room for the next path beside the two that are live: the one
	// that chose the route, and what the route made of it.
	rewritten [3]urlpath.Path
	readings  urlpath.Readings
	file      static.File
}

// outcome is what a journey ends in. The zero value stands for the route's pool.
type outcome struct {
	reason traffic.Reason
	status int
	// location is where a redirect leads, and listed the folder to list.
	location, listed []byte
	// err is the cause of an internal error, or what is wrong with the path.
	err error
}

func (j *journey) more() *journeyExtras {
	if j.extras == nil {
		j.extras = new(journeyExtras)
	}
	return j.extras
}

// travel needs the values that describe the request, and fills in the rest.
func (j *journey) travel(s *site) {
	j.site, j.route, j.bodyLimit, j.outcome = s, s.unrouted, 0, outcome{}
	j.guards, j.text = j.guards[:0], j.text[:0]
	j.values.Site, j.values.Matched, j.values.Path = s.id, &j.original, &j.original
	if err := j.original.Parse(j.values.Target); err != nil {
		j.refusePath(err)
		return
	}
	applied := j.applyRewrites(s.rewrites)
	if j.status != 0 {
		j.meet(s.unrouted)
		return
	}
	for next, hops := j.routeAfter(applied), 0; j.status == 0 && next != nil; hops++ {
		if hops > maxReroutes {
			j.outcome = outcome{reason: traffic.Internal, status: http.StatusInternalServerError, err: errRerouteLoop}
			return
		}
		next = j.follow(next)
	}
}

// end releases what the journey holds.
func (j *journey) end() {
	if j.extras != nil {
		j.extras.file.Close()
	}
	j.site, j.route, j.values = nil, nil, template.Values{}
	if cap(j.text) > 4<<10 {
		j.text, j.extras = nil, nil
	}
}

// routeAfter returns the route to go on with after a rewrite, which may be nil.
func (j *journey) routeAfter(w *rewrite) *route {
	if w != nil && w.named != nil {
		return j.enter(w.named)
	}
	return j.choose()
}

// enter hands the current path to a named route.
func (j *journey) enter(r *route) *route {
	j.values.Matched, j.bodyLimit = j.values.Path, r.BodyLimit
	if j.steps != nil {
		j.explainChoice(r)
	}
	return r
}

// choose returns the route for the current path.
func (j *journey) choose() *route {
	j.values.Matched = j.values.Path
	r, found := j.site.paths.Find(j.values.Path.Clean, j.accepts)
	if !found {
		r = j.site.unrouted
	}
	j.bodyLimit = r.BodyLimit
	if j.steps != nil {
		j.explainChoice(r)
	}
	if j.site.uneven {
		return j.weighReadings(r)
	}
	return r
}

func (j *journey) accepts(r *route) bool {
	if !r.wholeSegments && r.Methods == nil && r.when == nil {
		return true
	}
	failed := j.unmet(r)
	if failed != "" && j.steps != nil {
		j.explainSkip(r, failed)
	}
	return failed == ""
}

// unmet names the first thing that a route asks for in vain, or returns "".
func (j *journey) unmet(r *route) string {
	if path := j.values.Path.Clean; r.wholeSegments && len(path) > len(r.Path) && path[len(r.Path)] != '/' {
		return "the rest of the segment"
	}
	method := j.values.Request.Method
	if len(r.Methods) > 0 && !slices.ContainsFunc(r.Methods, func(m string) bool {
		return message.EqualFold(method, m) || string(method) == http.MethodHead && message.EqualFold(m, http.MethodGet)
	}) {
		return "the method"
	}
	return j.failing(r.when)
}

// failing returns the value of the first condition that does not hold, or "".
func (j *journey) failing(conditions []condition) string {
	for i := range conditions {
		c, mark := &conditions[i], len(j.text)
		value := j.expand(c.value, template.Verbatim)
		j.text = j.text[:mark]
		if holds := c.pattern == nil && string(value) == c.Equals || c.pattern != nil && c.pattern.Match(value); holds == c.Not {
			return cmp.Or(c.Value, "a condition")
		}
	}
	return ""
}

// meet adds a route's guard to those that the request must pass.
func (j *journey) meet(r *route) {
	if r.guard != nil && !slices.Contains(j.guards, r.guard) {
		j.guards = append(j.guards, r.guard)
	}
}

// follow takes the request through one route, and returns the next, if any.
func (j *journey) follow(r *route) (next *route) {
	j.route = r
	j.meet(r)
	var applied *rewrite
	if r.rewrites != nil {
		if applied = j.applyRewrites(r.rewrites); j.status != 0 {
			return nil
		} else if applied != nil && (applied.Reroute || applied.named != nil) {
			return j.routeAfter(applied)
		}
	}
	if applied == nil && (r.StripPrefix || r.AddPrefix != "") && !j.changePrefix(r) {
		return nil
	}
	if r.files != nil {
		if next = j.findFile(r); next != nil || j.status != 0 {
			return next
		}
	}
	switch {
	case r.Pool != "":
	case r.redirect != nil:
		j.redirect(r.Redirect.To, j.expand(r.redirect, template.URL), cmp.Or(r.Redirect.Status, http.StatusFound))
	case r.fixed != nil:
		j.outcome = outcome{reason: traffic.FixedAnswer, status: r.fixed.status}
	default:
		j.outcome = outcome{reason: traffic.NoRoute, status: http.StatusNotFound}
	}
	return nil
}

func (j *journey) expand(t *template.Template, place template.Place) []byte {
	start := len(j.text)
	j.text = t.Append(j.text, &j.values, place)
	return j.since(start)
}

// since returns the text from start on, with no room to append to it.
func (j *journey) since(start int) []byte { return j.text[start:len(j.text):len(j.text)] }

// applyRewrites applies the first that matches, and returns it.
func (j *journey) applyRewrites(rewrites []rewrite) *rewrite {
	for i := range rewrites {
		w := &rewrites[i]
		if w.pattern != nil && !w.pattern.Match(j.values.Matched.Clean) || j.failing(w.when) != "" {
			continue
		}
		if w.Status != 0 {
			j.redirect(w.To, j.expandTarget(w.to), w.Status)
		} else if w.named == nil {
			j.moveTo(j.expandTarget(w.to))
		}
		return w
	}
	return nil
}

// expandTarget keeps the request's query unless the template has its own.
func (j *journey) expandTarget(t *template.Template) []byte {
	start := len(j.text)
	j.expand(t, template.URL)
	if !t.SetsQuery() {
		j.text = append(j.text, j.values.Path.Query...)
	} else if len(j.text) > start {
		j.text = j.text[:start+len(bytes.TrimSuffix(bytes.TrimSuffix(j.since(start), []byte{'&'}), []byte{'?'}))]
	}
	return j.since(start)
}

func (j *journey) changePrefix(r *route) bool {
	path, start, cut := j.values.Matched, len(j.text), 0
	if r.StripPrefix {
		cut = len(r.Path)
	}
	j.text = append(j.text, r.AddPrefix...)
	j.text = append(path.AppendSpelling(j.text, cut, len(path.Clean)), path.Query...)
	return j.moveTo(j.since(start))
}

// rooted returns target with one slash in place of the bytes of cutset that it
// starts with. After two, a URL parser would take the first segment for a host.
func (j *journey) rooted(target []byte, cutset string) []byte {
	start := len(j.text)
	j.text = append(append(j.text, '/'), bytes.TrimLeft(target, cutset)...)
	return j.since(start)
}

// parseMade reads a target that was put together from a request's values. It
// refuses one that some server would take out of the prefix put before them.
func parseMade(path *urlpath.Path, target []byte) error {
	switch err := path.Parse(target); {
	case err != nil:
		return err
	case path.MayClimb():
		return urlpath.ErrClimbs
	case len(target) > maxRewrittenTarget || !message.ValidTarget(target) || bytes.HasPrefix(target, []byte(`/\`)):
		return errBadRewrite
	}
	return nil
}

// moveTo makes target the current path, unless it is refused.
func (j *journey) moveTo(target []byte) bool {
	path, target := j.sparePath(), j.rooted(target, "/")
	if err := parseMade(path, target); err != nil {
		j.refusePath(err)
		return false
	}
	j.values.Path = path
	if j.steps != nil {
		j.note("rewrite", "the target becomes %s", target)
	}
	return true
}

func (j *journey) sparePath() *urlpath.Path {
	spare := &j.more().rewritten
	i := 0
	for &spare[i] == j.values.Matched || &spare[i] == j.values.Path {
		i++
	}
	return &spare[i]
}

// target returns the path and query for the node.
func (j *journey) target() []byte {
	if j.values.Path == &j.original {
		return j.values.Target
	}
	path := j.values.Path
	return path.Raw[:len(path.Raw)+len(path.Query)]
}

func (j *journey) refusePath(err error) {
	j.outcome = outcome{reason: traffic.BadRequest, status: http.StatusBadRequest, err: err}
}

// redirect keeps a request for "//evil.example/" from turning a path, such as
// the template "{1}" yields, into the URL of another site.
func (j *journey) redirect(template string, location []byte, status int) {
	if bytes.IndexAny(location, slashes) == 0 && !strings.HasPrefix(template, "//") {
		location = j.rooted(location, slashes)
	}
	j.outcome = outcome{reason: traffic.Redirect, status: status, location: location}
}
