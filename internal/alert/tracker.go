package alert

import (
	"cmp"
	"slices"
	"time"
)

// tracker decides when findings become news. It is handed the time.
type tracker struct {
	incidents map[string]*incident
	observed  time.Time
}

// incident is a subject's trouble, from its first sighting until it has been
// gone for long enough. Short spells of health do not end it, so that a subject
// that comes and goes is reported once, and not at each turn or never.
type incident struct {
	since time.Time
	// wellSince is zero while the trouble shows.
	wellSince time.Time
	// untold is for how long the subject has been worse than people were told.
	untold time.Duration
	// told is the last alert sent, if any.
	told *Alert
}

// observe takes in a survey, and returns what began and what ended.
func (t *tracker) observe(findings map[string]finding, after time.Duration, now time.Time) (firing, resolved []Alert) {
	elapsed := now.Sub(t.observed)
	t.observed = now
	for subject, found := range findings {
		if found.verdict < troubled {
			continue
		}
		in := t.incidents[subject]
		if in == nil {
			in = &incident{since: now}
			t.incidents[subject] = in
		}
		if in.suffer(found, min(elapsed, now.Sub(in.since)), after) {
			found.Subject, found.Since = subject, in.since
			found.Summary = subject + " " + found.Summary
			in.told, in.untold = &found.Alert, 0
			firing = append(firing, found.Alert)
		}
	}
	for subject, in := range t.incidents {
		found, exists := findings[subject]
		if found.verdict >= troubled || !in.over(found.verdict, after/2, now) {
			continue
		}
		delete(t.incidents, subject)
		if in.told != nil {
			resolved = append(resolved, in.recovery(exists))
		}
	}
	slices.SortFunc(firing, worstFirst)
	slices.SortFunc(resolved, worstFirst)
	return firing, resolved
}

// suffer adds a spell of trouble, and reports whether it is time to tell.
func (in *incident) suffer(found finding, spell, after time.Duration) bool {
	in.wellSince = time.Time{}
	if in.told != nil && (in.told.Severity == Critical || found.Severity == Warning) {
		in.untold = 0
		return false
	}
	in.untold += spell
	return in.untold >= after || found.verdict == confirmed
}

// over notes that the trouble does not show, and reports whether it has ended.
func (in *incident) over(v verdict, settle time.Duration, now time.Time) bool {
	if v == undecided {
		in.wellSince = time.Time{}
		return in.told == nil
	}
	if in.wellSince.IsZero() {
		in.wellSince = now
	}
	return now.Sub(in.wellSince) >= settle
}

func (in *incident) recovery(exists bool) Alert {
	alert := *in.told
	alert.Summary, alert.Detail = alert.Subject+" has recovered", "The trouble lasted "+roughly(in.wellSince.Sub(in.since))+"."
	if !exists {
		alert.Summary = alert.Subject + " was removed"
	}
	return alert
}

func worstFirst(a, b Alert) int {
	// "critical" sorts before "warning".
	return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Subject, b.Subject))
}
