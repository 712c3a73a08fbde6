package proxy

import (
	"bytes"
	"net/http"

	"github.com/hlb/hlb/internal/compress"
	"github.com/hlb/hlb/internal/match"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
)

var (
	faultNoSite      = &fault{404, traffic.NoSite, "No site here has this host name."}
	faultMisdirected = &fault{421, traffic.Misdirected, "This site needs a connection of its own."}
)

const challengePrefix = "/.well-known/acme-challenge/"

// route is a compiled Route. What was not asked for is nil.
type route struct {
	*Route
	policy
	limits   limits
	upstream *upstream
	meter    *traffic.Meter

	pattern *match.Pattern
	when    []condition
	// wholeSegments keeps a prefix from ending inside a segment.
	wholeSegments bool
	// twins are the routes whose paths differ from this one only in letter case.
	twins []*route

	rewrites  []rewrite
	host      *template.Template
	locations []replacement
	// movesURLs is set if the node sees other URLs than the client. Otherwise only
	// the statuses that usually have a Location are searched for one.
	movesURLs bool
	// namesNode is set if the request has to be edited anew for each node.
	namesNode bool

	redirect  *template.Template
	fixed     *fixedAnswer
	files     *files
	filesOnly bool
}

type condition struct {
	Condition
	value   *template.Template
	pattern *match.Pattern
}

type rewrite struct {
	Rewrite
	pattern *match.Pattern
	when    []condition
	to      *template.Template
	named   *route
}

// refuses reports whether the route is there only to turn requests away.
func (r *route) refuses() bool {
	return r.fixed != nil && r.files == nil && r.rewrites == nil && (r.Respond.Close || r.fixed.status >= http.StatusBadRequest)
}

// routing is an exchange's reusable memory for following a route.
type routing struct {
	journey
	host []byte
	// limits is the route's, where another reading of the path has lowered them.
	limits limits
	// counted holds the limits that the request has been counted in.
	counted []count
	// consented holds the auth services that have let the request pass. Of their
	// fields, vouched go to the node and granted to the client.
	consented        []*forwardAuth
	vouched, granted message.Header

	editor     editor
	compressor compress.Responder
}

func (r *routing) reset() {
	r.end()
	r.editor.replaced = false
	r.counted, r.consented, r.vouched, r.granted = r.counted[:0], r.consented[:0], nil, nil
}

// dispatch finds what is to answer the request, and has it do so.
func (x *exchange) dispatch() {
	if x.addressedToProxy() {
		x.send(x.ownHead(http.StatusOK, traffic.Options), nil)
		return
	}
	host, _ := message.SplitHost(x.request.Host)
	x.routing.host = appendHostName(x.routing.host[:0], host)
	host, target := x.routing.host, x.request.Target
	if x.table.challenge != nil && bytes.HasPrefix(target, []byte(challengePrefix)) {
		if answer, ok := x.table.challenge(string(host), string(target)); ok {
			x.send(x.ownHead(http.StatusOK, traffic.ACMEChallenge), []byte(answer))
			return
		}
	}
	s := x.table.findSite(host, x.client.port, x.client.secure)
	// A trusted proxy may have ended TLS, and would follow a redirect for ever.
	secure := len(x.scheme()) == len(schemeHTTPS)
	if s == nil || len(host) == 0 && s.redirects(x.client.secure || secure) {
		x.fail(faultNoSite)
		return
	}
	x.entry.Site, x.log, x.meter = s.id, s.log, s.unrouted.meter
	switch {
	case s.redirects(x.client.secure || secure):
		x.sendRedirect(http.StatusPermanentRedirect, traffic.HTTPSRedirect, []byte(x.table.secureURL(s, host, target)))
	case s.clientAuth != "" && s.clientAuth != x.client.clientAuth:
		x.fail(faultMisdirected)
	default:
		v := &x.routing.values
		v.Request, v.Target, v.Host, v.RequestID = x.request, target, host, x.entry.RequestID
		v.Client, v.Port, v.Secure = x.clientAddr, x.client.port, secure
		// A certificate shown to another site says nothing to this one.
		if s.clientAuth != "" {
			v.Subject = x.client.subject
		}
		x.serveSite(s)
	}
}

func (x *exchange) serveSite(s *site) {
	j := &x.routing.journey
	j.travel(s)
	r := j.route
	x.adopt(r)
	if r.compress != nil {
		x.routing.compressor.Start(r.compress, x.request, x.out)
		x.out = &x.routing.compressor
		defer x.endCompression()
	}
	if r.edited {
		x.edit(nil)
	}
	if (len(j.guards) > 0 || r.cors != nil) && !x.passGuards() {
		return
	}
	if j.status != 0 {
		x.answerForRoute()
		return
	}
	x.prepareOutgoing()
	if r.host != nil || r.requestEdits != nil || len(j.guards) > 0 || j.values.Path != &j.original {
		x.editRequest()
	}
	x.forward(r.upstream)
}

// adopt has the exchange carried, counted and logged as a route asks.
func (x *exchange) adopt(r *route) {
	l := &r.limits
	if x.routing.bodyLimit != l.body {
		x.routing.limits = *l
		l = &x.routing.limits
		l.body = x.routing.bodyLimit
	}
	x.setLimits(l)
	if x.routing.status == 0 {
		x.meter = r.meter
	}
	if r.Unlogged {
		x.log = nil
	}
}

func (x *exchange) endCompression() {
	if sent := x.routing.compressor.Sent(); sent > 0 {
		x.entry.BytesOut = sent
	}
	x.routing.compressor.Release()
}
