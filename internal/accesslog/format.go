package accesslog

import (
	"strconv"
	"time"

	"github.com/hlb/hlb/internal/traffic"
)

func (l *Log) appendJSON(b []byte, e *Entry) []byte {
	b = append(b, `{"time":"`...)
	b = append(b, l.timestamp(e.Time, time.UTC, "2006-01-02T15:04:05")...)
	b = appendThousandths(b, uint(e.Time.Nanosecond())/1e6)
	b = appendText(append(b, `Z","client":"`...), e.Client, JSON)
	b = appendText(append(b, `","method":"`...), e.Method, JSON)
	b = appendText(append(b, `","host":"`...), e.Host, JSON)
	b = l.appendURL(append(b, `","target":"`...), e.Target)
	b = append(append(b, `","protocol":"`...), e.Version.String()...)
	b = appendNumber(append(b, `","status":`...), int64(e.Status))
	b = appendNumber(append(b, `,"bytes_in":`...), e.BytesIn)
	b = appendNumber(append(b, `,"bytes_out":`...), e.BytesOut)
	b = appendMilliseconds(append(b, `,"duration_ms":`...), e.Duration)
	if e.Attempts > 0 {
		b = appendMilliseconds(append(b, `,"upstream_ms":`...), e.UpstreamTime)
		b = appendNumber(append(b, `,"attempts":`...), int64(e.Attempts))
	}
	// From here on each field closes the string before it.
	b = appendText(append(b, `,"site":"`...), []byte(e.Site), JSON)
	if e.Pool != "" {
		b = appendText(append(b, `","pool":"`...), []byte(e.Pool), JSON)
	}
	if e.Node != "" {
		b = appendText(append(b, `","node":"`...), []byte(e.Node), JSON)
	}
	if e.Reason != traffic.ReasonNone {
		b = append(append(b, `","reason":"`...), e.Reason.String()...)
	}
	if len(e.RequestID) > 0 {
		b = appendText(append(b, `","request_id":"`...), e.RequestID, JSON)
	}
	if id := traceID(e.TraceParent); id != nil {
		b = appendText(append(b, `","trace_id":"`...), id, JSON)
	}
	if len(e.User) > 0 {
		b = appendText(append(b, `","user":"`...), e.User, JSON)
	}
	if len(e.Referer) > 0 {
		b = l.appendURL(append(b, `","referer":"`...), e.Referer)
	}
	if len(e.UserAgent) > 0 {
		b = appendText(append(b, `","user_agent":"`...), e.UserAgent, JSON)
	}
	return append(b, "\"}\n"...)
}

func (l *Log) appendCombined(b []byte, e *Entry) []byte {
	b = appendText(b, orDash(e.Client), Combined)
	b = appendWord(append(b, " - "...), orDash(e.User))
	b = append(b, l.timestamp(e.Time, time.Local, ` [02/Jan/2006:15:04:05 -0700] "`)...)
	b = appendText(b, orDash(e.Method), Combined)
	if len(e.Method) > 0 {
		b = l.appendURL(append(b, ' '), e.Target)
		b = append(append(b, ' '), e.Version.String()...)
	}
	b = appendNumber(append(b, `" `...), int64(e.Status))
	b = appendNumber(append(b, ' '), e.BytesOut)
	b = l.appendURL(append(b, ` "`...), orDash(e.Referer))
	b = appendText(append(b, `" "`...), orDash(e.UserAgent), Combined)
	return append(b, "\"\n"...)
}

var dash = []byte("-")

func orDash(text []byte) []byte {
	if len(text) == 0 {
		return dash
	}
	return text
}

// traceID returns the second part of a W3C traceparent, or nil.
func traceID(parent []byte) []byte {
	const start, end, length = 3, 35, 55
	if len(parent) < length || parent[start-1] != '-' || parent[end] != '-' {
		return nil
	}
	return parent[start:end]
}

// appendNumber spares the usual small numbers strconv's general case.
func appendNumber(b []byte, n int64) []byte {
	switch u := uint64(n); {
	case u < 10:
		return append(b, byte('0'+u))
	case u < 100:
		return append(b, byte('0'+u/10), byte('0'+u%10))
	case u < 1000:
		return append(b, byte('0'+u/100), byte('0'+u/10%10), byte('0'+u%10))
	}
	return strconv.AppendInt(b, n, 10)
}

func appendMilliseconds(b []byte, d time.Duration) []byte {
	micros := uint64(max(d, 0)) / 1e3
	return appendThousandths(appendNumber(b, int64(micros/1e3)), uint(micros%1e3))
}

func appendThousandths(b []byte, n uint) []byte {
	return append(b, '.', byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}
