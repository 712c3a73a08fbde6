// Package api is the admin API as its callers see it: the JSON that crosses
// the wire, a client, and the places where the socket is found. It depends on
// nothing else in hlb.
package api

import (
	"encoding/json"
	"math"
	"time"
)

// Status is the whole picture of a running hlb.
type Status struct {
	Version string    `json:"version"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Config is the file's path. It is empty for a daemon set up by flags.
	Config      string     `json:"config,omitempty"`
	Listeners   []Listener `json:"listeners"`
	Connections int        `json:"connections"`
	// LastReload is nil until one has been tried.
	LastReload   *ReloadAttempt `json:"last_reload,omitempty"`
	Pools        []Pool         `json:"pools"`
	Certificates []Certificate  `json:"certificates,omitempty"`
	Monitors     []Monitor      `json:"monitors,omitempty"`
	// OldProcesses were replaced by an upgrade and are finishing their work.
	OldProcesses []OldProcess `json:"old_processes,omitempty"`
	// Warnings are troubles of the daemon itself, such as a damaged state file.
	Warnings []string `json:"warnings,omitempty"`
}

// Listener is a bound socket.
type Listener struct {
	Kind ListenerKind `json:"kind"`
	// Address has the real port, also where the config asked for port 0.
	Address string `json:"address"`
}

// ListenerKind says what is served on a socket.
type ListenerKind string

// The kinds of listener.
const (
	ListenHTTP        ListenerKind = "http"
	ListenHTTPS       ListenerKind = "https"
	ListenQUIC        ListenerKind = "quic"
	ListenAdmin       ListenerKind = "admin"
	ListenAdminSocket ListenerKind = "admin_socket"
)

// Address returns the first listener of a kind, or "".
func (s *Status) Address(kind ListenerKind) string {
	for _, l := range s.Listeners {
		if l.Kind == kind {
			return l.Address
		}
	}
	return ""
}

// ReloadAttempt is how a reload went.
type ReloadAttempt struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error,omitempty"`
}

// OldProcess is a daemon that an upgrade replaced.
type OldProcess struct {
	PID         int       `json:"pid"`
	Version     string    `json:"version"`
	Since       time.Time `json:"since"`
	Connections int       `json:"connections"`
}

// Pool is a set of nodes, in the file's order.
type Pool struct {
	Name string `json:"name"`
	// Check is the kind of readiness probe: "tcp", "http" or "grpc".
	Check string `json:"check"`
	// Serving counts the nodes that get new requests.
	Serving int `json:"serving"`
	// Held counts the requests that wait for a node.
	Held int `json:"held"`
	// Queued counts those that wait for a node below its cap.
	Queued       int     `json:"queued"`
	DrainTimeout Seconds `json:"drain_timeout_seconds"`
	// Roll is nil unless the pool's roll lock is taken.
	Roll  *Roll    `json:"roll,omitempty"`
	Notes []string `json:"notes,omitempty"`
	Nodes []Node   `json:"nodes"`
}

// Roll describes the holder of a pool's roll lock.
type Roll struct {
	Holder string    `json:"holder"`
	Since  time.Time `json:"since"`
}

// State is what health, the operator and live traffic together make of a node.
type State string

// The states of a node.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Degraded State = "degraded"
	Unready  State = "unready"
	Damped   State = "damped"
	Ejected  State = "ejected"
	Draining State = "draining"
	Drained  State = "drained"
)

// Node is one instance of an application.
type Node struct {
	Name    string    `json:"name"`
	Address string    `json:"address"`
	State   State     `json:"state"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
	// InFlight includes Streams, and what old processes still have on the node.
	InFlight int `json:"in_flight"`
	Streams  int `json:"streams"`
	// Serving says whether the node gets new requests. It does not follow from
	// State: a damped node serves when its pool has nothing better.
	Serving bool   `json:"serving"`
	Weight  int    `json:"weight"`
	Backup  bool   `json:"backup,omitempty"`
	Origin  Origin `json:"origin"`
	// Leaving marks a node that is no longer a member, and goes once it is idle.
	Leaving bool `json:"leaving,omitempty"`
	// Latency is the recent time to an answer's head.
	Latency Seconds `json:"latency_seconds"`
	// RecentProbes has a letter for each, oldest first: p for a pass, d for a
	// degraded pass, f for a failure.
	RecentProbes string     `json:"recent_probes"`
	ProbeLatency Seconds    `json:"probe_latency_seconds"`
	Counts       NodeCounts `json:"counts"`
	// DrainedBy is the By of the drain. It is empty for the operator's own.
	DrainedBy string `json:"drained_by,omitempty"`
	// DrainDeadline is when a drain in progress cuts what is left.
	DrainDeadline time.Time `json:"drain_deadline,omitzero"`
	// Liveness is nil in a pool with no liveness probe.
	Liveness *Liveness `json:"liveness,omitempty"`
}

// NodeCounts are totals over a node's life in this process.
type NodeCounts struct {
	Requests     uint64 `json:"requests"`
	Failures     uint64 `json:"failures"`
	ProbesPassed uint64 `json:"probes_passed"`
	ProbesFailed uint64 `json:"probes_failed"`
	Ejections    uint64 `json:"ejections"`
}

// Origin says how a node came to be in its pool.
type Origin string

// The origins of a node.
const (
	FromConfig Origin = "config"
	FromDNS    Origin = "dns"
	// FromCommand nodes were added through the API, and override the file.
	FromCommand Origin = "added"
)

// Liveness is the verdict of a node's liveness probe.
type Liveness struct {
	State  LivenessState `json:"state"`
	Reason string        `json:"reason,omitempty"`
	Since  time.Time     `json:"since"`
}

// LivenessState says whether a node needs a restart.
type LivenessState string

// The verdicts of a liveness probe. A node is never Dead within its start-up grace.
const (
	LivenessUnknown LivenessState = "unknown"
	Alive           LivenessState = "alive"
	Dead            LivenessState = "dead"
)

// NodeDetail is a node with its history. The lists are oldest first.
type NodeDetail struct {
	Node
	Pool string `json:"pool"`
	// Next says what must happen for the node to serve again.
	Next string `json:"next,omitempty"`
	// Hint names a setting that may mend a failing probe.
	Hint string `json:"hint,omitempty"`
	// Dependencies are the failing ones that the node's health answer names.
	Dependencies []string     `json:"failing_dependencies,omitempty"`
	Probes       []Probe      `json:"probes"`
	Transitions  []Transition `json:"transitions"`
}

// Probe is the result of one readiness probe.
type Probe struct {
	Time time.Time `json:"time"`
	// Result is "pass", "degraded" or "fail".
	Result  string  `json:"result"`
	Latency Seconds `json:"latency_seconds"`
	Cause   string  `json:"cause,omitempty"`
}

// Transition is a change of a node's state.
type Transition struct {
	Time   time.Time `json:"time"`
	From   State     `json:"from"`
	To     State     `json:"to"`
	Reason string    `json:"reason"`
}

// Certificate is one that a site serves, or is waiting for.
type Certificate struct {
	Names []string `json:"names"`
	// Source is "acme" or the path of the user's file.
	Source string `json:"source"`
	Issuer string `json:"issuer,omitempty"`
	// Expires is zero until the certificate has been issued.
	Expires time.Time `json:"expires,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// Monitor is a watched URL or heartbeat.
type Monitor struct {
	Name string `json:"name"`
	// Kind is "url" or "heartbeat".
	Kind   string `json:"kind"`
	Target string `json:"target,omitempty"`
	// State is "pending", "up" or "down".
	State    string    `json:"state"`
	Reason   string    `json:"reason,omitempty"`
	Since    time.Time `json:"since"`
	LastBeat time.Time `json:"last_beat,omitzero"`
	// Due is when a heartbeat is missed.
	Due time.Time `json:"due,omitzero"`
	// The rest describes a URL. RecentProbes is as for a Node.
	RecentProbes       string    `json:"recent_probes,omitempty"`
	Latency            Seconds   `json:"latency_seconds,omitzero"`
	CertificateExpires time.Time `json:"certificate_expires,omitzero"`
}

// Seconds is a duration that JSON shows as a number of seconds.
type Seconds time.Duration

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(s) }

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(s.Duration().Microseconds()) / 1e6)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	var seconds float64
	if err := json.Unmarshal(data, &seconds); err != nil {
		return err
	}
	*s = Seconds(math.Round(seconds * float64(time.Second)))
	return nil
}
