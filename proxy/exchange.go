package proxy

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/pool"
)

// exchange is one request, from its head to its log line. It belongs to the
// goroutine that serves it; others reach it only through its signals.
type exchange struct {
	progress
	signals signals
	routing routing

	// What follows keeps its memory from one request to the next.

	// outgoing is the request as a node gets it.
	outgoing message.Request
	// attempts take turns, since a retry has its node before the last one goes.
	attempts [2]*attempt
	tried    []*pool.Node
	// body is the request's, if it was collected.
	body spool
	// held is released when the exchange, or the tunnel that it became, ends.
	held []releaser
	// own is the head of an answer that hlb makes itself.
	own message.Response
	// text backs the small values that the exchange makes up.
	text []byte
	date dateCache
}

// progress is the part of an exchange that starts from zero each time.
type progress struct {
	client  *client
	table   *Table
	request *message.Request
	stream  message.Stream
	// out is the stream, or whatever a route has put in front of it.
	out    message.Responder
	limits *limits
	// clientAddr is the peer, or the client that a trusted proxy named.
	clientAddr netip.Addr
	trusted    bool

	// entry is filled in along the way. Its Time is when the request began.
	entry accesslog.Entry
	log   *accesslog.Log
	meter *traffic.Meter
	// latency, if set, is what the meter gets in place of the whole duration.
	latency time.Duration

	// bodyBegan is how long after Time the body was first asked for.
	bodyBegan time.Duration

	forwarding
	continued bool // a 100 has been sent
	answering bool // the final head has gone to out
	tunnelled bool
}

// limits is how a route has its requests carried.
type limits struct {
	timeout                         time.Duration
	body                            int64
	bufferRequests, bufferResponses bool
}

// unrouted governs the answers to requests that reach no route.
var unrouted = &limits{timeout: time.Minute}

// releaser is something that a request holds for as long as it lasts.
type releaser interface{ Release() }

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// serve answers one request. Many goroutines may call it at once.
func (c *client) serve(request *message.Request, stream message.Stream) {
	c.refuse(request, stream, nil)
}

// refuse is serve for a request that the front end found faulty, and of which
// it may have only a part.
func (c *client) refuse(request *message.Request, stream message.Stream, why *fault) {
	if c.active.Add(1) < 0 {
		stream.Abort()
		return
	}
	x := exchanges.Get().(*exchange)
	x.client, x.table = c, c.server.table.Load()
	x.request, x.stream, x.out = request, stream, stream
	x.entry.Time = time.Now()
	if x.run(why) {
		x.recycle()
	}
}

// run reports false after a panic, when the exchange is not fit for reuse.
func (x *exchange) run(refusal *fault) (intact bool) {
	defer x.finish()
	defer x.client.server.contain(func() { x.fail(faultInternal) })
	x.setLimits(unrouted)
	x.identify()
	x.log, x.meter = x.table.log, x.table.meter
	if refusal != nil {
		x.fail(refusal)
	} else {
		x.dispatch()
	}
	return true
}

func (x *exchange) setLimits(l *limits) {
	x.limits = l
	x.stream.SetTimeout(l.timeout)
}

// now reads only the monotonic clock, which costs half of time.Now.
func (x *exchange) now() time.Time { return x.entry.Time.Add(time.Since(x.entry.Time)) }

// finish lets go of all that the request held, and accounts for it.
func (x *exchange) finish() {
	x.endForwarding()
	x.stopAttending()
	x.body.reset()
	releaseAll(x.held)

	entry, request := &x.entry, x.request
	entry.Duration = time.Since(entry.Time)
	if x.latency == 0 {
		x.latency = entry.Duration
	}
	x.meter.Record(entry.Status, entry.Reason, x.latency, entry.Attempts, x.wasHeld)
	if x.log != nil {
		entry.Method, entry.Target, entry.Host, entry.Version = request.Method, request.Target, request.Host, request.Version
		entry.UserAgent = request.Header.Get(message.UserAgent)
		entry.Referer = request.Header.Get(message.Referer)
		entry.TraceParent = request.Header.Get(message.TraceParent)
		x.log.Write(entry)
	}
	if !x.tunnelled {
		x.client.touch(entry.Time.Add(entry.Duration))
		x.client.active.Add(-1)
	}
}

func releaseAll(held []releaser) {
	for _, h := range held {
		h.Release()
	}
	clear(held)
}

func (x *exchange) recycle() {
	x.routing.reset()
	x.progress, x.signals = progress{}, signals{}
	x.tried, x.held, x.text = x.tried[:0], x.held[:0], x.text[:0]
	exchanges.Put(x)
}

// keep returns what was appended to x.text to give grown. It stays valid until
// the exchange ends.
func (x *exchange) keep(grown []byte) []byte {
	value := grown[len(x.text):len(grown):len(grown)]
	x.text = grown
	return value
}
