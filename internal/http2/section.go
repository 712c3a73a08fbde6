package http2

import (
	"golang.org/x/net/http2/hpack"

	"github.com/hlb/hlb/internal/message"
)

// section collects the fields of a header block, and holds them to the rules
// of RFC 9113 8.2, so that they mean the same once written as HTTP/1.1.
type section struct {
	header message.Header
	// text holds the bytes that the fields point to. When it moves in order
	// to grow, the earlier fields keep its old array.
	text []byte
	// crumbs are the cookie fields, which HTTP/1.1 wants as one.
	crumbs []string

	method, scheme, authority, path, status []byte

	size, fields int
	regular      bool // a regular field has been seen
	fault        error
}

// fieldOverhead is what a field takes in HTTP/1.1 beside its name and value.
const fieldOverhead = len(": \r\n")

func (s *section) reset() {
	const keptText, keptFields = 16 << 10, 128
	if cap(s.text) > keptText || cap(s.header) > keptFields || s.text == nil {
		*s = section{text: make([]byte, 0, 512)}
	}
	clear(s.crumbs)
	*s = section{header: s.header[:0], text: s.text[:0], crumbs: s.crumbs[:0]}
}

// keep returns a copy of text that is never nil, and cannot be appended to.
func (s *section) keep(text string) []byte {
	start := len(s.text)
	s.text = append(s.text, text...)
	return s.text[start:len(s.text):len(s.text)]
}

// add takes the next field. It must not be called once there is a fault.
func (s *section) add(field hpack.HeaderField) {
	s.size += len(field.Name) + len(field.Value) + fieldOverhead
	s.fields++
	switch {
	case s.size > message.MaxHead || s.fields > message.MaxFields:
		s.fault = message.ErrHeadTooLarge
	case field.IsPseudo() && !s.addPseudo(field), !field.IsPseudo() && !s.addRegular(field):
		s.fault = message.ErrMalformed
	}
}

func (s *section) addPseudo(field hpack.HeaderField) (valid bool) {
	var place *[]byte
	value := s.keep(field.Value)
	switch field.Name {
	case ":method":
		place, valid = &s.method, message.ValidToken(value)
	case ":scheme":
		place, valid = &s.scheme, message.EqualFold(value, "https") || message.EqualFold(value, "http")
	case ":path":
		place, valid = &s.path, message.ValidTarget(value)
	case ":status":
		place, valid = &s.status, len(value) == 3
	case ":authority":
		place, valid = &s.authority, message.ValidHost(value)
	}
	if !valid || *place != nil || s.regular {
		return false
	}
	*place = value
	return true
}

func (s *section) addRegular(field hpack.HeaderField) (valid bool) {
	s.regular = true
	name, value := s.keep(field.Name), s.keep(field.Value)
	if !validName(name) || !message.ValidValue(value) || len(message.TrimSpace(value)) != len(value) {
		return false
	}
	kind := message.KindOf(name)
	switch {
	case kind == message.TE && !message.EqualFold(value, "trailers"), kind != message.TE && kind.HopByHop():
		return false
	case kind == message.Cookie:
		if s.crumbs = append(s.crumbs, field.Value); len(s.crumbs) > 1 {
			return true
		}
	}
	s.header = append(s.header, message.Field{Name: name, Value: value, Kind: kind})
	return true
}

func validName(name []byte) bool {
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return message.ValidToken(name)
}

// request fills in r from a whole section, and says why it cannot be served,
// if so. With ended, the client has sent all that it will.
func (s *section) request(r *message.Request, ended bool) error {
	*r = message.Request{Method: s.method, Target: s.path, Host: s.authority, Version: message.HTTP2, Header: s.header}
	switch {
	case s.fault != nil:
		return s.fault
	case string(s.method) == "CONNECT" && s.scheme == nil && s.path == nil:
		return message.ErrConnect
	case s.status != nil, s.method == nil, s.scheme == nil, s.path == nil, string(s.method) == "CONNECT",
		s.path[0] == '*' && string(s.method) != "OPTIONS":
		return message.ErrMalformed
	}
	length, valid := s.length()
	if !valid || ended && length > 0 || !s.interpret(r) || r.Host == nil {
		return message.ErrMalformed
	}
	if !ended {
		r.Length = length
	}
	return nil
}

// response is request for an answer's head.
func (s *section) response() (r message.Response, valid bool) {
	status, _ := message.ParseLength(s.status)
	length, valid := s.length()
	r = message.Response{Status: int(status), Header: s.header, Length: length}
	return r, valid && s.fault == nil && !s.hasRequestPseudo() && status >= 100 && status != 101
}

// length returns the Content-Length, or UnknownLength.
func (s *section) length() (length int64, valid bool) {
	length = message.UnknownLength
	for i := range s.header {
		if s.header[i].Kind != message.ContentLength {
			continue
		}
		if length != message.UnknownLength {
			return 0, false
		}
		if length, valid = message.ParseLength(s.header[i].Value); !valid {
			return 0, false
		}
	}
	return length, true
}

// interpret settles the host, and joins the cookie.
func (s *section) interpret(r *message.Request) (valid bool) {
	hosts := 0
	for i := range s.header {
		switch field := &s.header[i]; field.Kind {
		case message.Host:
			if r.Host == nil && message.ValidHost(field.Value) {
				r.Host = field.Value
			}
			if hosts++; hosts > 1 || !message.EqualFold(field.Value, r.Host) {
				return false
			}
		case message.Cookie:
			field.Value = s.cookie(field.Value)
		}
	}
	return true
}

// cookie joins the crumbs (RFC 9113 8.2.3), of which first is the first.
func (s *section) cookie(first []byte) []byte {
	if len(s.crumbs) == 1 {
		return first
	}
	start := len(s.text)
	for _, crumb := range s.crumbs {
		if crumb != "" && len(s.text) > start {
			s.text = append(s.text, "; "...)
		}
		s.text = append(s.text, crumb...)
	}
	return s.text[start:len(s.text):len(s.text)]
}

// validTrailer reports whether a whole section can be a trailer.
func (s *section) validTrailer() bool {
	return s.fault == nil && s.status == nil && !s.hasRequestPseudo()
}

func (s *section) hasRequestPseudo() bool {
	return s.method != nil || s.scheme != nil || s.authority != nil || s.path != nil
}
