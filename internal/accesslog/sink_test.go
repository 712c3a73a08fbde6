package accesslog

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// disk takes bytes until it has no room.
type disk struct {
	sync.Mutex
	text         strings.Builder
	room, writes int
}

func (d *disk) Write(p []byte) (int, error) {
	d.Lock()
	defer d.Unlock()
	n := min(len(p), d.room)
	d.text.Write(p[:n])
	d.room -= n
	d.writes++
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) look() (text string, writes int) {
	synctest.Wait()
	d.Lock()
	defer d.Unlock()
	return d.text.String(), d.writes
}

func TestLinesLeaveInBatchesAndNothingHappensAtRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &disk{room: 1 << 30}
		l := New(NewSink(out), Settings{})
		for range 50 {
			l.Write(ordinary())
			time.Sleep(time.Millisecond)
		}
		if _, writes := out.look(); writes != 0 {
			t.Errorf("%d writes before the batch was due", writes)
		}
		time.Sleep(batchDelay)
		if text, writes := out.look(); writes != 1 || strings.Count(text, "\n") != 50 {
			t.Errorf("%d lines in %d writes", strings.Count(text, "\n"), writes)
		}
		if l.sink.timer.Stop() {
			t.Error("the timer runs at rest")
		}
		for range batchSize / 200 {
			l.Write(ordinary())
		}
		if _, writes := out.look(); writes == 1 {
			t.Error("a full batch waits for the timer")
		}
	})
}

func TestAFullDiskCostsWholeLinesUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &disk{room: len("one\ntw")}
		sink := NewSink(out)
		for _, lines := range []string{"one\ntwo\nthree\n", "four\n"} {
			fmt.Fprint(sink, lines)
			synctest.Wait()
		}
		out.Lock()
		out.room = 100
		out.Unlock()
		fmt.Fprint(sink, "five\n")
		if text, _ := out.look(); text != "one\ntwo\nfive\n" || sink.Dropped() != 2 {
			t.Errorf("wrote %q and dropped %d", text, sink.Dropped())
		}
	})
}

func mustOpen(t *testing.T, set *Set, path string) *Log {
	t.Helper()
	l, err := set.Open(Settings{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// flush outlasts a machine so loaded that one Sync gives up.
func flush(t *testing.T, l *Log) {
	t.Helper()
	for range 60 {
		if l.sink.Sync() == nil {
			return
		}
	}
	t.Fatal("the log is still blocked")
}

func countLines(t *testing.T, paths ...string) (lines int) {
	t.Helper()
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if lines++; !json.Valid([]byte(line)) {
				t.Fatalf("%s has the broken line %q", path, line)
			}
		}
	}
	return lines
}

func TestAnUnreadPipeStallsNobodyAndRecovers(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	core, reports := observer.New(zap.InfoLevel)
	set := NewSet(zap.New(core))
	if _, err := set.Open(Settings{Path: path}); err == nil || !strings.Contains(err.Error(), "start its reader") {
		t.Fatalf("with no reader: %v", err)
	}
	reader, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	l := mustOpen(t, set, path)
	defer set.Close()

	e, written := ordinary(), 0
	for ; set.Dropped() < 100 && written < 1e6; written++ {
		l.Write(e)
	}
	lines := bufio.NewScanner(reader)
	for range written - 100 {
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), `{"time"`) || !strings.HasSuffix(lines.Text(), `"}`) {
			t.Fatalf("read %q, %v", lines.Text(), lines.Err())
		}
	}
	e.Target = []byte("/again")
	l.Write(e)
	if !lines.Scan() || !strings.Contains(lines.Text(), "/again") {
		t.Errorf("after the block came %q", lines.Text())
	}
	flush(t, l)
	if set.Dropped() != 100 || reports.FilterMessageSnippet("dropping").Len() != 1 || reports.FilterMessageSnippet("again").Len() != 1 {
		t.Errorf("dropped %d, and reported %v", set.Dropped(), reports.All())
	}
}

func TestRotationUnderLoadLosesNoLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "access.log")
	set := NewSet(zap.NewNop())
	defer set.Close()
	sites := []*Log{mustOpen(t, set, path), mustOpen(t, set, path)}
	const rotations, perRound = 10, 300
	for round := range rotations {
		var writers sync.WaitGroup
		for _, l := range sites {
			writers.Go(func() {
				for range perRound {
					l.Write(ordinary())
				}
			})
		}
		if err := os.Rename(path, fmt.Sprint(path, ".", round)); err != nil {
			t.Fatal(err)
		}
		if err := set.Reopen(); err != nil {
			t.Fatal(err)
		}
		writers.Wait()
	}
	sites[0].Write(ordinary())
	flush(t, sites[0])
	all, _ := filepath.Glob(path + "*")
	if got, want := countLines(t, all...), rotations*perRound*len(sites)+1; got != want || countLines(t, path) == 0 {
		t.Errorf("%d lines, want %d; the new file has %d", got, want, countLines(t, path))
	}
}

func TestAFailedReopenKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.Mkdir(dir+"/logs", 0o700); err != nil {
		t.Fatal(err)
	}
	set := NewSet(zap.NewNop())
	defer set.Close()
	l := mustOpen(t, set, dir+"/logs/access.log")
	if err := os.Rename(dir+"/logs", dir+"/moved"); err != nil {
		t.Fatal(err)
	}
	if err := set.Reopen(); err == nil || !strings.Contains(err.Error(), "create its folder") {
		t.Errorf("Reopen: %v", err)
	}
	l.Write(ordinary())
	if flush(t, l); countLines(t, dir+"/moved/access.log") != 1 {
		t.Error("the line was lost")
	}
}

func TestARequestThatOutlivesItsLogIsStillLogged(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "access.log")
	set := NewSet(zap.NewNop())
	l := mustOpen(t, set, path)
	l.Write(ordinary())
	set.Keep([]Settings{{Path: Stdout}})
	l.Write(ordinary())
	if flush(t, l); countLines(t, path) != 2 || len(set.open) != 0 {
		t.Errorf("%d lines, and %d files open", countLines(t, path), len(set.open))
	}
}
