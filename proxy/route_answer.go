package proxy

import (
	"errors"
	"io/fs"
	"net/http"
	"os"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
)

// statusDropped is only ever logged. Log readers know it from nginx.
const statusDropped = 444

var (
	faultBadPath  = &fault{400, traffic.BadRequest, "The request's path is malformed, ambiguous, or climbs above its root."}
	faultNoRoute  = &fault{404, traffic.NoRoute, "Nothing is served at this path."}
	faultNoFile   = &fault{404, traffic.FileNotFound, "There is no such file."}
	faultReadOnly = &fault{405, traffic.MethodNotAllowed, "Files can only be read."}

	fieldAllowReads = message.TextField("Allow", "GET, HEAD")
	nameLocation    = []byte("Location")
)

// fixedAnswer is a compiled Respond.
type fixedAnswer struct {
	status      int
	contentType message.Header
	body        *template.Template
	place       template.Place
}

// answerForRoute sends the answer to a request whose journey needs no node.
func (x *exchange) answerForRoute() {
	j := &x.routing.journey
	if j.err != nil && j.reason != traffic.BadRequest {
		x.client.server.complain("Cannot serve a route",
			zap.String("site", j.site.id), zap.String("route", j.route.Path), zap.Error(j.err))
	}
	switch {
	case j.bodyLimit > 0 && x.request.Length > j.bodyLimit:
		x.fail(faultBodyTooLarge)
	case j.reason == traffic.Redirect:
		x.sendRedirect(j.status, j.reason, j.location)
	case j.reason == traffic.FixedAnswer:
		x.sendFixed(j.route)
	case j.listed != nil:
		x.sendListing(j.route.files, j.listed)
	case j.reason == traffic.StaticFile:
		x.sendFile(j.route.files, &j.extras.file)
	case j.reason == traffic.MethodNotAllowed:
		x.fail(faultReadOnly, fieldAllowReads)
	default:
		x.fail(routeFaults[j.reason])
	}
}

var routeFaults = map[traffic.Reason]*fault{
	traffic.BadRequest: faultBadPath, traffic.NoRoute: faultNoRoute, traffic.FileNotFound: faultNoFile,
	traffic.Denied: faultDenied, traffic.Internal: faultInternal,
}

func (x *exchange) sendRedirect(status int, reason traffic.Reason, location []byte) {
	head := x.ownHead(status, reason)
	head.Header = append(head.Header, message.Field{Name: nameLocation, Value: location, Kind: message.Location})
	x.send(head, nil)
}

func (x *exchange) sendFixed(r *route) {
	switch answer := r.fixed; {
	case r.Respond.Close:
		x.entry.Status, x.entry.Reason = statusDropped, traffic.FixedAnswer
		x.out.Abort()
	case r.Respond.Body == "" && answer.status >= http.StatusBadRequest:
		x.fail(&fault{answer.status, traffic.FixedAnswer, "This request is not served here."})
	default:
		head, body := x.ownHead(answer.status, traffic.FixedAnswer), x.routing.expand(answer.body, answer.place)
		if len(body) > 0 || r.Respond.ContentType != "" {
			head.Header = append(head.Header, answer.contentType...)
		}
		x.routing.editor.verbatim = true
		x.send(head, body)
	}
}

func (x *exchange) sendListing(f *files, path []byte) {
	page, err := f.folder.Listing(path, x.routing.original.Clean)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		x.fail(faultNoFile)
	case err != nil:
		x.routing.outcome = fileTrouble(err)
		x.answerForRoute()
	default:
		head := x.ownHead(http.StatusOK, traffic.StaticFile)
		head.Header = append(head.Header, fieldHTML)
		x.send(head, page)
	}
}

func (x *exchange) sendFile(f *files, file *static.File) {
	head := file.Head(x.request.Header)
	if x.entry.Reason = traffic.StaticFile; head.Status < http.StatusBadRequest {
		head.Header = append(head.Header, f.cacheControl...)
	}
	err := x.sendHead(head)
	if err == nil && head.HasBody(x.request) {
		var out static.Writer = (*contentWriter)(x)
		if _, able := x.stream.(static.FileSender); able && !x.routing.compressor.Encoding() {
			out = fileWriter{(*contentWriter)(x)}
		}
		err = file.Send(out)
	}
	x.end(nil, err)
}

// contentWriter is an exchange as a file sees it.
type contentWriter exchange

func (w *contentWriter) Write(content []byte) error { return (*exchange)(w).write(content) }

// fileWriter is a contentWriter for a stream that has sendfile, with nothing
// before it that changes content.
type fileWriter struct{ *contentWriter }

func (w fileWriter) SendFile(file *os.File, offset, length int64) error {
	w.entry.BytesOut += length
	return w.stream.(static.FileSender).SendFile(file, offset, length)
}
