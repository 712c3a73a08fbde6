package proxy

// eventStream follows server-sent events, to end the stream between two of
// them. The client then connects again, and names the last one that it got.
type eventStream struct {
	open bool
	// opaque is set if the node compresses the events.
	opaque bool

	inEvent bool // a line has begun since the last empty one
	inLine  bool
	afterCR bool
}

func (e *eventStream) movable() bool { return e.open && (e.opaque || !e.inEvent) }

// pass takes note of piece and returns it, or when moving, its part up to the
// end of the current event.
func (e *eventStream) pass(piece []byte, moving bool) []byte {
	start := 0
	if !moving {
		// No ending is longer than CRLF CRLF, so earlier bytes do not matter.
		if start = max(len(piece)-len("\r\n\r\n"), 0); start > 0 {
			e.inEvent, e.inLine, e.afterCR = true, true, false
		}
	}
	for i := start; i < len(piece); i++ {
		c := piece[i]
		secondHalf := c == '\n' && e.afterCR
		if moving && !secondHalf && e.movable() {
			return piece[:i]
		}
		switch e.afterCR = c == '\r'; {
		case secondHalf:
		case c == '\r' || c == '\n':
			e.inEvent, e.inLine = e.inLine, false
		default:
			e.inEvent, e.inLine = true, true
		}
	}
	return piece
}

// endEvents ends a stream that is to move. Compressed events cannot be ended
// cleanly, but a client drops an incomplete event and connects again too.
func (x *exchange) endEvents() {
	x.endAttempt()
	if x.events.opaque {
		x.out.Abort()
	} else {
		x.end(nil, nil)
	}
}
