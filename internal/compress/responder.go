package compress

import (
	"bytes"
	"net/http"

	"github.com/hlb/hlb/internal/message"
)

// Vary tells caches that an answer depends on the encodings that were accepted.
var Vary = message.TextField("Vary", "Accept-Encoding")

// Responder compresses the answer that passes through it. It holds bytes back
// no longer than any Responder may: Flush sends all that was written.
//
// The zero value is ready for Start, and can be used again after Release.
type Responder struct {
	message.Responder
	policy  *Policy
	request *message.Request
	codec   *codec

	encoder   encoder // nil unless the answer is being compressed
	unflushed bool
	sent      int64
	head      message.Response
	etag      []byte
}

// Start prepares r to pass the answer to a request on to out.
func (r *Responder) Start(policy *Policy, request *message.Request, out message.Responder) {
	r.Responder, r.policy, r.request = out, policy, request
	r.codec, r.sent = policy.choose(request.Header), 0
}

// Encoding reports whether the content is being changed. It is valid after Head.
func (r *Responder) Encoding() bool { return r.encoder != nil }

// Sent returns how many bytes of encoded content have been passed on.
func (r *Responder) Sent() int64 { return r.sent }

// Head decides whether the answer is compressed.
func (r *Responder) Head(head *message.Response) error {
	confirms := r.confirmsEncoded(head)
	if !confirms && !r.policy.covers(head) {
		return r.Responder.Head(head)
	}
	encoded := r.codec != nil
	if encoded && head.HasBody(r.request) {
		r.encoder = r.codec.acquire((*output)(r))
		encoded = r.encoder != nil
	}
	fields, varies := r.head.Header[:0], false
	for _, field := range head.Header {
		switch {
		case message.EqualFold(field.Name, "vary"):
			varies = varies || namesAcceptEncoding(field.Value)
		case !encoded:
		case field.Kind == message.ContentLength, describesBytes(field.Name):
			continue
		case message.EqualFold(field.Name, "etag") && !bytes.HasPrefix(field.Value, []byte("W/")):
			r.etag = append(append(r.etag[:0], "W/"...), field.Value...)
			field.Value = r.etag
		}
		fields = append(fields, field)
	}
	if !varies {
		fields = append(fields, Vary)
	}
	r.head = *head
	if encoded {
		r.head.Length = message.UnknownLength
	}
	if encoded && !confirms {
		fields = append(fields, r.codec.field)
	}
	r.head.Header = fields
	return r.Responder.Head(&r.head)
}

// confirmsEncoded reports whether head is a 304 for a copy that was compressed
// here. With the strong tag, a cache would refuse it, or take that copy for the
// plain bytes and ask for ranges of it.
func (r *Responder) confirmsEncoded(head *message.Response) bool {
	if head.Status != http.StatusNotModified || r.codec == nil {
		return false
	}
	before, _, found := bytes.Cut(r.request.Header.Named("if-none-match"), head.Header.Named("etag"))
	return found && bytes.HasSuffix(before, []byte("W/"))
}

func namesAcceptEncoding(vary []byte) bool {
	for name := range bytes.SplitSeq(vary, []byte{','}) {
		if name = message.TrimSpace(name); message.EqualFold(name, Vary.Value) || string(name) == "*" {
			return true
		}
	}
	return false
}

// describesBytes reports whether a field would be untrue of the encoded content.
func describesBytes(name []byte) bool {
	return message.EqualFold(name, "accept-ranges") || message.EqualFold(name, "content-md5") ||
		message.EqualFold(name, "content-digest") || message.EqualFold(name, "repr-digest")
}

func (r *Responder) Write(content []byte) error {
	if r.encoder == nil {
		return r.Responder.Write(content)
	}
	r.unflushed = r.unflushed || len(content) > 0
	_, err := r.encoder.Write(content)
	return err
}

// Flush sends all that was written, in a form that can be decoded at once.
func (r *Responder) Flush() error {
	if r.unflushed {
		r.unflushed = false
		if err := r.encoder.Flush(); err != nil {
			return err
		}
	}
	return r.Responder.Flush()
}

// End completes the encoding and the answer.
func (r *Responder) End(trailer message.Header) error {
	if r.encoder != nil {
		err := r.encoder.Close()
		r.Release()
		if err != nil {
			r.Abort()
			return err
		}
	}
	return r.Responder.End(trailer)
}

// Release gives back the encoder of an answer that did not End. It must follow
// every Start.
func (r *Responder) Release() {
	if r.encoder != nil {
		r.codec.release(r.encoder)
		r.encoder, r.unflushed = nil, false
	}
}

// output is the Responder as its encoder sees it.
type output Responder

func (o *output) Write(encoded []byte) (int, error) {
	o.sent += int64(len(encoded))
	return len(encoded), o.Responder.Write(encoded)
}
