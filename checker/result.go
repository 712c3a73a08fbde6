package checker

import "time"

// Outcome is how a probe ended.
type Outcome uint8

// The outcomes of a probe.
const (
	// Passed is an accepted answer.
	Passed Outcome = iota
	// Degraded is an accepted answer whose JSON says "degraded".
	Degraded
	// Failed is an answer that was not accepted.
	Failed
	// Unreachable is a connection that could not be made, or broke.
	Unreachable
	// TimedOut is silence.
	TimedOut
	// Skipped says nothing of the node: this process had no descriptor or port
	// to probe it with.
	Skipped
)

func (o Outcome) String() string {
	return [...]string{"passed", "degraded", "failed", "unreachable", "timeout", "skipped"}[o]
}

// OK reports whether the outcome counts as a pass.
func (o Outcome) OK() bool { return o == Passed || o == Degraded }

// Result is what one probe found. Its texts are short and free of control
// characters, but may quote the node.
type Result struct {
	// Time is when the probe started.
	Time    time.Time
	Latency time.Duration
	Outcome Outcome
	// Status is the HTTP status, if one arrived.
	Status int
	// Cause says what was wrong, and Hint which setting may mend it.
	Cause, Hint string
	// Failing lists the dependencies that the health JSON names as unwell.
	Failing []Dependency
	// CertExpiry is when the certificate that the node showed ends, if any.
	CertExpiry time.Time
}

// Dependency is an entry of a node's health JSON.
type Dependency struct {
	Name, Status string
	// Detail is the entry's own message, if it has one.
	Detail string
}
