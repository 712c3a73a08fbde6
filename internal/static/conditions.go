package static

import (
	"bytes"
	"net/http"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// conditions are the fields of a request that ask for less than the whole file.
type conditions struct {
	match, noneMatch, modifiedSince, unmodifiedSince, ifRange, ranges []byte
}

func conditionsOf(header message.Header) (c conditions) {
	for i := range header {
		switch name, value := header[i].Name, header[i].Value; {
		case header[i].Kind != message.Other:
		case message.EqualFold(name, "if-match"):
			c.match = value
		case message.EqualFold(name, "if-none-match"):
			c.noneMatch = value
		case message.EqualFold(name, "if-modified-since"):
			c.modifiedSince = value
		case message.EqualFold(name, "if-unmodified-since"):
			c.unmodifiedSince = value
		case message.EqualFold(name, "if-range"):
			c.ifRange = value
		case message.EqualFold(name, "range"):
			c.ranges = value
		}
	}
	return c
}

// status follows RFC 9110 13.2.2, up to the ranges.
func (c *conditions) status(e *entry) int {
	switch {
	case c.match != nil && !listsTag(c.match, e.etag, false),
		c.match == nil && c.unmodifiedSince != nil && modifiedAfter(e, c.unmodifiedSince):
		return http.StatusPreconditionFailed
	case c.noneMatch != nil && listsTag(c.noneMatch, e.etag, true),
		// Only the same time will do: a rollback brings back an older file.
		c.noneMatch == nil && bytes.Equal(c.modifiedSince, e.lastModified):
		return http.StatusNotModified
	}
	return http.StatusOK
}

func modifiedAfter(e *entry, date []byte) bool {
	limit, err := http.ParseTime(string(date))
	return err == nil && time.Unix(e.modified.Unix()).Truncate(time.Second).After(limit)
}

func listsTag(list, etag []byte, weak bool) bool {
	for tag := range bytes.SplitSeq(list, []byte{','}) {
		if tag = message.TrimSpace(tag); weak {
			tag = bytes.TrimPrefix(tag, []byte("W/"))
		}
		if string(tag) == "*" || bytes.Equal(tag, etag) {
			return true
		}
	}
	return false
}

// MaxRanges bounds the ranges in a request. With more, the whole file is sent.
const MaxRanges = 32

// span is a stretch of a file.
type span struct{ start, length int64 }

// appendSpans appends the satisfiable ranges that were asked for. It reports
// false if the whole file should be sent instead, as RFC 9110 14.2 allows for
// ranges that are malformed, too many, or larger than the file when added up.
func (c *conditions) appendSpans(spans []span, e *entry) (_ []span, partial bool) {
	unit, list, _ := bytes.Cut(c.ranges, []byte{'='})
	if !message.EqualFold(unit, "bytes") || e.size == 0 || bytes.Count(list, []byte{','}) >= MaxRanges ||
		c.ifRange != nil && !bytes.Equal(c.ifRange, e.etag) && !bytes.Equal(c.ifRange, e.lastModified) {
		return spans, false
	}
	var total int64
	for text := range bytes.SplitSeq(list, []byte{','}) {
		s, valid := parseSpan(message.TrimSpace(text), e.size)
		if total += s.length; !valid || total > e.size {
			return spans, false
		}
		if s.length > 0 {
			spans = append(spans, s)
		}
	}
	return spans, true
}

// parseSpan returns an empty span for a range that lies beyond the file.
func parseSpan(text []byte, size int64) (s span, valid bool) {
	from, to, dashed := bytes.Cut(text, []byte{'-'})
	first, hasFirst := message.ParseLength(from)
	last, hasLast := message.ParseLength(to)
	switch {
	case len(from) == 0 && hasLast:
		return span{max(size-last, 0), min(last, size)}, true
	case hasFirst && dashed && len(to) == 0:
		return span{first, max(size-first, 0)}, true
	case hasFirst && hasLast && first <= last:
		return span{first, max(min(last+1, size)-first, 0)}, true
	}
	return span{}, false
}
