package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hlb/hlb/internal/api"
)

const (
	// elderPatience is how long an old process may take to answer an order.
	elderPatience = 5 * time.Second
	// surveyPatience is shorter: a stuck old process must not stall status.
	surveyPatience = time.Second
	elderPoll      = 50 * time.Millisecond
)

// elders are the older processes that are still finishing their work. Each one
// serves the admin API on a socket named after it, beside the admin socket, so
// they can be found again whatever became of the processes in between.
type elders struct {
	mu   sync.Mutex
	list []*elder
}

type elder struct {
	pid    int
	path   string
	since  time.Time
	client *api.Client
}

// relay passes an order on to an old process.
type relay func(context.Context, *api.Client) error

func ownSocketPath(adminSocket string) string { return adminSocket + "." + strconv.Itoa(os.Getpid()) }

// discover must precede any other use.
func (es *elders) discover(adminSocket string) {
	dir, name := filepath.Split(adminSocket)
	entries, _ := os.ReadDir(dir) // the admin socket has just been bound there
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), name+".")
		pid, err := strconv.Atoi(suffix)
		if !ours || err != nil || pid <= 1 || entry.Type() != fs.ModeSocket {
			continue
		}
		// In a shared folder, anyone could leave a socket that names any process.
		info, err := entry.Info()
		if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		e := &elder{pid: pid, path: filepath.Join(dir, entry.Name()), since: info.ModTime()}
		e.client, _ = api.NewClient(e.path, "") // fails only for a URL
		es.list = append(es.list, e)
	}
	slices.SortFunc(es.list, func(a, b *elder) int { return a.since.Compare(b.since) })
}

// gone tells a process that has ended from one that cannot be reached just now.
func (e *elder) gone() bool {
	conn, err := net.Dial("unix", e.path)
	if err == nil {
		conn.Close()
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		os.Remove(e.path) // it was killed
		return true
	}
	return errors.Is(err, fs.ErrNotExist)
}

// alive forgets those that are gone, and returns the rest. A call from a
// successor gets none, since the successor knows them all itself.
func (es *elders) alive(ctx context.Context) []*elder {
	if fromSuccessor(ctx) {
		return nil
	}
	es.mu.Lock()
	defer es.mu.Unlock()
	es.list = slices.DeleteFunc(es.list, (*elder).gone)
	return slices.Clone(es.list)
}

// each relays an order to all of them at once. It is no failure that one lacks
// the node, or has exited meanwhile.
func (es *elders) each(ctx context.Context, order relay) error {
	all := es.alive(ctx)
	failures := make([]error, len(all))
	var calls sync.WaitGroup
	for i, e := range all {
		calls.Go(func() {
			if err := order(ctx, e.client); err != nil && api.CodeOf(err) != api.NotFound && !e.gone() {
				failures[i] = fmt.Errorf("old process %d: %w", e.pid, err)
			}
		})
	}
	calls.Wait()
	return errors.Join(failures...)
}

// work is what an old process has left. Status is nil if it did not answer.
type work struct {
	*elder
	status *api.Status
}

func (es *elders) survey(ctx context.Context) []work {
	all := es.alive(ctx)
	if len(all) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	found := make([]work, len(all))
	var calls sync.WaitGroup
	for i, e := range all {
		calls.Go(func() {
			status, _ := e.client.Status(ctx)
			found[i] = work{e, status}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(found, func(w work) bool { return w.status == nil && w.gone() })
}

// await waits until each one is gone or has a status that is done. It reports
// whether that happened before ctx ended.
func (es *elders) await(ctx context.Context, done func(*api.Status) bool) bool {
	for slices.ContainsFunc(es.survey(ctx), func(w work) bool { return w.status == nil || !done(w.status) }) {
		if !pause(ctx, elderPoll) {
			return false
		}
	}
	return true
}

func (es *elders) signal(signal syscall.Signal) {
	for _, e := range es.alive(context.Background()) {
		_ = syscall.Kill(e.pid, signal) // fails if it has just exited
	}
}
