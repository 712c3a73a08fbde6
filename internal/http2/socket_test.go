package http2

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/sock"
)

func listen(t *testing.T, handler handlerFunc) *net.TCPAddr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	server := NewEndpoint(zap.NewNop())
	go func() {
		for {
			accepted, err := listener.Accept()
			if err != nil {
				return
			}
			if socket, err := sock.Wrap(accepted); err == nil {
				go server.WithClient(socket, handler, message.Timeouts{Head: time.Minute, Idle: time.Minute}).Serve(socket.Close)
			}
		}
	}()
	return listener.Addr().(*net.TCPAddr)
}

func TestManyStreamsBothWaysAtOnce(t *testing.T) {
	t.Parallel()
	address := listen(t, func(_ *message.Request, s message.Stream) {
		_ = s.Head(&message.Response{Status: 200, Length: message.UnknownLength})
		for err := error(nil); err == nil; {
			var piece []byte
			piece, err = s.Next()
			_, _ = s.Write(piece), s.Flush()
		}
		_ = s.End(nil)
	})
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	var clients sync.WaitGroup
	for i := range 20 {
		clients.Go(func() {
			for _, size := range []int{i, i * 1000, i * 100_000} {
				response, err := (&http.Client{Transport: transport}).Post("http://"+address.String(), "", bytes.NewReader(pattern(size)))
				if err != nil {
					t.Error(err)
					return
				}
				got, err := io.ReadAll(response.Body)
				response.Body.Close()
				if err != nil || !bytes.Equal(got, pattern(size)) {
					t.Errorf("got %d of %d bytes, or wrong ones: %v", len(got), size, err)
				}
			}
		})
	}
	clients.Wait()
}

func TestConformance(t *testing.T) {
	t.Parallel()
	h2spec, err := exec.LookPath("h2spec")
	if err != nil {
		t.Skip("h2spec is not installed")
	}
	address := listen(t, func(_ *message.Request, s message.Stream) {
		// Some cases expect an error before the answer, which a node's
		// latency gives them time for.
		time.Sleep(10 * time.Millisecond)
		if _, err := readAll(s); err == nil {
			_ = answer(s, []byte("conformance"))
		}
	})
	report, err := exec.CommandContext(t.Context(), h2spec, "--strict", "--timeout", "10", "--port", strconv.Itoa(address.Port)).CombinedOutput()
	if err != nil || !bytes.Contains(report, []byte(" 0 skipped, 0 failed")) {
		t.Errorf("%v\n%s", err, report[max(0, bytes.Index(report, []byte("Failures:"))):])
	}
}
