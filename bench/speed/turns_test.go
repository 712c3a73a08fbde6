package speed

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hlb/hlb/bench/load"
)

func TestTurnsAddUpToTheWindowAndGiveWayBetween(t *testing.T) {
	var steps []string
	trial := &trial{giveWay: func() bool { steps = append(steps, "wait"); return true }}
	latency := time.Duration(10)
	total, err := trial.inTurns(load.Window{Duration: 3 * turnLength}, func(w load.Window) (load.Result, error) {
		steps, latency = append(steps, "load"), latency-1
		return load.Result{Elapsed: w.Duration, Latencies: []time.Duration{latency}}, nil
	})
	if err != nil || total.Elapsed != 3*turnLength || !slices.Equal(total.Latencies, []time.Duration{7, 8, 9}) {
		t.Errorf("got %v, %v", total, err)
	}
	if want := []string{"wait", "load", "wait", "load", "wait", "load", "wait"}; !slices.Equal(steps, want) {
		t.Errorf("the steps were %v", steps)
	}
}

func TestAFailedTurnVoidsTheTrial(t *testing.T) {
	failure := errors.New("a call failed")
	trial := &trial{giveWay: func() bool { return true }}
	_, err := trial.inTurns(load.Window{Duration: time.Second}, func(load.Window) (load.Result, error) { return load.Result{}, failure })
	if !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
