package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hlb/hlb/pool"
)

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// pool returns the name of the pool for a destination, and makes it if need be.
// Locations that talk to the same servers in different ways get different pools.
func (c *converter) pool(to destination, s *scope) (string, error) {
	var settings body
	if to.grpc {
		settings.set("http2", "true")
	}
	if to.secure {
		settings.addShort("tls", "", c.upstreamTLS(s))
	}
	key := strings.ToLower(to.authority()+" "+to.host) + settings.String()
	if c.upstreams[strings.ToLower(to.host)] == nil {
		key = withPort(to.host, to.secure) + settings.String()
	}
	if name, made := c.poolByKey[key]; made {
		last(s.peek("proxy_connect_timeout")).judge(Unnecessary, "a pool has one connect timeout, which its first route sets")
		return name, nil
	}
	connectTimeout(s, &settings)

	upstream := c.upstreams[strings.ToLower(to.host)]
	name := to.host
	if upstream == nil {
		if !validAddress(withPort(to.host, to.secure)) {
			return "", errors.New("the server's address is not HOST:PORT or unix:PATH")
		}
		name = nameAfter(to.host)
		upstream = &directive{block: []*directive{{name: "server", args: []string{withPort(to.host, to.secure)}}}}
	}
	name = cmp.Or(strings.Trim(unfitForName.ReplaceAllString(name[:min(len(name), 64)], "-"), "-._"), "app")
	if c.poolNames[name] > 0 && to.grpc {
		name += "-grpc"
	}
	name = c.poolNames.unique(name, "-")
	content := append(c.convertUpstream(upstream, name), settings...)
	hint := `readiness { path = "/health" }`
	if to.grpc {
		hint = "readiness { grpc = true }"
	}
	content = append(content, item{body: body{}, comment: "Until you add " + hint + ", the check is only a TCP connect."})
	c.pools.add("pool", content, name)
	c.poolByKey[key] = name
	return name, nil
}

// nameAfter names a pool for a bare address.
func nameAfter(address string) string {
	if path, found := strings.CutPrefix(address, "unix:"); found {
		return strings.TrimSuffix(path[strings.LastIndexByte(path, '/')+1:], ".sock")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || host == "host.docker.internal" {
		host = "app-" + port
	}
	return strings.ToLower(host)
}

func withPort(address string, secure bool) string {
	switch _, _, err := net.SplitHostPort(address); {
	case err == nil || strings.HasPrefix(address, "unix:") || isPlaceholder(address):
		return address
	case secure:
		return address + ":443"
	}
	return address + ":80"
}

var addressSyntax = regexp.MustCompile(`^(unix:.{1,103}|(\w[\w.-]*|\[[0-9a-fA-F:.]+\]):[1-9]\d{0,4})$`)

func validAddress(address string) bool {
	return hasPlaceholder(address) || addressSyntax.MatchString(address)
}

func connectTimeout(s *scope, settings *body) {
	// Long ones are common, and only delay the move to another node.
	const longestKept = 10 * time.Second
	d := last(s.peek("proxy_connect_timeout"))
	if length, ok := parseTime(d.arg(0)); ok && length > 0 && length <= longestKept {
		d.judge(Converted, "")
		settings.set("connect_timeout", formatTime(length))
	} else {
		d.judge(Unnecessary, "hlb gives a connection 2 s, and then tries another node or waits for one")
	}
}

func (c *converter) upstreamTLS(s *scope) (settings body) {
	if !s.on("proxy_ssl_verify", false) {
		settings.set("verify", "false")
		settings.explain("nginx did not verify this server's certificate. Remove this line if it has a valid one.")
	} else if d := s.one("proxy_ssl_trusted_certificate"); d != nil {
		settings.set("ca_file", c.neededFile(d))
	}
	if d := s.one("proxy_ssl_name"); strings.Contains(d.arg(0), "$") && d.arg(0) != "$proxy_host" {
		d.judge(Unsupported, "the name that hlb asks a node for is fixed")
	} else if d != nil && d.arg(0) != "$proxy_host" {
		settings.set("server_name", quote(d.arg(0)))
	}
	if cert, key := s.one("proxy_ssl_certificate"), s.one("proxy_ssl_certificate_key"); cert != nil && key != nil {
		settings.set("cert", c.neededFile(cert))
		settings.set("key", c.neededFile(key))
	}
	return settings
}

func (c *converter) convertUpstream(upstream *directive, name string) (content body) {
	upstream.judge(Converted, "")
	addresses := map[string]bool{}
	for _, d := range upstream.block {
		switch d.name {
		case "include":
		case "server":
			address := withPort(d.arg(0), false)
			switch {
			case slices.Contains(d.args, "down"):
				d.judge(Differs, "it is down, and was left out; hlb drain takes a node out and hlb add brings one in")
			case addresses[strings.ToLower(address)]:
				d.judge(Differs, "the address is listed twice, and was taken once; raise its weight for a larger share")
			case !validAddress(address):
				d.judge(Unsupported, "the server's address is not HOST:PORT or unix:PATH")
			default:
				addresses[strings.ToLower(address)] = true
				convertNode(&content, d, address, fmt.Sprint(name, "-", len(addresses)))
			}
		case "least_conn", "ip_hash", "hash", "random", "sticky":
			c.convertBalance(&content, d)
		default:
			leaveOut(d)
		}
	}
	if len(addresses) == 0 {
		upstream.judge(Differs, "it has no servers, so its requests get 503 until you add nodes")
	}
	return content
}

func convertNode(content *body, d *directive, address, name string) {
	d.judge(Converted, "")
	node := keyed("address", quote(address))
	if weight, _ := strconv.Atoi(parameter(d, "weight")); weight > 1 {
		node.set("weight", strconv.Itoa(min(weight, pool.MaxWeight)))
	}
	if slices.Contains(d.args, "backup") {
		node.set("backup", "true")
	}
	if parameter(d, "max_conns") != "" {
		d.judge(Differs, "max_conns was left out; max_requests in the pool caps every node, and queues the rest")
	}
	if strings.HasPrefix(address, "unix:/tmp/") {
		d.judge(Differs, "the packaged hlb has a /tmp of its own; move the socket to /run")
	}
	if slices.Contains(d.args, "resolve") {
		d.judge(Differs, "it became one node; a dns block makes a node of each of the name's addresses")
	}
	content.add("node", node, name)
}

var hashKey = regexp.MustCompile(`^(client_ip|path|header\.[\w-]+|cookie\.\w+)$`)

func (c *converter) convertBalance(content *body, d *directive) {
	if slices.ContainsFunc(*content, func(it item) bool { return it.body == nil }) {
		d.judge(Differs, "only the first way of balancing was taken")
		return
	}
	d.judge(Converted, "")
	switch d.name {
	case "least_conn":
		content.set("balance", `"least_requests"`)
	case "ip_hash":
		content.set("hash", `"client_ip"`)
	case "sticky":
		content.set("sticky_cookie", `"route"`)
		d.judge(Differs, "hlb signs a cookie of its own, so each client picks a node afresh once")
	case "hash":
		key, _ := variables{converter: c}.translate(d.arg(0))
		if key == "{uri}" {
			key = "{path}"
		}
		if key = subject(key); hashKey.MatchString(key) {
			content.set("hash", quote(key))
		} else {
			d.judge(Unsupported, "hlb hashes the client's address, the path, one header or one cookie")
		}
	}
}
