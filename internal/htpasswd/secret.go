package htpasswd

import (
	"crypto/sha1"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apache "github.com/tg123/go-htpasswd"
	"golang.org/x/crypto/bcrypt"
)

// Bounds on the work in one check: each is some seconds of CPU.
const (
	maxBcryptCost = 17
	maxRounds     = 5_000_000
)

// secret is one user's hashed password.
type secret struct {
	text    string
	matches func(password []byte) bool
	// slow marks the schemes that are costly on purpose.
	slow bool
}

var (
	errMalformed = errors.New("has a malformed hash")
	errScheme    = errors.New("is not hashed with bcrypt, apr1, SHA-1, SHA-256 or SHA-512 (DES crypt is too weak to accept)")

	bcryptForm   = regexp.MustCompile(`^\$2[abxy]?\$\d\d\$[./A-Za-z0-9]{53}$`)
	md5CryptForm = regexp.MustCompile(`^\$(apr1|1)\$[^$]{0,8}\$[./A-Za-z0-9]{22}$`)
	shaCryptForm = regexp.MustCompile(`^\$([56])\$(?:rounds=(\d{1,9})\$)?([^$]{0,16})\$([./A-Za-z0-9]{43}|[./A-Za-z0-9]{86})$`)
)

// isLocked reports whether the entry is one that no password matches.
func (s *secret) isLocked() bool { return s.text == "*" || strings.HasPrefix(s.text, "!") }

func parseSecret(text string) (*secret, error) {
	s := &secret{text: text, slow: strings.HasPrefix(text, "$")}
	var err error
	switch scheme, rest, _ := strings.Cut(text, "}"); {
	case s.isLocked():
		s.matches = func([]byte) bool { return false }
	case scheme == "{PLAIN":
		s.matches = func(password []byte) bool { return equal(password, rest) }
	case scheme == "{SHA", scheme == "{SSHA":
		s.matches, err = parseSHA1(rest)
	case strings.HasPrefix(text, "$2"):
		s.matches, err = parseBcrypt(text)
	case strings.HasPrefix(text, "$apr1$"), strings.HasPrefix(text, "$1$"):
		s.matches, err = parseMD5Crypt(text)
	case strings.HasPrefix(text, "$5$"), strings.HasPrefix(text, "$6$"):
		s.matches, err = parseSHACrypt(text)
	default:
		err = errScheme
	}
	return s, err
}

func parseSHA1(encoded string) (func([]byte) bool, error) {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(decoded) < sha1.Size {
		return nil, errMalformed
	}
	want, salt := string(decoded[:sha1.Size]), decoded[sha1.Size:]
	return func(password []byte) bool {
		sum := sha1.Sum(slices.Concat(password, salt))
		return equal(sum[:], want)
	}, nil
}

func parseBcrypt(text string) (func([]byte) bool, error) {
	cost, err := bcrypt.Cost([]byte(text))
	if err != nil || !bcryptForm.MatchString(text) {
		return nil, errMalformed
	}
	if cost > maxBcryptCost {
		return nil, fmt.Errorf("has a bcrypt cost above %d", maxBcryptCost)
	}
	return func(password []byte) bool { return bcrypt.CompareHashAndPassword([]byte(text), password) == nil }, nil
}

func parseMD5Crypt(text string) (func([]byte) bool, error) {
	if !md5CryptForm.MatchString(text) {
		return nil, errMalformed
	}
	return matcher(apache.AcceptMd5(text))
}

func parseSHACrypt(text string) (func([]byte) bool, error) {
	parts := shaCryptForm.FindStringSubmatch(text)
	if parts == nil {
		return nil, errMalformed
	}
	rounds := 5000
	if stated, err := strconv.Atoi(parts[2]); err == nil {
		rounds = max(stated, 1000)
	}
	if rounds > maxRounds {
		return nil, fmt.Errorf("has more than %d rounds", maxRounds)
	}
	// The library panics on rounds that are not written as it would write them.
	return matcher(apache.AcceptCryptSha(fmt.Sprintf("$%s$rounds=%d$%s$%s", parts[1], rounds, parts[3], parts[4])))
}

// matcher hides the library's errors, which quote the hash.
func matcher(hash apache.EncodedPasswd, err error) (func([]byte) bool, error) {
	if err != nil {
		return nil, errMalformed
	}
	return func(password []byte) bool { return hash.MatchesPassword(string(password)) }, nil
}

func equal(got []byte, want string) bool { return subtle.ConstantTimeCompare(got, []byte(want)) == 1 }
