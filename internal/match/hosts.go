// Package match finds the site for a host and the route for a path, without
// allocating and at a cost that does not grow with their number.
package match

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// Hosts maps host names to values. The zero value is empty.
type Hosts[T any] struct {
	exact    map[string][]T
	suffixes map[string][]T // ".example.com" for "*.example.com"
	prefixes map[string][]T // "www." for "www.*"
	patterns []hostPattern[T]
	others   []T
}

type hostPattern[T any] struct {
	*regexp.Regexp
	value T
}

// Add files a value under a name in lower case: "example.com",
// "*.example.com", "www.*", "~pattern" or "*".
func (h *Hosts[T]) Add(name string, value T) error {
	file := func(table *map[string][]T, key string) {
		if *table == nil {
			*table = map[string][]T{}
		}
		(*table)[key] = append((*table)[key], value)
	}
	stars := strings.Count(name, "*")
	switch {
	case name == "*":
		h.others = append(h.others, value)
	case strings.HasPrefix(name, "~"):
		pattern, err := regexp.Compile(name[1:])
		if err != nil {
			return err
		}
		h.patterns = append(h.patterns, hostPattern[T]{pattern, value})
	case stars == 0:
		file(&h.exact, name)
	case stars == 1 && strings.HasPrefix(name, "*."):
		file(&h.suffixes, name[1:])
	case stars == 1 && strings.HasSuffix(name, ".*"):
		file(&h.prefixes, name[:len(name)-1])
	default:
		return fmt.Errorf("the name %q may have one *, as its whole first or last label", name)
	}
	return nil
}

// maxName is the longest name in the DNS. Longer hosts match no wildcard, which
// keeps the walk over their labels short.
const maxName = 253

// Find offers accept the values for a host in lower case, best first, and
// returns the first that it takes. The order is: the exact name, leading
// wildcards and then trailing ones from the longest, patterns, "*".
func (h *Hosts[T]) Find(host []byte, accept func(T) bool) (value T, found bool) {
	if value, found = first(h.exact[string(host)], accept); found {
		return value, true
	}
	if len(host) > maxName {
		return first(h.others, accept)
	}
	for i := 1; h.suffixes != nil && i < len(host); i++ {
		if host[i] == '.' {
			if value, found = first(h.suffixes[string(host[i:])], accept); found {
				return value, true
			}
		}
	}
	for rest := host; h.prefixes != nil; {
		dot := bytes.LastIndexByte(rest, '.')
		if dot < 0 {
			break
		}
		if value, found = first(h.prefixes[string(rest[:dot+1])], accept); found {
			return value, true
		}
		rest = rest[:dot]
	}
	for _, pattern := range h.patterns {
		if pattern.Match(host) && accept(pattern.value) {
			return pattern.value, true
		}
	}
	return first(h.others, accept)
}

func first[T any](values []T, accept func(T) bool) (none T, found bool) {
	for _, value := range values {
		if accept(value) {
			return value, true
		}
	}
	return none, false
}
