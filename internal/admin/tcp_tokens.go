package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
)

// linkLifetime is how long a dashboard link signs a browser in.
const linkLifetime = 12 * time.Hour

// role is what a token allows.
type role string

const (
	roleNone  role = ""
	roleAdmin role = "admin"
	// roleDashboard may look, drain and enable. A link is left behind in
	// terminals and browser histories, so it cannot redirect traffic or renew itself.
	roleDashboard role = "dashboard"
	roleRead      role = "read"
	roleBeat      role = "beat"
)

// complete fills in the tokens that the settings leave out.
func (t Tokens) complete(generated func(name string) (string, error)) (Tokens, error) {
	for name, token := range map[string]*string{"admin.token": &t.Admin, "read.token": &t.Read, "beat.token": &t.Beat} {
		if *token == "" {
			var err error
			if *token, err = generated(name); err != nil {
				return t, err
			}
		}
	}
	return t, t.validate()
}

func (t Tokens) roleOf(token string, now time.Time) role {
	switch {
	case token == "":
		return roleNone
	case sameSecret(token, t.Admin):
		return roleAdmin
	case sameSecret(token, t.Read):
		return roleRead
	case sameSecret(token, t.Beat):
		return roleBeat
	}
	seconds, _, _ := strings.Cut(token, ".")
	expires, err := strconv.ParseInt(seconds, 10, 64)
	if err == nil && now.Unix() < expires && sameSecret(token, t.linkToken(expires)) {
		return roleDashboard
	}
	return roleNone
}

// linkToken is signed rather than stored, so it outlives an upgrade, and a new
// admin token ends it.
func (t Tokens) linkToken(expires int64) string {
	seconds := strconv.FormatInt(expires, 10)
	mac := hmac.New(sha256.New, []byte(t.Admin))
	mac.Write([]byte("dashboard until " + seconds))
	return seconds + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// sameSecret compares digests, so that its time tells not even the length.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
