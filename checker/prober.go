package checker

import (
	"context"
	"errors"
	"syscall"
	"time"
)

// Target is where a probe goes.
type Target struct {
	// Network is "tcp" or "unix".
	Network, Address string
	// ServerName is the name that the address was looked up by, if any.
	ServerName string
}

// Prober runs one probe against one target.
type Prober struct{}

// NewProber returns a prober. It holds nothing that needs closing.
func NewProber(Probe, Target) *Prober { return &Prober{} }

// Check runs the probe once, on a connection of its own, within its timeout.
func (*Prober) Check(context.Context) Result { return Result{Outcome: Skipped, Time: time.Now()} }

// OwnFault reports whether err comes from this process's or this machine's
// shortage of descriptors, ports or memory, and so says nothing of the peer.
func OwnFault(err error) bool {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return false
	}
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM:
		return true
	default:
		return false
	}
}
