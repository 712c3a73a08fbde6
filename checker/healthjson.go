package checker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// maxDependencies bounds how many of an answer's entries are kept.
const maxDependencies = 16

// Health JSON has no standard. These words cover the IETF draft, Spring Boot,
// NestJS Terminus, ASP.NET, MicroProfile, and what people write by hand.
var (
	groupKeys  = []string{"checks", "components", "dependencies", "details", "entries", "services"}
	nameKeys   = []string{"name", "component", "id"}
	statusKeys = []string{"status", "state", "ok", "healthy"}
	detailKeys = []string{"error", "message", "output", "description", "reason"}

	degradedWords = []string{"degraded", "warn", "warning"}
	// A status is unwell if it starts with one of these.
	unwellWords = []string{
		"degraded", "warn", "down", "fail", "error", "unhealthy", "critical", "timeout", "timed out",
		"unavailable", "unreachable", "disconnected", "out_of_service",
	}
)

type object = map[string]any

// readHealthJSON finds what it can in a health answer, which may be anything.
func readHealthJSON(body []byte) (degraded bool, failing []Dependency) {
	var root object
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &root) != nil {
		return false, nil
	}
	degraded = root["degraded"] == true || slices.Contains(degradedWords, strings.ToLower(statusOf(root)))
	for _, key := range slices.Sorted(maps.Keys(root)) {
		switch _, isFlag := root[key].(bool); {
		case slices.Contains(groupKeys, key):
			failing = appendGroup(failing, root[key])
		case !isFlag && !slices.Contains(statusKeys, key) && !slices.Contains(detailKeys, key):
			failing = appendIfUnwell(failing, key, root[key])
		}
	}
	return degraded, failing
}

// appendGroup reads entries that are keyed by name, or listed with one.
func appendGroup(failing []Dependency, group any) []Dependency {
	switch group := group.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(group)) {
			entry := group[name]
			if readings, ok := entry.([]any); ok {
				entry = worst(readings)
			}
			failing = appendIfUnwell(failing, name, entry)
		}
	case []any:
		for _, entry := range group {
			failing = appendIfUnwell(failing, textOf(entry, nameKeys), entry)
		}
	}
	return failing
}

func worst(readings []any) any {
	if i := slices.IndexFunc(readings, func(r any) bool { return unwell(statusOf(r)) }); i >= 0 {
		return readings[i]
	}
	return nil
}

func appendIfUnwell(failing []Dependency, name string, entry any) []Dependency {
	status := statusOf(entry)
	if name == "" || !unwell(status) || len(failing) == maxDependencies {
		return failing
	}
	detail := textOf(entry, detailKeys)
	if fields, ok := entry.(object); ok {
		detail = cmp.Or(detail, textOf(fields["details"], detailKeys))
	}
	return append(failing, Dependency{Name: plain(name), Status: plain(status), Detail: plain(detail)})
}

func statusOf(entry any) string {
	switch entry := entry.(type) {
	case string:
		return entry
	case bool:
		if entry {
			return "up"
		}
		return "down"
	case object:
		for _, key := range statusKeys {
			if status := statusOf(entry[key]); status != "" {
				return status
			}
		}
	}
	return ""
}

func textOf(entry any, keys []string) string {
	fields, _ := entry.(object)
	for _, key := range keys {
		if text, ok := fields[key].(string); ok {
			return text
		}
	}
	return ""
}

func unwell(status string) bool {
	status = strings.ToLower(status)
	return slices.ContainsFunc(unwellWords, func(word string) bool { return strings.HasPrefix(status, word) })
}

func summarize(failing []Dependency) string {
	parts := make([]string, len(failing))
	for i, d := range failing {
		parts[i] = d.Name + ": " + d.Status
	}
	return strings.Join(parts, ", ")
}
