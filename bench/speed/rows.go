package speed

import (
	"fmt"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

// row is one workload.
type row struct {
	name, title string
	setup       setup
	// request is what the clients send. The zero value asks for load.Small.
	request load.Request
	measure func(*trial) (sample, error)
	// judgedBy gives the table a line for each metric. It is CPU if empty.
	judgedBy []metric

	// goal is the advantage that hlb aims for, over the best peer or else over
	// the best of the kind given by over. Without one, it aims to be level.
	goal float64
	over rig.Kind
	// ceiling makes this a row of hlb alone, which aims to stay below it.
	ceiling float64
	// once is for rows that are slow to run, and repeat themselves closely.
	once bool
	// alone is for rows whose proxies cannot run at once, or need one long window.
	alone bool
}

// headline rows are the ones in the chart.
func (r row) headline() bool { return r.goal > 0 && r.over == "" }

func (r row) metrics() []metric {
	if r.judgedBy == nil {
		return []metric{cpuPerCall}
	}
	return r.judgedBy
}

// groups are the table's rows in order, under names that select them together.
func groups(maxConnections int) []group {
	return []group{
		{"headline", headlineRows},
		{"latency", latencyRows},
		{"traffic", trafficRows},
		{"bodies", bodyRows},
		{"features", featureRows},
		{"growth", growthRows(maxConnections)},
	}
}

type group struct {
	name string
	rows []row
}

var headlineRows = []row{
	{
		name: "plain", title: "Plain HTTP/1.1, 128 connections, no log", goal: 1.15,
		setup: setup{NoLog: true}, measure: flatOut,
	}, {
		name: "tls", title: "HTTP/1.1 over TLS, 128 connections", goal: 1.2,
		setup: setup{TLS: true}, measure: flatOut,
	}, {
		name: "h2", title: "HTTP/2, 16 connections of 8 streams", goal: 1.5,
		setup: setup{TLS: true}, measure: overHTTP2At(0),
	}, {
		name: "post", title: "16 KB POSTs over TLS", goal: 1.25,
		setup: setup{TLS: true, LongHeads: true}, measure: flatOut,
		request: post(load.Listing),
	}, {
		name: "large", title: "1 MiB answers over TLS", goal: 1.5,
		setup: setup{TLS: true, Bulk: true, Connections: 16}, measure: flatOut,
		request: getLarge,
	}, {
		name: "handshake", title: "A full TLS handshake and one request", goal: 1.1,
		setup: setup{TLS: true, Connections: 16}, measure: flatOut,
		request: load.Request{Path: smallPath, Close: true, Want: len(load.Small)},
	}, {
		name: "idle-tls", title: "4,000 idle TLS connections", goal: 2,
		setup: setup{TLS: true, Connections: 4000}, measure: heldOpen, judgedBy: []metric{memoryEach}, once: true,
	}, {
		name: "idle-ws", title: "3,000 open plain WebSockets", goal: 1,
		setup: setup{NoLog: true, WebSocket: true, Connections: 3000}, measure: heldOpen, judgedBy: []metric{memoryEach}, once: true,
	},
}

var latencyRows = []row{
	{
		name: "half", title: "TLS at half of hlb's capacity, open loop",
		setup: setup{TLS: true}, measure: atHalfCapacity, judgedBy: []metric{p99, p999},
	}, {
		name: "single", title: "One plain connection",
		setup: setup{NoLog: true, Connections: 1}, measure: againstDirect, judgedBy: []metric{addedLatency},
	}, {
		name: "light", title: "1,000 requests/s over TLS, two cores",
		setup: setup{TLS: true, TwoCores: true, Connections: 32}, measure: atRate(1000),
	}, {
		name: "light-h2", title: "The same over HTTP/2",
		setup: setup{TLS: true, TwoCores: true}, measure: overHTTP2At(1000),
	}, {
		name: "rest", title: "At rest, two cores",
		setup: setup{TLS: true, TwoCores: true}, measure: atRest, judgedBy: []metric{cpuAtRest, memory}, once: true,
	},
}

var trafficRows = []row{
	{
		name: "two-cores", title: "TLS on two cores",
		setup: setup{TLS: true, TwoCores: true}, measure: flatOut, judgedBy: []metric{throughput},
	}, {
		name: "connect", title: "A new plain connection per request",
		setup: setup{NoLog: true, Connections: 32}, measure: flatOut,
		request: load.Request{Path: smallPath, Close: true, Want: len(load.Small)},
	}, {
		name: "reconnect", title: "Nodes that close each connection",
		setup: setup{Connections: 32}, measure: flatOut,
		request: load.Request{Path: "/closing", Want: len(load.Small)},
	}, {
		name: "unix", title: "Nodes on Unix sockets",
		setup: setup{Unix: true}, measure: flatOut,
	}, {
		name: "ws", title: "A WebSocket message and its echo",
		setup: setup{NoLog: true, WebSocket: true}, measure: flatOut,
	}, {
		name: "grpc", title: "Unary gRPC over TLS",
		setup: setup{TLS: true, GRPC: true}, measure: overHTTP2At(0),
		request: load.Request{
			Path: "/users.Users/Get", Header: []string{"content-type: application/grpc", "te: trailers"},
			Body: load.GRPCMessage, Want: len(load.GRPCMessage),
		},
	}, {
		name: "h3", title: "HTTP/3, 16 connections of 8 streams",
		setup: setup{TLS: true, HTTP3: true}, measure: flatOut,
	}, {
		name: "upload", title: "8 MiB uploads over TLS",
		setup: setup{TLS: true, Bulk: true, Connections: 4}, measure: flatOut,
		request: post(make([]byte, 8<<20)),
	}, {
		name: "headers", title: "8 KB of request headers",
		setup: setup{LongHeads: true}, measure: flatOut,
		request: getWith(longHeader()),
	}, {
		name: "headers-h2", title: "The same over HTTP/2",
		setup: setup{TLS: true, LongHeads: true}, measure: overHTTP2At(0), request: getWith(longHeader()),
	}, {
		name: "token-h2", title: "A web app's headers and token over HTTP/2",
		setup: setup{TLS: true}, measure: overHTTP2At(0), request: getWith(webAppHeader),
	},
}

var bodyRows = []row{
	{
		name: "listing", title: "16 KB answers over TLS",
		setup: setup{TLS: true, Bulk: true}, measure: flatOut, request: getListing,
	}, {
		name: "chunked", title: "The same in chunks of 1 KB",
		setup: setup{TLS: true, Bulk: true}, measure: flatOut, request: getChunked,
	}, {
		name: "listing-h2", title: "16 KB answers over HTTP/2",
		setup: setup{TLS: true, Bulk: true}, measure: overHTTP2At(0), request: getListing,
	}, {
		name: "large-plain", title: "Plain 1 MiB answers",
		setup: setup{Bulk: true, Connections: 16}, measure: flatOut, request: getLarge,
	}, {
		name: "large-h2", title: "1 MiB answers over HTTP/2",
		setup: setup{TLS: true, Bulk: true, Connections: 16}, measure: overHTTP2At(0), request: getLarge,
	}, {
		name: "large-h3", title: "1 MiB answers over HTTP/3",
		setup: setup{TLS: true, HTTP3: true, Bulk: true, Connections: 16}, measure: flatOut, request: getLarge,
	}, {
		name: "post-small", title: "Small POSTs over TLS",
		setup: setup{TLS: true}, measure: flatOut, request: post(load.Small),
	}, {
		name: "post-small-h2", title: "Small POSTs over HTTP/2",
		setup: setup{TLS: true}, measure: overHTTP2At(0), request: post(load.Small),
	}, {
		name: "post-h2", title: "16 KB POSTs over HTTP/2",
		setup: setup{TLS: true, LongHeads: true}, measure: overHTTP2At(0), request: post(load.Listing),
	}, {
		name: "post-200k", title: "200 KB POSTs over TLS",
		setup: setup{TLS: true, Bulk: true, Connections: 32}, measure: flatOut, request: post(load.Large[:200<<10]),
	}, {
		name: "upload-plain", title: "Plain 1 MiB uploads",
		setup: setup{Bulk: true, Connections: 16}, measure: flatOut, request: post(load.Large),
	}, {
		name: "upload-h2", title: "1 MiB uploads over HTTP/2",
		setup: setup{TLS: true, Bulk: true, Connections: 16}, measure: overHTTP2At(0), request: post(load.Large),
	},
}

var featureRows = []row{
	{
		name: "static", title: "A static file of 4 KB", goal: 1, over: rig.Nginx,
		setup: setup{Static: true}, measure: flatOut,
		request: load.Request{Path: "/data.json", Want: len(staticFile)},
	}, {
		name: "gzip", title: "16 KB of JSON, gzipped", goal: 1, over: rig.Nginx,
		setup: setup{Gzip: true, Connections: 32}, measure: flatOut,
		request: load.Request{Path: "/listing", Gzip: true},
	}, {
		name: "limited", title: "A rate-limited route", goal: 1, over: rig.Nginx,
		setup: setup{RateLimit: true}, measure: flatOut,
	}, {
		name: "watched", title: "With a scraper and an open dashboard", ceiling: 3,
		measure: whileWatched, judgedBy: []metric{extraCPU}, alone: true,
	}, {
		name: "status", title: "`hlb status` with 1,000 nodes", ceiling: 100,
		setup: setup{Nodes: 1000}, measure: timeStatus, judgedBy: []metric{timeTaken}, once: true,
	},
}

func growthRows(maxConnections int) []row {
	many := min(10000, maxConnections)
	viaRoute := func(n int) load.Request {
		return load.Request{Path: fmt.Sprintf("/service-%d/users/4173", n), Want: len(load.Small)}
	}
	reload := func(name, title string, s setup) row {
		s.Generation = 1
		return row{name: name, title: title, setup: s, measure: timeReload, judgedBy: []metric{timeTaken}, once: true}
	}
	return []row{
		{name: "nodes-10", title: "10 nodes", setup: setup{Nodes: 10}, measure: flatOut},
		{name: "nodes-1k", title: "1,000 nodes", setup: setup{Nodes: 1000}, measure: flatOut, alone: true},
		{name: "routes-10", title: "10 routes", setup: setup{Routes: 10}, measure: flatOut, request: viaRoute(5)},
		{name: "routes-1k", title: "1,000 routes", setup: setup{Routes: 1000}, measure: flatOut, request: viaRoute(500), goal: 1, over: rig.Nginx},
		{name: "conns-1k", title: "1,000 connections, 128 in use at once", setup: setup{Connections: 1000}, measure: flatOut},
		{name: "conns-10k", title: grouped(many) + " connections, 128 in use at once", setup: setup{Connections: many}, measure: flatOut, alone: true},
		reload("reload-10", "Reload with 10 nodes and 10 routes", setup{Nodes: 10, Routes: 10}),
		reload("reload-1k", "Reload with 1,000 nodes and 1,000 routes", setup{Nodes: 1000, Routes: 1000}),
		reload("reload-conns-1k", "Reload with 1,000 connections", setup{Connections: 1000}),
		reload("reload-conns-10k", "Reload with "+grouped(many)+" connections", setup{Connections: many}),
	}
}
