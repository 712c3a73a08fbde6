package drills

import (
	"errors"
	"io"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hlb/hlb/bench/rig"
)

// The drills prove nothing unless they can see a proxy go wrong.
func TestAWriteThatRunsTwiceMissesTheGoal(t *testing.T) {
	journal, err := openJournal(filepath.Join(t.TempDir(), "journal"))
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	instance := &app{journal: journal}
	server := httptest.NewServer(instance)
	defer server.Close()
	tr := &trial{drill: &drill{met: failsAtMost(1)}, journal: journal, proxy: &rig.Proxy{Program: rig.Program{Kind: rig.HLB}}}
	tr.url = server.URL

	tr.record(tr.post(t.Context()))
	instance.broken.Store(true)
	tr.record(tr.post(t.Context()))
	if err := errors.Join(tr.readJournal(), report(io.Discard, []*trial{tr})); err != nil || tr.failedWrites() != 1 {
		t.Fatalf("%d writes failed: %v", tr.failedWrites(), err)
	}

	instance.broken.Store(false)
	tr.lastID.Store(0)
	tr.record(tr.post(t.Context()))
	if err := errors.Join(tr.readJournal(), report(io.Discard, []*trial{tr})); err == nil || !strings.Contains(err.Error(), "twice") {
		t.Fatalf("got %v", err)
	}
}
