package nginx

import "strings"

// trust gathers the proxies that may say who a client is. nginx has a list for
// each block, and hlb one for all.
type trust struct {
	ranges []string
	// everyone is set if one of the ranges holds all addresses.
	everyone bool
	// proxyProtocol holds the listen directives that ask for it.
	proxyProtocol []*directive
}

func (t *trust) read(directives []*directive) {
	const otherHeader = "hlb takes the client's address from X-Forwarded-For; make sure that the proxy before it sets that too"
	var first, header *directive
	seen := map[string]bool{}
	walk(directives, func(d *directive) {
		switch network, isRange := parseRange(d.arg(0)); {
		case d.name == "real_ip_header":
			if header = d; !strings.EqualFold(d.arg(0), "X-Forwarded-For") && d.arg(0) != "proxy_protocol" {
				d.judge(Differs, otherHeader)
			}
		case d.name != "set_real_ip_from":
			return
		case !isRange && !hasPlaceholder(d.arg(0)):
			d.judge(Unsupported, "hlb trusts addresses and ranges, not names")
		case !seen[d.arg(0)]:
			if first == nil {
				first = d
			}
			seen[d.arg(0)], t.ranges = true, append(t.ranges, d.arg(0))
			if isRange && network.Bits() == 0 {
				t.everyone = true
				d.judge(Differs, "any client can now claim any address, even through your proxy; list only that proxy")
			}
		}
		d.judge(Converted, "")
	})
	if header == nil {
		first.judge(Differs, otherHeader) // nginx's default is X-Real-IP.
	}
}

// doubt says why hlb may see another client than nginx does in a scope, if it may.
func (t *trust) doubt(s *scope) string {
	own := map[string]bool{}
	for _, d := range s.peek("set_real_ip_from") {
		own[d.arg(0)] = true
	}
	switch {
	case len(own) < len(t.ranges):
		return "hlb has one list of trusted proxies, so the set_real_ip_from of other blocks would apply here too; move them all to the http block"
	case t.everyone && t.proxyProtocol == nil:
		return "set_real_ip_from trusts everyone, so a client could claim this address; list only your proxy there"
	}
	return ""
}

func (t *trust) block() body {
	key := "trusted_proxies"
	for _, listen := range t.proxyProtocol {
		if key = "proxy_protocol"; t.ranges == nil {
			listen.judge(Unsupported, "hlb takes the PROXY protocol from listed peers only; name them with set_real_ip_from")
		}
	}
	if t.ranges == nil {
		return nil
	}
	return blockOf("clients", keyed(key, quoteAll(t.ranges)))
}
