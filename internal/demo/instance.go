package demo

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// condition is how a sample instance behaves.
type condition int32

const (
	healthy  condition = iota
	broken             // fails probes and requests
	lying              // passes probes and fails requests
	flapping           // fails every other probe
	slow
	degraded
)

const (
	instanceHeader = "X-Instance"
	slowness       = 300 * time.Millisecond
)

// instance is a sample API server that can be made to misbehave.
type instance struct {
	name      string
	condition atomic.Int32
	probes    atomic.Uint64

	mu sync.Mutex
	// address is fixed by the first start.
	address string
	server  *http.Server // nil while stopped
}

func (i *instance) set(c condition) { i.condition.Store(int32(c)) }

// start does nothing to an instance that is running.
func (i *instance) start() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp", i.address)
	if err != nil {
		return fmt.Errorf("start %s: %w", i.name, err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/health/ready", i.answerProbe)
	mux.HandleFunc("/", i.answerRequest)
	server := &http.Server{Handler: mux}
	i.address, i.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }() // ended by stop
	return nil
}

// stop is a crash: requests in flight get no answer.
func (i *instance) stop() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.server != nil {
		i.server.Close()
		i.server = nil
	}
}

func (i *instance) answerProbe(w http.ResponseWriter, _ *http.Request) {
	switch c := condition(i.condition.Load()); {
	case c == broken, c == flapping && i.probes.Add(1)%2 == 1:
		answer(w, http.StatusServiceUnavailable, `{"status": "fail", "checks": {"database": {"status": "fail"}}}`)
	case c == degraded:
		answer(w, http.StatusOK, `{"status": "degraded", "checks": {"cache": {"status": "fail"}}}`)
	default:
		answer(w, http.StatusOK, `{"status": "ok"}`)
	}
}

func (i *instance) answerRequest(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(instanceHeader, i.name)
	switch condition(i.condition.Load()) {
	case broken, lying:
		answer(w, http.StatusServiceUnavailable, `{"error": "the database is unreachable"}`)
		return
	case slow:
		time.Sleep(slowness)
	}
	time.Sleep(8*time.Millisecond + rand.N(4*time.Millisecond))
	answer(w, http.StatusOK, fmt.Sprintf(`{"hello": "from %s"}`, i.name))
}

func answer(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintln(w, body)
}
