package proxy

import (
	"cmp"

	"github.com/hlb/hlb/internal/urlpath"
)

// A route is chosen by the clean form of a path, but the application gets the
// raw one and reads it in its own way: "/ADMIN", "/public/..;/admin" and
// "/admin/../public" are each "/admin" to some. So a request must satisfy every
// route that any reading reaches.

// weighReadings meets the guards of all readings of the current path. It
// returns chosen, unless another reading reaches a route that only refuses.
func (j *journey) weighReadings(chosen *route) *route {
	path := j.values.Path
	foldMatters := !path.Folded() || j.site.cased
	if path.Plain() && !foldMatters && path.Clean[len(path.Clean)-1] != '/' {
		return chosen
	}
	readings, err := j.more().readings.Of(path)
	if err != nil {
		j.refusePath(err)
		return nil
	}
	w, clean := weighing{journey: j, chosen: chosen, steps: j.steps}, path.Clean
	j.steps = nil // the routes that these readings pass over explain nothing
	for _, reading := range readings {
		w.weigh(reading, foldMatters, false)
		// Many frameworks ignore a trailing slash, unless told to mind it.
		if last := len(reading) - 1; last > 0 && reading[last] == '/' && string(reading) != chosen.Path {
			w.weigh(reading[:last], foldMatters, true)
		}
	}
	path.Clean, j.steps = clean, w.steps
	if w.refusal == nil || chosen.refuses() {
		return chosen
	}
	j.meet(chosen)
	return w.refusal
}

type weighing struct {
	journey         *journey
	chosen, refusal *route
	steps           *[]Step
}

// weigh finds the routes for one reading, which conditions see as {path}. With
// wholeOnly it heeds only those that match a path as a whole, or "/public/"
// would fall to whatever guards "/".
func (w *weighing) weigh(reading []byte, fold, wholeOnly bool) {
	j := w.journey
	heed := func(r *route) {
		if !wholeOnly || r.Match == Exact || r.Match == Regex && w.chosen.Match != Regex {
			w.heed(r)
		}
	}
	j.values.Path.Clean = reading
	r, _ := j.site.paths.Find(reading, j.accepts)
	heed(cmp.Or(r, j.site.unrouted))
	if !fold {
		return
	}
	start := len(j.text)
	j.text = urlpath.AppendFolded(j.text, reading)
	folded := j.since(start)
	j.values.Path.Clean = folded
	r, found := j.site.foldedPaths.Find(folded, func(r *route) bool {
		if !j.accepts(r) {
			return false
		}
		// A pattern that needs its case ignored to match adds its guard, but
		// must not hide the route that the path reaches in lower case.
		if r.Match == Regex && !r.pattern.Match(reading) && !r.pattern.Match(folded) {
			heed(r)
			return false
		}
		return true
	})
	if found {
		heed(r)
		for _, twin := range r.twins {
			if j.accepts(twin) {
				heed(twin)
			}
		}
	}
	j.text = j.text[:start]
}

func (w *weighing) heed(r *route) {
	j := w.journey
	if r == w.chosen {
		return
	}
	if w.steps != nil && (r.refuses() || r.guard != nil && r.guard != w.chosen.guard) {
		explainReading(w.steps, j.values.Path.Clean, r)
	}
	j.meet(r)
	if r.refuses() {
		w.refusal = cmp.Or(w.refusal, r)
	} else if r.BodyLimit != 0 && (j.bodyLimit == 0 || r.BodyLimit < j.bodyLimit) {
		j.bodyLimit = r.BodyLimit
	}
}
