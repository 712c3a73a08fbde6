package proxy

import (
	"cmp"

	"github.com/hlb/hlb/internal/urlpath"
)

// A route is chosen by the clean form of a path, but the application gets the
// raw one and reads it in its own way: "/ADMIN", "/public/..;/admin" and
// "/admin/../public" are each "/admin" to some. So a request must satisfy every
// route that any reading reaches.

// longPath is one whose readings are too large to keep while a request lasts.
const longPath = 512

// weighReadings meets the guards of all readings of the current path. It
// returns chosen, unless another reading reaches a route that only refuses.
func (j *journey) weighReadings(chosen *route) *route {
	path := j.values.Path
	w := weighing{journey: j, chosen: chosen, fold: !path.Folded() || j.site.cased}
	if path.Plain() && !w.fold && path.Clean[len(path.Clean)-1] != '/' && !j.site.folders[string(path.Clean)] {
		return chosen
	}
	room := &j.more().readings
	if len(path.Raw) > longPath {
		room = new(urlpath.Readings)
	}
	readings, err := room.Of(path)
	if err != nil {
		j.refusePath(err)
		return nil
	}
	for _, reading := range readings {
		if w.weigh(reading, 0); string(reading) != chosen.Path {
			w.weighEndings(reading)
		}
	}
	if w.refusal == nil || chosen.refuses() {
		return chosen
	}
	j.meet(chosen)
	return w.refusal
}

// weighing gathers what the routes beside the chosen one ask of a request.
type weighing struct {
	journey         *journey
	chosen, refusal *route
	// fold is set if ignoring letter case can make a difference.
	fold bool
}

// weighEndings is for the frameworks that ignore a final slash or white space.
// No shorter prefix counts here, or "/public/" would fall to whatever guards "/".
func (w *weighing) weighEndings(reading []byte) {
	bare := urlpath.TrimEnd(reading)
	if len(bare) < len(reading) {
		w.weigh(bare, len(reading))
	}
	j, mark := w.journey, len(w.journey.text)
	j.text = urlpath.AppendFolded(j.text, bare)
	if reading[len(reading)-1] != '/' && j.site.folders[string(j.since(mark))] {
		j.text = append(append(j.text[:mark], bare...), '/')
		w.weigh(j.since(mark), len(bare)+1)
	}
	j.text = j.text[:mark]
}

// weigh heeds the routes for one reading, but for prefixes shorter than shortest.
func (w *weighing) weigh(reading []byte, shortest int) {
	// Conditions see the reading as {path}. The routes that it passes over
	// explain nothing.
	j := w.journey
	path, clean, steps, mark := j.values.Path, j.values.Path.Clean, j.steps, len(j.text)
	path.Clean, j.steps = reading, nil
	defer func() { path.Clean, j.steps, j.text = clean, steps, j.text[:mark] }()
	heed := func(r *route) {
		if r != w.chosen && r.isAsNarrowAs(shortest) {
			w.heed(r, steps)
		}
	}
	r, _ := j.site.paths.Find(reading, j.accepts)
	heed(cmp.Or(r, j.site.unrouted))
	if !w.fold {
		return
	}
	j.text = urlpath.AppendFolded(j.text, reading)
	path.Clean = j.since(mark)
	r, found := j.site.foldedPaths.Find(path.Clean, func(r *route) bool {
		if !j.accepts(r) {
			return false
		}
		// A pattern that needs its case ignored to match adds its guard, but
		// must not hide the route that the path reaches in lower case.
		if r.Match == Regex && !r.pattern.Match(reading) && !r.pattern.Match(path.Clean) {
			heed(r)
			return false
		}
		return true
	})
	if !found {
		return
	}
	heed(r)
	for _, twin := range r.twins {
		if j.accepts(twin) {
			heed(twin)
		}
	}
}

// isAsNarrowAs reports whether a route is no prefix, or one of at least length.
func (r *route) isAsNarrowAs(length int) bool {
	return r.Match == Exact || r.Match == Regex || len(r.Path) >= length
}

func (w *weighing) heed(r *route, steps *[]Step) {
	j := w.journey
	if steps != nil && (r.refuses() || r.guard != nil && r.guard != w.chosen.guard) {
		explainReading(steps, j.values.Path.Clean, r)
	}
	j.meet(r)
	if r.files != nil && r.files.elseRoute != nil {
		j.meet(r.files.elseRoute) // it guards what the application has there
	}
	if r.refuses() {
		w.refusal = cmp.Or(w.refusal, r)
	} else if r.BodyLimit != 0 && (j.bodyLimit == 0 || r.BodyLimit < j.bodyLimit) {
		j.bodyLimit = r.BodyLimit
	}
}
