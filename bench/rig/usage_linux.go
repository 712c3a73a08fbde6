package rig

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Family returns the process and the others of its group, as they are now.
func (p *Process) Family() (Family, error) {
	all, err := numbersIn("/proc")
	var family Family
	for _, pid := range all {
		if group, err := unix.Getpgid(pid); err == nil && group == p.PID {
			family = append(family, pid)
		}
	}
	return family, err
}

// CPUTime returns the time that the processes have run, in user and kernel
// mode. It reads their clocks, because /proc counts in whole ticks.
func (f Family) CPUTime() (total time.Duration, err error) {
	for _, pid := range f {
		// What clock_getcpuclockid(3) returns.
		clock := int32(^pid<<3 | 2)
		var t unix.Timespec
		if err := unix.ClockGettime(clock, &t); err != nil {
			return 0, fmt.Errorf("reading the clock of process %d: %w", pid, err)
		}
		total += time.Duration(t.Nano())
	}
	return total, nil
}

// Memory returns the processes' proportional set size in bytes, in which a
// page that several of them share counts once.
func (f Family) Memory() (total int, err error) {
	for _, pid := range f {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if err != nil {
			return 0, err
		}
		_, pss, _ := strings.Cut(string(rollup), "\nPss:")
		var kib int
		if _, err := fmt.Sscan(pss, &kib); err != nil {
			return 0, fmt.Errorf("reading the memory of process %d: %w", pid, err)
		}
		total += kib << 10
	}
	return total, nil
}

// CPUs returns the processors that this process may use.
func CPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Confine keeps this process, and what it starts from now on, to the cpus.
func Confine(cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	runtime.GOMAXPROCS(len(cpus))
	threads, err := numbersIn("/proc/self/task")
	for _, thread := range threads {
		err = errors.Join(err, unix.SchedSetaffinity(thread, &set))
	}
	return err
}

func numbersIn(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
