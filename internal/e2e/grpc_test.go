package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/certtest"
)

// words is a gRPC service with every kind of call.
func words(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.Method(stream.Context())
	if method == "/words/Refuse" {
		return status.Error(codes.FailedPrecondition, "not now: 100% busy")
	}
	stream.SetTrailer(metadata.Pairs("sum-bin", "\x00\xff"))
	var all []string
	for word := new(wrapperspb.StringValue); ; all = append(all, word.Value) {
		err := stream.RecvMsg(word)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && method == "/words/Chat" {
			err = stream.SendMsg(word)
		}
		if err != nil {
			return err
		}
	}
	switch method {
	case "/words/Join":
		return stream.SendMsg(wrapperspb.String(strings.Join(all, "")))
	case "/words/Split":
		for letter := range strings.SplitSeq(all[0], "") {
			if err := stream.SendMsg(wrapperspb.String(letter)); err != nil {
				return err
			}
		}
	}
	return nil
}

func serveWords(l net.Listener) (stop func()) {
	server := grpc.NewServer(grpc.UnknownServiceHandler(words))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(l) //nolint:errcheck // It ends when it is stopped.
	return server.Stop
}

func startWords(t *testing.T, poolSettings string, names ...string) (*Proxy, *fleet, *grpc.ClientConn) {
	ca, nodes := certtest.NewCA(t.TempDir()), newFleet(t, serveWords, names...)
	p := Start(t, nodes.config(ca.Issue(), "grpc = true", "http2 = true\n"+poolSettings))
	conn, err := grpc.NewClient("passthrough:///"+p.Status().Address(api.ListenHTTPS),
		grpc.WithTransportCredentials(credentials.NewTLS(ca.Client("localhost"))), grpc.WithDisableRetry(), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return p, nodes, conn
}

var bothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// converse makes a streaming call. With inTurns, each word waits for its reply.
func converse(ctx context.Context, conn *grpc.ClientConn, method string, inTurns bool, said ...string) (heard []string, err error) {
	stream, err := conn.NewStream(ctx, bothWays, method)
	listen := func() {
		var word wrapperspb.StringValue
		if err = stream.RecvMsg(&word); err == nil {
			heard = append(heard, word.Value)
		}
	}
	for ; err == nil && len(said) > 0; said = said[1:] {
		if err = stream.SendMsg(wrapperspb.String(said[0])); err == nil && inTurns {
			listen()
		}
	}
	if err != nil {
		return nil, err
	}
	for err = stream.CloseSend(); err == nil; {
		listen()
	}
	if !errors.Is(err, io.EOF) || fmt.Sprint(stream.Trailer()["sum-bin"]) != "[\x00\xff]" {
		return nil, fmt.Errorf("ended with the trailer %q: %w", stream.Trailer(), err)
	}
	return heard, nil
}

func unary(ctx context.Context, conn *grpc.ClientConn, method, word string) (string, error) {
	var reply wrapperspb.StringValue
	err := conn.Invoke(ctx, method, wrapperspb.String(word), &reply)
	return reply.Value, err
}

func TestEveryKindOfGRPCCallOutlastsARollAndAnUpgrade(t *testing.T) {
	t.Parallel()
	p, nodes, conn := startWords(t, "", "a", "b")
	ctx, large := t.Context(), strings.Repeat("x", 300<<10)
	expectWords := func(want, method string, inTurns bool, said ...string) func() error {
		return func() error {
			heard, err := converse(ctx, conn, method, inTurns, said...)
			if got := strings.Join(heard, ","); err == nil && got != want {
				return fmt.Errorf("heard %.20q", got)
			}
			return err
		}
	}
	during(t, map[string]func() error{
		"unary": func() error {
			reply, err := unary(ctx, conn, "/words/Join", "one")
			if err == nil && reply != "one" {
				return fmt.Errorf("heard %q", reply)
			}
			return err
		},
		"server streaming": expectWords("a,b,c", "/words/Split", false, "abc"),
		"client streaming": expectWords("a"+large+"c", "/words/Join", false, "a", large, "c"),
		"bidirectional":    expectWords("a,b,c", "/words/Chat", true, "a", "b", "c"),
	}, func() {
		nodes.roll(p)
		upgrade(t, p)
		p.Await("the old process has exited", noOldProcess)
	})
}

func TestGRPCClientsGetAStatusForEveryFailure(t *testing.T) {
	t.Parallel()
	p, nodes, conn := startWords(t, `hold = "0s"`, "a")
	wantStatus := func(err error, code codes.Code, text string) {
		t.Helper()
		if got := status.Convert(err); got.Code() != code || !strings.Contains(got.Message(), text) {
			t.Errorf("got %v, want %v with %q", err, code, text)
		}
	}
	// brokenBy returns how a stream ends that is open when something happens.
	brokenBy := func(event func()) error {
		stream, err := conn.NewStream(t.Context(), bothWays, "/words/Chat")
		must(t, err)
		word := wrapperspb.String("a")
		must(t, errors.Join(stream.SendMsg(word), stream.RecvMsg(word)))
		event()
		return stream.RecvMsg(word)
	}

	_, err := unary(t.Context(), conn, "/words/Refuse", "")
	wantStatus(err, codes.FailedPrecondition, "not now: 100% busy")
	wantStatus(brokenBy(func() { nodes.restart("a") }), codes.Unavailable, "incomplete")
	expect(t, p.Run("wait", "api/a"), 0)
	p.AwaitState("api/a", api.Ready)
	wantStatus(brokenBy(func() { expect(t, p.Run("drain", "api/a", "--force", "--timeout", "10ms"), 3) }), codes.Unavailable, "stopped")
	_, err = unary(t.Context(), conn, "/words/Join", "")
	wantStatus(err, codes.Unavailable, "not available")
}

// during repeats each call from before action until after it. None may fail.
func during(t *testing.T, calls map[string]func() error, action func()) {
	var over atomic.Bool
	defer over.Store(true)
	var results []func() error
	for name, call := range calls {
		if err := call(); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		results = append(results, later(func() error {
			for last := false; !last; {
				last = over.Load()
				if err := call(); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			return nil
		}))
	}
	action()
	over.Store(true)
	for _, result := range results {
		if err := result(); err != nil {
			t.Error(err)
		}
	}
}
