package events

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hlb/hlb/internal/api"
)

func TestAFollowerIsWokenAndSeesEachEventOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 500
		j := New(nil)
		go func() {
			for i := range total {
				j.Publish(api.Event{Message: strconv.Itoa(i)})
				time.Sleep(time.Duration(i % 3))
			}
		}()
		var last uint64
		for seen := 0; ; {
			events, more := j.After(last)
			for _, e := range events {
				if e.Message != strconv.Itoa(seen) || e.Time.IsZero() {
					t.Fatalf("event %d is %+v", seen, e)
				}
				last = e.ID
				seen++
			}
			if seen == total {
				break
			}
			<-more
		}
		time.Sleep(time.Second)
	})
}

func TestOnlyTheLatestAreKept(t *testing.T) {
	j := New(nil)
	for i := range Capacity + 10 {
		j.Publish(api.Event{Message: strconv.Itoa(i)})
	}
	if events, _ := j.After(0); len(events) != Capacity || events[0].Message != "10" {
		t.Errorf("%d events, from %s on", len(events), events[0].Message)
	}
	if events, _ := j.After(1 << 63); len(events) != 0 {
		t.Errorf("%d events follow an ID that is yet to come", len(events))
	}
}

func TestIDsGrowAcrossAnUpgradeAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := New(nil)
		first.Publish(api.Event{Message: "old"})
		history, _ := first.After(0)
		time.Sleep(time.Second)
		for name, next := range map[string]*Journal{"upgrade": New(history), "restart": New(nil)} {
			next.Publish(api.Event{Message: "new"})
			if events, _ := next.After(history[0].ID); len(events) != 1 || events[0].Message != "new" {
				t.Errorf("after the %s a follower gets %+v", name, events)
			}
		}
	})
}
