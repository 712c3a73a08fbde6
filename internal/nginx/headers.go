package nginx

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hlb/hlb/internal/message"
)

// sentAnyway lists, for the headers that hlb makes itself, the values that mean the same.
var sentAnyway = map[string][]string{
	"x-real-ip":         {"$remote_addr"},
	"x-forwarded-for":   {"$proxy_add_x_forwarded_for", "$remote_addr"},
	"x-forwarded-proto": {"$scheme"},
	"x-forwarded-host":  {"$host", "$http_host", "$server_name"},
	"x-request-id":      {"$request_id"},
}

var diagnosticVariable = regexp.MustCompile(`\$\{?(msec|time_\w+|date_\w+|request_time|upstream_(\w+_time|status)|hostname|pid|connection|nginx_version|server_addr|remote_port|status|ssl_protocol|ssl_cipher)\b`)

// field translates the name and value of a header.
func (b *routeBuilder) field(d *directive, name, value string) (string, bool) {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		d.judge(Unsupported, "this is not a header's name")
	case message.KindOf(name).HopByHop() || message.KindOf(name) == message.ContentLength:
		d.judge(Unnecessary, forwarding)
	case message.KindOf(name) == message.Host:
		d.judge(Differs, "an answer has no Host, so none is sent")
	case diagnosticVariable.MatchString(value):
		d.judge(Differs, "this diagnostic header is not sent; the access log has the times and the node")
	default:
		d.judge(Converted, "")
		// nginx lets a long value, such as a security policy, run over several lines.
		value, ok := b.template(d, lineBreak.ReplaceAllString(value, " "))
		return strings.TrimSpace(value), ok
	}
	return "", false
}

var lineBreak = regexp.MustCompile(`\s*[\x01-\x1f\x7f]\s*`)

// requestEdits returns the edits of a location's request headers, and the Host
// if it sets one.
func (b *routeBuilder) requestEdits(directives []*directive) (edits body, host *directive) {
	var set []pair
	var removed []string
	for _, d := range directives {
		name, value := d.arg(0), d.arg(1)
		lower := strings.ToLower(name)
		passedOn := strings.EqualFold(value, "$http_"+strings.ReplaceAll(lower, "-", "_")) || lower == "content-type" && value == "$content_type"
		switch {
		case lower == "host":
			host = d
		case b.vouched[d]:
		case slices.Contains(sentAnyway[lower], value) || lower == "upgrade":
			d.judge(Unnecessary, forwarding)
		case passedOn && sentAnyway[lower] != nil && lower != "x-request-id":
			d.judge(Differs, "hlb passes this on only from clients { trusted_proxies }; list the proxy that stands before it there")
		case passedOn:
			d.judge(Unnecessary, "hlb passes headers on as they came")
		default:
			translated, ok := b.field(d, name, value)
			if ok && translated != "" {
				set = append(set, pair{name, quote(translated)})
			} else if ok || d.verdict > Converted && httpguts.ValidHeaderFieldName(name) {
				// What nginx would have overwritten must not come from the client.
				removed = append(removed, name)
			}
		}
	}
	if removed != nil {
		edits.set("remove", quoteAll(removed))
	}
	if set != nil {
		edits.set("set", mapOf(set))
	}
	return edits, host
}

func (b *routeBuilder) convertRequestHeaders(module string, to destination) {
	edits, hostDirective := b.requestEdits(b.scope.peek(module + "set_header"))
	if b.options["request_headers"] = nil; edits != nil {
		b.options["request_headers"] = blockOf("request_headers", edits)
	}
	host := to.authority()
	if hostDirective != nil {
		var ok bool
		if host, ok = b.template(hostDirective, hostDirective.arg(1)); !ok {
			return
		}
	}
	// On the usual ports a client's Host has no port for $host to leave out.
	if host == "{authority}" || host == "" || host == "{host}" && b.site.onUsualPorts() {
		hostDirective.judge(Unnecessary, forwarding)
		return
	}
	hostDirective.judge(Converted, "")
	b.action.set("host", quote(host))
}

// responseEdits gathers the edits of a location's response headers.
type responseEdits struct {
	removed []string
	// always applies to every answer, and onSuccess to those below 400.
	always, onSuccess struct{ set, add []pair }
}

func (b *routeBuilder) convertResponseHeaders(hidden []*directive) {
	var e responseEdits
	for _, d := range hidden {
		if _, ok := b.field(d, d.arg(0), ""); ok {
			e.removed = append(e.removed, d.arg(0))
		}
	}
	if cacheControl := expiry(b.scope.one("expires")); cacheControl != "" {
		e.onSuccess.set = append(e.onSuccess.set, pair{"Cache-Control", quote(cacheControl)})
	}
	for _, d := range b.scope.peek("add_header") {
		if b.answersText && strings.EqualFold(d.arg(0), "Content-Type") {
			continue
		}
		b.addHeader(&e, d)
	}
	b.moreHeaders(&e)

	var blocks body
	for i, edits := range []struct{ set, add []pair }{e.always, e.onSuccess} {
		var content body
		if i == 0 && e.removed != nil {
			content.set("remove", quoteAll(e.removed))
		}
		if edits.set != nil {
			content.set("set", mapOf(edits.set))
		}
		if edits.add != nil {
			content.set("add", mapOf(edits.add))
		}
		if content != nil && i == 1 {
			content = append(keyed("success_only", "true"), content...)
		}
		if content != nil {
			blocks.add("response_headers", content)
		}
	}
	b.options["response_headers"] = blocks
}

func (b *routeBuilder) addHeader(e *responseEdits, d *directive) {
	edits := &e.onSuccess
	if d.arg(2) == "always" {
		edits = &e.always
	} else if d.arg(2) != "" {
		d.judge(Unsupported, "the third argument can only be always; put a value with spaces in quotes")
		return
	}
	value, ok := b.field(d, d.arg(0), d.arg(1))
	// nginx replaces these two, and adds to all others.
	replaces := strings.EqualFold(d.arg(0), "ETag") || strings.EqualFold(d.arg(0), "Last-Modified")
	switch {
	case !ok:
	case value == "" && replaces:
		e.removed = append(e.removed, d.arg(0))
	case value == "":
	case replaces || strings.EqualFold(d.arg(0), "Content-Type"):
		edits.set = append(edits.set, pair{d.arg(0), quote(value)})
	default:
		edits.add = append(edits.add, pair{d.arg(0), quote(value)})
	}
}

// moreHeaders converts the headers-more module, whose directives add up from
// the outside in.
func (b *routeBuilder) moreHeaders(e *responseEdits) {
	var directives []*directive
	for s := b.scope; s != nil; s = s.parent {
		directives = slices.Concat(s.own["more_clear_headers"], s.own["more_set_headers"], directives)
	}
	for _, d := range directives {
		for _, arg := range d.args {
			if strings.HasPrefix(arg, "-") || strings.Contains(arg, "*") && d.name == "more_clear_headers" {
				d.judge(Unsupported, "conditions and wildcards are not converted")
				break
			}
			name, value, _ := strings.Cut(arg, ":")
			if value, ok := b.field(d, name, value); ok && value == "" {
				e.removed = append(e.removed, name)
			} else if ok {
				e.always.set = append(e.always.set, pair{name, quote(value)})
			}
		}
	}
}

// expiry returns the Cache-Control that an expires directive sends.
func expiry(d *directive) string {
	length, ok := parseTime(strings.TrimLeft(d.arg(0), "+-"))
	switch {
	case d == nil || d.arg(0) == "off":
		return ""
	case d.arg(0) == "max":
		length = 3650 * day
	case d.arg(0) == "epoch" || ok && strings.HasPrefix(d.arg(0), "-"):
		return "no-cache"
	case !ok || len(d.args) > 1:
		d.judge(Unsupported, "only a fixed time is converted; set Cache-Control on the routes that need it")
		return ""
	}
	return fmt.Sprint("max-age=", int64(length/time.Second))
}
