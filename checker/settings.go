// Package checker probes nodes and draws verdicts from the results.
//
// Prober does the I/O. Health, Damper and Ejector are state machines that are
// handed the time, and leave locking to their owner.
package checker

import (
	"crypto/tls"
	"regexp"
	"time"
)

// Kind is the protocol of a probe.
type Kind uint8

// The kinds of probe.
const (
	// TCP passes if a connection opens.
	TCP Kind = iota
	// HTTP passes on an accepted status and, if one is asked for, body.
	HTTP
	// GRPC passes if grpc.health.v1.Health/Check answers SERVING.
	GRPC
)

func (k Kind) String() string { return [...]string{"tcp", "http", "grpc"}[k] }

// Probe says how a node is checked, how often, and how many results in a row
// change the verdict. Start from DefaultProbe.
type Probe struct {
	Kind Kind
	// Port replaces the port of the node's address, unless it is zero.
	Port uint16
	// TLS is nil for cleartext. TCP probes ignore it.
	TLS *tls.Config
	// HTTP2 makes an HTTP probe speak only HTTP/2, as gRPC probes always do.
	HTTP2 bool

	// Method is GET if empty.
	Method string
	// Path starts with a slash and may have a query.
	Path string
	// Host is the node's own address if empty.
	Host    string
	Headers map[string]string
	// Status lists the codes that pass. If it is empty, 200 to 299 do.
	Status []StatusRange
	// Body, if set, must occur in the answer's first MaxAnswer bytes, and
	// BodyPattern, if set, must match them.
	Body        string
	BodyPattern *regexp.Regexp

	// Service is what a gRPC probe asks about. Empty means the whole server.
	Service string

	Interval, Timeout time.Duration
	Fails, Passes     int
}

// StatusRange is an inclusive range of status codes.
type StatusRange struct{ From, To int }

// DefaultProbe returns a TCP check on the default schedule.
func DefaultProbe() Probe {
	return Probe{Interval: time.Second, Timeout: time.Second, Fails: 3, Passes: 2}
}

// DefaultLiveness returns a slower and more patient schedule, since the
// verdict of a liveness probe leads to a restart.
func DefaultLiveness() Probe {
	return Probe{Interval: 5 * time.Second, Timeout: 3 * time.Second, Fails: 3, Passes: 1}
}

// Damping governs how a node that flaps is held out.
type Damping struct {
	Enabled bool
	// HalfLife is the time in which the penalty halves. Zero means twenty
	// probe intervals.
	HalfLife time.Duration
	// MaxHold is the longest that a node is held after its last failure. Zero
	// means three half-lives.
	MaxHold time.Duration
}

// Ejection governs how a node that fails real requests is set aside.
type Ejection struct {
	Enabled bool
	// Failures is the fewest failed requests that can eject a node. It takes
	// more when its peers fail too, or when it has successes between them.
	Failures int
	// Time is how long the first ejection lasts. Each one that follows soon
	// after lasts twice as long, up to MaxTime.
	Time, MaxTime time.Duration
}

// DefaultEjection returns the default settings.
func DefaultEjection() Ejection {
	return Ejection{Enabled: true, Failures: 3, Time: 10 * time.Second, MaxTime: 5 * time.Minute}
}
