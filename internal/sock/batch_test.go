package sock

import (
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
)

func TestEachTransferOfABatchGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	t.Run("one by one", func(t *testing.T) { testBatch(t, nil) })
	t.Run("ring", func(t *testing.T) {
		r := newRing()
		if r == nil {
			t.Skip("io_uring is not available")
		}
		testBatch(t, r)
	})
}

func testBatch(t *testing.T, r *ring) {
	t.Helper()
	const many, shut, silent = 150, 70, 71 // more than a ring takes at once
	text := func(i int) string { return fmt.Sprint("text ", i) }
	transfers, peers := make([]transfer, many), make([]net.Conn, many)
	for i := range transfers {
		transfers[i].conn, peers[i] = pair(t)
		transfers[i].bytes = []byte(text(i))
	}
	check(t, transfers[shut].conn.CloseWrite())
	r.perform(sending, transfers)
	for i, sent := range transfers {
		back := make([]byte, sent.moved)
		_, err := io.ReadFull(peers[i], back)
		if i == shut && (sent.errno != syscall.EPIPE || sent.moved > 0) || i != shut && (err != nil || string(back) != text(i)) {
			t.Errorf("send %d: %q, errno %d, %v", i, back, sent.errno, err)
		}
		if transfers[i].bytes = make([]byte, 100); i != silent {
			say(peers[i], text(-i))
			_, err := sent.conn.awaitInput(deadlineAfter(generous))
			check(t, err)
		}
	}
	r.perform(receiving, transfers)
	for i, read := range transfers {
		// The poller may have read ahead during the wait.
		got := string(read.conn.input.data) + string(read.bytes[:read.moved])
		if i == silent && (read.errno != syscall.EAGAIN || got != "") || i != silent && got != text(-i) {
			t.Errorf("receive %d: %q, errno %d", i, got, read.errno)
		}
	}
}
