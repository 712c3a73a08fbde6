package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
)

// Question describes a request to explain. Only URL is required.
type Question struct {
	URL, Method string
	// Header holds lines of the form "Name: value".
	Header []string
	Client netip.Addr
}

// Explanation says where a request would go, and why. Site, Route and Pool are
// empty where it would reach none.
type Explanation struct {
	Site  string `json:"site"`
	Route string `json:"route"`
	Pool  string `json:"pool"`
	Steps []Step `json:"steps"`
}

// Step is one decision on a request's way.
type Step struct {
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

// String returns the steps, one to a line.
func (e *Explanation) String() string {
	var text strings.Builder
	for _, step := range e.Steps {
		fmt.Fprintf(&text, "%-8s %s\n", step.Topic, step.Text)
	}
	return text.String()
}

// Explain follows a request through the settings. It looks at static files and
// password files, and contacts nothing.
func Explain(settings Settings, q Question) (*Explanation, error) {
	table, err := newTable(settings)
	if err != nil {
		return nil, err
	}
	e := &Explanation{}
	j := &journey{steps: &e.Steps}
	if err := q.describe(&j.values); err != nil {
		return nil, err
	}
	v := &j.values
	s := table.findSite(v.Host, v.Port, v.Secure)
	if s == nil {
		j.note("site", "none serves %s over %s on port %d", v.Host, map[bool]string{false: "HTTP", true: "HTTPS"}[v.Secure], v.Port)
		j.note("answer", "404, from hlb")
		return e, nil
	}
	e.Site = s.id
	j.note("site", "%q, %s", s.id, whySite(s, v.Host))
	if s.redirects(v.Secure) {
		j.note("answer", "308 Permanent Redirect, to %s", table.secureURL(s, v.Host, v.Target))
		return e, nil
	}
	j.travel(s)
	defer j.end()
	e.Route = j.route.Path
	if j.explainGuards() {
		return e, nil
	}
	if j.explainOutcome(); j.status == 0 {
		e.Pool = j.route.Pool
	}
	j.explainPolicy()
	return e, nil
}

func (q Question) describe(v *template.Values) error {
	scheme, rest, found := strings.Cut(q.URL, "://")
	if !found || strings.Contains(scheme, "/") {
		return fmt.Errorf("%q is not a whole URL: start it with http:// or https://", q.URL)
	}
	// The target is cut out by hand, since a URL parser would tidy it.
	rest, _, _ = strings.Cut(rest, "#")
	end := strings.IndexAny(rest+"/", "/?")
	authority, err := url.Parse(scheme + "://" + rest[:end])
	if err != nil || authority.Host == "" || !slices.Contains([]string{"http", "https", "ws", "wss"}, authority.Scheme) {
		return fmt.Errorf("%q is not an http or https URL with a host", q.URL)
	}
	v.Target = []byte("/" + strings.TrimPrefix(strings.ReplaceAll(rest[end:], " ", "%20"), "/"))
	v.Secure, v.Port, v.Client = authority.Scheme == "https" || authority.Scheme == "wss", 80, q.Client.Unmap()
	if port, err := strconv.ParseUint(authority.Port(), 10, 16); err == nil {
		v.Port = uint16(port)
	} else if v.Secure {
		v.Port = 443
	}
	ascii, _ := idna.ToASCII(strings.ToLower(authority.Host)) // what stays invalid is refused below
	v.Request = &message.Request{
		Method: []byte(strings.ToUpper(cmp.Or(q.Method, http.MethodGet))), Target: v.Target, Host: []byte(ascii), Version: message.HTTP11,
	}
	for _, line := range q.Header {
		name, value, found := strings.Cut(line, ":")
		field := message.TextField(name, strings.TrimSpace(value))
		if !found || !message.ValidToken(field.Name) || !message.ValidValue(field.Value) {
			return fmt.Errorf("the header %q is not of the form 'Name: value'", line)
		}
		if v.Request.Header = append(v.Request.Header, field); field.Kind == message.Host {
			v.Request.Host = field.Value
		}
	}
	host, valid := message.SplitHost(v.Request.Host)
	if !valid || !message.ValidTarget(v.Target) || !message.ValidToken(v.Request.Method) {
		return errors.New("the request's host, target or method holds characters that HTTP does not allow")
	}
	v.Host = appendHostName(nil, host)
	return nil
}
