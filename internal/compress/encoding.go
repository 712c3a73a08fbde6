package compress

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/hlb/hlb/internal/message"
)

// Accepts reports whether a request's Accept-Encoding allows a content coding.
func Accepts(request message.Header, coding string) bool {
	wildcard := false
	for member := range request.Tokens(message.AcceptEncoding) {
		name, parameters, _ := bytes.Cut(member, []byte{';'})
		_, weight, weighted := bytes.Cut(parameters, []byte{'='})
		wanted := !weighted || len(bytes.Trim(weight, "0. \t")) > 0
		if name = message.TrimSpace(name); message.EqualFold(name, coding) {
			return wanted
		} else if string(name) == "*" {
			wildcard = wanted
		}
	}
	// Every client that sends "*" knows gzip; few know anything newer.
	return wildcard && coding == "gzip"
}

// MaxEncoders bounds the answers being compressed at once, at one to two MB
// each. Further ones go out as they are.
const MaxEncoders = 128

var busyEncoders atomic.Int32

type encoder interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// codec is a content coding at one level. Codecs are shared by all routes, and
// their spare encoders with them.
type codec struct {
	name  string
	field message.Field
	spare sync.Pool
}

const maxLevel = 9

var codecs = map[string]*[maxLevel + 1]codec{
	"gzip": levelsOf("gzip", func(level int) encoder {
		w, _ := gzip.NewWriterLevel(nil, level) // the level is in range
		return w
	}),
	"zstd": levelsOf("zstd", func(level int) encoder {
		w, _ := zstd.NewWriter(nil, // the options are valid
			zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10),
			zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
		return w
	}),
}

func levelsOf(name string, create func(level int) encoder) *[maxLevel + 1]codec {
	var levels [maxLevel + 1]codec
	for level := range levels {
		c := &levels[level]
		c.name, c.field = name, message.TextField("Content-Encoding", name)
		c.spare.New = func() any { return create(level) }
	}
	return &levels
}

// acquire returns nil if MaxEncoders are in use.
func (c *codec) acquire(out io.Writer) encoder {
	if busyEncoders.Add(1) > MaxEncoders {
		busyEncoders.Add(-1)
		return nil
	}
	e := c.spare.Get().(encoder)
	e.Reset(out)
	return e
}

func (c *codec) release(e encoder) {
	c.spare.Put(e)
	busyEncoders.Add(-1)
}
