package pool

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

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

const (
	unixPrefix    = "unix:"
	maxName       = 128
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

// Validate returns an error that wraps ErrInvalid and says what to mend.
func (s NodeSettings) Validate() error {
	oddInName := func(r rune) bool { return r == '/' || unicode.IsSpace(r) || !unicode.IsPrint(r) }
	switch {
	case s.Name == "" || len(s.Name) > maxName || strings.ContainsFunc(s.Name, oddInName):
		return fmt.Errorf("%w: its name must be 1 to %d characters, with no space or slash", ErrInvalid, maxName)
	case s.Weight < 0 || s.Weight > MaxWeight:
		return fmt.Errorf("%w: weight %d is not from 1 to %d", ErrInvalid, s.Weight, MaxWeight)
	case !validAddress(s.Address):
		return fmt.Errorf("%w: address %.300q is neither HOST:PORT nor unix:PATH, with a path of at most %d bytes",
			ErrInvalid, s.Address, maxSocketPath)
	}
	return nil
}

func validAddress(address string) bool {
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		return path != "" && len(path) <= maxSocketPath && !strings.ContainsFunc(path, unicode.IsControl)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" {
		return false
	}
	oddInHost := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_:%", r)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && !strings.ContainsFunc(host, oddInHost)
}

// normal fills in the weight, so that equal settings compare equal.
func (s NodeSettings) normal() NodeSettings {
	s.Weight = max(s.Weight, 1)
	return s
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
		QueueTimeout: 2 * time.Second,
	}
}

func (s *Settings) validate() error {
	if len(s.Nodes) > MaxNodes {
		return fmt.Errorf("%d nodes are more than the limit of %d", len(s.Nodes), MaxNodes)
	}
	names := make(map[string]bool, len(s.Nodes))
	for _, n := range s.Nodes {
		if err := n.Validate(); err != nil {
			return fmt.Errorf("node %q: %w", n.Name, err)
		}
		if names[n.Name] {
			return fmt.Errorf("node %q is listed twice", n.Name)
		}
		names[n.Name] = true
	}
	for _, p := range []*checker.Probe{&s.Readiness, s.Liveness} {
		if p != nil && (p.Interval <= 0 || p.Timeout <= 0 || p.Fails < 1 || p.Passes < 1) {
			return errors.New("a probe's interval, timeout, fails and passes must be positive")
		}
	}
	return nil
}
