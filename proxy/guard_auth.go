package proxy

import (
	"bytes"
	"encoding/base64"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/htpasswd"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

var (
	faultUnauthorized    = &fault{401, traffic.Unauthorized, "A valid name and password are needed."}
	faultTooManyGuesses  = &fault{429, traffic.RateLimited, "Too many passwords are being checked. Try again shortly."}
	faultAuthUnavailable = &fault{503, traffic.AuthUnavailable, "The request cannot be authorised right now. Try again shortly."}
)

// basicAuth is a compiled BasicAuth.
type basicAuth struct {
	*BasicAuth
	users     *htpasswd.File
	challenge message.Header
}

// authenticate reports whether the request may go on. If not, it has been answered.
func (x *exchange) authenticate(g *guard) bool {
	if g.satisfyAny && g.forwardAuth != nil {
		x.showVouched() // the service may never be asked
	}
	if g.waivesAuth(x.clientAddr) {
		return true
	}
	if g.basicAuth != nil {
		switch f := x.checkPassword(g.basicAuth); {
		case f == nil && (g.satisfyAny || g.forwardAuth == nil):
			return true
		case f == nil, g.satisfyAny && g.forwardAuth != nil:
		case f == faultUnauthorized:
			x.fail(f, g.basicAuth.challenge...)
			return false
		default:
			x.fail(f, fieldRetryAfter)
			return false
		}
	}
	return x.askService(g.forwardAuth)
}

func (x *exchange) checkPassword(auth *basicAuth) *fault {
	users, err := auth.users.Users(x.entry.Time)
	if err != nil {
		x.client.server.complain("Cannot read a password file", zap.Error(err))
		return faultAuthUnavailable
	}
	name, password, given := x.credentials()
	if !given {
		return faultUnauthorized
	}
	right, err := x.table.verifier.Verify(users, name, password, uint64(x.clientKey()))
	switch {
	case err != nil:
		return faultTooManyGuesses
	case !right:
		return faultUnauthorized
	}
	x.entry.User, x.routing.values.User, x.clock = name, name, x.now()
	return nil
}

// credentials finds none in a request with two Authorization fields, where the
// node might believe the one that was not checked.
func (x *exchange) credentials() (name, password []byte, given bool) {
	var value []byte
	for _, field := range x.request.Header {
		if field.Kind == message.Authorization {
			if given {
				return nil, nil, false
			}
			value, given = field.Value, true
		}
	}
	scheme, encoded, _ := bytes.Cut(value, []byte{' '})
	text, err := base64.StdEncoding.AppendDecode(x.text, message.TrimSpace(encoded))
	if err != nil || !message.EqualFold(scheme, "basic") {
		return nil, nil, false
	}
	return bytes.Cut(x.keep(text), []byte{':'})
}
