package http3

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/message"
)

func TestGoAwayBeforeServeReachesTheClient(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ca, timeouts := certtest.NewCA(t.TempDir()), message.Timeouts{Head: time.Minute, Idle: time.Minute}
	listener, err := quic.ListenAddr("127.0.0.1:0", TLSConfig(&tls.Config{Certificates: []tls.Certificate{ca.Issue().Certificate}}), Config(timeouts))
	must(err)
	defer listener.Close()
	config := ca.Client("localhost")
	config.NextProtos = []string{"h3"}
	client, err := quic.DialAddr(t.Context(), listener.Addr().String(), config, nil)
	must(err)
	accepted, err := listener.Accept(t.Context())
	must(err)

	conn := NewConn(accepted, nil, timeouts, slog.New(slog.DiscardHandler))
	defer conn.Cut()
	conn.count(1) // so that a slow machine does not run into linger
	conn.GoAway()
	time.AfterFunc(20*time.Millisecond, conn.Serve)

	control, err := client.AcceptUniStream(t.Context())
	must(err)
	for seen, goAway := []byte(nil), []byte{7, 1, 0}; !bytes.HasSuffix(seen, goAway); {
		seen = append(seen, 0)
		_, err = io.ReadFull(control, seen[len(seen)-1:])
		must(err)
	}
}
