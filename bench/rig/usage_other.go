//go:build !linux

package rig

import (
	"errors"
	"time"
)

var errNeedsLinux = errors.New("measuring and pinning processes needs Linux")

// Family needs Linux.
func (*Process) Family() (Family, error) { return nil, errNeedsLinux }

// CPUTime needs Linux.
func (Family) CPUTime() (time.Duration, error) { return 0, errNeedsLinux }

// Memory needs Linux.
func (Family) Memory() (int, error) { return 0, errNeedsLinux }

// CPUs needs Linux.
func CPUs() ([]int, error) { return nil, errNeedsLinux }

// Confine needs Linux.
func Confine([]int) error { return errNeedsLinux }
