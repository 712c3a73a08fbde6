package proxy

import (
	"errors"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
	"github.com/hlb/hlb/pool"
)

// shortageLimit is how long a request waits for a descriptor or a port.
const shortageLimit = 2 * time.Second

// forwarding is the state of an exchange that goes to a pool.
type forwarding struct {
	upstream *upstream
	want     pool.Want
	// current has the node that the request is on, and standby the next one.
	current, standby *attempt
	trip             trip
	upload           *upload
	// clock is the last reading of the time.
	clock time.Time

	retries
	// collected is set if x.body has all of the request's body, and so can
	// give it again.
	collected bool
	wasHeld   bool
	// hostless is set if neither the route nor the client, in HTTP/1.0, gave a host.
	hostless bool
	// streaming is set for an answer that may be silent for any time.
	streaming bool
	events    eventStream
}

// reply is a node's final head, and what has come of its content.
type reply struct {
	*message.Response
	first []byte
	done  bool
}

// forward takes x.outgoing to a node of u, and the answer to the client.
func (x *exchange) forward(u *upstream) {
	x.upstream, x.entry.Pool, x.clock = u, u.pool.Name(), latest(x.clock, x.entry.Time)
	if f := x.takeBody(); f != nil {
		x.fail(f)
		return
	}
	x.want = u.want(x)
	u.answerRetries.earn()
	u.crashRetries.earn()
	for {
		if f := x.place(); f != nil {
			x.fail(f)
			return
		}
		answer, err := x.try()
		if err == nil && !x.retryAnswer(answer.Status) {
			x.relay(answer)
			return
		}
		var f *fault
		if err != nil {
			f = x.retryFailure(err)
		}
		x.endAttempt()
		if f != nil {
			x.fail(f)
			return
		}
	}
}

// try makes an attempt on the current node, up to the start of its answer.
func (x *exchange) try() (reply, error) {
	node := x.current.lease.Node()
	x.entry.Node = node.Name()
	x.entry.Attempts++
	x.address(node)
	if err := x.connect(node); err != nil {
		return reply{}, err
	}
	if x.hostless = x.hostless || len(x.outgoing.Host) == 0; x.hostless {
		x.outgoing.Host = []byte(hostOf(node))
	}
	began := x.clock
	if err := x.sendRequest(); err != nil {
		return reply{}, err
	}
	response, err := x.finalHead(began)
	x.clock = x.now()
	x.entry.UpstreamTime = x.clock.Sub(began)
	if err != nil {
		return reply{}, err
	}
	answer, err := x.firstContent(response)
	if err != nil {
		return reply{}, err
	}
	outcome := pool.Answered
	if response.Status >= http.StatusInternalServerError {
		outcome = pool.Failed
	}
	// The time that a client takes to upload says nothing about the node.
	if uploading, since, _ := x.upload.state(began); !uploading {
		took := max(x.clock.Sub(since), 0)
		x.current.lease.Observe(outcome, took, x.clock)
		sock.NoteAnswer(took)
	}
	return answer, nil
}

func hostOf(node *pool.Node) string {
	if network, address := node.Endpoint(); network != "unix" {
		return address
	}
	return "localhost"
}

var errNodeLeft = errors.New("the node stopped serving while it was dialled")

// connect sets x.trip.
func (x *exchange) connect(node *pool.Node) error {
	idle := transportOf(node)
	s, isHTTP1 := x.stream.(*http1Stream)
	webSocket := isHTTP1 && s.head.WebSocket()
	if x.upstream.HTTP2 && !webSocket {
		x.setTrip(newHTTP2Trip(x, idle))
		return nil
	}
	var t *http1Trip
	for began := x.clock; ; x.clock = x.now() {
		if !x.needFresh {
			t = idle.take(x.upstream, x.clock, !x.request.IsRead() || !x.collected)
		}
		if t != nil {
			break
		}
		var err error
		if t, err = idle.dial(x.upstream); err == nil {
			x.clock = x.now()
			if !node.Serving() {
				t.conn.Close()
				return errNodeLeft
			}
			break
		}
		if !sock.OutOfResources(err) || x.clock.Sub(began) > shortageLimit {
			return err
		}
		x.client.server.relieve(err)
	}
	t.webSocket = webSocket
	x.setTrip(t)
	return nil
}

func (x *exchange) setTrip(t trip) {
	if x.trip = t; x.signals.attending {
		x.signals.setTrip(t)
	}
}

// maxInterim bounds the 1xx answers before a final one.
const maxInterim = 100

// finalHead waits for the answer, and passes on the 1xx that come before it.
func (x *exchange) finalHead(since time.Time) (*message.Response, error) {
	for interim := 0; interim <= maxInterim; {
		patience, err := x.patience(since)
		if err != nil {
			return nil, err
		}
		response, err := x.trip.head(patience)
		switch {
		case err == nil && (response.Status >= http.StatusOK || response.Status == http.StatusSwitchingProtocols):
			return response, nil
		case err == nil:
			interim, since = interim+1, x.now()
			if response.Status != http.StatusContinue { // hlb has seen to that itself
				_ = x.out.Interim(response) // A client that is gone shows at the final head.
			}
		case errors.Is(err, errPaused):
			x.attend()
		default:
			return nil, err
		}
	}
	return nil, errBadAnswer
}

// firstContent takes what can go out together with the head. Content of known
// length is worth a brief wait: until the head has left, a retry is possible.
func (x *exchange) firstContent(response *message.Response) (reply, error) {
	answer := reply{Response: response}
	if response.Status == http.StatusSwitchingProtocols || !x.trip.buffered() && response.Length == message.UnknownLength {
		return answer, nil
	}
	var err error
	answer.first, err = x.trip.next(briefWait)
	if answer.done = errors.Is(err, io.EOF); answer.done || errors.Is(err, errPaused) {
		err = nil
	}
	return answer, err
}

// endAttempt lets go of the current node, if there is one.
func (x *exchange) endAttempt() {
	if t := x.trip; t != nil {
		x.stopUpload()
		x.setTrip(nil)
		t.end(x.clock)
	}
	if x.current != nil {
		x.current.lease.Release()
		x.current = nil
	}
}

func (x *exchange) endForwarding() {
	x.endAttempt()
	if x.standby != nil {
		x.standby.lease.Release()
	}
}

// report tells the operator of a fault that no probe may be showing.
func (x *exchange) report(text string, err error) {
	x.client.server.complain(text, zap.String("pool", x.entry.Pool), zap.String("node", x.entry.Node), zap.Error(err))
}
