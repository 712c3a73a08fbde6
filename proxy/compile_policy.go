package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/compress"
	"github.com/hlb/hlb/internal/htpasswd"
	"github.com/hlb/hlb/internal/limit"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/template"
)

// policy is a compiled Policy. What was not asked for is nil.
type policy struct {
	guard                       *guard
	requestEdits, responseEdits []headerEdit
	compress                    *compress.Policy
	cors                        *cors
	pages                       map[int]*page
	// edited is set if answers must pass through an editor.
	edited bool
}

func (c *siteCompiler) policy(settings *Policy, scope template.Scope) policy {
	p := policy{
		guard:         c.guard(settings),
		requestEdits:  c.headerEdits(settings.RequestHeaders, scope),
		responseEdits: c.headerEdits(settings.ResponseHeaders, scope),
	}
	var err error
	if s := settings.Compress; s != nil {
		p.compress, err = compress.NewPolicy(s.Encodings, s.Types, s.MinLength, s.Level)
		c.check(err)
	}
	if settings.CORS != nil {
		p.cors = c.cors(settings.CORS)
	}
	for _, s := range settings.ErrorPages {
		if p.pages == nil {
			p.pages = map[int]*page{}
		}
		page := c.page(s.File)
		page.status, page.intercept = c.status(s.Status, 0), s.Intercept
		for _, status := range s.Statuses {
			if status < 400 || status > 599 {
				c.failf("an error page is for statuses from 400 to 599, not %d", status)
			}
			p.pages[status] = cmp.Or(p.pages[status], page)
		}
	}
	p.edited = p.responseEdits != nil || p.cors != nil || p.pages != nil || c.site.hsts != nil
	return p
}

func (c *siteCompiler) page(file string) *page {
	return &page{
		folder: static.Folder{Root: filepath.Dir(file), DefaultType: "text/html", Cache: c.cache},
		name:   []byte("/" + filepath.Base(file)),
	}
}

func (c *siteCompiler) checkField(name, value string) {
	if !message.ValidToken([]byte(name)) {
		c.failf("%q is not a header name", name)
	}
	if !message.ValidValue([]byte(value)) {
		c.failf("the value %q holds a line break or another control character, which a header cannot", value)
	}
}

// optionalField returns a header of one field, or of none if value is empty.
func (c *siteCompiler) optionalField(name, value string) message.Header {
	if c.checkField(name, value); value == "" {
		return nil
	}
	return message.Header{message.TextField(name, value)}
}

func (c *siteCompiler) fieldTemplate(text string, scope template.Scope) *template.Template {
	c.checkField("Value", text)
	return c.template(text, scope)
}

func (c *siteCompiler) checkEditable(name string) {
	c.checkField(name, "")
	switch kind := message.KindOf(name); {
	case kind == message.Host:
		c.failf("the Host header is set with the route's host setting")
	case kind.HopByHop(), kind == message.ContentLength:
		c.failf("hlb writes the %s header itself, for each connection; leave it out", name)
	}
}

func (c *siteCompiler) headerEdits(settings []HeaderEdit, scope template.Scope) []headerEdit {
	var edits []headerEdit
	for _, s := range settings {
		c.checkEditable(s.Name)
		edit := headerEdit{HeaderEdit: s, value: c.fieldTemplate(strings.TrimSpace(s.Value), scope)}
		text, constant := edit.value.Constant()
		if edit.field = message.TextField(s.Name, text); constant {
			edit.value = nil
		}
		edits = append(edits, edit)
	}
	return edits
}

// guard returns nil where there is nothing to guard, and one pointer for equal
// settings. A request that meets a guard twice then passes it once, and a site
// whose routes are guarded alike need not think about readings of a path. For
// that, a guard's templates see the site's scope and not the route's.
func (c *siteCompiler) guard(all *Policy) *guard {
	s := Policy{
		Access: all.Access, BasicAuth: all.BasicAuth, ForwardAuth: all.ForwardAuth, SatisfyAny: all.SatisfyAny,
		RateLimits: all.RateLimits, ConnectionLimits: all.ConnectionLimits, Maintenance: all.Maintenance,
	}
	if len(s.Access)+len(s.RateLimits)+len(s.ConnectionLimits) == 0 && s.BasicAuth == nil && s.ForwardAuth == nil && s.Maintenance == nil {
		return nil
	}
	key, _ := json.Marshal(s) // plain data always encodes
	if g := c.guards[string(key)]; g != nil {
		return g
	}
	g := &guard{access: s.Access, satisfyAny: s.SatisfyAny && (s.BasicAuth != nil || s.ForwardAuth != nil)}
	for _, l := range s.RateLimits {
		g.rates = append(g.rates, c.rateLimit(l))
	}
	for _, l := range s.ConnectionLimits {
		if l.Max < 1 {
			c.failf("a connection limit must allow at least one")
		}
		g.connections = append(g.connections, connectionLimit{c.counter("connections "+l.Zone, l.Key, l.Status), l})
	}
	if s.BasicAuth != nil {
		g.basicAuth = c.basicAuth(s.BasicAuth)
	}
	if s.ForwardAuth != nil {
		g.forwardAuth = c.forwardAuth(s.ForwardAuth)
	}
	if s.Maintenance != nil {
		g.maintenance = c.maintenance(s.Maintenance)
	}
	c.guards[string(key)] = g
	return g
}

// maxBurstSpan keeps the limiter's arithmetic far from overflow.
const maxBurstSpan = 10 * 365 * 24 * time.Hour

func (c *siteCompiler) rateLimit(s RateLimit) rateLimit {
	interval := max(s.Per/time.Duration(max(s.Requests, 1)), 1)
	if s.Requests < 1 || s.Per <= 0 || s.Burst < 0 {
		c.failf("a rate limit needs at least one request, a period above zero, and a burst of zero or more")
	} else if time.Duration(s.Burst) >= maxBurstSpan/interval {
		c.failf("the rate limit's burst would take more than ten years to use up")
	}
	// A changed rate starts afresh, or what was owed at the old one would go on
	// locking clients out.
	zone := "rate " + interval.String() + " " + s.Zone
	return rateLimit{c.counter(zone, s.Key, s.Status), s, limit.Rate{Interval: interval, Burst: s.Burst}}
}

func (c *siteCompiler) counter(zone, key string, status int) counter {
	if c.zones[zone] == nil {
		c.zones[zone] = &zoneSlot{new(limit.Zone)}
	}
	compiled := counter{zone: c.zones[zone], status: c.status(status, http.StatusTooManyRequests)}
	if key != "" && key != "{client_ip}" {
		compiled.key = c.template(key, c.scope)
	}
	return compiled
}

func (c *siteCompiler) basicAuth(s *BasicAuth) *basicAuth {
	if c.passwordFiles[s.File] == nil {
		file, err := htpasswd.Open(s.File)
		c.check(err)
		c.passwordFiles[s.File] = file
	}
	realm := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(cmp.Or(s.Realm, "Restricted"))
	return &basicAuth{s, c.passwordFiles[s.File], c.optionalField("WWW-Authenticate", `Basic realm="`+realm+`"`)}
}

func (c *siteCompiler) forwardAuth(s *ForwardAuth) *forwardAuth {
	for _, known := range c.site.forwardAuths {
		if reflect.DeepEqual(known.ForwardAuth, s) {
			return known // so that a request that meets it twice asks once
		}
	}
	for _, name := range s.CopyHeaders {
		c.checkEditable(name)
	}
	auth := &forwardAuth{
		ForwardAuth: s,
		target:      c.target(cmp.Or(s.Path, "/"), c.scope),
		edits:       c.headerEdits(s.RequestHeaders, c.scope),
		limits:      limits{timeout: cmp.Or(s.Timeout, defaultAuthTimeout)},
	}
	c.site.forwardAuths = append(c.site.forwardAuths, auth)
	return auth
}

func (c *siteCompiler) maintenance(s *Maintenance) *maintenance {
	m := &maintenance{Maintenance: s}
	if s.Page != "" {
		m.page = c.page(s.Page)
	}
	if s.RetryAfter > 0 {
		m.fields = c.optionalField("Retry-After", wholeSeconds(s.RetryAfter))
	}
	return m
}

// wholeSeconds rounds up, so that a client that waits as told has waited enough.
func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
