package proxy

import (
	"errors"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// trip carries one request to a node and its answer back. The two upload
// methods may run in one goroutine while the rest run in another, and wake and
// abort in any.
type trip interface {
	// send starts the request. If whole, body is all of it. If not, upload and
	// endUpload follow. A node may take none of it for at most timeout.
	send(r *message.Request, body []byte, whole bool, timeout time.Duration) error
	upload(piece []byte) error
	endUpload(trailer message.Header) error

	// head waits for the next head, interim or final, which lasts until end.
	// It and next fail with errPaused after patience, or a wake, and may then
	// be called again. A patience of sock.Forever has no end.
	head(patience time.Duration) (*message.Response, error)
	// next waits for content, which is valid until the following call. It may
	// return none. It returns io.EOF at the end, with or without a last piece.
	next(patience time.Duration) ([]byte, error)
	// buffered reports whether next would return without waiting.
	buffered() bool
	trailer() message.Header

	wake()
	// abort makes waiting and later calls fail.
	abort()
	// end finishes the trip, once no other call is running.
	end(now time.Time)
}

// What a trip reports, besides the network's errors. The first three prove that
// the application did not get the request.
var (
	errRefused = errors.New("cannot connect")
	errNodeTLS = errors.New("TLS handshake failed")
	errStale   = errors.New("the node had closed the idle connection")
	// errRaced is a broken connection that had been idle for a while. Most
	// likely the node's idle timeout met the request, but there is no proof.
	errRaced     = errors.New("the node closed the idle connection")
	errBadAnswer = errors.New("invalid answer")
	errPaused    = errors.New("nothing yet")
)
