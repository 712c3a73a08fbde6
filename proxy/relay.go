package proxy

import (
	"errors"
	"io"
	"net/http"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

// smallAnswer is content that a stream takes without blocking.
const smallAnswer = 8 << 10

var faultAnswerCut = &fault{http.StatusBadGateway, traffic.AnswerCut, "The service's answer is incomplete."}

// relay passes a node's answer to the client.
func (x *exchange) relay(answer reply) {
	x.mendLocation(answer.Response)
	if sticky, node := x.upstream.sticky, x.current.lease.Node(); sticky != nil && node != x.want.Prefer {
		answer.Header = append(answer.Header, sticky.setCookie(node, string(x.scheme()) == "https"))
	}
	if answer.Status == http.StatusSwitchingProtocols {
		x.openTunnel(answer.Response)
		return
	}
	if !answer.done {
		x.noteStream(answer.Response)
	}
	if !answer.done || len(answer.first) > smallAnswer {
		x.beginWriting()
	}
	switch err := x.sendHead(answer.Response); {
	case err != nil:
		x.end(nil, err)
	case x.limits.bufferResponses && !answer.done && !x.streaming:
		x.relayBuffered(answer.first)
	default:
		x.relayContent(answer.first, answer.done)
	}
}

// relayContent copies the rest of the answer, beginning with piece.
func (x *exchange) relayContent(piece []byte, done bool) {
	for {
		if x.events.open {
			piece = x.events.pass(piece, x.signals.has(signalMove))
		}
		err := x.write(piece)
		if err != nil || done {
			x.endRelay(err)
			return
		}
		if !x.trip.buffered() {
			if err = x.out.Flush(); err == nil {
				err = x.siphonAnswer()
			}
			if err != nil {
				x.end(nil, err)
				return
			}
		}
		piece, err = x.nextContent()
		done = errors.Is(err, io.EOF)
		switch {
		case err == nil, done:
		case errors.Is(err, errMoved):
			x.endEvents()
			return
		default:
			x.fail(answerFault(err))
			return
		}
	}
}

func (x *exchange) endRelay(err error) {
	var trailer message.Header
	if err == nil { // Otherwise it may be arriving just now.
		trailer = x.trip.trailer()
	}
	if len(trailer) == 0 && !x.upload.running() {
		x.endAttempt() // The node need not wait for the client to read.
	}
	x.end(trailer, err)
	x.awaitUpload()
}

// nextContent waits for more of the answer.
func (x *exchange) nextContent() ([]byte, error) {
	x.upload.noteAnswer()
	for since := x.now(); ; x.attend() {
		patience, err := x.patience(since)
		if err != nil {
			return nil, err
		}
		piece, err := x.trip.next(patience)
		if !errors.Is(err, errPaused) {
			x.clock = since
			return piece, err
		}
	}
}

func answerFault(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	return faultAnswerCut
}

// noteStream recognises the answers that are meant to stay open.
func (x *exchange) noteStream(response *message.Response) {
	if response.Length != message.UnknownLength || response.Status != http.StatusOK {
		return
	}
	contentType := response.Header.Get(message.ContentType)
	isEvents := hasPrefixFold(contentType, "text/event-stream")
	x.streaming = isEvents || hasPrefixFold(contentType, grpcType)
	if !x.streaming {
		return
	}
	// Only a subscriber comes back for more. Events that answer a write are its
	// result, which ending them early would truncate unnoticed.
	x.events.open = isEvents && x.request.IsRead()
	x.latency = x.clock.Sub(x.entry.Time)
	x.current.lease.Stream()
	if x.upload != nil {
		x.upload.endless.Store(true)
	}
	if x.events.open {
		x.events.opaque = response.Header.Get(message.ContentEncoding) != nil
		x.attend()
		x.client.server.enlist(x, true)
	}
}

func hasPrefixFold(text []byte, prefix string) bool {
	return message.EqualFold(text[:min(len(text), len(prefix))], prefix)
}
