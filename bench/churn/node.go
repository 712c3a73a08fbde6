package churn

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

// fault is what is wrong with a node.
type fault int32

const (
	healthy fault = iota
	crashed       // not listening, with every connection cut
	hung          // answers neither probes nor requests until it is well again
	sick          // fails probes and requests
	lying         // passes probes and fails requests
	slow          // takes 200 ms longer
	rude          // runs each request, and then hangs up without answering
	faultCount
)

func (f fault) String() string {
	return [faultCount]string{"healthy", "crashed", "hung", "sick", "lying", "slow", "rude"}[f]
}

// node is an instance of the application. It shuts down with no grace at all,
// so whatever hlb has left on it is lost.
type node struct {
	name, addr string
	ledger     *ledger
	fault      atomic.Int32
	// drained is set for as long as hlb has promised it no work.
	drained atomic.Bool
	stop    func()
}

func (n *node) start() error {
	l, err := net.Listen("tcp", n.addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/health/ready", n.ready)
	for pattern, handler := range map[string]http.HandlerFunc{
		"/work/{id}": n.work, "/upload": n.upload, "/events": n.events, "/socket": n.socket,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if n.drained.Load() {
				n.ledger.violate(afterDrain, fmt.Errorf("%s %s on %s", r.Method, r.URL, n.name))
			}
			handler(w, r)
		})
	}
	life, end := context.WithCancel(context.Background())
	server := &http.Server{Handler: mux, BaseContext: func(net.Listener) context.Context { return life }}
	go func() { _ = server.Serve(l) }()
	n.stop = func() {
		_ = l.Close()
		_ = server.Close()
		end()
	}
	return nil
}

// condition returns the node's fault, after waiting out a hang.
func (n *node) condition(r *http.Request) fault {
	for {
		if f := fault(n.fault.Load()); f != hung || rig.Sleep(r.Context(), 20*time.Millisecond) != nil {
			return f
		}
	}
}

func (n *node) ready(w http.ResponseWriter, r *http.Request) {
	if n.condition(r) == sick {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// payload is the body of both the request and the answer with this id. Sizes
// vary, with a few too large for any one buffer.
func payload(id uint64) []byte {
	repeats := 1 + int(id%61)
	if id%251 == 0 {
		repeats = 10_000
	}
	return bytes.Repeat(fmt.Appendf(nil, "<%d>", id), repeats)
}

func (n *node) work(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.ParseUint(r.PathValue("id"), 10, 64)
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.Method == http.MethodPost {
		if !bytes.Equal(body, payload(id)) {
			n.ledger.violate(mixUps, fmt.Errorf("request %d reached %s with %.40q", id, n.name, body))
		}
		n.ledger.write(id)
	}
	delay := time.Duration(id%13) * time.Millisecond
	switch n.condition(r) {
	case sick:
		w.WriteHeader(http.StatusServiceUnavailable)
	case lying:
		w.WriteHeader(http.StatusInternalServerError)
	case rude:
		panic(http.ErrAbortHandler)
	case slow:
		delay += 200 * time.Millisecond
		fallthrough
	default:
		time.Sleep(delay)
		_, _ = w.Write(payload(id))
	}
}

func (n *node) upload(w http.ResponseWriter, r *http.Request) {
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	fmt.Fprint(w, size, sum.Sum32())
}

// event is sent in two halves, so that a stream spends half its time in the
// middle of one.
const event = "event: tick\ndata: tock\n\n"

func (n *node) events(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	halves := [2]string{event[:len(event)/2], event[len(event)/2:]}
	for i := 0; r.Context().Err() == nil; i++ {
		_, _ = io.WriteString(w, halves[i%2])
		_ = http.NewResponseController(w).Flush()
		_ = rig.Sleep(r.Context(), streamPace)
	}
}

func (n *node) socket(w http.ResponseWriter, r *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(r.Context(), func() { _ = conn.Close() })()
	_ = load.EchoWebSocket(conn, buffered.Reader, r.Header.Get("Sec-WebSocket-Key"))
}
