package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
)

// The bodies that the backend answers with.
var (
	// Small answers the paths that have no answer of their own.
	Small = []byte(`{"id":4173,"name":"Desk lamp 40","image":"/img/4173/1.jpg","active":true}`)
	// Listing answers /listing and /chunked. It compresses about as well as real JSON.
	Listing = records(16 << 10)
	// Large answers /large.
	Large = records(1 << 20)
)

func records(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for len(text) < size {
		text = fmt.Appendf(text, `{"id":%d,"sku":"%08x","price":%.2f,"in_stock":%t,"tags":["new","sale"]},`,
			random.IntN(1e6), random.Uint32(), random.Float64()*100, random.IntN(2) == 0)
	}
	return text[:size]
}

var smallAnswer, listingAnswer, largeAnswer = answer(Small), answer(Listing), answer(Large)

// closingAnswer is what a server without keep-alive sends, such as gunicorn by default.
var closingAnswer = bytes.Replace(smallAnswer, []byte("\r\n"), []byte("\r\nConnection: close\r\n"), 1)

// chunkedAnswer is Listing from a server that streams what it renders.
var chunkedAnswer = func() []byte {
	text := []byte(answerHead + "Transfer-Encoding: chunked\r\n\r\n")
	for chunk := range slices.Chunk(Listing, 1<<10) {
		text = fmt.Appendf(text, "%x\r\n%s\r\n", len(chunk), chunk)
	}
	return append(text, "0\r\n\r\n"...)
}()

const answerHead = "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Type: application/json\r\n"

func answer(body []byte) []byte {
	return fmt.Appendf(nil, answerHead+"Content-Length: %d\r\n\r\n%s", len(body), body)
}

// Serve answers HTTP/1.1 and echoes WebSockets until ctx ends. It closes l.
func Serve(ctx context.Context, l net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		conns.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			r := bufio.NewReaderSize(conn, 16<<10)
			for more := true; more; {
				more = answerOne(conn, r)
			}
		})
	}
}

// answerOne reports whether another request may follow.
func answerOne(conn net.Conn, r *bufio.Reader) bool {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return false
	}
	reply, closing := smallAnswer, bytes.HasPrefix(line, []byte("GET /closing "))
	switch {
	case bytes.HasPrefix(line, []byte("GET /large ")):
		reply = largeAnswer
	case bytes.HasPrefix(line, []byte("GET /listing ")):
		reply = listingAnswer
	case bytes.HasPrefix(line, []byte("GET /chunked ")):
		reply = chunkedAnswer
	case closing:
		reply = closingAnswer
	}
	h, err := readHead(r)
	if err != nil {
		return false
	}
	if h.websocketKey != "" {
		_ = EchoWebSocket(conn, r, h.websocketKey)
		return false
	}
	if _, err := h.skipBody(r); err != nil {
		return false
	}
	_, err = conn.Write(reply)
	return err == nil && !h.close && !closing
}

// GRPCMessage is Small as the one field of a message, in gRPC's framing.
var GRPCMessage = append([]byte{0, 0, 0, 0, byte(len(Small) + 2), 0x0a, byte(len(Small))}, Small...)

// ServeGRPC answers every unary call, over cleartext HTTP/2, with GRPCMessage
// until ctx ends. It closes l.
func ServeGRPC(ctx context.Context, l net.Listener) {
	server := &http.Server{
		Protocols: new(http.Protocols),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/grpc")
			// gRPC servers announce no length, and a proxy that sees one may
			// not wait for the trailer.
			w.Header()["Content-Length"] = nil
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = w.Write(GRPCMessage)
		}),
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(l)
}
