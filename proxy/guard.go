package proxy

import (
	"net/http"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

var (
	faultDenied      = &fault{403, traffic.Denied, "Access to this resource is denied."}
	faultMaintenance = &fault{503, traffic.Maintenance, "The service is down for maintenance. Try again later."}
)

// guard is the part of a policy that can turn a request away.
type guard struct {
	access      []AccessRule
	satisfyAny  bool
	rates       []rateLimit
	connections []connectionLimit
	maintenance *maintenance
	basicAuth   *basicAuth
	forwardAuth *forwardAuth
}

// passGuards reports whether the request may go on. If not, it has been
// answered. Each kind of check is done for all guards before the next, the
// cheapest first, so a refused client costs no password hash or auth call.
func (x *exchange) passGuards() bool {
	guards := x.routing.guards
	for _, g := range guards {
		if !g.satisfyAny && g.denies(x.clientAddr) {
			x.fail(faultDenied)
			return false
		}
	}
	for _, g := range guards {
		if !x.withinRates(g.rates) || !x.withinConnections(g.connections) {
			return false
		}
	}
	// A preflight carries no credentials, and unless it succeeds a page cannot
	// even see why its real request failed.
	if x.routing.route.cors != nil && isPreflight(x.request) {
		x.send(x.ownHead(http.StatusNoContent, traffic.Preflight), nil)
		return false
	}
	for _, g := range guards {
		if m := g.maintenance; m != nil && m.turnsAway(x.clientAddr, x.entry.Time) {
			x.edit(m.page)
			x.fail(faultMaintenance, m.fields...)
			return false
		}
	}
	for _, g := range guards {
		if (g.basicAuth != nil || g.forwardAuth != nil) && !x.authenticate(g) {
			return false
		}
	}
	return true
}

// ruleFor returns the first rule that holds an address, or nil.
func (g *guard) ruleFor(client netip.Addr) *AccessRule {
	for i := range g.access {
		if rule := &g.access[i]; !rule.Range.IsValid() || rule.Range.Contains(client) {
			return rule
		}
	}
	return nil
}

func (g *guard) denies(client netip.Addr) bool {
	rule := g.ruleFor(client)
	return rule != nil && !rule.Allow
}

func (g *guard) waivesAuth(client netip.Addr) bool {
	if !g.satisfyAny || !client.IsValid() {
		return false
	}
	rule := g.ruleFor(client)
	return rule != nil && rule.Allow
}

// maintenance is a compiled Maintenance.
type maintenance struct {
	*Maintenance
	page   *page
	fields message.Header
	flag   atomic.Pointer[flagState]
}

// flagState is whether the IfExists file was there when last looked for.
type flagState struct {
	exists  bool
	checked time.Time
}

const flagInterval = 250 * time.Millisecond

func (m *maintenance) turnsAway(client netip.Addr, now time.Time) bool {
	if m.IfExists != "" {
		flag := m.flag.Load()
		if flag == nil || now.Sub(flag.checked) >= flagInterval {
			_, err := os.Stat(m.IfExists)
			flag = &flagState{err == nil, now}
			m.flag.Store(flag)
		}
		if !flag.exists {
			return false
		}
	}
	return !listed(m.Allow, client)
}
