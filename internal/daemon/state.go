package daemon

import (
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/state"
)

const saveRetryInterval = 2 * time.Second

func (d *daemon) loadStateLocked() (state.State, error) {
	saved, damage, err := d.dir.Load()
	switch {
	case damage == nil:
	case damage.Recovered:
		d.damage = fmt.Sprintf("the state file was damaged (%v); its second copy stood in, and nothing was lost", damage.Cause)
	default:
		d.damage = fmt.Sprintf("the state file was damaged (%v); drains and added or removed nodes are forgotten, "+
			"so a node that was drained may be serving", damage.Cause)
	}
	return saved, err
}

// stateLocked gathers what must outlast the process.
func (d *daemon) stateLocked() state.State {
	s := state.State{Nodes: d.pools.Overrides(), DrainedBy: map[string]string{}, Beats: d.monitors.Beats()}
	for _, o := range s.Nodes {
		if key := nodeKey(o.Pool, o.Node); o.Drained && d.drainedBy[key] != "" {
			s.DrainedBy[key] = d.drainedBy[key]
		}
	}
	// Only at shutdown: after a crash they could be long out of date.
	if d.stopping.Err() != nil {
		s.OpenAlerts = d.alerts.State().Open
	}
	return s
}

// saveLocked writes the state file, unless it is a successor's by now. A failure
// is logged, shown in status, and tried again.
func (d *daemon) saveLocked() {
	if d.serving.Err() != nil {
		return
	}
	s := d.stateLocked()
	err := d.dir.Save(s)
	switch {
	case err != nil && d.unsaved == nil:
		d.announce(zap.ErrorLevel, "state", "the state file cannot be written", zap.Error(err))
	case err == nil && d.unsaved != nil:
		d.announce(zap.InfoLevel, "state", "the state file is being written again")
	}
	d.showLocked(func() { d.unsaved, d.drainedBy = err, s.DrainedBy })
}

// checkSaved fails a command whose effect is not on disk.
func (d *daemon) checkSaved(effect string) error {
	if err := d.current().unsaved; err != nil {
		return api.Errorf(api.NotSaved, "%s, but a restart would forget that: %v; "+
			"make room there or let hlb's user write, and hlb saves it by itself", effect, err)
	}
	return nil
}

func (d *daemon) retrySaving() {
	for pause(d.serving, saveRetryInterval) {
		if d.current().unsaved != nil {
			d.mu.Lock()
			d.saveLocked()
			d.mu.Unlock()
		}
	}
}

func (d *daemon) setDrainedByLocked(key, by string) {
	next := map[string]string{}
	maps.Copy(next, d.drainedBy)
	next[key] = by
	d.showLocked(func() { d.drainedBy = next })
}

// secretLocked returns a secret of the state folder. One that cannot be kept
// there lasts until the next restart.
func (d *daemon) secretLocked(name string) string {
	if secret, found := d.unsavedSecrets[name]; found {
		return secret
	}
	secret, err := d.dir.Secret(name)
	if err != nil {
		d.log.Warn("a secret cannot be kept in the state folder, and will change at the next restart",
			zap.String("file", name), zap.Error(err))
		if d.unsavedSecrets == nil {
			d.unsavedSecrets = map[string]string{}
		}
		d.unsavedSecrets[name] = secret
	}
	return secret
}

// warnings describes the trouble with the state folder. That about a damaged
// file stays, across restarts too, until someone deletes the kept copy.
func (d *daemon) warnings(s shown) []string {
	var all []string
	if s.unsaved != nil {
		all = append(all, fmt.Sprintf("the state file cannot be written, so a restart would forget recent drains: %v", s.unsaved))
	}
	kept := d.dir.Damaged()
	if s.damage != "" && (len(kept) > 0 || s.unsaved != nil) {
		all = append(all, s.damage)
	}
	for _, path := range kept {
		all = append(all, "a damaged state file is kept as "+path+"; check which nodes should be drained, then delete it")
	}
	return all
}
