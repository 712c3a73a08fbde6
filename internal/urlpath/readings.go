package urlpath

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bounds on the work that one path can cause. An honest path has a handful of
// readings at most.
const (
	MaxReadings     = 32
	MaxReadingBytes = 256 << 10
)

// ErrAmbiguous refuses a path whose readings exceed those bounds.
var ErrAmbiguous = errors.New("the path can be read in too many ways")

// steps are what servers and frameworks do to a path before they route it, in
// the orders in which they do so. Each does some and omits others. A step works
// in place and never lengthens the path.
var steps = []func([]byte) []byte{
	backslashesToSlashes, dropAuthority, stripParameters, mergeSlashes, resolveDots,
	decodeWithinSegments, resolveDots,
	decodeAll, backslashesToSlashes, stripParameters, mergeSlashes, resolveDots,
}

// Readings finds what an application may take a path for. The zero value is
// ready for use, and keeps its memory from one call to the next.
type Readings struct {
	found [][]byte
	arena []byte
}

// Of returns the distinct results of every choice of steps, Clean among them.
// They are valid until the next call.
func (r *Readings) Of(p *Path) ([][]byte, error) {
	if p.Plain() {
		r.found = append(r.found[:0], p.Clean)
		return r.found, nil
	}
	r.arena = append(r.arena[:0], p.Raw...)
	r.arena = decodeUnwritable(r.arena)
	r.found = append(r.found[:0], r.arena)
	for _, step := range steps {
		for _, path := range r.found {
			start := len(r.arena)
			r.arena = append(r.arena, path...)
			next := step(r.arena[start:])
			if contains(r.found, next) {
				r.arena = r.arena[:start]
				continue
			}
			if r.found = append(r.found, next); len(r.found) > MaxReadings || len(r.arena) > MaxReadingBytes {
				return nil, ErrAmbiguous
			}
		}
	}
	return r.found, nil
}

func contains(paths [][]byte, path []byte) bool {
	return slices.ContainsFunc(paths, func(other []byte) bool { return bytes.Equal(other, path) })
}

// AppendFolded appends path with the letter case taken out of it.
func AppendFolded(dst, path []byte) []byte {
	for len(path) > 0 {
		// By way of upper case, the long s and the dotless i meet s and i.
		r, size := utf8.DecodeRune(path)
		if r == utf8.RuneError {
			dst = append(dst, path[:size]...)
		} else {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
		path = path[size:]
	}
	return dst
}

// TrimEnd removes the slashes and the white space, in Latin-1 or UTF-8, that
// some servers ignore at the end of a path.
func TrimEnd(path []byte) []byte {
	for len(path) > 1 && strings.IndexByte("/ \t\n\v\f\r\x85\xa0\xc2", path[len(path)-1]) >= 0 {
		path = path[:len(path)-1]
	}
	return path
}

// decodeUnwritable decodes the bytes that a client has no other way to send.
// Even the rawest router must take "/caf%C3%A9" for its route "/café".
func decodeUnwritable(path []byte) []byte {
	return decode(path, func(c byte) bool { return !InURL[c] && c != '\\' })
}

// decodeWithinSegments spares "%25" too, or decodeAll would decode twice.
func decodeWithinSegments(path []byte) []byte {
	return decode(path, func(c byte) bool { return c != '/' && c != '%' })
}

func decodeAll(path []byte) []byte { return decode(path, func(byte) bool { return true }) }

func decode(path []byte, wanted func(byte) bool) []byte {
	out := path[:0]
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == '%' {
			if decoded, ok := escapeAt(path, i); ok && wanted(decoded) {
				c = decoded
				i += 2
			}
		}
		out = append(out, c)
	}
	return out
}

func backslashesToSlashes(path []byte) []byte {
	for i, c := range path {
		if c == '\\' {
			path[i] = '/'
		}
	}
	return path
}

// dropAuthority reads "//x/admin" as a URL parser does: as a host and a path.
func dropAuthority(path []byte) []byte {
	if !bytes.HasPrefix(path, []byte("//")) {
		return path
	}
	_, rest, _ := bytes.Cut(bytes.TrimLeft(path, "/"), []byte{'/'})
	return append(path[:1], rest...)
}

// stripParameters removes ";..." from each segment, as servlet containers do.
func stripParameters(path []byte) []byte {
	out, skipping := path[:0], false
	for _, c := range path {
		if skipping = c == ';' || skipping && c != '/'; !skipping {
			out = append(out, c)
		}
	}
	return out
}

func mergeSlashes(path []byte) []byte {
	out := path[:0]
	for _, c := range path {
		if c != '/' || len(out) == 0 || out[len(out)-1] != '/' {
			out = append(out, c)
		}
	}
	return out
}

func resolveDots(path []byte) []byte {
	path, _ = resolve(path)
	return path
}

// resolve removes dot segments (RFC 3986 5.2.4) from a path that starts with a
// slash, and reports whether one of them pointed above the root.
func resolve(path []byte) (resolved []byte, climbed bool) {
	out := path[:0]
	for rest, more := path[1:], true; more; {
		var segment []byte
		segment, rest, more = bytes.Cut(rest, []byte{'/'})
		switch string(segment) {
		case "..":
			climbed = climbed || len(out) == 0
			out = out[:max(0, bytes.LastIndexByte(out, '/'))]
		case ".":
		default:
			out = append(append(out, '/'), segment...)
			continue
		}
		if !more {
			out = append(out, '/')
		}
	}
	return out, climbed
}
