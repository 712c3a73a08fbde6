package http2

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
)

func pattern(n int) []byte { return bytes.Repeat([]byte("0123456789a"), n/11+1)[:n] }

// download answers /N with N bytes.
func download(r *message.Request, s message.Stream) {
	n, _ := strconv.Atoi(string(r.Target[1:]))
	_ = answer(s, pattern(n))
}

func (p *peer) setWindows(stream, connection uint32) {
	_ = p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: stream})
	_ = p.WriteWindowUpdate(0, connection-defaultWindow)
	p.expect("SETTINGS ack")
}

// Whatever the order of window changes, the server sends all that it may and
// nothing more.
func TestAnswersFollowTheWindows(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 200_000), 1, 4).Draw(rt, "sizes")
		steps := rapid.SliceOfN(rapid.IntRange(1, 100_000), 0, 30).Draw(rt, "steps")
		script(t, download, func(p *peer) {
			shared, initial, granted := defaultWindow, defaultWindow, make([]int, len(sizes))
			for i, size := range sizes {
				p.get(uint32(2*i+1), fmt.Sprint("/", size))
			}
			for _, step := range steps {
				p.exchange()
				before := make([]int, len(sizes))
				for i := range sizes {
					before[i] = len(p.content[uint32(2*i+1)])
				}
				switch i := step % (len(sizes) + 2); i {
				case len(sizes):
					shared += step
					_ = p.WriteWindowUpdate(0, uint32(step))
				case len(sizes) + 1:
					initial = step
					_ = p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(step)})
				default:
					granted[i] += step
					_ = p.WriteWindowUpdate(uint32(2*i+1), uint32(step))
				}
				p.exchange()
				sent, sendable := 0, 0
				for i, size := range sizes {
					got, allowed := p.content[uint32(2*i+1)], max(before[i], min(size, initial+granted[i]))
					if len(got) > allowed || !bytes.Equal(got, pattern(len(got))) {
						p.t.Fatalf("stream %d got %d bytes of %d allowed, or wrong ones", i, len(got), allowed)
					}
					sent, sendable = sent+len(got), sendable+allowed
				}
				if sent != min(shared, sendable) {
					p.t.Fatalf("sent %d; the windows allow %d and %d", sent, shared, sendable)
				}
			}
		})
	})
}

func TestStalledAnswerTimesOutAlone(t *testing.T) {
	var stalled error
	script(t, func(r *message.Request, s message.Stream) {
		if string(r.Target) != "/stalled" {
			download(r, s)
			return
		}
		s.SetTimeout(5 * time.Second)
		stalled = answer(s, pattern(10_000))
	}, func(p *peer) {
		p.setWindows(100, 1<<20)
		p.get(1, "/stalled")
		p.expect("HEADERS 1 :status=200", "DATA 1 100")
		time.Sleep(4 * time.Second)
		p.get(3, "/50")
		p.expect("HEADERS 3 :status=200", "DATA 3 50 end")
		time.Sleep(time.Second)
		p.expect("RST_STREAM 1 INTERNAL_ERROR")
	})
	if !errors.Is(stalled, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", stalled)
	}
}

func TestLargeAnswerDoesNotStarveASmallOne(t *testing.T) {
	script(t, download, func(p *peer) {
		p.setWindows(1<<30, 1<<30)
		unblock := p.wire.block()
		p.get(1, "/4000000")
		p.expect()
		p.get(3, "/10")
		p.expect()
		unblock()
		frames := p.exchange()
		if place := slices.Index(frames, "DATA 3 10 end"); place < 0 || place > 20 || len(p.content[1]) != 4000000 {
			t.Errorf("the small answer is frame %d of %d", place, len(frames))
		}
	})
}

func TestStalledUploadsHoldUpNoOther(t *testing.T) {
	script(t, func(r *message.Request, s message.Stream) {
		if string(r.Target) == "/stalled" {
			time.Sleep(time.Second)
			return
		}
		echo(r, s)
	}, func(p *peer) {
		const last = 2*MaxStreams - 1
		for id := uint32(1); id < last; id += 2 {
			p.post(id, "/stalled")
			p.data(id, false, pattern(defaultWindow))
		}
		p.post(last, "/")
		p.data(last, true, []byte("abc"))
		p.expect("HEADERS 511 :status=200", "DATA 511 3 end")
		p.data(1, false, []byte("x"))
		p.expect("RST_STREAM 1 FLOW_CONTROL_ERROR")
	})
}

func TestUploadWindowsGrowWithinABound(t *testing.T) {
	script(t, func(_ *message.Request, s message.Stream) {
		for err := error(nil); err == nil; {
			_, err = s.Next()
		}
	}, func(p *peer) {
		windows := map[uint32]int{1: defaultWindow, 3: defaultWindow, 5: defaultWindow}
		for id := uint32(1); id <= 5; id += 2 {
			p.post(id, "/")
			for range 8 {
				p.data(id, false, pattern(windows[id]))
				windows[id] = 0
				for _, frame := range p.exchange() {
					increment, _ := strconv.Atoi(strings.TrimPrefix(frame, fmt.Sprint("WINDOW_UPDATE ", id, " ")))
					windows[id] += increment
				}
			}
		}
		total := windows[1] + windows[3] + windows[5]
		if windows[1] < maxStreamWindow/2 || windows[1] > maxStreamWindow || windows[5] == 0 || total > 3*defaultWindow+maxExtraWindow {
			t.Errorf("windows are %v", windows)
		}
	})
}

func TestBodyTimeoutMeasuresSilence(t *testing.T) {
	script(t, func(_ *message.Request, s message.Stream) {
		s.SetTimeout(5 * time.Second)
		if content, err := readAll(s); errors.Is(err, os.ErrDeadlineExceeded) {
			_ = answer(s, content)
		}
	}, func(p *peer) {
		p.post(1, "/")
		for range 4 {
			p.data(1, false, []byte("a"))
			p.expect()
			time.Sleep(4 * time.Second)
		}
		p.data(1, false, nil)
		p.expect()
		time.Sleep(time.Second)
		p.expect("HEADERS 1 :status=200", "DATA 1 4 end", "RST_STREAM 1 NO_ERROR")
	})
}

func TestStopBodyEndsAWaitingNext(t *testing.T) {
	script(t, func(_ *message.Request, s message.Stream) {
		time.AfterFunc(time.Second, s.StopBody)
		if _, err := s.Next(); errors.Is(err, errBodyStopped) {
			_ = answer(s, nil)
		}
	}, func(p *peer) {
		p.post(1, "/")
		p.expect()
		time.Sleep(time.Second)
		p.expect("HEADERS 1 :status=200 end", "RST_STREAM 1 NO_ERROR")
	})
}

func TestAnswersThatWaitShareAWrite(t *testing.T) {
	script(t, download, func(p *peer) {
		before, unblock := p.wire.sends, p.wire.block()
		for id := uint32(1); id < 100; id += 2 {
			p.get(id, "/10")
		}
		p.expect()
		unblock()
		if frames := p.exchange(); len(frames) != 100 || p.wire.sends > before+2 {
			t.Errorf("%d frames in %d writes", len(frames), p.wire.sends-before)
		}
	})
}
