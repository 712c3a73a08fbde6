package churn

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

const (
	// streamPace is the time between a stream's messages.
	streamPace = 50 * time.Millisecond
	// serviceRestart is the status of a WebSocket that hlb moves.
	serviceRestart load.CloseFrame = 1012
)

// keepOpen opens one stream after another until ctx ends. Each runs until it is
// moved politely, and returns nil, or until it is cut.
func (s *stage) keepOpen(ctx context.Context, moved string, stream func() error) {
	for {
		err := stream()
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			s.add(moved)
		default:
			// A stream is old, so only a fault that is on now excuses its end.
			s.fail(brokenStreams, s.epoch.Load(), err)
			_ = rig.Sleep(ctx, streamPace)
		}
	}
}

func chat(ctx context.Context, target load.Target) error {
	socket, err := load.WebSocket(target)(ctx)
	if err != nil {
		return fmt.Errorf("opening a WebSocket: %w", err)
	}
	defer socket.Close()
	for err == nil {
		err = errors.Join(rig.Sleep(ctx, streamPace), socket.Call())
	}
	if errors.Is(err, serviceRestart) {
		return nil
	}
	return fmt.Errorf("WebSocket: %w", err)
}

func listen(ctx context.Context, target load.Target) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.URL("/events"), nil)
	if err != nil {
		return err
	}
	via := &http.Transport{TLSClientConfig: target.TLS.Clone(), ForceAttemptHTTP2: true}
	defer via.CloseIdleConnections()
	response, err := via.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("opening an event stream: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("opening an event stream: %s", response.Status)
	}
	for next := make([]byte, len(event)); ; {
		switch n, err := io.ReadFull(response.Body, next); {
		case errors.Is(err, io.EOF):
			return nil
		case string(next[:n]) != event:
			return errors.Join(fmt.Errorf("%s event stream had %q", response.Proto, next[:n]), err)
		}
	}
}

// keepUploading sends one slow upload after another, each by another protocol,
// and sees the last one through.
func (s *stage) keepUploading(ctx context.Context) {
	size := int64(s.UploadMB) * 1e6
	for i := 0; ctx.Err() == nil; i++ {
		via, target := s.transport(i)
		epoch, sum := s.epoch.Load(), crc32.NewIEEE()
		content := io.LimitReader(rand.NewChaCha8([32]byte{byte(i)}), size)
		body := &slowReader{source: io.TeeReader(content, sum), perByte: float64(s.UploadTime) / float64(size), start: time.Now()}
		answer, err := exchange(via, patience+10*s.UploadTime, http.MethodPost, target.URL("/upload"), body)
		via.CloseIdleConnections()
		switch {
		case err != nil:
			s.fail(brokenUploads, epoch, fmt.Errorf("to %s through %T: %w", target.URL(""), via, err))
			_ = rig.Sleep(ctx, streamPace)
		case string(answer) != fmt.Sprint(size, sum.Sum32()):
			s.violate(mixUps, fmt.Errorf("an upload of %d bytes arrived with the size and sum %q", size, answer))
		default:
			s.add(uploads)
		}
	}
}

// slowReader keeps to a rate.
type slowReader struct {
	source  io.Reader
	perByte float64
	start   time.Time
	read    int
}

func (r *slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Duration(float64(r.read)*r.perByte) - time.Since(r.start))
	n, err := r.source.Read(p)
	r.read += n
	return n, err
}
