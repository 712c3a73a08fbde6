package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/hlb/hlb/internal/htpasswd"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/proxy"
)

// inherited is what a site hands down to its routes. Each route starts from a
// copy, and replaces the slices and pointers that it changes.
type inherited struct {
	proxy.Route
	// allow is nil where no list was given.
	allow, deny []netip.Prefix
}

// decode reads the keys that sites and routes share. owner tells their limits'
// counters from all others.
func (in *inherited) decode(b *block, owner string) {
	set(b, "timeout", &in.Timeout, period)
	set(b, "body_limit", &in.BodyLimit, size)
	set(b, "buffer_requests", &in.BufferRequests, boolean)
	set(b, "buffer_responses", &in.BufferResponses, boolean)
	decodeHeaders(b, "request_headers", &in.RequestHeaders)
	decodeHeaders(b, "response_headers", &in.ResponseHeaders)
	optional(b, "compress", &in.Compress, decodeCompress)
	optional(b, "cors", &in.CORS, decodeCORS)
	several(b, "error_page", &in.ErrorPages, decodeErrorPage)
	optional(b, "maintenance", &in.Maintenance, decodeMaintenance)

	allows := set(b, "allow", &in.allow, ranges)
	if denies := set(b, "deny", &in.deny, ranges); allows || denies {
		in.Access = accessRules(in.allow, in.deny)
	}
	optional(b, "basic_auth", &in.BasicAuth, decodeBasicAuth)
	optional(b, "forward_auth", &in.ForwardAuth, decodeForwardAuth)
	set(b, "satisfy", &in.SatisfyAny, choice(map[string]bool{"all": false, "any": true}))
	limits := 0
	ownZone := func() string {
		limits++
		return fmt.Sprint(owner, " #", limits)
	}
	several(b, "rate_limit", &in.RateLimits, func(b *block) proxy.RateLimit { return decodeRateLimit(b, ownZone()) })
	several(b, "connection_limit", &in.ConnectionLimits, func(b *block) proxy.ConnectionLimit { return decodeConnectionLimit(b, ownZone()) })
}

// ranges never returns nil. "all" is the zero range.
func ranges(v value) ([]netip.Prefix, error) {
	found, err := list(scalar(`an address, a range such as "10.0.0.0/8", or "all"`, func(s string) (netip.Prefix, bool) {
		if s == "all" {
			return netip.Prefix{}, true
		}
		return parseNetwork(s)
	}))(v)
	return append([]netip.Prefix{}, found...), err
}

// accessRules lets the narrowest range decide, and deny win a tie. An allow
// list shuts out whoever is on neither.
func accessRules(allow, deny []netip.Prefix) []proxy.AccessRule {
	var rules []proxy.AccessRule
	for _, r := range deny {
		rules = append(rules, proxy.AccessRule{Range: r})
	}
	for _, r := range allow {
		rules = append(rules, proxy.AccessRule{Range: r, Allow: true})
	}
	slices.SortStableFunc(rules, func(a, b proxy.AccessRule) int { return cmp.Compare(b.Range.Bits(), a.Range.Bits()) })
	if allow != nil && (len(rules) == 0 || rules[len(rules)-1].Range.IsValid()) {
		rules = append(rules, proxy.AccessRule{})
	}
	return rules
}

// decodeHeaders puts a block's edits after those that it inherits.
func decodeHeaders(b *block, kind string, edits *[]proxy.HeaderEdit) {
	inherit := true
	var own []proxy.HeaderEdit
	decode := func(b *block) {
		set(b, "inherit", &inherit, boolean)
		own = append(own, decodeHeaderEdits(b)...)
	}
	b.each(kind, unlabelled, decode)
	if b.shorthand(kind, decode) || !inherit {
		*edits = own
	} else if own != nil {
		*edits = slices.Concat(*edits, own)
	}
}

func editableHeader(v value) (string, error) {
	name, err := token(v)
	switch kind := message.KindOf(name); {
	case kind == message.Host:
		return "", mistake{"Host is not edited here", `write host = "..." in the route`}
	case kind.HopByHop(), kind == message.ContentLength:
		return "", mistake{"hlb writes " + v.String() + " itself, for each connection", "remove it; WebSockets need no setting"}
	}
	return name, err
}

func decodeHeaderEdits(b *block) []proxy.HeaderEdit {
	fields := func(op proxy.HeaderOp) reader[[]proxy.HeaderEdit] {
		return entries(func(name, content value) (edit proxy.HeaderEdit, err error) {
			edit.Op = op
			if edit.Name, err = checked(name, editableHeader); err == nil {
				edit.Value, err = fieldTemplate(content)
			}
			return edit, err
		})
	}
	var removed, replaced, added []proxy.HeaderEdit
	set(b, "remove", &removed, list(func(v value) (proxy.HeaderEdit, error) {
		name, err := editableHeader(v)
		return proxy.HeaderEdit{Op: proxy.RemoveHeader, Name: name}, err
	}))
	set(b, "set", &replaced, fields(proxy.SetHeader))
	set(b, "add", &added, fields(proxy.AddHeader))
	edits := slices.Concat(removed, replaced, added)
	var successOnly bool
	if b.kind == "response_headers" && set(b, "success_only", &successOnly, boolean) {
		for i := range edits {
			edits[i].SuccessOnly = successOnly
		}
	}
	return edits
}

func decodeCompress(b *block) *proxy.Compress {
	compress := &proxy.Compress{}
	set(b, "encodings", &compress.Encodings, list(choice(map[string]string{"zstd": "zstd", "gzip": "gzip"})))
	set(b, "types", &compress.Types, list(scalar(`a media type such as "text/html", "text/*" or "*"`, func(s string) (string, bool) {
		kind, subtype, _ := strings.Cut(s, "/")
		return strings.ToLower(s), s == "*" || validToken(kind) && validToken(subtype)
	})))
	set(b, "min_size", &compress.MinLength, size)
	set(b, "level", &compress.Level, integer(1, 9))
	return compress
}

var origin = scalar(`an origin such as "https://app.example.com", with no path, or "*"`, func(s string) (string, bool) {
	scheme, host, _ := strings.Cut(s, "://")
	return strings.ToLower(s), s == "*" || s == "null" || validToken(scheme) && host != "" && !strings.ContainsAny(host, "/?# ")
})

func decodeCORS(b *block) *proxy.CORS {
	cors := &proxy.CORS{}
	need(b, "origins", &cors.Origins, list(origin), `["https://app.example.com"]`)
	set(b, "methods", &cors.Methods, list(method))
	set(b, "headers", &cors.Headers, list(token))
	set(b, "expose", &cors.Expose, list(token))
	set(b, "max_age", &cors.MaxAge, duration)
	if set(b, "credentials", &cors.Credentials, boolean); cors.Credentials && slices.Contains(cors.Origins, "*") {
		b.fail("credentials", `credentials with the origin "*" would let any web page act as your users`, "list the origins")
	}
	return cors
}

var errorStatus = integer(400, 599)

func decodeErrorPage(b *block) proxy.ErrorPage {
	var page proxy.ErrorPage
	need(b, "statuses", &page.Statuses, list(errorStatus), "[502, 503, 504]")
	need(b, "file", &page.File, laterPath, `"/var/www/50x.html"`)
	set(b, "status", &page.Status, integer(200, 599))
	set(b, "intercept", &page.Intercept, boolean)
	return page
}

func decodeMaintenance(b *block) *proxy.Maintenance {
	maintenance := &proxy.Maintenance{}
	set(b, "if_exists", &maintenance.IfExists, filePath)
	set(b, "page", &maintenance.Page, laterPath)
	set(b, "allow", &maintenance.Allow, list(network))
	set(b, "retry_after", &maintenance.RetryAfter, durationFrom(time.Second))
	return maintenance
}

func decodeBasicAuth(b *block) *proxy.BasicAuth {
	auth := &proxy.BasicAuth{Realm: "Restricted"}
	need(b, "users", &auth.File, usersPath, `"/etc/hlb/htpasswd"`)
	set(b, "realm", &auth.Realm, oneLine)
	return auth
}

func usersPath(v value) (string, error) {
	path, err := readablePath(v)
	if err != nil || v.isolated || v.userFiles[path] {
		return path, err
	}
	if _, err := htpasswd.Open(path); err != nil {
		return "", v.foreign(err)
	}
	v.userFiles[path] = true
	return path, nil
}

func decodeForwardAuth(b *block) *proxy.ForwardAuth {
	auth := &proxy.ForwardAuth{Path: "/", Timeout: defaultForwardAuthTimeout}
	need(b, "pool", &auth.Pool, poolName, `"auth"`)
	set(b, "path", &auth.Path, fieldTemplate)
	decodeHeaders(b, "request_headers", &auth.RequestHeaders)
	set(b, "copy_headers", &auth.CopyHeaders, list(editableHeader))
	set(b, "timeout", &auth.Timeout, period)
	return auth
}

func decodeRateLimit(b *block, ownZone string) proxy.RateLimit {
	limit := proxy.RateLimit{Zone: ownZone, Key: "{client_ip}", Per: time.Second}
	need(b, "requests", &limit.Requests, count, "10")
	set(b, "per", &limit.Per, period)
	limit.Burst = limit.Requests - 1
	set(b, "burst", &limit.Burst, integer(0, largestCount))
	set(b, "delay", &limit.Delay, boolean)
	set(b, "key", &limit.Key, requestValue)
	set(b, "status", &limit.Status, errorStatus)
	shareZone(b, &limit.Zone, fmt.Sprint(limit.Key, limit.Requests, limit.Per))
	return limit
}

func decodeConnectionLimit(b *block, ownZone string) proxy.ConnectionLimit {
	limit := proxy.ConnectionLimit{Zone: ownZone, Key: "{client_ip}"}
	need(b, "max", &limit.Max, count, "20")
	set(b, "key", &limit.Key, requestValue)
	set(b, "status", &limit.Status, errorStatus)
	shareZone(b, &limit.Zone, limit.Key)
	return limit
}

// zone is the first use of counters that limits share by name.
type zone struct {
	at hcl.Range
	// shape is what all of them must agree on.
	shape string
}

func shareZone(b *block, name *string, shape string) {
	if !set(b, "zone", name, token) || b.unsettled() {
		return
	}
	*name = b.kind + " " + *name
	if first, used := b.zones[*name]; !used {
		b.zones[*name] = zone{b.where("zone"), shape}
	} else if first.shape != shape {
		b.fail("zone", "the zone has another key or rate at "+place(first.at), "make them the same, or name another zone")
	}
}
