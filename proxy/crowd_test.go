package proxy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// fickle repeats a request's target, or misbehaves as its last letter says.
func fickle(t *testing.T, writes *sync.Map) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		target := r.URL.Path
		if _, again := writes.LoadOrStore(target, true); again && r.Method == http.MethodPost {
			t.Errorf("%s ran twice", target)
		}
		switch target[len(target)-1] {
		case 'c':
			panic(http.ErrAbortHandler)
		case 'e':
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			if body, _ := io.ReadAll(r.Body); !strings.HasPrefix(strings.Repeat(target, len(body)/len(target)+1), string(body)) {
				t.Errorf("%s came with another's body", target)
			}
		}
		times, _ := strconv.Atoi(r.URL.RawQuery)
		_, _ = io.WriteString(w, strings.Repeat(target, times))
	}
}

// visit makes one random request, and reports whether the connection lives on.
func visit(t *testing.T, client *wire, random *rand.Rand, name string) bool {
	target, times := name+string("oooooce"[random.IntN(7)]), 1<<random.IntN(16)
	body := strings.Repeat(target, 1<<random.IntN(15))
	request := []string{get("/"), post(body), chunkedPost + chunk(body) + "0\r\n\r\n"}[random.IntN(3)]
	request = strings.Replace(request, "/", fmt.Sprintf("%s?%d", target, times), 1)
	if random.IntN(8) == 0 {
		client.say(request[:random.IntN(len(request)+1)])
		return false
	}
	response, err := http.ReadResponse(client.say(request).in, nil)
	if err != nil {
		t.Errorf("%s: %v", target, err)
		return false
	}
	defer response.Body.Close()
	if random.IntN(8) == 0 {
		return false
	}
	text, err := io.ReadAll(response.Body)
	want, wellBehaved := strings.Repeat(target, times), strings.HasSuffix(target, "o")
	relayed := response.Header.Get("Proxy-Status") == ""
	if relayed && !strings.HasPrefix(want, string(text)) || wellBehaved && (err != nil || string(text) != want) {
		t.Errorf("%s got %d %.100q, %v", target, response.StatusCode, text, err)
	}
	return wellBehaved && !response.Close
}

func TestInACrowdEachGetsItsOwnBytesAndNoWriteRunsTwice(t *testing.T) {
	t.Parallel()
	for _, buffered := range []bool{false, true} {
		handler := fickle(t, new(sync.Map))
		r := newRig(t, []string{node(t, handler), node(t, handler)}, func(s *setup) { s.route.BufferResponses = buffered })
		var crowd sync.WaitGroup
		for seed := range uint64(8) {
			crowd.Go(func() {
				random, dial := rand.New(rand.NewPCG(seed, 0)), []func() *wire{r.dial, r.dialTLS}[seed%2]
				client := dial()
				for i := range 25 {
					if !visit(t, client, random, fmt.Sprintf("/%d-%d", seed, i)) {
						client.Close()
						client = dial()
					}
				}
			})
		}
		crowd.Wait()
	}
}
