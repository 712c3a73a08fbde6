package static

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/hlb/hlb/internal/compress"
	"github.com/hlb/hlb/internal/message"
)

// File is a file on its way to a client. The zero value is ready for
// Folder.Open, and keeps its memory for the next.
type File struct {
	// Index is the name of the index file, if the path was a folder's.
	Index string

	*entry
	name        []byte
	contentType []byte
	encoding    *message.Field
	varies      bool

	head  message.Response
	spans []span
	// framing is what goes before each span and after the last, if there are several.
	framing [][]byte
}

var (
	acceptRanges = message.TextField("Accept-Ranges", "bytes")

	contentTypeName  = []byte("Content-Type")
	etagName         = []byte("ETag")
	lastModifiedName = []byte("Last-Modified")
)

// Close releases the file.
func (f *File) Close() {
	if f.entry != nil {
		f.release()
		f.entry = nil
	}
}

// Whole returns the head of an answer that has all of the file, whatever was
// asked for. It is valid, and the caller may add to it, until the next Open.
func (f *File) Whole(status int) *message.Response {
	f.spans, f.framing = append(f.spans[:0], span{0, f.size}), nil
	f.head = message.Response{Status: status, Length: f.size, Header: f.head.Header[:0]}
	f.add(message.Field{Name: contentTypeName, Value: f.contentType, Kind: message.ContentType})
	return &f.head
}

// Head is Whole for a GET or HEAD request, with its conditions and ranges.
func (f *File) Head(request message.Header) *message.Response {
	asked := conditionsOf(request)
	head := f.Whole(asked.status(f.entry))
	switch head.Status {
	case http.StatusOK:
		if f.encoding != nil {
			f.add(*f.encoding)
		}
		f.add(acceptRanges)
		if asked.ranges != nil {
			f.narrow(&asked)
		}
	case http.StatusNotModified:
		f.withoutContent(head.Status, message.UnknownLength)
	default:
		f.withoutContent(head.Status, 0)
	}
	f.add(message.Field{Name: lastModifiedName, Value: f.lastModified})
	f.add(message.Field{Name: etagName, Value: f.etag})
	if f.varies {
		f.add(compress.Vary)
	}
	return head
}

func (f *File) add(field message.Field) { f.head.Header = append(f.head.Header, field) }

func (f *File) withoutContent(status int, length int64) {
	f.spans = f.spans[:0]
	f.head = message.Response{Status: status, Length: length, Header: f.head.Header[:0]}
}

func (f *File) narrow(asked *conditions) {
	spans, partial := asked.appendSpans(f.spans[1:], f.entry)
	switch {
	case !partial, len(spans) > 1 && f.encoding != nil:
	case len(spans) == 0:
		f.withoutContent(http.StatusRequestedRangeNotSatisfiable, 0)
		f.add(message.TextField("Content-Range", fmt.Sprintf("bytes */%d", f.size)))
	case len(spans) == 1:
		f.spans, f.head.Status, f.head.Length = append(f.spans[:0], spans...), http.StatusPartialContent, spans[0].length
		f.add(message.TextField("Content-Range", f.contentRange(f.spans[0])))
	default:
		f.spans, f.head.Status = append(f.spans[:0], spans...), http.StatusPartialContent
		f.frameParts()
	}
}

func (f *File) contentRange(s span) string {
	return fmt.Sprintf("bytes %d-%d/%d", s.start, s.start+s.length-1, f.size)
}

func (f *File) frameParts() {
	boundary := rand.Text()
	f.head.Length = 0
	for _, s := range f.spans {
		f.framing = append(f.framing, fmt.Appendf(nil, "\r\n--%s\r\nContent-Type: %s\r\nContent-Range: %s\r\n\r\n",
			boundary, f.contentType, f.contentRange(s)))
		f.head.Length += s.length
	}
	f.framing = append(f.framing, fmt.Appendf(nil, "\r\n--%s--\r\n", boundary))
	for _, text := range f.framing {
		f.head.Length += int64(len(text))
	}
	f.head.Header[0].Value = []byte("multipart/byteranges; boundary=" + boundary)
}

// Writer takes a file's content.
type Writer interface{ Write([]byte) error }

// FileSender is a Writer that can take content straight from the disk.
type FileSender interface {
	SendFile(file *os.File, offset, length int64) error
}

// Send writes the content that the head announced. It fails if the file has
// shrunk, and the caller must then abort the answer.
func (f *File) Send(out Writer) error {
	for i, s := range f.spans {
		if f.framing != nil {
			if err := out.Write(f.framing[i]); err != nil {
				return err
			}
		}
		if err := f.sendSpan(out, s); err != nil {
			return err
		}
	}
	if f.framing != nil {
		return out.Write(f.framing[len(f.spans)])
	}
	return nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (f *File) sendSpan(out Writer, s span) error {
	if f.handle == nil {
		return out.Write(f.content[s.start : s.start+s.length])
	}
	if sender, ok := out.(FileSender); ok {
		return sender.SendFile(f.handle, s.start, s.length)
	}
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	for s.length > 0 {
		piece := buffer[:min(s.length, int64(len(buffer)))]
		if _, err := f.handle.ReadAt(piece, s.start); err != nil {
			return fmt.Errorf("reading %s: %w", f.name, err)
		}
		if err := out.Write(piece); err != nil {
			return err
		}
		s.start, s.length = s.start+int64(len(piece)), s.length-int64(len(piece))
	}
	return nil
}
