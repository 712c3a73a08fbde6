package nginx

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/template"
)

// namer hands out names that differ.
type namer map[string]int

func (n namer) unique(name, separator string) string {
	for base := name; n[name] > 0; {
		n[base]++
		name = base + separator + strconv.Itoa(n[base])
	}
	n[name] = 1
	return name
}

// lookup defines a request value by cases, and returns its template.
func (c *converter) lookup(name, from string, cases []pair, otherwise string) string {
	content := keyed("from", quote(subject(from)))
	if len(cases) > 0 {
		content.set("cases", mapOf(cases))
	}
	if otherwise != "" {
		content.set("default", quote(otherwise))
	}
	key := name + " " + content.String()
	if c.lookupByContent[key] == "" {
		if template.Builtin(name) || name[0] <= '9' {
			name = "my_" + name
		}
		name = c.lookupNames.unique(name, "_")
		c.lookups.add("lookup", content, name)
		c.lookupByContent[key] = "{" + name + "}"
	}
	return c.lookupByContent[key]
}

// usedLookups returns the lookups that text needs. Each one uses only earlier ones.
func (c *converter) usedLookups(text string) body {
	used := map[string]bool{}
	note := func(text string) {
		for _, value := range requestValue.FindAllStringSubmatch(text, -1) {
			used[`"`+value[1]+`"`] = true
		}
	}
	note(text)
	var needed body
	for _, lookup := range slices.Backward(c.lookups) {
		if used[lookup.labels[0]] {
			note(lookup.body.String())
			needed = append(needed, lookup)
		}
	}
	slices.Reverse(needed)
	return needed
}

type translation struct {
	template string
	err      error
}

// mapped converts the map or geo block that defines a variable, on first use.
func (c *converter) mapped(name string, d *directive) (string, error) {
	if known, found := c.mapResults[name]; found {
		return known.template, known.err
	}
	if c.mapDepth++; c.mapDepth > MaxDepth {
		c.mapDepth--
		return "", fmt.Errorf("maps use each other more than %d deep", MaxDepth)
	}
	c.mapResults[name] = translation{err: fmt.Errorf("$%s is defined by itself", name)}
	convert := c.convertMap
	if d.name == "geo" {
		convert = c.convertGeo
	}
	result, err := convert(name, d)
	if c.mapDepth--; err != nil {
		d.judgeAll(Unsupported, err.Error())
		err = fmt.Errorf("the %s for $%s could not be converted", d.name, name)
	} else {
		d.judgeAll(Converted, "")
	}
	c.mapResults[name] = translation{result, err}
	return result, err
}

func (c *converter) convertMap(name string, d *directive) (string, error) {
	v := variables{converter: c}
	from, err := v.translate(d.arg(0))
	if err != nil {
		return "", err
	}
	if constant(from) {
		return "", errors.New("the map does not depend on the request")
	}
	var hostnames bool
	var otherwise string
	var wildcards, cases []pair
	for _, row := range d.block {
		hostnames = hostnames || row.name == "hostnames" && len(row.args) == 0
		if row.guard {
			return "", errors.New(row.reason)
		}
		if len(row.args) != 1 || row.name == "include" {
			continue
		}
		key, pattern, err := mapKey(row.name, hostnames)
		if err != nil {
			return "", err
		}
		result, err := v.matching(pattern).translate(row.arg(0))
		switch {
		case err != nil:
			return "", err
		case row.name == "default":
			otherwise = result
		case pattern != nil && row.name[0] != '~':
			wildcards = append(wildcards, pair{key, quote(result)})
		default:
			cases = append(cases, pair{key, quote(result)})
		}
	}
	slices.SortStableFunc(wildcards, func(a, b pair) int { return len(b.name) - len(a.name) })
	return c.lookup(name, from, append(wildcards, cases...), otherwise), nil
}

func mapKey(key string, hostnames bool) (string, *regexp.Regexp, error) {
	expression, isPattern := strings.CutPrefix(key, "~")
	expression, ignoreCase := strings.CutPrefix(expression, "*")
	switch {
	case isPattern:
	case hostnames && strings.HasPrefix(key, "*."):
		expression = regexp.QuoteMeta(key[1:]) + "$"
	case hostnames && strings.HasPrefix(key, "."):
		expression = `(?:^|\.)` + regexp.QuoteMeta(key[1:]) + "$"
	case hostnames && strings.HasSuffix(key, ".*"):
		expression = "^" + regexp.QuoteMeta(key[:len(key)-1])
	case strings.HasPrefix(key, `\~`):
		expression = "^" + regexp.QuoteMeta(key[1:]) + "$"
	default:
		return strings.TrimPrefix(key, `\`), nil, nil
	}
	pattern, err := compile(expression, ignoreCase)
	if err != nil {
		return "", nil, err
	}
	return "~" + pattern.String(), pattern, nil
}

// convertGeo spells each range as a pattern for the client's address.
func (c *converter) convertGeo(name string, d *directive) (string, error) {
	if len(d.args) == 2 && d.arg(0) != "$remote_addr" {
		return "", errors.New("geo is only converted for the client's address")
	}
	type row struct {
		netip.Prefix
		result string
	}
	var rows []row
	var otherwise string
	for _, entry := range d.block {
		network, ok := parseRange(entry.name)
		switch {
		case entry.name == "default":
			otherwise = template.Quote(entry.arg(0))
		case entry.name == "include" && !entry.guard:
		case !ok || !network.Addr().Is4() && !network.IsSingleIP():
			return "", fmt.Errorf("geo is only converted for addresses and IPv4 ranges, and line %d is neither", entry.line)
		default:
			rows = append(rows, row{network, template.Quote(entry.arg(0))})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return b.Bits() - a.Bits() })
	cases := make([]pair, len(rows))
	for i, r := range rows {
		cases[i] = pair{rangeKey(r.Prefix), quote(r.result)}
	}
	return c.lookup(name, "{client_ip}", cases, otherwise), nil
}

func rangeKey(network netip.Prefix) string {
	if network.IsSingleIP() {
		return network.Addr().String()
	}
	octets := []string{`\d+`, `\d+`, `\d+`, `\d+`}
	for i, octet := range network.Addr().As4() {
		free := max(0, 8*(i+1)-network.Bits())
		if free >= 8 {
			break
		}
		values := make([]string, 1<<free)
		for n := range values {
			values[n] = strconv.Itoa(int(octet) + n)
		}
		if octets[i] = strings.Join(values, "|"); free > 0 {
			octets[i] = "(?:" + octets[i] + ")"
		}
	}
	return "~^" + strings.Join(octets, `\.`) + "$"
}

func parseRange(s string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(s); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	network, err := netip.ParsePrefix(s)
	return network.Masked(), err == nil
}
