package pool

import (
	"context"
	"slices"
	"time"

	"github.com/hlb/hlb/internal/discovery"
)

// lookupRetry is the longest wait after a failed lookup.
const lookupRetry = time.Second

// lookup keeps one DNS query's nodes up to date.
type lookup struct {
	query discovery.Query
	// found is the last good answer, which a failure leaves in place.
	found []spec
	err   error
	stop  context.CancelFunc
}

// applyLookups runs the settings' queries. One that only changed how it asks
// keeps what it has found, as does one that an earlier process ran.
func (p *Pool) applyLookups(verdicts []Verdict) {
	old := p.lookups
	p.lookups = make(map[string]*lookup, len(p.settings.DNS))
	for _, q := range p.settings.DNS {
		key := q.String()
		if p.lookups[key] != nil {
			continue
		}
		l := &lookup{query: q}
		if was := old[key]; was != nil && was.query == q {
			p.lookups[key] = was
			delete(old, key)
			continue
		} else if was != nil {
			l.found = was.found
		}
		l.stop = p.spawn(func(ctx context.Context) { p.runLookup(ctx, l) })
		p.lookups[key] = l
	}
	for _, l := range old {
		l.stop()
	}
	for _, v := range verdicts {
		if l := p.lookups[v.Query]; l != nil {
			l.found = append(l.found, v.spec())
		}
	}
}

func (p *Pool) runLookup(ctx context.Context, l *lookup) {
	for ctx.Err() == nil {
		records, err := l.query.Lookup(ctx)
		pause := l.query.Refresh
		if err != nil {
			pause = min(pause, lookupRetry)
		}
		p.mu.Lock()
		if ctx.Err() == nil {
			p.recordLookup(l, records, err, time.Now())
			p.sleep(ctx, nil, time.After(pause))
		}
		p.mu.Unlock()
	}
}

func (p *Pool) recordLookup(l *lookup, records []discovery.Record, err error, now time.Time) {
	if err != nil && l.err == nil {
		p.emit(nil, Event{Kind: LookupFailed, Time: now, Reason: err.Error()})
	} else if err == nil && l.err != nil {
		p.emit(nil, Event{Kind: LookupRecovered, Time: now, Reason: l.query.Name + " resolves again"})
	}
	if l.err = err; err != nil {
		return
	}
	if found := specsOf(l.query, records); !slices.Equal(found, l.found) {
		l.found = found
		p.updateMembers(now)
	}
}

// specsOf names each node by its address, and scales weights down to MaxWeight.
func specsOf(q discovery.Query, records []discovery.Record) []spec {
	heaviest := MaxWeight
	for _, r := range records {
		heaviest = max(heaviest, int(r.Weight))
	}
	specs := make([]spec, len(records))
	for i, r := range records {
		address := r.Address.String()
		node := NodeSettings{Name: address, Address: address, Weight: int(r.Weight) * MaxWeight / heaviest, Backup: r.Backup}
		specs[i] = spec{NodeSettings: node.normal(), origin: FromDNS, query: q.String(), host: r.Host}
	}
	return specs
}
