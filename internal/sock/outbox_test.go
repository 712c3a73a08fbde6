package sock

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/internal/workers"
)

// mail has a write made as in a busy round.
func mail(t *testing.T, c *Conn, text []byte) {
	t.Helper()
	var o outbox
	o.open()
	c.behind.Lock()
	if !o.take(c, text[:1], text[1:]) {
		t.Fatal("the outbox refused a letter")
	}
	o.flush(nil, false)
}

// stuff fills the socket of a peer that is not reading, and returns with how much.
func stuff(t *testing.T, c *Conn) int {
	t.Helper()
	c.SetWriteTimeout(50 * time.Millisecond)
	if err := c.Send(make([]byte, 64<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	return int(c.Sent())
}

func TestALetterThatFindsNoRoomKeepsItsPlace(t *testing.T) {
	t.Parallel()
	for ending, want := range map[string]string{"Send": "after", "CloseWrite": "", "StopReading": ""} {
		c, peer := pair(t)
		before, text, done := stuff(t, c), noise(maxLetter), make(chan error)
		c.SetWriteTimeout(generous)
		mail(t, c, text)
		go func() {
			var err error
			switch ending {
			case "Send":
				err = c.Send([]byte("after"))
			case "CloseWrite":
				err = c.CloseWrite()
			default:
				c.StopReading()
			}
			c.Close()
			done <- err
		}()
		all, err := io.ReadAll(peer)
		if check(t, errors.Join(err, <-done)); len(all) < before || string(all[before:]) != string(text)+want {
			t.Errorf("before %s: %d bytes came in place of %d, or changed", ending, len(all)-before, len(text)+len(want))
		}
	}
}

// An end of the input would make an answer that lasts until then look complete.
func TestALetterToANodeThatTimesOutFailsTheNextWriteAndLeavesTheInput(t *testing.T) {
	t.Parallel()
	c, peer := pair(t)
	c.accepted = false
	stuff(t, c)
	mail(t, c, noise(maxLetter))
	if err := c.Send([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("writing: %v", err)
	}
	if !c.Quiet() {
		t.Error("the input has ended")
	}
	say(peer, "x")
	if input, err := c.Peek(generous); string(input) != "x" {
		t.Errorf("reading: %q, %v", input, err)
	}
}

func TestALetterToAClientThatTimesOutEndsTheWaitForIt(t *testing.T) {
	t.Parallel()
	c, _ := pair(t)
	stuff(t, c)
	mail(t, c, noise(maxLetter))
	if _, err := c.Peek(generous); !errors.Is(err, ErrCut) {
		t.Errorf("got %v", err)
	}
}

// TLS makes such a write when its last record has overflowed the gathering.
func TestAnEmptyWriteIsNoLetter(t *testing.T) {
	t.Parallel()
	c, _ := pair(t)
	var o outbox
	o.open()
	if o.take(c, nil, nil) {
		t.Error("the outbox took it")
	}
}

func TestALetterThatIsRefusedCountsAsUnsent(t *testing.T) {
	t.Parallel()
	c, _ := pair(t)
	check(t, c.CloseWrite())
	if mail(t, c, []byte("late")); c.Sent() != 0 || c.CatchUp() == nil {
		t.Errorf("%d bytes count as sent, and the error is %v", c.Sent(), c.CatchUp())
	}
}

func TestABusyRoundMixesNothingUp(t *testing.T) {
	t.Parallel()
	const conns, pieces = 64, 50
	var peers errgroup.Group
	start := make(chan struct{})
	for i := range conns {
		c, peer := pair(t)
		text, done := bytes.Repeat(fmt.Appendf(nil, "%03d", i), 1000), make(chan error, 1)
		workers.Go(&echo{c, rand.New(rand.NewPCG(3, uint64(i))), pieces * len(text), done})
		peers.Go(func() error {
			<-start
			back := make([]byte, len(text))
			for range pieces {
				say(peer, string(text))
				if _, err := io.ReadFull(peer, back); err != nil || !bytes.Equal(back, text) {
					return errors.Join(fmt.Errorf("connection %d got %.20q", i, back), err)
				}
			}
			return <-done
		})
	}
	close(start)
	check(t, peers.Wait())
}
