package sock

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/internal/cores"
)

// readiness is what has changed about a socket.
type readiness uint8

const (
	readable readiness = 1 << iota
	writable
	hungUp
	reset
)

// How many sockets with news make a round worth gathering its writes, show that
// work is piling up, and fill it.
const busyRound, crowdedRound, maxEvents = 4, 32, 256

// maxPasses ends a round whose goroutines keep on writing.
const maxPasses = 8

// poller watches every connection. Unlike the runtime's, it remembers what it
// has seen, and can wait for a connection that has no goroutine. Like the
// runtime's, it lasts as long as the process.
var poller = newPoller()

type socketPoller struct {
	queue   *eventQueue
	started sync.Once
	serials atomic.Int32
	outbox  outbox
	// These belong to the poller's goroutine.
	pacer pacer
	round []report
	reads []transfer
	ring  *ring // may be nil

	// mu is held while events are taken from the queue, so that none can be
	// given to the next connection with the same descriptor.
	mu    sync.Mutex
	conns []*Conn // by descriptor
}

type report struct {
	conn *Conn
	what readiness
}

// The descriptor is taken at once: later there may be none to spare.
func newPoller() *socketPoller {
	queue, err := newEventQueue()
	if err != nil {
		panic(err)
	}
	return &socketPoller{queue: queue}
}

func (p *socketPoller) add(c *Conn) error {
	p.started.Do(func() {
		p.ring = newRing()
		go p.queue.whenever(p.serve)
	})
	c.serial = p.serials.Add(1)
	p.set(c.fd, c)
	err := p.queue.add(c)
	if err != nil {
		p.remove(c)
	}
	return err
}

func (p *socketPoller) remove(c *Conn) { p.set(c.fd, nil) }

func (p *socketPoller) set(fd int, c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if missing := fd + 1 - len(p.conns); missing > 0 {
		p.conns = append(p.conns, make([]*Conn, missing)...)
	}
	p.conns[fd] = c
}

// serve deals with all the events that are queued by now. Later ones bring
// another call, after the runtime has seen to the listeners and its other sockets.
func (p *socketPoller) serve() {
	for served := maxEvents; p.runRound() && served < p.size(); {
		served += maxEvents
	}
}

// size is at least the number of connections.
func (p *socketPoller) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

// runRound wakes the connections that have news, and sends what they write. It
// reports whether it left events in the queue.
func (p *socketPoller) runRound() (more bool) {
	more = p.collect()
	if len(p.round) >= crowdedRound {
		cores.UseAll()
	} else {
		cores.Check()
	}
	distance := p.pacer.begin(now(), len(p.round), time.Duration(lastAnswer.Swap(0)))
	if len(p.round) < busyRound && distance == 0 {
		p.wake()
		return more
	}
	p.runBusyRound()
	if distance > 0 && !more {
		nap(distance - time.Duration(now()-p.pacer.began))
	}
	return more
}

// runBusyRound makes the reads together, and then the writes. In between it
// yields, which lets the goroutines that it has woken run.
func (p *socketPoller) runBusyRound() {
	p.outbox.open()
	p.readAhead()
	p.wake()
	runtime.Gosched() // An HTTP/2 connection yields once itself before it writes.
	for pass, open := 1, true; open; pass++ {
		runtime.Gosched()
		open = p.outbox.flush(p.ring, pass < maxPasses)
	}
}

func (p *socketPoller) wake() {
	for _, r := range p.round {
		if r.what != 0 {
			r.conn.notify(r.what)
		}
	}
	clear(p.round)
}

func (p *socketPoller) collect() (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round = p.round[:0]
	events := p.queue.take()
	for i := range events {
		if fd, what := meaning(&events[i]); p.conns[fd] != nil && concerns(&events[i], p.conns[fd]) {
			p.round = append(p.round, report{p.conns[fd], what})
		}
	}
	return len(events) == maxEvents
}
