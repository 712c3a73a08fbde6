package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// scalar makes a reader of a function that parses text. expected describes
// what it takes.
func scalar[T any](expected string, parse func(string) (T, bool)) reader[T] {
	return func(v value) (result T, err error) {
		s, err := text(v)
		if err != nil {
			return result, err
		}
		result, ok := parse(s)
		if !ok {
			return result, v.expected(expected)
		}
		return result, nil
	}
}

// textThat reads the strings that pass a test.
func textThat(expected string, valid func(string) bool) reader[string] {
	return scalar(expected, func(s string) (string, bool) { return s, valid(s) })
}

// choice reads one of a few words.
func choice[T any](meanings map[string]T) reader[T] {
	return func(v value) (result T, err error) {
		word, err := text(v)
		if err != nil {
			return result, err
		}
		result, ok := meanings[strings.ToLower(word)]
		if !ok {
			return result, mistake{fmt.Sprintf("%s cannot be %s", v.key, v), suggest(word, slices.Sorted(maps.Keys(meanings)))}
		}
		return result, nil
	}
}

func integer(least, most int) reader[int] {
	return scalar(fmt.Sprintf("a whole number from %d to %d", least, most), func(s string) (int, bool) {
		n, err := strconv.Atoi(s)
		return n, err == nil && least <= n && n <= most
	})
}

const (
	day = 24 * time.Hour
	// longestDuration leaves room to multiply a duration without overflow.
	longestDuration = 3650 * day
	// shortestInterval keeps probes and lookups from becoming a flood.
	shortestInterval = 10 * time.Millisecond
	// largestCount bounds the numbers that have no natural limit.
	largestCount = 1_000_000_000
)

// durationFrom reads Go's durations, and whole days.
func durationFrom(least time.Duration) reader[time.Duration] {
	expected := `a duration with its unit, such as "500ms", "30s", "5m", "2h" or "7d"`
	if least > 0 {
		expected += fmt.Sprintf(", of at least %q", least)
	}
	return scalar(expected, func(s string) (time.Duration, bool) {
		if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 12); err == nil && strings.HasSuffix(s, "d") {
			s = strconv.FormatUint(24*days, 10) + "h"
		}
		d, err := time.ParseDuration(s)
		return d, err == nil && least <= d && d <= longestDuration
	})
}

var sizeSyntax = regexp.MustCompile(`(?i)^([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?$`)

// parseSize counts in powers of 1024, however the unit is spelled.
func parseSize(s string) (int64, bool) {
	parts := sizeSyntax.FindStringSubmatch(s)
	if parts == nil {
		return 0, false
	}
	bytes, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		bytes = math.Ldexp(bytes, 10*(1+strings.Index("kmgt", strings.ToLower(parts[2]))))
	}
	return int64(math.Ceil(bytes)), bytes < 1<<62
}

func parseNetwork(s string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(s); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(s)
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), err == nil && prefix.IsValid()
}

func parsePort(s string) (uint16, bool) {
	n, err := strconv.ParseUint(s, 10, 16)
	return uint16(n), err == nil && n != 0
}

var hostSyntax = regexp.MustCompile(`(?i)^[a-z0-9_]([a-z0-9_-]{0,62})(\.[a-z0-9_][a-z0-9_-]{0,62})*\.?$`)

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	// What is all digits and dots, and no address, is a mistyped one.
	return err == nil || len(host) <= 254 && hostSyntax.MatchString(host) && strings.Trim(host, "0123456789.") != ""
}

func parseHostPort(s string) (string, bool) {
	host, port, err := net.SplitHostPort(s)
	_, ok := parsePort(port)
	return strings.ToLower(s), err == nil && ok && validHost(host)
}

// parseListenAddress allows an empty host, for all, and port 0, for any.
func parseListenAddress(s string) (string, bool) {
	host, port, err := net.SplitHostPort(s)
	_, ok := parsePort(port)
	return strings.ToLower(s), err == nil && (ok || port == "0") && (host == "" || validHost(host))
}

func portOf(address string) uint16 {
	port, _ := parsePort(address[strings.LastIndexByte(address, ':')+1:])
	return port
}

func validURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func validTarget(s string) bool {
	_, err := url.ParseRequestURI(s)
	return err == nil && strings.HasPrefix(s, "/") && !strings.Contains(s, " ")
}

func validToken(s string) bool { return httpguts.ValidHeaderFieldName(s) }

var (
	boolean = scalar("true or false", func(s string) (bool, bool) { return s == "true", s == "true" || s == "false" })
	count   = integer(1, largestCount)
	// duration may be zero, and period may not.
	duration = durationFrom(0)
	period   = durationFrom(time.Millisecond)
	size     = scalar(`a size such as "512KB", "10MB" or "1GB"`, parseSize)
	port     = scalar("a port from 1 to 65535", parsePort)
	network  = scalar(`an address or a range, such as "192.0.2.7" or "10.0.0.0/8"`, parseNetwork)
	hostPort = scalar(`a host and port, such as "127.0.0.1:53"`, parseHostPort)
	hostName = textThat(`a host name, such as "api.example.com"`, validHost)
	webURL   = textThat("a URL that starts with http:// or https://", validURL)
	target   = textThat(`a path that starts with a slash and has no spaces, such as "/health"`, validTarget)
	nonEmpty = textThat("some text", func(s string) bool { return s != "" })
	token    = textThat("a name of letters, digits and dashes", validToken)
	oneLine  = textThat("text on one line, without control characters", httpguts.ValidHeaderFieldValue)
	method   = scalar(`a method, such as "GET"`, func(s string) (string, bool) {
		return strings.ToUpper(s), validToken(s)
	})
	hostHeader   = textThat(`a host name, such as "api.example.com"`, httpguts.ValidHostHeader)
	emailAddress = textThat(`an address such as "ops@example.com"`, func(s string) bool {
		address, err := mail.ParseAddress(s)
		return err == nil && address.Address == s
	})
	listenAddress = scalar(`an address with a port, such as ":80" or "127.0.0.1:8080"`, parseListenAddress)
)

// maxPatternLength bounds a regular expression.
const maxPatternLength = 8 << 10

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternLength {
		return nil, mistake{fmt.Sprintf("the regular expression is longer than %d bytes", maxPatternLength), "split it, or use a lookup"}
	}
	compiled, err := regexp.Compile(pattern)
	if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, mistake{"bad regular expression: " + syntaxErr.Code.String(), "use RE2 syntax, which has no look-around and no back-references"}
	}
	return compiled, err
}

func pattern(v value) (*regexp.Regexp, error) {
	s, err := text(v)
	if err != nil {
		return nil, err
	}
	return compilePattern(s)
}
