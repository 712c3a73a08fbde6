package churn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

// Every operation goes through the command line, as an operator's would.

// roll restarts each node through hlb roll. The nodes live in this process, so
// the roll's command asks for each restart through one named pipe, and waits
// for it on another.
func (s *stage) roll(ctx context.Context) error {
	ask, err := s.namedPipe("ask")
	if err != nil {
		return err
	}
	defer ask.Close()
	done, err := s.namedPipe("done")
	if err != nil {
		return err
	}
	defer done.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for names := bufio.NewScanner(ask); names.Scan() && names.Text() != ""; {
			n := s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == names.Text() })]
			n.stop()
			if err := errors.Join(rig.Sleep(ctx, 100*time.Millisecond), n.start()); err != nil {
				return err
			}
			fmt.Fprintln(done)
		}
		return nil
	})
	group.Go(func() error {
		defer fmt.Fprintln(ask)
		_, err := s.hlb.CLI(ctx, "roll", "api", "--exec", fmt.Sprintf("echo {name} > %s; read reply < %s", quote(ask.Name()), quote(done.Name())))
		return err
	})
	return s.countIfDone(rolls, group.Wait())
}

func quote(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

// namedPipe opens both ends, so that neither side waits for the other to open.
func (s *stage) namedPipe(name string) (*os.File, error) {
	path := filepath.Join(s.hlb.Dir, name)
	if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// reload changes a header in the file, and checks that answers then have it.
func (s *stage) reload(ctx context.Context) error {
	s.generation++
	if err := s.hlb.WriteConfig(s.config()); err != nil {
		return err
	}
	if _, err := s.hlb.CLI(ctx, "reload"); err != nil {
		return err
	}
	epoch := s.epoch.Load()
	request := load.Request{Path: "/work/1", Want: len(payload(1))}
	header, _, err := request.Fetch(ctx, s.plain, &http.Transport{DisableKeepAlives: true})
	if err != nil {
		s.fail(failedRequests, epoch, fmt.Errorf("the first after a reload: %w", err))
	} else if got := header.Get("X-Generation"); got != strconv.Itoa(s.generation) {
		return fmt.Errorf("configuration %s answers after the reload of %d", got, s.generation)
	}
	s.add(reloads)
	return nil
}

// upgrade checks that another process is in charge afterwards.
func (s *stage) upgrade(ctx context.Context) error {
	before, beforeErr := s.hlb.Status(ctx)
	_, err := s.hlb.CLI(ctx, "upgrade")
	after, afterErr := s.hlb.Status(ctx)
	if err = errors.Join(beforeErr, err, afterErr); err == nil && after.PID == before.PID {
		err = fmt.Errorf("process %d still answers after an upgrade", before.PID)
	}
	return s.countIfDone(upgrades, err)
}

// drain keeps a node drained for as long as meanwhile runs.
func (s *stage) drain(ctx context.Context, n *node, meanwhile func() error) error {
	if _, err := s.hlb.CLI(ctx, "drain", n.name); err != nil {
		return err
	}
	n.drained.Store(true)
	err := meanwhile()
	n.drained.Store(false)
	_, enableErr := s.hlb.CLI(ctx, "enable", n.name)
	return s.countIfDone(drains, errors.Join(err, enableErr))
}

// afflict gives a node a fault for as long as meanwhile runs. Failures are
// excused from then until hlb has taken the node back.
func (s *stage) afflict(ctx context.Context, n *node, f fault, meanwhile func() error) error {
	s.epoch.Add(1)
	defer s.epoch.Add(1)
	n.fault.Store(int32(f))
	if f == crashed {
		n.stop()
	}
	err := meanwhile()
	n.fault.Store(int32(healthy))
	if f == crashed {
		err = errors.Join(err, n.start())
	}
	if err == nil {
		// A verdict from before the fault may still say ready.
		_, err = s.hlb.CLI(ctx, "wait", "api/"+n.name)
	}
	return s.countIfDone(faults, errors.Join(err, s.hlb.AwaitReady(ctx)))
}

func (s *stage) countIfDone(what string, err error) error {
	if err == nil {
		s.add(what)
	}
	return err
}

// awaitQuiet waits, once the clients have gone, until hlb has no connection
// left and its old processes have exited.
func (s *stage) awaitQuiet(ctx context.Context) error {
	return rig.Await(ctx, patience, func() error {
		status, err := s.hlb.Status(ctx)
		if err == nil && status.Connections+len(status.OldProcesses) > 0 {
			err = fmt.Errorf("with no client left, hlb has %d connections and %d old processes", status.Connections, len(status.OldProcesses))
		}
		return err
	})
}
