package pool

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/drain"
)

type countingTransport struct{ closed atomic.Int32 }

func (c *countingTransport) CloseIdle() { c.closed.Add(1) }

func (r *rig) drain(name string, o DrainOptions) *Drain {
	r.t.Helper()
	d, err := r.Drain(name, o)
	r.must(err)
	return d
}

func (r *rig) expectReport(d *Drain, after time.Duration, want drain.Report) {
	r.t.Helper()
	began := time.Now()
	got, err := d.Wait(r.t.Context())
	if took := time.Since(began); err != nil || got != want || took != after {
		r.t.Fatalf("got %+v, %v after %s; want %+v after %s", got, err, took, want, after)
	}
}

func TestDrainLetsRequestsFinishAndMovesStreams(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		var connections countingTransport
		r.Node("n1").Transport(func(*Node) Transport { return &connections })
		request, stream, late := r.startOn("n1"), r.startOn("n1"), r.startOn("n1")
		stream.Stream()
		d := r.drain("n1", DrainOptions{})
		if r.start(Want{Prefer: r.Node("n1")}).Node().Name() != "n2" {
			r.t.Error("a request started on the draining node")
		}
		r.expect("n1", Draining, false)
		r.pass(10 * time.Second)
		late.Stream()
		if connections.closed.Load() != 1 || request.signal() != 0 || stream.signal() != drain.Move || late.signal() != drain.Move {
			r.t.Error("the wrong things were closed")
		}
		stream.Release()
		late.Release()
		time.AfterFunc(time.Second, request.Release)
		r.expectReport(d, time.Second, drain.Report{InFlight: 3, Moved: 2})
		r.pass(time.Minute)
		r.expect("n1", Drained, false)
		r.must(r.Enable("n1"))
		r.expect("n1", Ready, true)
	})
}

func TestDrainDeadline(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		request, stream := r.startOn("n1"), r.startOn("n1")
		stream.Stream()
		spared := r.drain("n1", DrainOptions{Timeout: 5 * time.Second, Spare: true})
		r.expectReport(spared, 5*time.Second, drain.Report{InFlight: 2, Moved: 1, Left: 2})
		r.pass(time.Hour)
		r.expect("n1", Draining, false)
		if request.signal() != 0 || stream.signal() != drain.Move {
			r.t.Fatal("a sparing drain cut something")
		}
		for _, j := range []*job{request, stream} {
			go func() {
				<-j.signals
				j.Release()
			}()
		}
		r.expectReport(r.drain("n1", DrainOptions{}), 30*time.Second, drain.Report{InFlight: 2, CutRequests: 1, CutStreams: 1})
	})
}

func TestEnableCancelsADrain(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		request := r.startOn("n1")
		d := r.drain("n1", DrainOptions{})
		r.must(r.Enable("n1"))
		r.expectReport(d, 0, drain.Report{InFlight: 1, Left: 1, Cancelled: true})
		r.pass(time.Minute)
		if request.signal() != 0 {
			r.t.Error("the cancelled drain cut a request")
		}
	})
}

func TestFailedProbesMoveStreamsOnlyIfAnotherNodeCanTakeThem(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.probes(checker.Failed, 2)
		r.pass(2 * time.Second)
		stream := r.startOn("n1")
		stream.Stream()
		r.probes(checker.Failed, 1)
		r.pass(time.Hour)
		if stream.signal() != 0 {
			r.t.Fatal("the stream was moved to nowhere")
		}
		r.probes(checker.Passed, 2)
		r.pass(time.Hour)
		if stream.signal() != drain.Move || stream.signal() != 0 {
			r.t.Fatal("the stream was not moved, or was cut")
		}
	})
}

func TestRacingDrainsLeaveOneNode(t *testing.T) {
	simulate(t, testSettings(8), func(r *rig) {
		var refused atomic.Int32
		var calls sync.WaitGroup
		for i, node := range r.settings.Nodes {
			take := []func(string, DrainOptions) (*Drain, error){r.Drain, r.Remove}[i%2]
			calls.Go(func() {
				if _, err := take(node.Name, DrainOptions{}); errors.Is(err, ErrLastNode) {
					refused.Add(1)
				}
			})
		}
		calls.Wait()
		if refused.Load() != 1 || r.Status().Serving != 1 {
			r.t.Errorf("%d refused, %d serving", refused.Load(), r.Status().Serving)
		}
	})
}

func TestEjectedPeerDoesNotMakeTheLastReadyNodeSpare(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.answers(Failed, ms, 1)
		r.send(traffic{rate: 30, lasts: 3 * time.Second})
		if _, err := r.Drain("n2", DrainOptions{}); !errors.Is(err, ErrLastNode) {
			r.t.Errorf("got %v", err)
		}
		r.drain("n1", DrainOptions{})
		r.must(r.Enable("n1"))
		r.expect("n1", Ready, true)
	})
}

func TestWaitNeedsPassesNewerThanTheCall(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		wait := func(name string) error {
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
			defer cancel()
			return r.Wait(ctx, name)
		}
		r.drain("n1", DrainOptions{})
		r.probes(checker.Unreachable, 1)
		if err := wait("n1"); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Errorf("old passes counted: %v", err)
		}
		r.must(wait(""))
		r.probes(checker.Passed, 1)
		r.must(wait("n1"))
		r.expect("n1", Drained, false)
		if err := wait("n9"); !errors.Is(err, ErrUnknownNode) {
			r.t.Errorf("got %v", err)
		}
	})
}

func TestAddAndRemoveOverrideTheSettingsUntilTheBlockChanges(t *testing.T) {
	simulate(t, testSettings(2), func(r *rig) {
		r.must(r.Add(NodeSettings{Name: "canary", Address: address(3)}))
		r.expect("canary", Starting, false)
		r.must(r.Add(NodeSettings{Name: "n2", Address: address(2), Weight: 9}))
		r.expect("n2", Ready, true)
		request := r.startOn("n1")
		d, err := r.Remove("n1", DrainOptions{})
		r.must(err)
		r.expect("n1", Draining, false)
		request.Release()
		r.expectReport(d, 0, drain.Report{InFlight: 1})

		s := testSettings(2)
		r.apply(s)
		if got := r.Status(); r.Node("n1") != nil || len(got.Removed) != 1 || got.Nodes[0].Weight != 9 || got.Nodes[1].Origin != FromCommand {
			r.t.Fatalf("after an unrelated reload: %+v", got)
		}
		s = testSettings(2)
		s.Nodes[0].Address, s.Nodes[1].Weight = address(4), 2
		r.apply(s)
		r.expect("n1", Starting, false)
		if overrides := r.set.Overrides(); r.node("n2").Weight != 2 || len(overrides) != 1 || overrides[0].Node != "canary" {
			r.t.Errorf("after the blocks changed: %+v", overrides)
		}
	})
}

func TestAddRefusesBadNodes(t *testing.T) {
	simulate(t, testSettings(1), func(r *rig) {
		for _, s := range []NodeSettings{
			{Name: "", Address: "a:1"}, {Name: "a/b", Address: "a:1"}, {Name: "a\nb", Address: "a:1"},
			{Name: "a", Address: "a"}, {Name: "a", Address: ":1"}, {Name: "a", Address: "a:0"}, {Name: "a", Address: "a:65536"},
			{Name: "a", Address: "http://a:1"}, {Name: "a", Address: "$(id):1"}, {Name: "a", Address: "unix:"},
			{Name: "a", Address: "unix:/" + strings.Repeat("x", 200)}, {Name: "a", Address: "a:1", Weight: MaxWeight + 1},
		} {
			if err := r.Add(s); !errors.Is(err, ErrInvalid) {
				r.t.Errorf("%+v: %v", s, err)
			}
		}
		if err := r.Add(NodeSettings{Name: "twin", Address: address(1)}); !errors.Is(err, ErrNodeExists) {
			r.t.Errorf("got %v", err)
		}
	})
}
