// Package compress encodes answers with gzip or zstd on their way to the client.
package compress

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/hlb/hlb/internal/message"
)

// The defaults.
const (
	DefaultLevel     = 1
	DefaultMinLength = 1024
)

var (
	defaultEncodings = []string{"zstd", "gzip"}
	defaultTypes     = []string{
		"text/*", "*+json", "*+xml", "application/json", "application/x-ndjson", "application/javascript",
		"application/x-javascript", "application/xml", "application/wasm", "application/yaml",
		"application/vnd.ms-fontobject", "font/ttf", "font/otf", "image/x-icon", "image/bmp",
	}
)

// Policy says which answers are compressed, and how.
type Policy struct {
	codecs    []*codec
	types     []typePattern
	minLength int64
}

// typePattern is a media type, with a "*" between before and after if wild.
type typePattern struct {
	before, after string
	wild          bool
}

// NewPolicy checks its arguments, of which zero values stand for the defaults.
func NewPolicy(encodings, types []string, minLength int64, level int) (*Policy, error) {
	if level < 0 || level > maxLevel {
		return nil, fmt.Errorf("the compression level %d is not from 1 to %d", level, maxLevel)
	}
	if len(encodings) == 0 {
		encodings = defaultEncodings
	}
	if len(types) == 0 {
		types = defaultTypes
	}
	p := &Policy{minLength: cmp.Or(minLength, DefaultMinLength)}
	for _, name := range encodings {
		levels := codecs[strings.ToLower(name)]
		if levels == nil {
			return nil, fmt.Errorf(`the encoding %q is neither "gzip" nor "zstd"`, name)
		}
		p.codecs = append(p.codecs, &levels[cmp.Or(level, DefaultLevel)])
	}
	for _, name := range types {
		before, after, wild := strings.Cut(strings.Replace(name, "*/*", "*", 1), "*")
		if !wild && !strings.Contains(name, "/") {
			return nil, fmt.Errorf(`%q is not a media type such as "text/css" or "text/*"`, name)
		}
		p.types = append(p.types, typePattern{before, after, wild})
	}
	return p, nil
}

// covers reports whether an answer would be compressed for a willing client.
func (p *Policy) covers(head *message.Response) bool {
	switch head.Status {
	case http.StatusSwitchingProtocols, http.StatusNoContent, http.StatusPartialContent, http.StatusNotModified:
		return false
	}
	if head.Length != message.UnknownLength && head.Length < p.minLength {
		return false
	}
	for _, field := range head.Header {
		if field.Kind == message.ContentEncoding ||
			message.EqualFold(field.Name, "cache-control") && bytes.Contains(field.Value, []byte("no-transform")) {
			return false
		}
	}
	mediaType, _, _ := bytes.Cut(head.Header.Get(message.ContentType), []byte{';'})
	return p.coversType(message.TrimSpace(mediaType))
}

func (p *Policy) coversType(mediaType []byte) bool {
	// An event stream would hold an encoder for hours to save a few bytes an
	// event, and gRPC frames and compresses its own messages.
	if message.EqualFold(mediaType, "text/event-stream") || (typePattern{before: "application/grpc", wild: true}).matches(mediaType) {
		return false
	}
	for _, pattern := range p.types {
		if pattern.matches(mediaType) {
			return true
		}
	}
	return false
}

func (t typePattern) matches(mediaType []byte) bool {
	spare := len(mediaType) - len(t.before) - len(t.after)
	return (spare == 0 || spare > 0 && t.wild) &&
		message.EqualFold(mediaType[:len(t.before)], t.before) &&
		message.EqualFold(mediaType[len(t.before)+spare:], t.after)
}

func (p *Policy) choose(request message.Header) *codec {
	for _, c := range p.codecs {
		if Accepts(request, c.name) {
			return c
		}
	}
	return nil
}
