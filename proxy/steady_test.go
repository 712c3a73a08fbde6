//go:build !race

package proxy

import (
	"bytes"
	"io"
	"testing"

	"github.com/hlb/hlb/internal/accesslog"
)

// Not parallel, since it counts the allocations of the whole process. The race
// detector would add its own, by emptying every sync.Pool at random.
func TestTheSteadyPathAllocatesNothing(t *testing.T) {
	const body = `{"ok":true}`
	answer := []byte("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 11\r\n\r\n" + body)
	address := rawNode(t, func(w *wire) {
		for buffer := make([]byte, 4096); ; {
			if _, err := w.in.Read(buffer); err != nil {
				return
			}
			_, _ = w.Write(answer)
		}
	})
	access := accesslog.New(accesslog.NewSink(io.Discard), accesslog.Settings{})
	client := newRig(t, []string{address}, func(s *setup) {
		s.env.AccessLog = func(string) *accesslog.Log { return access }
	}).dial()

	requests := [][]byte{[]byte(get("/items?page=2", "User-Agent: test", "Accept: */*")), []byte(post(body))}
	buffer := make([]byte, 4096)
	// The mean is rounded down, which excuses timers and buffers that still grow.
	if allocations := testing.AllocsPerRun(2000, func() {
		for _, request := range requests {
			_, _ = client.Write(request)
			if n, err := client.Read(buffer); !bytes.HasSuffix(buffer[:n], []byte(body)) {
				t.Fatalf("got %q, %v", buffer[:n], err)
			}
		}
	}); allocations > 0 {
		t.Errorf("a GET and a POST make %v allocations", allocations)
	}
}
