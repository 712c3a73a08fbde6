// Package message is the vocabulary that every HTTP version shares: heads,
// fields, and the stream that a front end hands to the exchange.
//
// Byte slices point into buffers that are reused once the exchange ends.
// Whoever keeps one longer must copy it.
package message

import "time"

// Version is an HTTP version.
type Version uint8

// The versions that hlb speaks.
const (
	HTTP10 Version = iota
	HTTP11
	HTTP2
	HTTP3
)

// String returns the version as access logs show it.
func (v Version) String() string {
	return [...]string{"HTTP/1.0", "HTTP/1.1", "HTTP/2.0", "HTTP/3.0"}[v]
}

// UnknownLength is the Length of a body whose size is not known beforehand.
const UnknownLength = -1

// MaxHead bounds a head, and a trailer section, in bytes.
const MaxHead = 64 << 10

// MaxFields bounds the number of fields in a head.
const MaxFields = 1000

// Request is the head of a request.
type Request struct {
	Method []byte
	// Target is the path and query as they came, or "*".
	Target []byte
	// Host is the authority as it came, port included. It decides over any
	// Host field in Header.
	Host    []byte
	Version Version
	Header  Header
	// Length is the size of the body: 0 for none, or UnknownLength.
	Length int64
}

// IsHead reports whether the answer has no body whatever its head says.
func (r *Request) IsHead() bool { return string(r.Method) == "HEAD" }

// IsRead reports whether running the request twice does no harm.
func (r *Request) IsRead() bool {
	return string(r.Method) == "GET" || r.IsHead() || string(r.Method) == "OPTIONS"
}

// Response is the head of an answer.
type Response struct {
	Status int
	// Reason is the HTTP/1 reason phrase. Nil stands for the usual one.
	Reason []byte
	Header Header
	// Length is the size of the content, or UnknownLength. It decides over
	// any Content-Length field in Header. In an answer to HEAD, and in a 304,
	// it describes content that is not sent.
	Length int64
}

// HasBody reports whether content follows r in answer to req (RFC 9112 6.3).
func (r *Response) HasBody(req *Request) bool {
	return r.Status >= 200 && r.Status != 204 && r.Status != 304 && !req.IsHead()
}

// Body yields content piece by piece, without its framing.
type Body interface {
	// Next waits for the next piece, which is valid until the following call.
	// The piece is empty if only framing came. Next returns io.EOF at the end,
	// with or without a last piece, which then lasts as long as the stream.
	Next() ([]byte, error)
	// Trailer is valid once Next has returned io.EOF.
	Trailer() Header
}

// Responder carries an answer to the client: any number of Interim calls,
// Head, any number of Write and Flush calls, then End or Abort. It frames the
// answer itself, leaves out the fields marked HopByHop, and keeps no argument
// beyond the call.
type Responder interface {
	// Interim sends a 1xx answer at once.
	Interim(*Response) error
	// Head and Write may keep their bytes back until Flush or End.
	Head(*Response) error
	Write([]byte) error
	Flush() error
	// End completes and flushes the answer. The trailer may be nil.
	End(trailer Header) error
	// Abort ends the answer so that the client can tell it is incomplete.
	Abort()
}

// Stream is one request and its answer, as a front end presents them. The
// Body methods may run in one goroutine while the rest run in another.
type Stream interface {
	Body
	Responder
	// SetTimeout bounds the client's silence in Next, and its failure to
	// read in the Responder methods. Both then fail with
	// os.ErrDeadlineExceeded.
	SetTimeout(time.Duration)
	// StopBody makes a waiting Next, and every later one, fail.
	StopBody()
	// Watch asks for w to be told if the client leaves, or has left. The
	// exchange calls it at most once, and only when it has to wait for long.
	// No call to w starts or runs once Unwatch has returned.
	Watch(w Watcher)
	Unwatch()
	// Cut makes waiting and later calls fail. Any goroutine may call it while
	// the exchange lasts, and it does not block.
	Cut()
}

// Watcher learns that a client has left.
type Watcher interface {
	// ClientLeft must not block. With certain false the client only closed
	// its sending side, and may still be waiting for the answer.
	ClientLeft(certain bool)
}
