// Package accesslog writes a line per request, and never makes a request wait.
package accesslog

import (
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/traffic"
)

// The values of Settings.Path that name no file.
const (
	Off    = "off"
	Stdout = "stdout"
	Stderr = "stderr"
)

// Format is the layout of a line.
type Format uint8

// The formats.
const (
	JSON Format = iota
	// Combined is nginx's default, which fail2ban and GoAccess read.
	Combined
)

// Settings describes one access log.
type Settings struct {
	// Path is a file's absolute path, Stdout, Stderr or Off.
	Path   string
	Format Format
	// KeepQuery names the query parameters whose values are logged; "*" stands
	// for all. No list of names could tell which of the others hold secrets.
	KeepQuery []string
}

// Entry describes a finished request. Its text may hold any bytes.
type Entry struct {
	Time                   time.Time
	Duration, UpstreamTime time.Duration
	// Client is an address as text.
	Client []byte

	Method, Target, Host, RequestID []byte
	UserAgent, Referer, TraceParent []byte
	// User is a name that basic auth accepted. A refused one must be left out,
	// since people mistype their password into that field.
	User    []byte
	Version message.Version

	Status, Attempts  int
	BytesIn, BytesOut int64
	Site, Pool, Node  string
	Reason            traffic.Reason
}

// Log formats entries into a Sink. A nil Log discards them.
type Log struct {
	sink   *Sink
	format Format
	kept   keptParameters

	// The second of the last entry, and its text. The sink's lock guards both.
	second int64
	stamp  []byte
}

// New returns a log that writes to sink. It ignores settings.Path.
func New(sink *Sink, settings Settings) *Log {
	return &Log{sink: sink, format: settings.Format, kept: settings.KeepQuery}
}

// Write logs e. It does not block or allocate, and keeps nothing of e.
func (l *Log) Write(e *Entry) {
	if l == nil || !l.sink.begin() {
		return
	}
	if l.format == Combined {
		l.sink.commit(l.appendCombined(l.sink.pending, e), batchDelay)
	} else {
		l.sink.commit(l.appendJSON(l.sink.pending, e), batchDelay)
	}
}

// timestamp formats t to the second, and does the work once per second.
func (l *Log) timestamp(t time.Time, zone *time.Location, layout string) []byte {
	if second := t.Unix(); second != l.second || l.stamp == nil {
		l.second, l.stamp = second, t.In(zone).AppendFormat(l.stamp[:0], layout)
	}
	return l.stamp
}
