package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/internal/urlpath"
)

const (
	defaultAuthTimeout = 10 * time.Second
	// maxVerdictBody bounds what is kept of an auth service's answer.
	maxVerdictBody = 64 << 10
)

// forwardAuth is a compiled ForwardAuth.
type forwardAuth struct {
	*ForwardAuth
	target   *template.Template
	edits    []headerEdit
	limits   limits
	upstream *upstream
	meter    *traffic.Meter
}

// askService reports whether an auth service lets the request pass. If not, it
// has been answered.
func (x *exchange) askService(auth *forwardAuth) bool {
	if slices.Contains(x.routing.consented, auth) {
		return true
	}
	j := &x.routing.journey
	target := j.rooted(j.expand(auth.target, template.URL), "/")
	if parseMade(new(urlpath.Path), target) != nil {
		x.fail(faultBadPath)
		return false
	}
	v := &verdict{asker: x}
	reason := x.ask(auth, target, v)
	x.clock = x.now()
	switch {
	case reason == traffic.ClientLeft:
		x.fail(x.whyCancelled())
	case reason != traffic.ReasonNone && !v.overlong, v.head.Status < http.StatusOK, v.head.Status >= http.StatusInternalServerError:
		x.fail(faultAuthUnavailable)
	case v.head.Status >= http.StatusMultipleChoices:
		head := x.ownHead(v.head.Status, traffic.Unauthorized)
		if v.overlong {
			v.head.Header, v.body = slices.DeleteFunc(v.head.Header, describesContent), nil
		}
		head.Header = append(head.Header, v.head.Header...)
		x.send(head, v.body)
	default:
		x.accept(auth, v.head.Header)
		return true
	}
	return false
}

// ask runs an exchange of its own, so that the question is balanced, retried
// and drained like any request.
func (x *exchange) ask(auth *forwardAuth, target []byte, v *verdict) traffic.Reason {
	j := &x.routing.journey
	q := exchanges.Get().(*exchange)
	q.client, q.table, q.clientAddr, q.trusted = x.client, x.table, x.clientAddr, x.trusted
	q.entry.Time, q.entry.Client, q.entry.RequestID = x.now(), x.entry.Client, x.entry.RequestID
	q.stream, q.out, q.meter = v, v, auth.meter
	q.request = &message.Request{
		Method: []byte(http.MethodGet), Target: target,
		Host: x.request.Host, Version: x.request.Version, Header: x.request.Header,
	}
	q.setLimits(&auth.limits)
	q.prepareOutgoing()
	header := slices.DeleteFunc(j.withoutVouchable(q.outgoing.Header), misleadsService)
	header = append(header,
		message.NewField([]byte("X-Forwarded-Method"), x.request.Method), message.NewField([]byte("X-Forwarded-Uri"), x.request.Target))
	q.outgoing.Header = j.applyEdits(header, auth.edits, 0)

	x.client.active.Add(1) // finish counts it out
	func() {
		defer q.finish()
		q.forward(auth.upstream)
	}()
	defer q.recycle()
	return q.entry.Reason
}

// misleadsService reports whether a field of the client's would tell an auth
// service of a body that is not there, or of another request than the real one.
func misleadsService(f message.Field) bool {
	const original = "x-original-"
	return f.Kind == message.ContentLength || f.Kind == message.Expect ||
		message.Resembles(f.Name[:min(len(f.Name), len(original))], original) ||
		message.EqualFold(f.Name, "x-forwarded-method") || message.EqualFold(f.Name, "x-forwarded-uri")
}

// withoutVouchable removes the fields that only an auth service may set.
func (j *journey) withoutVouchable(header message.Header) message.Header {
	for _, g := range j.guards {
		if g.forwardAuth != nil {
			for _, name := range g.forwardAuth.CopyHeaders {
				header = withoutField(header, name)
			}
		}
	}
	return header
}

// accept takes what a consenting service has for the node and for the client.
func (x *exchange) accept(auth *forwardAuth, answer message.Header) {
	r := &x.routing
	r.consented = append(r.consented, auth)
	for _, field := range answer {
		if slices.ContainsFunc(auth.CopyHeaders, func(name string) bool { return message.EqualFold(field.Name, name) }) {
			r.vouched = append(r.vouched, field)
		} else if message.EqualFold(field.Name, "set-cookie") {
			r.granted = append(r.granted, field)
			x.edit(nil)
		}
	}
	x.showVouched()
}

// showVouched makes templates see the service's fields, and not the client's.
func (x *exchange) showVouched() {
	request := *x.request
	request.Header = append(x.routing.withoutVouchable(slices.Clone(request.Header)), x.routing.vouched...)
	x.routing.values.Request = &request
}

// verdict is the stream of a question to an auth service. It has no body, and
// keeps the answer.
type verdict struct {
	asker    *exchange
	head     message.Response
	body     []byte
	overlong bool

	mu      sync.Mutex
	watcher message.Watcher
}

var faultOverlongVerdict = &fault{http.StatusBadGateway, traffic.AnswerCut, ""}

func (v *verdict) Head(head *message.Response) error {
	v.head.Status = head.Status
	for _, f := range head.Header {
		v.head.Header = append(v.head.Header, message.Field{Name: bytes.Clone(f.Name), Value: bytes.Clone(f.Value), Kind: f.Kind})
	}
	return nil
}

func (v *verdict) Write(content []byte) error {
	if v.overlong = len(v.body)+len(content) > maxVerdictBody; v.overlong {
		return faultOverlongVerdict
	}
	v.body = append(v.body, content...)
	return nil
}

// Watch passes on the news that the asker's client has left.
func (v *verdict) Watch(w message.Watcher) {
	v.watcher = w
	context.AfterFunc(v.asker.context(), func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.watcher != nil {
			v.watcher.ClientLeft(true)
		}
	})
}

func (v *verdict) Unwatch() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watcher = nil
}

func (*verdict) Next() ([]byte, error)           { return nil, io.EOF }
func (*verdict) Trailer() message.Header         { return nil }
func (*verdict) Interim(*message.Response) error { return nil }
func (*verdict) Flush() error                    { return nil }
func (*verdict) End(message.Header) error        { return nil }
func (*verdict) Abort()                          {}
func (*verdict) SetTimeout(time.Duration)        {}
func (*verdict) StopBody()                       {}
func (*verdict) Cut()                            {}
