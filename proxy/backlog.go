package proxy

import (
	"errors"
	"io"
	"sync"

	"go.uber.org/zap"
)

// backlog is the content that a node has given and the client has yet to take.
// The exchange adds to it while a goroutine of its own sends it.
type backlog struct {
	mu      sync.Mutex
	pending spool
	// more holds a token while pending may have something. The exchange closes it.
	more chan struct{}

	sender sync.WaitGroup
	err    error // the client's, valid once the sender has ended
}

// relayBuffered is relayContent at the node's pace, so that a slow client does
// not hold the node. If there is no room, the rest goes at the client's pace.
func (x *exchange) relayBuffered(piece []byte) {
	b := &backlog{more: make(chan struct{}, 1)}
	rest, err := b.carry(x, piece)
	done := errors.Is(err, io.EOF)
	switch {
	case b.err != nil:
		x.end(nil, b.err)
	case err != nil && !done:
		x.fail(answerFault(err))
	case x.trip == nil:
		x.end(nil, nil)
	default:
		x.relayContent(rest, done)
	}
}

// carry returns once the client has all that was taken off the node. rest is
// what found no room, and nodeErr what came with the last piece.
func (b *backlog) carry(x *exchange, piece []byte) (rest []byte, nodeErr error) {
	x.attend()
	b.sender.Go(func() {
		if b.send(x); b.err != nil {
			x.ClientLeft(true)
		}
	})
	defer func() {
		close(b.more)
		b.sender.Wait()
		b.pending.reset()
	}()
	for {
		if err := b.add(piece, x.spoolPlace()); err != nil {
			x.client.server.complain("Cannot buffer an answer", zap.Error(err))
			return piece, nodeErr
		}
		if nodeErr != nil {
			break
		}
		piece, nodeErr = x.nextContent()
	}
	if !errors.Is(nodeErr, io.EOF) || len(x.trip.trailer()) == 0 && !x.upload.running() {
		x.endAttempt()
	}
	return nil, nodeErr
}

func (b *backlog) add(piece []byte, place spoolPlace) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case b.more <- struct{}{}:
	default:
	}
	return b.pending.add(piece, place)
}

// send takes all that is pending each time, so the disk holds only what the
// client is behind by.
func (b *backlog) send(x *exchange) {
	defer x.client.server.contain(func() { b.err = faultInternal })
	var batch spool
	defer batch.reset()
	for range b.more {
		b.mu.Lock()
		batch, b.pending = b.pending, batch
		b.mu.Unlock()
		if b.err = x.writeAll(batch.replay()); b.err != nil {
			return
		}
		batch.reset()
	}
}

// writeAll also flushes.
func (x *exchange) writeAll(next func() ([]byte, error)) error {
	for {
		piece, readErr := next()
		switch err := x.write(piece); {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return x.out.Flush()
		case readErr != nil:
			return faultInternal
		}
	}
}
