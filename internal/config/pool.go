package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/discovery"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

const maxRetries = 10

func decodePool(b *block) {
	p := pool.Defaults(b.name(b.pools))
	upstream := decodeUpstream(b)
	decodeMembers(b, &p)
	decodeHealth(b, &p, upstream)
	decodeBalance(b, &p, &upstream)
	set(b, "slow_start", &p.SlowStart, duration)
	set(b, "fail_open", &p.FailOpen, boolean)
	set(b, "hold", &p.Hold, duration)
	set(b, "drain_timeout", &p.DrainTimeout, period)
	set(b, "max_requests", &p.MaxRequests, integer(0, largestCount))
	set(b, "queue_size", &p.QueueSize, integer(0, largestCount))
	set(b, "queue_timeout", &p.QueueTimeout, period)
	if !b.has("max_requests") {
		b.refuse("has no effect without a cap", "set max_requests too", "queue_size", "queue_timeout")
	}
	b.config.Pools = append(b.config.Pools, p)
	b.config.Proxy.Upstreams[p.Name] = upstream
}

func decodeUpstream(b *block) proxy.Upstream {
	upstream := proxy.Upstream{ConnectTimeout: defaultConnectTimeout, IdleTimeout: defaultUpstreamIdleTimeout, Retries: defaultRetries}
	optional(b, "tls", &upstream.TLS, decodeClientTLS)
	set(b, "http2", &upstream.HTTP2, boolean)
	set(b, "connect_timeout", &upstream.ConnectTimeout, period)
	set(b, "idle_timeout", &upstream.IdleTimeout, period)
	set(b, "retries", &upstream.Retries, integer(0, maxRetries))
	set(b, "sticky_cookie", &upstream.StickyCookie, token)
	return upstream
}

func decodeMembers(b *block, p *pool.Settings) {
	taken, addresses, queries := names{}, names{}, names{}
	b.each("node", labelled("api-1"), func(b *block) {
		node := pool.NodeSettings{Name: b.name(taken), Weight: 1}
		if need(b, "address", &node.Address, nodeAddress, `"127.0.0.1:3000"`) {
			addresses.claim(b.loader, node.Address, "a node with this address", b.where("address"))
		}
		set(b, "weight", &node.Weight, integer(1, pool.MaxWeight))
		set(b, "backup", &node.Backup, boolean)
		p.Nodes = append(p.Nodes, node)
		b.atMost(pool.MaxNodes, len(p.Nodes))
	})
	b.each("dns", labelled("api.internal"), func(b *block) {
		query := decodeDNS(b)
		queries.claim(b.loader, fmt.Sprint(query.Name, " ", query.Port), "this dns block", b.at)
		p.DNS = append(p.DNS, query)
	})
	if len(p.Nodes)+len(p.DNS) == 0 {
		b.warn(b.at, fmt.Sprintf("pool %q has no nodes, so its requests get 503", p.Name), "add a node or dns block, or use hlb add")
	}
}

func nodeAddress(v value) (string, error) {
	address, err := text(v)
	if err != nil {
		return "", err
	}
	if path, ok := strings.CutPrefix(address, "unix:"); ok && path != "" {
		if path = v.resolve(path); len(path) > maxSocketPath {
			return "", v.expected(fmt.Sprintf("a socket whose whole path has at most %d bytes", maxSocketPath))
		}
		return "unix:" + path, nil
	}
	if strings.Contains(address, "://") {
		return "", v.expected("only the host and port; for HTTPS, set tls = true in the pool")
	}
	address, ok := parseHostPort(address)
	if !ok {
		return "", v.expected(`a host and port such as "127.0.0.1:3000", or "unix:/run/app.sock"`)
	}
	return address, nil
}

func decodeDNS(b *block) discovery.Query {
	query := discovery.Query{Name: strings.ToLower(b.labels[0]), Refresh: discovery.DefaultRefresh}
	if !validHost(query.Name) {
		b.report(b.labelsAt[0], mistake{b.source(b.labelsAt[0]) + " is not a DNS name", "write the name alone, and its port inside the block"})
	}
	if set(b, "srv", &query.SRV, boolean); query.SRV {
		b.refuse("comes from the SRV records", "remove it", "port")
		set(b, "port", &query.Port, port)
	} else {
		need(b, "port", &query.Port, port, "3000")
	}
	set(b, "family", &query.Family, choice(map[string]string{"ipv4": "ip4", "ipv6": "ip6"}))
	set(b, "server", &query.Server, hostPort)
	set(b, "refresh", &query.Refresh, durationFrom(shortestInterval))
	return query
}

func decodeBalance(b *block, p *pool.Settings, upstream *proxy.Upstream) {
	balances := map[string]pool.Balance{}
	for _, balance := range []pool.Balance{pool.Adaptive, pool.RoundRobin, pool.LeastRequests, pool.ConsistentHash} {
		balances[balance.String()] = balance
	}
	if b.has("hash") {
		p.Balance = pool.ConsistentHash
	}
	if set(b, "balance", &p.Balance, choice(balances)); p.Balance == pool.ConsistentHash {
		upstream.Hash.Source = proxy.HashClientIP
	} else {
		b.refuse("has no effect with this balance", `remove it, or set balance = "hash"`, "hash")
	}
	set(b, "hash", &upstream.Hash, scalar(`"client_ip", "path", "header.NAME" or "cookie.NAME"`, parseHashKey))
}

func parseHashKey(s string) (proxy.HashKey, bool) {
	source, name, dotted := strings.Cut(strings.Trim(s, "{}"), ".")
	key := proxy.HashKey{Name: name}
	if dotted {
		key.Source = map[string]proxy.HashSource{"header": proxy.HashHeader, "cookie": proxy.HashCookie}[source]
	} else {
		key.Source = map[string]proxy.HashSource{"client_ip": proxy.HashClientIP, "path": proxy.HashPath}[source]
	}
	return key, key.Source != proxy.HashNothing && (!dotted || validToken(name))
}

func decodeHealth(b *block, p *pool.Settings, upstream proxy.Upstream) {
	p.Readiness.TLS, p.Readiness.HTTP2 = upstream.TLS, upstream.HTTP2
	b.one("readiness", func(b *block) { decodeProbe(b, &p.Readiness) })
	b.one("liveness", func(b *block) {
		p.Liveness = new(checker.DefaultLiveness())
		p.Liveness.TLS, p.Liveness.HTTP2 = upstream.TLS, upstream.HTTP2
		decodeProbe(b, p.Liveness)
	})
	set(b, "startup_grace", &p.StartupGrace, duration)
	if b.switchedOff("damping", func(b *block) {
		set(b, "enabled", &p.Damping.Enabled, boolean)
		set(b, "half_life", &p.Damping.HalfLife, period)
		set(b, "max_hold", &p.Damping.MaxHold, period)
	}) {
		p.Damping.Enabled = false
	}
	if b.switchedOff("ejection", func(b *block) { decodeEjection(b, &p.Ejection) }) {
		p.Ejection.Enabled = false
	}
}

func decodeEjection(b *block, ejection *checker.Ejection) {
	set(b, "enabled", &ejection.Enabled, boolean)
	set(b, "failures", &ejection.Failures, count)
	set(b, "time", &ejection.Time, period)
	ejection.MaxTime = max(ejection.MaxTime, ejection.Time)
	if set(b, "max_time", &ejection.MaxTime, period) && ejection.MaxTime < ejection.Time {
		b.fail("max_time", "max_time is shorter than time", "raise it, or lower time")
	}
}

func decodeProbe(b *block, probe *checker.Probe) {
	var grpc bool
	set(b, "grpc", &grpc, boolean)
	set(b, "service", &probe.Service, text)
	set(b, "path", &probe.Path, target)
	set(b, "port", &probe.Port, port)
	set(b, "http2", &probe.HTTP2, boolean)
	optional(b, "tls", &probe.TLS, decodeClientTLS)
	decodeExchange(b, probe)
	decodeSchedule(b, probe)
	if !grpc {
		b.refuse("is for gRPC probes", "set grpc = true", "service")
	}
	switch {
	case grpc:
		probe.Kind = checker.GRPC
		b.refuse("is not for gRPC probes", "remove it", "path", "method", "status", "body", "body_regex")
	case b.has("path"):
		probe.Kind = checker.HTTP
	default:
		b.refuse("is for HTTP probes", `set path too, as in path = "/health"`, "method", "host", "headers", "status", "body", "body_regex")
	}
}

// decodeExchange reads what an HTTP probe asks, and which answers pass.
func decodeExchange(b *block, probe *checker.Probe) {
	set(b, "method", &probe.Method, method)
	set(b, "host", &probe.Host, hostHeader)
	set(b, "headers", &probe.Headers, table(token, oneLine))
	set(b, "status", &probe.Status, list(statusRange))
	set(b, "body", &probe.Body, nonEmpty)
	set(b, "body_regex", &probe.BodyPattern, pattern)
}

func decodeSchedule(b *block, probe *checker.Probe) {
	const longestStreak = 1000
	set(b, "interval", &probe.Interval, durationFrom(shortestInterval))
	set(b, "timeout", &probe.Timeout, period)
	set(b, "fails", &probe.Fails, integer(1, longestStreak))
	set(b, "passes", &probe.Passes, integer(1, longestStreak))
}

var statusRangeSyntax = regexp.MustCompile(`^([1-5]\d\d)(?:-([1-5]\d\d))?$`)

var statusRange = scalar(`a status such as 200, or a range such as "200-399"`, func(s string) (checker.StatusRange, bool) {
	parts := statusRangeSyntax.FindStringSubmatch(s)
	if parts == nil {
		return checker.StatusRange{}, false
	}
	from, _ := strconv.Atoi(parts[1])
	to, err := strconv.Atoi(parts[2])
	if err != nil {
		to = from
	}
	return checker.StatusRange{From: from, To: to}, from <= to
})

// poolName reads the name of a pool that is defined.
func poolName(v value) (string, error) {
	name, err := text(v)
	if err != nil {
		return "", err
	}
	v.usedPools[name] = true
	if _, defined := v.pools[name]; defined || v.incomplete || len(v.problems) >= maxProblems {
		return name, nil
	}
	mend := fmt.Sprintf("add a block pool %s { ... }", v)
	if len(v.pools) > 0 {
		defined := make([]string, len(v.config.Pools))
		for i, p := range v.config.Pools {
			defined[i] = p.Name
		}
		mend = suggest(name, defined)
	}
	return "", mistake{"there is no pool " + v.String(), mend}
}
