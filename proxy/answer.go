package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

// fault is why a request gets an error from hlb and not an answer from a node.
// Its detail is for the client, and names nothing internal.
type fault struct {
	status int
	reason traffic.Reason
	detail string
}

func (f *fault) Error() string { return f.reason.String() }

// statusClientLeft is only ever logged. Log readers know it from nginx.
const statusClientLeft = 499

var (
	faultBadBody       = &fault{400, traffic.BadRequest, "The request's body is malformed or incomplete."}
	faultClientTimeout = &fault{408, traffic.ClientTimeout, "The request did not arrive in time."}
	faultBodyTooLarge  = &fault{413, traffic.BodyTooLarge, "The request's body is larger than allowed."}
	faultClientLeft    = &fault{statusClientLeft, traffic.ClientLeft, ""}
	faultInternal      = &fault{500, traffic.Internal, "The proxy failed to handle the request."}
	faultNodeTLS       = &fault{502, traffic.NodeTLSFailed, "No secure connection to the service could be made."}
	faultNodeClosed    = &fault{502, traffic.NodeClosed, "The service closed the connection without answering."}
	faultBadAnswer     = &fault{502, traffic.BadAnswer, "The service's answer is not valid."}
	faultDrainCut      = &fault{502, traffic.DrainCut, "The service was stopped before it answered."}
	faultNoReadyNode   = &fault{503, traffic.NoReadyNode, "The service is not available right now. Try again shortly."}
	faultConnect       = &fault{503, traffic.ConnectFailed, "The service cannot be reached right now. Try again shortly."}
	faultOverloaded    = &fault{503, traffic.Overloaded, "The service is busy. Try again shortly."}
	faultSpoolFull     = &fault{503, traffic.SpoolFull, "There is no room for the request's body. Try again shortly."}
	faultNodeTimeout   = &fault{504, traffic.NodeTimeout, "The service did not answer in time."}
)

var (
	nameDate, nameProxyStatus = []byte("Date"), []byte("Proxy-Status")

	fieldNoStore    = message.TextField("Cache-Control", "no-store")
	fieldRetryAfter = message.TextField("Retry-After", "2")
	fieldProblem    = message.TextField("Content-Type", "application/problem+json")
	fieldHTML       = message.TextField("Content-Type", "text/html; charset=utf-8")
)

// fail ends the exchange with an error, or cuts its answer short if that has
// begun. The extra fields go into the head.
func (x *exchange) fail(f *fault, extra ...message.Field) {
	if x.failGRPC(f) {
		return
	}
	if x.answering || f == faultClientLeft {
		if !x.answering {
			x.entry.Status = f.status
		}
		x.entry.Reason = f.reason
		x.out.Abort()
		return
	}
	head := x.ownHead(f.status, f.reason)
	head.Header = append(append(head.Header, fieldNoStore), extra...)
	if f.status == http.StatusServiceUnavailable && head.Header.Named("Retry-After") == nil {
		head.Header = append(head.Header, fieldRetryAfter)
	}
	contentType, body := x.describe(f)
	head.Header = append(head.Header, contentType)
	x.send(head, body)
}

// describe gives browsers a page, and all others problem JSON (RFC 9457).
func (x *exchange) describe(f *fault) (contentType message.Field, body []byte) {
	title, id := http.StatusText(f.status), string(x.entry.RequestID)
	if bytes.Contains(x.request.Header.Get(message.Accept), []byte("text/html")) {
		return fieldHTML, fmt.Appendf(nil, errorPage, f.status, title, html.EscapeString(f.detail), html.EscapeString(id))
	}
	body, _ = json.Marshal(struct { // Strings and numbers cannot fail.
		Title     string `json:"title"`
		Status    int    `json:"status"`
		Detail    string `json:"detail"`
		Reason    string `json:"reason"`
		RequestID string `json:"request_id"`
	}{title, f.status, f.detail, f.reason.String(), id})
	return fieldProblem, append(body, '\n')
}

const errorPage = `<!doctype html>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>%[1]d %[2]s</title>
<body style="font-family: system-ui; max-width: 36em; margin: 15vh auto; padding: 0 1em">
<h1>%[1]d %[2]s</h1>
<p>%[3]s</p>
<p><small>Request %[4]s</small></p>
`

// ownHead starts the head of an answer that hlb makes itself.
func (x *exchange) ownHead(status int, reason traffic.Reason) *message.Response {
	x.entry.Reason = reason
	text := append(x.text, "hlb"...) //nolint:gocritic // keep stores the result.
	if kind := reason.ProxyStatusError(); kind != "" {
		text = append(append(text, "; error="...), kind...)
	}
	text = append(append(append(text, `; details="`...), reason.String()...), '"')
	header := append(x.own.Header[:0], message.Field{Name: nameProxyStatus, Value: x.keep(text)}) //nolint:gocritic // It is stored below.
	x.own = message.Response{Status: status, Header: header}
	return &x.own
}

// send gives the client a whole answer.
func (x *exchange) send(head *message.Response, body []byte) {
	head.Length = int64(len(body))
	err := x.sendHead(head)
	if err == nil && head.HasBody(x.request) {
		err = x.write(body)
	}
	x.end(nil, err)
}

// sendHead completes the final head, a node's or hlb's own, and passes it on.
func (x *exchange) sendHead(head *message.Response) error {
	if s, ok := x.stream.(*http1Stream); ok && x.upload == nil {
		s.skipBody()
	}
	if head.Header.Get(message.Date) == nil {
		head.Header = append(head.Header, message.Field{Name: nameDate, Value: x.date.at(x.now()), Kind: message.Date})
	}
	if head.Header.Get(message.RequestID) == nil {
		head.Header = append(head.Header, message.Field{Name: nameRequestID, Value: x.entry.RequestID, Kind: message.RequestID})
	}
	x.advertiseHTTP3(head)
	x.answering, x.entry.Status = true, head.Status
	return x.out.Head(head)
}

func (x *exchange) write(content []byte) error {
	if len(content) == 0 {
		return nil
	}
	x.entry.BytesOut += int64(len(content))
	return x.out.Write(content)
}

// end completes the answer, unless sending it has already failed with err.
func (x *exchange) end(trailer message.Header, err error) {
	if err == nil {
		err = x.out.End(trailer)
	}
	if err != nil {
		x.fail(x.clientFault(err, faultClientLeft))
	}
}

// dateCache formats the Date field once a second.
type dateCache struct {
	second int64
	text   []byte
}

func (d *dateCache) at(now time.Time) []byte {
	if second := now.Unix(); second != d.second {
		d.second, d.text = second, now.UTC().AppendFormat(d.text[:0], http.TimeFormat)
	}
	return d.text
}
