package http2

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

const (
	// A head beyond message.MaxHead is refused on its own stream, but must be
	// decoded all the same. Beyond these bounds it ends the connection.
	maxBlock         = 2 * message.MaxHead
	maxContinuations = 128

	headerTableSize = 4096
)

// The errors that end a connection.
var (
	errProtocol     error = http2.ConnectionError(http2.ErrCodeProtocol)
	errInternal     error = http2.ConnectionError(http2.ErrCodeInternal)
	errFrameSize    error = http2.ConnectionError(http2.ErrCodeFrameSize)
	errFlowControl  error = http2.ConnectionError(http2.ErrCodeFlowControl)
	errCompression  error = http2.ConnectionError(http2.ErrCodeCompression)
	errStreamClosed error = http2.ConnectionError(http2.ErrCodeStreamClosed)
	errFlood        error = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// Why reading stops without an error of the peer's.
var (
	errGone   = errors.New("the connection is closed")
	errSilent = errors.New("the connection is silent")
)

// input is the state that only the reader touches.
type input struct {
	// joined holds bytes that came in more than one read.
	joined []byte
	// source shows the framer the bytes that it is to parse next.
	source      bytes.Reader
	decoder     *hpack.Decoder
	credentials credentials
	// target receives the decoder's fields.
	target *section
	// spare takes a block before its stream is looked up, and is then swapped
	// for a section of that stream's.
	spare *section
	block block
	// unstarted is a stream whose content may follow in the same read.
	unstarted *stream
	// settled says that the peer's first SETTINGS has come.
	settled bool
	// trims forgives space around values, which gRPC servers put in messages.
	trims bool
	// timed says that Conn.headSince is set.
	timed bool
	// received is the content that the connection's window has yet to regain.
	received uint32
}

// block is a header block, while its frames are read.
type block struct {
	// fragments is used only if there are several.
	fragments     []byte
	continuations int
	endsStream    bool
}

func (in *input) init() {
	in.timed = true
	in.decoder = hpack.NewDecoder(headerTableSize, in.addField)
}

func (in *input) addField(field hpack.HeaderField) {
	if in.trims {
		field.Value = strings.Trim(field.Value, " \t")
	}
	if in.target.add(field); in.target.fault != nil {
		in.decoder.SetEmitEnabled(false)
	}
}

// decode reads a whole block into target.
func (in *input) decode(block []byte, target *section) error {
	target.reset()
	in.target = target
	in.decoder.SetEmitEnabled(true)
	err := in.decodeFields(block)
	in.target = nil
	if err != nil || in.decoder.Close() != nil {
		return errCompression
	}
	return nil
}

func (in *input) decodeFields(block []byte) error {
	for begun := false; ; begun = true {
		before, literal, after, found := cutCredential(block, begun)
		if _, err := in.decoder.Write(before); err != nil || !found {
			return err
		}
		if block = after; in.decoder.EmitEnabled() {
			field, err := in.credentials.recall(literal)
			if err != nil {
				return err
			}
			in.addField(field)
		}
	}
}

var spareSections = sync.Pool{New: func() any { return new(section) }}

var harmlessBlock = []byte{indexedField | indexStatus}

// letGo drops the buffers that an idle connection would otherwise keep alive.
// The decoder points into the one that held its last block.
func (in *input) letGo() {
	in.source.Reset(nil)
	in.decoder.SetEmitEnabled(false)
	_, _ = in.decoder.Write(harmlessBlock)
	_ = in.decoder.Close()
	if in.spare != nil {
		spareSections.Put(in.spare)
	}
	in.joined, in.spare = nil, nil
}

// take consumes the next n bytes, which are valid until the following call.
// Only a wait for the first of them is limited, by patience.
func (c *Conn) take(n int, patience time.Duration) ([]byte, error) {
	joined := c.input.joined[:0]
	for len(joined) < n {
		if c.transport.Buffered() == 0 {
			c.startUnstarted()
		}
		unread, err := c.transport.Peek(patience)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, errSilent
		case err != nil:
			return nil, errGone
		}
		unread = unread[:min(len(unread), n-len(joined))]
		c.transport.Discard(len(unread))
		if len(unread) == n {
			return unread, nil
		}
		joined, patience = append(joined, unread...), sock.Forever
	}
	c.input.joined = joined
	return joined, nil
}

func (c *Conn) readPreface() error {
	if c.node != nil {
		return nil
	}
	preface, err := c.take(len(Preface), sock.Forever)
	if err == nil && string(preface) != Preface {
		return errProtocol
	}
	return err
}

func (c *Conn) readFrame() error {
	frame, err := c.take(frameHeaderSize, sock.NoWait)
	if err != nil {
		return err
	}
	c.input.source.Reset(frame)
	header, err := c.framer.ReadFrameHeader()
	switch {
	case errors.Is(err, http2.ErrFrameTooLarge):
		return errFrameSize
	case err != nil:
		return err
	case !c.input.settled && (header.Type != http2.FrameSettings || header.Flags.Has(http2.FlagSettingsAck)):
		return errProtocol
	}
	if s := c.input.unstarted; s != nil && (header.Type != http2.FrameData || header.StreamID != s.id) {
		c.startUnstarted()
	}
	if header.Type == http2.FrameHeaders &&
		(c.transport.Buffered() < int(header.Length) || !header.Flags.Has(http2.FlagHeadersEndHeaders)) {
		c.timeHead()
	}
	payload, err := c.take(int(header.Length), sock.Forever)
	if err != nil {
		return err
	}
	// The framer would copy the frames that carry messages, and allocate.
	switch header.Type {
	case http2.FrameHeaders:
		return c.readHeaders(header, payload)
	case http2.FrameContinuation:
		return c.readFragment(header, payload)
	case http2.FrameData:
		return c.readData(header, payload)
	default:
		return c.readControl(header, payload)
	}
}

// timeHead starts the clock on a header block that has not come in one piece.
func (c *Conn) timeHead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.input.timed, c.headSince = true, time.Now()
	c.rearmLocked()
}

func (c *Conn) stopTimingHeadLocked() {
	if c.input.timed {
		c.input.timed, c.headSince = false, time.Time{}
		c.rearmLocked()
	}
}

// admitLocked reports whether frames are still acted on. It holds back a
// client that asks for more than it reads.
func (c *Conn) admitLocked() bool {
	for c.node == nil && c.output.size() > maxBatch && c.phase < closing {
		c.flushLocked()
		c.changed.Wait()
	}
	if c.phase == lingering && time.Since(c.phaseSince) < lingerLimit {
		c.idleSince = time.Now()
	}
	return c.phase < closing
}

// unpad strips the padding of a DATA or HEADERS frame (RFC 9113 6.1).
func unpad(header http2.FrameHeader, payload []byte) ([]byte, error) {
	switch {
	case header.StreamID%2 == 0:
		return nil, errProtocol
	case !header.Flags.Has(http2.FlagDataPadded):
		return payload, nil
	case len(payload) == 0:
		return nil, errFrameSize
	case int(payload[0]) >= len(payload):
		return nil, errProtocol
	}
	return payload[1 : len(payload)-int(payload[0])], nil
}

func (c *Conn) readHeaders(header http2.FrameHeader, payload []byte) error {
	fragment, err := unpad(header, payload)
	if err != nil {
		return err
	}
	if header.Flags.Has(http2.FlagHeadersPriority) {
		const prioritySize = 5
		if len(fragment) < prioritySize {
			return errFrameSize
		}
		if dependency := binary.BigEndian.Uint32(fragment) &^ (1 << 31); dependency == header.StreamID {
			return errProtocol
		}
		fragment = fragment[prioritySize:]
	}
	c.input.block = block{endsStream: header.Flags.Has(http2.FlagHeadersEndStream)}
	return c.readFragment(header, fragment)
}

// readFragment relies on the framer for the order of a block's frames.
func (c *Conn) readFragment(header http2.FrameHeader, fragment []byte) error {
	b := &c.input.block
	last := header.Flags.Has(http2.FlagHeadersEndHeaders)
	if !last || b.continuations > 0 {
		if b.continuations > maxContinuations || len(b.fragments)+len(fragment) > maxBlock {
			return errFlood
		}
		b.fragments = append(b.fragments, fragment...)
		b.continuations++
		if !last {
			return nil
		}
		fragment, b.fragments = b.fragments, nil
	}
	if c.node == nil && header.StreamID > c.lastID { // then only the reader changes lastID
		return c.readRequest(header.StreamID, fragment, b.endsStream)
	}
	return c.readLaterBlock(header.StreamID, fragment, b.endsStream)
}
