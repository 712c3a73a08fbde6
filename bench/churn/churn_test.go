package churn

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func lightTraffic(t *testing.T) Traffic {
	return Traffic{Binary: e2e.Binary(t), Rate: 200, Streams: 4, UploadMB: 2, UploadTime: 500 * time.Millisecond}
}

func TestDeploysLoseNothing(t *testing.T) {
	t.Parallel()
	deploy := Deploy{Traffic: lightTraffic(t), Cycles: 1, Reloads: 5}
	if err := deploy.run(t.Context(), t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestShortSoak(t *testing.T) {
	t.Parallel()
	soak := Soak{Traffic: lightTraffic(t), Duration: 4 * time.Second, Linger: 500 * time.Millisecond, Seed: 1}
	if err := soak.run(t.Context(), t.Output()); err != nil {
		t.Fatal(err)
	}
}

// The drills are worth nothing unless they notice a proxy that does wrong.
func TestMisdeedsAreNoticed(t *testing.T) {
	t.Parallel()
	for want, misdeed := range map[string]func(*node, http.ResponseWriter, *http.Request){
		writesTwice: func(n *node, w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			for _, w := range []http.ResponseWriter{httptest.NewRecorder(), w} {
				r.Body = io.NopCloser(bytes.NewReader(body))
				n.work(w, r)
			}
		},
		writesLost:     func(_ *node, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(payload(5)) },
		mixUps:         func(_ *node, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(payload(6)) },
		failedRequests: func(*node, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		s := &stage{ledger: newLedger()}
		mux := http.NewServeMux()
		mux.HandleFunc("/work/{id}", func(w http.ResponseWriter, r *http.Request) { misdeed(&node{ledger: s.ledger}, w, r) })
		server := httptest.NewServer(mux)
		s.plain = load.Target{Addr: server.Listener.Addr().String()}
		s.lastID.Store(4)
		due := make(chan time.Time, 1)
		due <- time.Now()
		close(due)
		s.makeRequests(0, due)
		server.Close()
		if err := s.verdict(io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestOnlyAWholeEventMayEndAStream(t *testing.T) {
	t.Parallel()
	for sent, polite := range map[string]bool{event + event: true, event + event[:9]: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, sent) }))
		if err := listen(t.Context(), load.Target{Addr: server.Listener.Addr().String()}); (err == nil) != polite {
			t.Errorf("%q: %v", sent, err)
		}
		server.Close()
	}
}
