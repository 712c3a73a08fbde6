package proxy

import (
	"slices"
	"time"

	"github.com/hlb/hlb/internal/limit"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
)

// zoneSlot lets a table put its predecessor's zone under all its limits at once.
type zoneSlot struct{ *limit.Zone }

// counter is what the two kinds of limit have in common.
type counter struct {
	zone   *zoneSlot
	key    *template.Template // nil for the client's address
	status int
}

type rateLimit struct {
	counter
	RateLimit
	rate limit.Rate
}

type connectionLimit struct {
	counter
	ConnectionLimit
}

// count is a request's place in a zone.
type count struct {
	zone *limit.Zone
	key  limit.Key
}

// Release ends the count of an open request.
func (c count) Release() { c.zone.Leave(c.key) }

// clientKey stands for an IPv4 address or an IPv6 /64, which is what one
// subscriber can choose addresses from.
func (x *exchange) clientKey() limit.Key {
	address := x.clientAddr.As16()
	if x.clientAddr.Is6() {
		clear(address[8:])
	}
	return limit.KeyOf(address[:])
}

// countIn reports false if the request has no key, or is counted there already.
func (x *exchange) countIn(c *counter) (count, bool) {
	place := count{zone: c.zone.Zone}
	if c.key == nil {
		place.key = x.clientKey()
	} else if text := x.routing.expand(c.key, template.Verbatim); len(text) > 0 {
		place.key = limit.KeyOf(text)
	} else {
		return place, false
	}
	if slices.Contains(x.routing.counted, place) {
		return place, false
	}
	x.routing.counted = append(x.routing.counted, place)
	return place, true
}

func (x *exchange) withinRates(limits []rateLimit) bool {
	var delay time.Duration
	for i := range limits {
		l := &limits[i]
		place, counts := x.countIn(&l.counter)
		if !counts {
			continue
		}
		wait, allowed := place.zone.Take(place.key, l.rate, x.entry.Time.Sub(x.client.server.born))
		if !allowed {
			x.fail(&fault{l.status, traffic.RateLimited, "There have been too many requests. Try again later."},
				message.TextField("Retry-After", wholeSeconds(wait)))
			return false
		}
		if l.Delay {
			delay = max(delay, wait)
		}
	}
	return delay == 0 || x.pause(delay)
}

// pause reports false, having ended the exchange, if it was not worth the wait.
func (x *exchange) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		x.clock = x.now()
		return true
	case <-x.context().Done():
		x.fail(x.whyCancelled())
		return false
	}
}

func (x *exchange) withinConnections(limits []connectionLimit) bool {
	for i := range limits {
		l := &limits[i]
		place, counts := x.countIn(&l.counter)
		if !counts {
			continue
		}
		if !place.zone.Enter(place.key, l.Max) {
			x.fail(&fault{l.status, traffic.ConnectionLimited, "Too many requests are open at once."})
			return false
		}
		x.held = append(x.held, place)
	}
	return true
}
