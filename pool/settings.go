package pool

import (
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/discovery"
)

// Limits on what a pool holds.
const (
	// MaxWeight is the largest weight of a node.
	MaxWeight = 1000
	// MaxNodes is the most nodes in one pool.
	MaxNodes = 10_000
	// MaxHeld is the most requests that wait for an empty pool.
	MaxHeld = 10_000
)

// Settings describes a pool. Start from Defaults.
type Settings struct {
	Name  string
	Nodes []NodeSettings
	// DNS lists the names that provide further nodes.
	DNS []discovery.Query

	Readiness checker.Probe
	// Liveness is optional, and has no effect on routing.
	Liveness *checker.Probe
	// StartupGrace is how long a node that has never passed counts as starting.
	StartupGrace time.Duration
	Damping      checker.Damping
	Ejection     checker.Ejection

	Balance Balance
	// SlowStart is how long a returning node takes to reach its full weight.
	SlowStart time.Duration
	// FailOpen sends requests to failing nodes when no node passes.
	FailOpen bool
	// Hold is how long requests wait after the pool became empty.
	Hold time.Duration
	// DrainTimeout is the deadline of a drain that names none.
	DrainTimeout time.Duration

	// MaxRequests caps the requests in flight on each node. Zero is no cap.
	MaxRequests int
	// QueueSize bounds how many requests wait while every node is at its cap,
	// and QueueTimeout how long each of them does.
	QueueSize    int
	QueueTimeout time.Duration
}

// NodeSettings describes a node.
type NodeSettings struct {
	Name string `json:"name"`
	// Address is HOST:PORT or unix:PATH.
	Address string `json:"address"`
	// Weight is from 1 to MaxWeight. Zero means 1.
	Weight int `json:"weight,omitempty"`
	// Backup nodes serve only while no other node is ready.
	Backup bool `json:"backup,omitempty"`
}

// Balance is a way of choosing a node. All of them honour weights.
type Balance uint8

// The ways of choosing.
const (
	// Adaptive follows requests in flight and recent latency.
	Adaptive Balance = iota
	RoundRobin
	LeastRequests
	// ConsistentHash goes by Want.Hash, and is Adaptive for a request with none.
	ConsistentHash
)

func (b Balance) String() string {
	return [...]string{"adaptive", "round_robin", "least_requests", "hash"}[b]
}

// Defaults returns the settings of a pool that sets nothing but its name.
func Defaults(name string) Settings {
	return Settings{
		Name:         name,
		Readiness:    checker.DefaultProbe(),
		StartupGrace: time.Minute,
		Damping:      checker.Damping{Enabled: true},
		Ejection:     checker.DefaultEjection(),
		SlowStart:    10 * time.Second,
		Hold:         3 * time.Second,
		DrainTimeout: 30 * time.Second,
		QueueSize:    1000,
		QueueTimeout: time.Second,
	}
}
