package proxy

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

var (
	faultNoSite      = &fault{404, traffic.NoSite, "No site here has this host name."}
	faultNoRoute     = &fault{404, traffic.NoRoute, "Nothing is served at this path."}
	faultMisdirected = &fault{421, traffic.Misdirected, "This site needs a connection of its own."}
)

const challengePrefix = "/.well-known/acme-challenge/"

// routing is an exchange's reusable memory for choosing a route.
type routing struct{ host []byte }

func (r *routing) reset() { r.host = r.host[:0] }

// dispatch finds what is to answer the request, and has it do so.
func (x *exchange) dispatch() {
	if x.addressedToProxy() {
		x.send(x.ownHead(http.StatusOK, traffic.Options), nil)
		return
	}
	host, _ := message.SplitHost(x.request.Host)
	x.routing.host = message.AppendLower(x.routing.host, bytes.TrimSuffix(host, []byte{'.'}))
	host, target := x.routing.host, x.request.Target
	if x.table.challenge != nil && bytes.HasPrefix(target, []byte(challengePrefix)) {
		if answer, ok := x.table.challenge(string(host), string(target)); ok {
			x.send(x.ownHead(http.StatusOK, traffic.ACMEChallenge), []byte(answer))
			return
		}
	}
	s := x.table.siteFor(host, x.client.secure)
	switch {
	case s == nil && !x.client.secure && x.table.siteFor(host, true) != nil:
		location := "https://" + string(host)
		if port := x.table.clients.HTTPSPort; port != 443 {
			location += ":" + strconv.Itoa(int(port))
		}
		head := x.ownHead(http.StatusPermanentRedirect, traffic.HTTPSRedirect)
		head.Header = append(head.Header, message.TextField("Location", location+string(target)))
		x.send(head, nil)
		return
	case s == nil:
		x.fail(faultNoSite)
		return
	}
	x.entry.Site, x.log, x.meter = s.id, s.log, s.meter
	if s.clientAuth != "" && s.clientAuth != x.client.clientAuth {
		x.fail(faultMisdirected)
		return
	}
	for _, r := range s.routes {
		if len(target) >= len(r.path) && string(target[:len(r.path)]) == r.path {
			x.meter = r.meter
			x.setLimits(&r.limits)
			x.prepareOutgoing()
			x.forward(r.upstream)
			return
		}
	}
	x.fail(faultNoRoute)
}
