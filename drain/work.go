// Package drain keeps track of the work in flight on a node, and ends it by a
// deadline. It does no I/O and reads no clock: its owner says what time it is.
package drain

// Work is a request or a stream in flight.
type Work interface {
	// Interrupt may be called under a lock and from any goroutine. It must
	// not block, nor call back into whatever tracks the work.
	Interrupt(Signal)
}

// Signal is what a drain asks of a piece of work.
type Signal uint8

const (
	// Move asks a stream to end at its next boundary, so that its client
	// reconnects to another node.
	Move Signal = iota + 1
	// Abandon says that the node has stopped responding. Work that is safe to
	// repeat should go elsewhere, and the rest carries on.
	Abandon
	// Cut ends the work at once.
	Cut
)

// Report says how a drain went.
type Report struct {
	// InFlight is how much work there was when the drain began.
	InFlight int
	// Moved counts the streams that were asked to end.
	Moved int
	// CutRequests and CutStreams count what the deadline ended.
	CutRequests, CutStreams int
	// Left counts the work that was still running when the drain ended without
	// cutting it: at a deadline that spares it, or on being cancelled.
	Left int
	// Cancelled is set if the node went back into service first.
	Cancelled bool
}

// Add merges another report into r.
func (r *Report) Add(o Report) {
	r.InFlight += o.InFlight
	r.Moved += o.Moved
	r.CutRequests += o.CutRequests
	r.CutStreams += o.CutStreams
	r.Left += o.Left
	r.Cancelled = r.Cancelled || o.Cancelled
}
