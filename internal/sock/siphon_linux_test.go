package sock

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// piledUp returns a connection whose socket holds text, as after a full read.
func piledUp(t *testing.T, text string) *Conn {
	t.Helper()
	c, peer := pair(t)
	say(peer, text)
	for began := time.Now(); c.count(unix.SIOCINQ) < len(text); time.Sleep(time.Millisecond) {
		if time.Since(began) > generous {
			t.Fatal("the text did not arrive")
		}
	}
	c.undrained = true
	return c
}

// siphoned siphons up to limit, and returns what then reaches the peer.
func siphoned(t *testing.T, from *Conn, limit int64) string {
	t.Helper()
	to, peer := pair(t)
	var total int64
	check(t, errors.Join(to.Siphon(from, limit, func(n int64) { total += n }), to.CloseWrite()))
	text, err := io.ReadAll(peer)
	if check(t, err); int64(len(text)) != total {
		t.Errorf("%d bytes were counted, and %d came", total, len(text))
	}
	return string(text)
}

func TestASiphonStopsAtItsLimitOrWhenTheSocketIsEmpty(t *testing.T) {
	text := string(noise(20_000))
	if got := siphoned(t, piledUp(t, text), 1<<30); got != text {
		t.Errorf("%d bytes came", len(got))
	}
	from := piledUp(t, text)
	got := siphoned(t, from, 17_000)
	if rest, err := from.Peek(generous); got != text[:17_000] || string(rest) != text[17_000:] {
		t.Errorf("%d bytes came, and %d were left (%v)", len(got), len(rest), err)
	}
}

func TestASiphonThatFailsLeavesNothingForTheNext(t *testing.T) {
	text := string(noise(20_000))
	for range 2 * maxPipes {
		stalled, _ := pair(t)
		stuff(t, stalled)
		stalled.SetWriteTimeout(NoWait)
		var err error
		for try := 0; err == nil && try < 100; try++ { // The kernel may yet make a little room.
			err = stalled.Siphon(piledUp(t, text[1:]), 1<<30, func(int64) {})
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		if got := siphoned(t, piledUp(t, text), 1<<30); got != text {
			t.Fatalf("%d bytes came", len(got))
		}
	}
}

func TestNothingIsSiphonedPastTLS(t *testing.T) {
	secure, _ := securePair(t)
	check(t, secure.Siphon(piledUp(t, string(noise(20_000))), 1<<30, func(n int64) { t.Errorf("it took %d bytes", n) }))
}
