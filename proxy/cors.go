package proxy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/message"
)

// cors is a compiled CORS.
type cors struct {
	anyOrigin bool
	origins   []originPattern
	// granted goes with every answer to an allowed origin, and preflight with
	// the answer to its preflight request.
	granted, preflight      message.Header
	echoMethod, echoHeaders bool
}

// originPattern is an origin, with host labels between before and after if wild.
type originPattern struct {
	before, after string
	wild          bool
}

var (
	originForm = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://((\*\.)?[a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?$`)

	allowOriginName  = []byte("Access-Control-Allow-Origin")
	allowMethodsName = []byte("Access-Control-Allow-Methods")
	allowHeadersName = []byte("Access-Control-Allow-Headers")
	allowAnyOrigin   = message.NewField(allowOriginName, []byte("*"))
	varyOrigin       = message.TextField("Vary", "Origin")
	varyPreflight    = message.TextField("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
)

func (c *siteCompiler) cors(s *CORS) *cors {
	compiled := &cors{anyOrigin: slices.Contains(s.Origins, "*"), echoMethod: len(s.Methods) == 0, echoHeaders: len(s.Headers) == 0}
	if compiled.anyOrigin && s.Credentials {
		c.failf(`credentials with the origin "*" would let any site act as your users; list the origins`)
	}
	for _, origin := range s.Origins {
		// Browsers send an origin in lower case, with no slash and no default port.
		sent := strings.TrimSuffix(strings.ToLower(origin), "/")
		if strings.HasPrefix(sent, "https:") {
			sent = strings.TrimSuffix(sent, ":443")
		} else if strings.HasPrefix(sent, "http:") {
			sent = strings.TrimSuffix(sent, ":80")
		}
		if sent != "*" && !originForm.MatchString(sent) {
			c.failf(`%q is not an origin such as "https://app.example.com" or "https://*.example.com"`, origin)
		}
		before, after, wild := strings.Cut(sent, "*")
		compiled.origins = append(compiled.origins, originPattern{before, after, wild})
	}
	compiled.granted = c.optionalField("Access-Control-Expose-Headers", strings.Join(s.Expose, ", "))
	if s.Credentials {
		compiled.granted = append(compiled.granted, message.TextField("Access-Control-Allow-Credentials", "true"))
	}
	compiled.preflight = slices.Concat(
		c.optionalField(string(allowMethodsName), strings.ToUpper(strings.Join(s.Methods, ", "))),
		c.optionalField(string(allowHeadersName), strings.Join(s.Headers, ", ")))
	if s.MaxAge > 0 {
		compiled.preflight = append(compiled.preflight, message.TextField("Access-Control-Max-Age", wholeSeconds(s.MaxAge)))
	}
	return compiled
}

func (c *cors) allows(origin []byte) bool {
	return c.anyOrigin || slices.ContainsFunc(c.origins, func(p originPattern) bool {
		labels := len(origin) - len(p.before) - len(p.after)
		if labels < 0 || p.wild != (labels > 0) {
			return false
		}
		middle := origin[len(p.before):][:labels]
		host, _ := message.SplitHost(middle)
		return len(host) == labels && string(origin[:len(p.before)]) == p.before && string(origin[len(p.before)+labels:]) == p.after
	})
}

func isPreflight(request *message.Request) bool {
	return string(request.Method) == http.MethodOptions &&
		request.Header.Named("origin") != nil && request.Header.Named("access-control-request-method") != nil
}

// mark replaces what an answer says about who may read it. A node's own grants
// go, or they could widen the route's, and browsers refuse a doubled one.
func (c *cors) mark(answer message.Header, request *message.Request) message.Header {
	const grants = "access-control-allow-"
	answer = slices.DeleteFunc(answer, func(f message.Field) bool {
		return len(f.Name) > len(grants) && message.EqualFold(f.Name[:len(grants)], grants)
	})
	origin := request.Header.Named("origin")
	switch {
	case c.anyOrigin:
		answer = append(answer, allowAnyOrigin)
	case c.allows(origin):
		answer = append(answer, varyOrigin, message.Field{Name: allowOriginName, Value: origin})
	default:
		return append(answer, varyOrigin)
	}
	if answer = append(answer, c.granted...); !isPreflight(request) {
		return answer
	}
	answer = append(append(answer, varyPreflight), c.preflight...)
	if c.echoMethod {
		answer = append(answer, message.Field{Name: allowMethodsName, Value: request.Header.Named("access-control-request-method")})
	}
	if asked := request.Header.Named("access-control-request-headers"); c.echoHeaders && len(asked) > 0 {
		answer = append(answer, message.Field{Name: allowHeadersName, Value: asked})
	}
	return answer
}
