package config

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/proxy"
)

// The defaults that no other package has a say in.
const (
	defaultRouteTimeout        = 60 * time.Second
	defaultHeadTimeout         = 10 * time.Second
	defaultClientIdleTimeout   = 75 * time.Second
	defaultConnectTimeout      = 2 * time.Second
	defaultUpstreamIdleTimeout = 60 * time.Second
	defaultRetries             = 2
	defaultForwardAuthTimeout  = 10 * time.Second
)

// maxSocketPath is the longest path of a Unix socket on both Linux and macOS.
const maxSocketPath = 103

// decodeRoot takes each kind of block after those that it refers to.
func decodeRoot(b *block) {
	c := &b.config
	c.AccessLogs = map[string]accesslog.Settings{"": {Path: accesslog.Stdout}}
	c.Proxy.Upstreams = map[string]proxy.Upstream{}
	c.Proxy.Clients = proxy.Clients{HeadTimeout: defaultHeadTimeout, IdleTimeout: defaultClientIdleTimeout}
	c.Alerts = alert.Defaults()

	set(b, "state_dir", &c.StateDir, filePath)
	bound := names{}
	b.one("listen", func(b *block) { decodeListen(b, bound) })
	b.one("admin", func(b *block) { decodeAdmin(b, bound) })
	b.one("clients", decodeClients)
	b.one("log", func(b *block) {
		set(b, "level", &c.LogLevel, logLevel)
		c.AccessLogs[""] = decodeAccessLog(b)
	})
	b.one("acme", decodeACME)
	b.one("alerts", decodeAlerts)
	monitors := names{}
	b.each("monitor", labelled("homepage"), func(b *block) { c.Monitors = append(c.Monitors, decodeMonitor(b, monitors)) })
	b.each("pool", labelled("api"), decodePool)
	b.lookups = decodeLookups(b)
	b.each("site", labelling{1, largestCount, "example.com"}, decodeSite)

	if !b.listed {
		c.Listen = listenersFor(c.Proxy.Sites)
	}
	if len(c.Listen.HTTPS) > 0 && c.Proxy.Clients.HTTPSPort == 0 {
		c.Proxy.Clients.HTTPSPort = portOf(c.Listen.HTTPS[0])
		if slices.Contains(portsOf(c.Listen.HTTPS), 443) {
			c.Proxy.Clients.HTTPSPort = 443
		}
	}
	if len(b.blocks)+len(b.attributes) == 0 && !b.incomplete {
		b.fail("", "the file configures nothing", "the smallest useful file has one pool block and one site block")
	}
	for name, at := range b.pools {
		if !b.usedPools[name] {
			b.warn(at, fmt.Sprintf("no route uses pool %q", name), "")
		}
	}
}

var logLevel = choice(map[string]zapcore.Level{
	"debug": zapcore.DebugLevel, "info": zapcore.InfoLevel, "warn": zapcore.WarnLevel, "error": zapcore.ErrorLevel,
})

// unbound reads a listen address that is not yet among bound.
func unbound(bound names) reader[string] {
	return func(v value) (string, error) {
		address, err := listenAddress(v)
		if err == nil && portOf(address) != 0 {
			bound.claim(v.loader, address, "the address", v.expr.Range())
		}
		return address, err
	}
}

func decodeListen(b *block, bound names) {
	listen, clients := &b.config.Listen, &b.config.Proxy.Clients
	b.listed = b.has("http") || b.has("https")
	set(b, "http", &listen.HTTP, list(unbound(bound)))
	set(b, "https", &listen.HTTPS, list(unbound(bound)))
	set(b, "public_https_port", &clients.HTTPSPort, port)
	set(b, "h2c", &clients.H2C, boolean)
	set(b, "http3", &clients.HTTP3, boolean)
	b.listenUnknown = b.unsettled()
}

// listenersFor returns what sites need where no listen block says what to bind.
func listenersFor(sites []proxy.Site) Listen {
	var listen Listen
	seen := map[uint16]bool{}
	add := func(to *[]string, ports ...uint16) {
		for _, port := range ports {
			if !seen[port] {
				seen[port] = true
				*to = append(*to, ":"+strconv.Itoa(int(port)))
			}
		}
	}
	for _, site := range sites {
		http, https := impliedPorts(&site)
		add(&listen.HTTP, http...)
		add(&listen.HTTPS, https...)
	}
	return listen
}

func impliedPorts(site *proxy.Site) (http, https []uint16) {
	ports := site.Ports
	if len(ports) == 0 {
		ports = []uint16{80, 443}
	}
	for _, port := range ports {
		switch {
		case site.Secure && port != 80:
			https = append(https, port)
		case port != 443 || len(site.Ports) > 0:
			http = append(http, port)
		}
	}
	return http, https
}

func portsOf(addresses []string) []uint16 {
	ports := make([]uint16, len(addresses))
	for i, address := range addresses {
		ports[i] = portOf(address)
	}
	return ports
}

func decodeAdmin(b *block, bound names) {
	socket, tcp := &b.config.Admin.Socket, &b.config.Admin.TCPSettings
	if set(b, "socket", socket, filePath); len(*socket) > maxSocketPath {
		b.fail("socket", fmt.Sprintf("the socket's whole path has %d bytes", len(*socket)),
			fmt.Sprintf("choose one of at most %d, which is all that the system allows", maxSocketPath))
	}
	set(b, "listen", &tcp.Listen, unbound(bound))
	b.one("tls", func(b *block) {
		pair := decodePair(b)
		tcp.CertFile, tcp.KeyFile = pair.Cert, pair.Key
	})
	set(b, "token", &tcp.Tokens.Admin, nonEmpty)
	set(b, "read_token", &tcp.Tokens.Read, nonEmpty)
	set(b, "beat_token", &tcp.Tokens.Beat, nonEmpty)
	if !b.has("listen") {
		b.refuse("is for the TCP listener", `set listen too, as in listen = "127.0.0.1:9900"`, "tls", "token", "read_token", "beat_token")
	}
	b.validate(tcp.Validate)
}

func decodeClients(b *block) {
	clients := &b.config.Proxy.Clients
	set(b, "trusted_proxies", &clients.TrustedProxies, list(network))
	set(b, "proxy_protocol", &clients.ProxyProtocol, list(network))
	set(b, "head_timeout", &clients.HeadTimeout, period)
	set(b, "idle_timeout", &clients.IdleTimeout, period)
}

func decodeAccessLog(b *block) accesslog.Settings {
	log := b.config.AccessLogs[""]
	set(b, "access", &log.Path, func(v value) (string, error) {
		path, err := nonEmpty(v)
		if err != nil || path == accesslog.Off || path == accesslog.Stdout || path == accesslog.Stderr {
			return path, err
		}
		if path == "true" || path == "false" {
			return "", v.expected(`"stdout", "stderr", "off" or a file's path`)
		}
		return filePath(v)
	})
	set(b, "format", &log.Format, choice(map[string]accesslog.Format{"json": accesslog.JSON, "combined": accesslog.Combined}))
	set(b, "keep_query", &log.KeepQuery, list(nonEmpty))
	return log
}

func decodeACME(b *block) {
	acme := &b.config.Certs.ACME
	set(b, "email", &acme.Email, emailAddress)
	set(b, "directory", &acme.Directory, webURL)
	set(b, "ca_file", &acme.CAFile, rootsPath)
	set(b, "eab_key_id", &acme.EABKeyID, nonEmpty)
	set(b, "eab_key", &acme.EABKey, nonEmpty)
	b.validate(func() error {
		// The roots have been read already, if they are to be.
		account := *acme
		account.CAFile = ""
		_, err := certs.Check(certs.Settings{ACME: account}, time.Now())
		return err
	})
}
