package sock

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/workers"
)

// generous bounds each wait for something that must happen.
const generous = 20 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, c <-chan struct{}) {
	t.Helper()
	select {
	case <-c:
	case <-time.After(generous):
		t.Fatalf("timed out waiting for %s", what)
	}
}

// pair returns the two ends of a connection on loopback.
func pair(t *testing.T) (*Conn, net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	acceptor, err := NewAcceptor(t.Context(), l)
	check(t, err)
	defer acceptor.Close()
	peer, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	t.Cleanup(func() { peer.Close() })
	check(t, peer.SetDeadline(time.Now().Add(generous)))
	c, _, err := acceptor.Accept()
	check(t, err)
	t.Cleanup(c.Close)
	return c, peer
}

func securePair(t *testing.T) (*Conn, *tls.Conn) {
	t.Helper()
	c, raw := pair(t)
	ca := certtest.NewCA(t.TempDir())
	config := &tls.Config{Certificates: []tls.Certificate{ca.Issue().Certificate}}
	peer, shaken := tls.Client(raw, ca.Client("localhost")), make(chan error)
	go func() { shaken <- peer.Handshake() }()
	_, err := c.Handshake(t.Context(), generous, func(raw net.Conn) *tls.Conn { return tls.Server(raw, config) })
	check(t, errors.Join(err, <-shaken))
	return c, peer
}

func overBoth(t *testing.T, test func(*testing.T, *Conn, net.Conn)) {
	t.Run("cleartext", func(t *testing.T) {
		c, peer := pair(t)
		test(t, c, peer)
	})
	t.Run("TLS", func(t *testing.T) {
		c, peer := securePair(t)
		test(t, c, peer)
	})
}

// say ignores errors: what the other end then reads is what a test judges.
func say(peer net.Conn, text string) { _, _ = io.WriteString(peer, text) }

func noise(size int) []byte {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	return text
}

// echo sends its input back in pieces of any size, and parks whenever it can.
type echo struct {
	c      *Conn
	random *rand.Rand
	left   int
	done   chan error
}

func (e *echo) Run() {
	for e.left > 0 {
		input, err := e.c.Peek(NoWait)
		if err == nil {
			n := 1 + e.random.IntN(len(input))
			err = e.c.Send(input[:n])
			e.c.Discard(n)
			e.left -= n
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			e.done <- err
			return
		}
		if e.left > 0 && e.c.Park(Forever, e) {
			return
		}
	}
	e.done <- nil
}

func TestParkingMissesNoInputHoweverItIsSplit(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, c *Conn, peer net.Conn) {
		text, done := noise(4<<20), make(chan error, 1)
		workers.Go(&echo{c, rand.New(rand.NewPCG(1, 1)), len(text), done})
		random := rand.New(rand.NewPCG(2, 2))
		for rest := text; len(rest) > 0; {
			piece := rest[:min(len(rest), 1<<random.IntN(19))]
			go say(peer, string(piece))
			back := make([]byte, len(piece))
			if _, err := io.ReadFull(peer, back); err != nil || !bytes.Equal(back, piece) {
				t.Fatalf("with %d bytes left, %d did not come back: %v", len(rest), len(piece), err)
			}
			rest = rest[len(piece):]
		}
		check(t, <-done)
	})
}

func TestAnInterruptEndsOneReadAndACutEndsAll(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, c *Conn, peer net.Conn) {
		for range 200 {
			go c.Interrupt()
			if _, err := c.Peek(generous); !errors.Is(err, ErrInterrupted) {
				t.Fatalf("got %v", err)
			}
			say(peer, "x")
			if input, err := c.Peek(generous); string(input) != "x" {
				t.Fatalf("got %q, %v", input, err)
			}
			c.Discard(1)
		}
		c.Cut()
		c.Interrupt()
		for range 2 {
			if _, err := c.Peek(generous); !errors.Is(err, ErrCut) {
				t.Errorf("reading: %v", err)
			}
			if err := c.Send([]byte("x")); !errors.Is(err, ErrCut) {
				t.Errorf("writing: %v", err)
			}
		}
	})
}

func TestAStalledWriteEndsByItsTimeoutOrACut(t *testing.T) {
	t.Parallel()
	for want, timeout := range map[error]time.Duration{os.ErrDeadlineExceeded: 30 * time.Millisecond, ErrCut: Forever} {
		overBoth(t, func(t *testing.T, c *Conn, _ net.Conn) {
			if c.SetWriteTimeout(timeout); timeout == Forever {
				time.AfterFunc(100*time.Millisecond, c.Cut)
			}
			var err error
			for piece := noise(1 << 20); err == nil; {
				err = c.Send(piece)
			}
			if !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}

func TestAParkedConnectionResumesOnce(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, c *Conn, peer net.Conn) {
		resumed := make(chan struct{}, 2)
		park := func(limit time.Duration, rouse func()) {
			if resume := workers.Func(func() { resumed <- struct{}{} }); !c.Park(limit, resume) {
				resume()
			}
			rouse()
			await(t, "the connection to resume", resumed)
		}
		park(time.Millisecond, func() {})
		for range 100 {
			park(time.Millisecond, func() { say(peer, "x"); c.Interrupt() })
			for input := []byte(nil); len(input) == 0; c.Discard(len(input)) {
				input, _ = c.Peek(generous)
			}
		}
		park(Forever, func() { peer.Close() })
		c.Cut()
		park(Forever, func() {})
		if len(resumed) > 0 {
			t.Error("it resumed twice")
		}
	})
}

// A watcher may need a lock whose holder is cutting a parked connection.
func TestACutDoesNotWaitForAWatcher(t *testing.T) {
	t.Parallel()
	watched, leaver := pair(t)
	parked, _ := pair(t)
	called, cut, resumed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	if !parked.Park(Forever, workers.Func(func() { close(resumed) })) {
		t.Fatal("a silent connection did not park")
	}
	watched.WatchHangup(func(bool) {
		close(called)
		select {
		case <-cut:
		case <-time.After(generous):
			t.Error("the cut is stuck")
		}
	})
	leaver.Close()
	await(t, "the watcher", called)
	parked.Cut()
	close(cut)
	await(t, "the connection to resume", resumed)
	watched.StopWatching()
}

// recordStart begins a TLS record of 16 KiB.
const recordStart = "\x17\x03\x03\x40\x00"

func TestDrippingATLSRecordIsSilence(t *testing.T) {
	t.Parallel()
	c, peer := securePair(t)
	go func() {
		say(peer.NetConn(), recordStart)
		for i := 0; i < 2000 && t.Context().Err() == nil; i++ {
			time.Sleep(2 * time.Millisecond)
			say(peer.NetConn(), "x")
		}
		peer.NetConn().Close()
	}()
	if _, err := c.Peek(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}

// The poller reports the two together, and only once.
func TestAnEndThatComesWithInputIsSeen(t *testing.T) {
	t.Parallel()
	c, peer := pair(t)
	left := make(chan struct{})
	say(peer, "x")
	peer.Close()
	c.WatchHangup(func(bool) { close(left) })
	await(t, "the hangup", left)
	if input, err := c.Peek(NoWait); string(input) != "x" {
		t.Fatalf("got %q, %v", input, err)
	}
	c.Discard(1)
	if _, err := c.Peek(NoWait); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestATimeoutIsKeptWhateverCameBefore(t *testing.T) {
	t.Parallel()
	c, peer := pair(t)
	for _, earlier := range []time.Duration{time.Hour, 20 * time.Millisecond} {
		time.AfterFunc(5*time.Millisecond, func() { say(peer, "x") })
		for c.Buffered() == 0 {
			_, _ = c.Peek(earlier)
		}
		c.Discard(1)
		const patience = 60 * time.Millisecond
		began := time.Now()
		if _, err := c.Peek(patience); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) < patience {
			t.Errorf("after a patience of %v: %v in %v", earlier, err, time.Since(began))
		}
	}
}

func TestASecondCloseLeavesTheDescriptorsNextOwnerAlone(t *testing.T) {
	closed, _ := pair(t)
	closed.Close()
	c, peer := pair(t)
	closed.Close()
	say(peer, "x")
	if input, err := c.Peek(generous); string(input) != "x" {
		t.Errorf("got %q, %v", input, err)
	}
}

// A child that is being started shares every socket, as the duplicate does here.
func TestASocketThatOutlivesItsDescriptorDoesNotSpeakForTheNext(t *testing.T) {
	old, oldPeer := pair(t)
	other, peer := pair(t)
	shared, err := unix.Dup(old.fd)
	check(t, err)
	defer closeSocket(shared)
	old.Close()
	fd, err := unix.FcntlInt(uintptr(other.fd), unix.F_DUPFD_CLOEXEC, old.fd)
	if check(t, err); fd != old.fd {
		t.Fatalf("descriptor %d was not free", old.fd)
	}
	next, err := newConn(fd, true)
	check(t, err)
	defer next.Close()
	oldPeer.Close()
	say(peer, "later")
	if _, err := next.Peek(generous); err != nil || next.peerEnded.Load() {
		t.Errorf("its peer seems to have left (%v)", err)
	}
}

func TestAnEndInsideATLSRecordIsNotClean(t *testing.T) {
	t.Parallel()
	for start, want := range map[string]error{"": io.EOF, recordStart[:2]: io.ErrUnexpectedEOF, recordStart + "x": io.ErrUnexpectedEOF} {
		c, peer := securePair(t)
		say(peer.NetConn(), start)
		check(t, peer.NetConn().(*net.TCPConn).CloseWrite())
		if _, err := c.Peek(generous); !errors.Is(err, want) {
			t.Errorf("after %q: got %v, want %v", start, err, want)
		}
	}
}

func TestAConnectionIsNotQuietAfterCloseNotify(t *testing.T) {
	t.Parallel()
	c, peer := securePair(t)
	if !c.Quiet() {
		t.Error("a fresh connection is not quiet")
	}
	check(t, peer.CloseWrite())
	if _, err := c.Peek(generous); !errors.Is(err, io.EOF) || c.Quiet() {
		t.Errorf("%v, and then quiet", err)
	}
}

func TestSendFileFollowsTheOutputAndNoticesAShortFile(t *testing.T) {
	t.Parallel()
	text, path := noise(2<<20), filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, text, 0o600))
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	overBoth(t, func(t *testing.T, c *Conn, peer net.Conn) {
		for _, length := range []int{1, copyLimit + 1, len(text) - 3} {
			sent := make(chan error)
			c.SetOutput(append(c.Output(), "head"...))
			go func() { sent <- c.SendFile(file, 3, int64(length)) }()
			back := make([]byte, len("head")+length)
			_, err := io.ReadFull(peer, back)
			if check(t, errors.Join(err, <-sent)); string(back) != "head"+string(text[3:3+length]) {
				t.Errorf("%d bytes arrived changed", length)
			}
		}
		if err := c.SendFile(file, int64(len(text)-1), 1<<20); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("past the end: %v", err)
		}
	})
}
