package proxy

import (
	"cmp"
	"slices"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/traffic"
)

// page is a file that stands in for the content of an error.
type page struct {
	folder    static.Folder
	name      []byte
	status    int
	intercept bool
}

// editor is the Responder that gives an answer its route's headers and pages.
type editor struct {
	message.Responder
	x *exchange
	// page, if set, goes before the route's.
	page *page
	// verbatim is set for an answer whose body the route has spelled out.
	verbatim bool
	// replaced is set once a page has gone out, and the content is unwanted.
	replaced bool
	head     message.Response
}

// edit puts the editor in the answer's way, if it is not there yet.
func (x *exchange) edit(p *page) {
	e := &x.routing.editor
	if x.out != e {
		*e = editor{Responder: x.out, x: x, head: message.Response{Header: e.head.Header}}
		x.out = e
	}
	e.page = p
}

func (e *editor) Head(head *message.Response) error {
	header := e.head.Header[:0]
	header = append(header, head.Header...)
	e.head = *head
	e.head.Header = header
	var file *static.File
	if p := e.pageFor(head.Status); p != nil {
		if file = e.substitute(p); file != nil {
			defer file.Close()
		}
	}
	e.editHeader()
	if err := e.Responder.Head(&e.head); err != nil || file == nil || !e.head.HasBody(e.x.request) {
		return err
	}
	e.x.entry.BytesOut = e.head.Length
	return file.Send(e.Responder)
}

func (e *editor) editHeader() {
	routing, header := &e.x.routing, e.head.Header
	r := routing.route
	header = append(header, routing.granted...)
	if hsts := routing.site.hsts; hsts != nil && routing.values.Secure {
		header = append(withoutField(header, "strict-transport-security"), hsts...)
	}
	if r.cors != nil {
		header = r.cors.mark(header, e.x.request)
	}
	e.head.Header = routing.applyEdits(header, r.responseEdits, e.head.Status)
}

func (e *editor) pageFor(status int) *page {
	if e.page != nil || e.verbatim || status < 400 {
		return e.page
	}
	if p := e.x.routing.route.pages[status]; p != nil && (p.intercept || e.x.entry.Reason != traffic.ReasonNone) {
		return p
	}
	return nil
}

// substitute makes the head a page's, and returns its file, or nil if it cannot
// be read.
func (e *editor) substitute(p *page) *static.File {
	file := new(static.File)
	if err := p.folder.Open(file, p.name, nil); err != nil {
		e.x.client.server.complain("Cannot read an error page", zap.String("file", p.folder.Root+string(p.name)), zap.Error(err))
		return nil
	}
	whole := file.Whole(cmp.Or(p.status, e.head.Status))
	whole.Header = append(slices.DeleteFunc(e.head.Header, describesContent), whole.Header...)
	e.head, e.replaced, e.x.entry.Status = *whole, true, whole.Status
	return file
}

func describesContent(f message.Field) bool {
	return hasPrefixFold(f.Name, "content-") && !hasPrefixFold(f.Name, "content-security-") ||
		message.EqualFold(f.Name, "etag") || message.EqualFold(f.Name, "last-modified") || message.EqualFold(f.Name, "trailer")
}

func (e *editor) Write(content []byte) error {
	if e.replaced {
		e.x.entry.BytesOut -= int64(len(content))
		return nil
	}
	return e.Responder.Write(content)
}

func (e *editor) End(trailer message.Header) error {
	if e.replaced {
		trailer = nil
	}
	return e.Responder.End(trailer)
}
