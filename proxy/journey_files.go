package proxy

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/static"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/internal/traffic"
	"github.com/hlb/hlb/internal/urlpath"
)

// files is a compiled Files.
type files struct {
	*Files
	folder       static.Folder
	try          []candidate
	cacheControl message.Header
	elseRoute    *route
	elsePath     *template.Template
}

type candidate struct {
	path   *template.Template
	folder bool
}

// findFile ends the journey in a file or for want of one, or returns the route
// to go on with. If it does neither, the route's other action is due.
func (j *journey) findFile(r *route) (next *route) {
	f, request := r.files, j.values.Request
	reads := string(request.Method) == http.MethodGet || request.IsHead()
	if reads || r.filesOnly {
		next = j.tryFiles(f, r.filesOnly)
	}
	switch {
	case j.reason == traffic.StaticFile && !reads:
		j.outcome = outcome{reason: traffic.MethodNotAllowed, status: http.StatusMethodNotAllowed}
	case next != nil || j.status != 0:
	case f.elseRoute != nil:
		next = j.enter(f.elseRoute)
	case f.elsePath != nil:
		if j.moveTo(j.expandTarget(f.elsePath)) {
			next = j.choose()
		}
	case r.filesOnly:
		j.outcome = outcome{reason: traffic.FileNotFound, status: http.StatusNotFound}
	}
	return next
}

// tryFiles passes over a folder with no index, unless nothing else is left.
func (j *journey) tryFiles(f *files, lastResort bool) (next *route) {
	file, bareFolder := &j.more().file, false
	for _, c := range f.try {
		path := j.candidatePath(c)
		if path == nil {
			continue
		}
		err := f.folder.Open(file, path, j.values.Request.Header)
		if j.steps != nil {
			j.explainFile(f, path, err)
		}
		noIndex := errors.Is(err, static.ErrNoIndex)
		switch _, constant := c.path.Constant(); {
		case (err == nil || noIndex && f.Listing) && c.folder && !constant && j.addSlash():
		case err == nil:
			return j.foundFile(path, file)
		case noIndex && f.Listing:
			j.outcome = outcome{reason: traffic.StaticFile, status: http.StatusOK, listed: path}
		case noIndex, errors.Is(err, fs.ErrNotExist), errors.Is(err, static.ErrIsFolder):
			bareFolder = bareFolder || noIndex
			continue
		default:
			j.outcome = fileTrouble(err)
		}
		return nil
	}
	if bareFolder && lastResort && !j.addSlash() {
		j.outcome = outcome{reason: traffic.Denied, status: http.StatusForbidden}
	}
	return nil
}

func fileTrouble(err error) outcome {
	if errors.Is(err, fs.ErrPermission) {
		return outcome{reason: traffic.Denied, status: http.StatusForbidden, err: err}
	}
	return outcome{reason: traffic.Internal, status: http.StatusInternalServerError, err: err}
}

// candidatePath returns nil where a file is wanted and the path is a folder's.
func (j *journey) candidatePath(c candidate) []byte {
	start := len(j.text)
	j.text = append(j.text, '/')
	j.expand(c.path, template.Verbatim)
	path := j.since(start)
	for bytes.HasPrefix(path, []byte("//")) {
		path = path[1:]
	}
	for bytes.HasSuffix(path, []byte("//")) {
		path = path[:len(path)-1]
	}
	if !c.folder && path[len(path)-1] == '/' {
		return nil
	}
	return path
}

// addSlash redirects a request for a folder that lacks the final slash, without
// which the links in its index would resolve one level too high.
func (j *journey) addSlash() bool {
	asked := &j.original
	if bytes.HasSuffix(asked.Clean, []byte{'/'}) {
		return false
	}
	start := len(j.text)
	j.text = append(append(urlpath.AppendEscaped(j.text, asked.Clean), '/'), asked.Query...)
	j.redirect("", j.since(start), http.StatusMovedPermanently)
	return true
}

// foundFile ends the journey, unless the file has a longer name than was asked
// for and a route of its own. That route guards it, and answers for an index.
func (j *journey) foundFile(path []byte, file *static.File) (next *route) {
	ending, extended := bytes.CutPrefix(path, j.values.Path.Clean)
	if extended && len(ending)+len(file.Index) > 0 {
		asked, start := j.values.Matched, len(j.text)
		j.text = append(append(append(j.text, asked.Clean...), ending...), file.Index...)
		name, narrower := j.since(start), len(asked.Clean)+1
		owner, found := j.site.paths.Find(name, j.accepts)
		if found && file.Index != "" && owner != j.route && owner.isAsNarrowAs(narrower) {
			file.Close()
			start = len(j.text)
			j.text = append(urlpath.AppendEscaped(j.text, name), asked.Query...)
			if !j.moveTo(j.since(start)) {
				return nil
			}
			return j.choose()
		}
		if w := (weighing{journey: j, chosen: j.route, fold: true}); j.site.uneven {
			if w.weigh(name, narrower); w.refusal != nil {
				file.Close()
				return w.refusal
			}
		}
	}
	j.outcome = outcome{reason: traffic.StaticFile, status: http.StatusOK}
	return nil
}
