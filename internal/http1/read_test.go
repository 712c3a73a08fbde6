package http1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/message"
)

// parsed is all that a reader made of some input.
type parsed struct {
	Start    string
	Host     string
	Fields   []string
	Body     string
	Trailer  []string
	Consumed int
	// Status is that of the fault, and Whole whether the message ended.
	Status int
	Whole  bool
	// Again is the message as it would be sent on.
	Again string
}

func lines(header message.Header) (all []string) {
	for _, f := range header {
		all = append(all, fmt.Sprintf("%s: %s", f.Name, f.Value))
	}
	return all
}

// feeder hands out a copy of its input in pieces, overwriting each after use as
// a connection's buffer would be.
type feeder struct {
	input    string
	size     func() int
	consumed int
}

func (f *feeder) run(feed func([]byte) (n int, done bool, err error)) (done bool, status int) {
	for f.consumed < len(f.input) {
		piece := []byte(f.input[f.consumed:][:min(f.size(), len(f.input)-f.consumed)])
		n, done, err := feed(piece)
		if fault, ok := errors.AsType[*Error](err); ok {
			return false, fault.Status
		}
		if !done && n != len(piece) {
			panic("input was left without a reason")
		}
		clear(piece)
		if f.consumed += n; done {
			return true, 0
		}
	}
	return false, 0
}

func (f *feeder) body(p parsed, length int64, chunked bool) parsed {
	var body BodyReader
	body.Reset(length, chunked)
	if !body.Done() {
		_, p.Status = f.run(func(piece []byte) (int, bool, error) {
			content, n, err := body.Feed(piece)
			p.Body += string(content)
			return n, body.Done(), err
		})
	}
	if p.Whole = p.Status == 0 && errors.Is(body.Closed(), io.EOF); !p.Whole {
		return parsed{Status: p.Status}
	}
	p.Trailer, p.Consumed = lines(body.Trailer), f.consumed
	if chunked {
		p.Again += string(AppendLastChunk(AppendChunk(nil, []byte(p.Body)), body.Trailer))
	} else {
		p.Again += p.Body
	}
	return p
}

func readRequest(input string, size func() int) parsed {
	var r RequestReader
	f := feeder{input: input, size: size}
	if done, status := f.run(r.Feed); !done {
		return parsed{Status: status}
	}
	request := &r.Request
	return f.body(parsed{
		Start: fmt.Sprintf("%s %s", request.Method, request.Target), Host: string(request.Host),
		Fields: lines(request.Header), Again: string(AppendRequest(nil, request, Persist)),
	}, request.Length, r.Chunked)
}

func readResponse(input string, size func() int) parsed {
	var r ResponseReader
	f := feeder{input: input, size: size}
	if done, status := f.run(r.Feed); !done {
		return parsed{Status: status}
	}
	response := &r.Response
	length, chunked := response.Length, r.Chunked
	if !response.HasBody(&message.Request{}) {
		length, chunked = 0, false
	}
	return f.body(parsed{
		Start: fmt.Sprint(response.Status), Fields: lines(response.Header),
		Again: string(AppendResponse(nil, response, chunked, Persist)),
	}, length, chunked)
}

func atOnce() int { return 1 << 30 }

const (
	post        = "POST / HTTP/1.1\r\nHost: h\r\n"
	postChunked = post + "Transfer-Encoding: chunked\r\n\r\n"
)

var goodRequests = map[string]string{
	"GET /a%2fb;c?d=+ HTTP/1.1\r\nhOsT: H:80\r\nx-B:  1 \r\nX-a:\t\xff\r\nE:\r\n\r\n": "GET /a%2fb;c?d=+ HTTP/1.1\r\nhOsT: H:80\r\nx-B: 1\r\nX-a: \xff\r\nE: \r\n\r\n",

	"\r\n\nGET / HTTP/1.1\nHost: h\n\n":                                                                      "GET / HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET / HTTP/1.0\r\n\r\n":                                                                                 "GET / HTTP/1.1\r\nHost: \r\n\r\n",
	"GET / HTTP/1.7\r\nHost: [::1]:8\r\n\r\n":                                                                "GET / HTTP/1.1\r\nHost: [::1]:8\r\n\r\n",
	"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n":                                                                  "OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET HTTPS://real?q HTTP/1.1\r\nHost: decoy\r\n\r\n":                                                     "GET /?q HTTP/1.1\r\nHost: real\r\n\r\n",
	post + "content-length: 002\r\nA: b\r\nContent-Length: 2\r\n\r\nhi":                                      post + "content-length: 2\r\nA: b\r\n\r\nhi",
	post + "Connection: a, Host,,content-length\r\nA: b\r\nContent-Length: 1\r\nTE: x\r\n\r\n!":              post + "Content-Length: 1\r\n\r\n!",
	postChunked + "1;a=\"b\"\r\nx\r\n0A \r\n0123456789\r\n0\r\nSum: 1\r\nHost: evil\r\nX-Real-IP: 1\r\n\r\n": postChunked + "b\r\nx0123456789\r\n0\r\nSum: 1\r\n\r\n",
}

var badRequests = map[string]int{
	"\x16\x03\x01":                                       400,
	"GET /\r\n":                                          400,
	"GET HTTP/1.1\r\n":                                   400,
	"GET  / HTTP/1.1\r\n":                                400,
	"GET /\t HTTP/1.1\r\n":                               400,
	"GET /a#b HTTP/1.1\r\n":                              400,
	"GET * HTTP/1.1\r\n":                                 400,
	"GET a/b HTTP/1.1\r\n":                               400,
	"GET http://user@h/ HTTP/1.1\r\n":                    400,
	"GET ftp://h/ HTTP/1.1\r\n":                          400,
	"GET / http/1.1\r\n":                                 400,
	"GET / HTTP/1.1\r\r\n":                               400,
	"GET / HTTP/2.0\r\n":                                 505,
	"CONNECT h:1 HTTP/1.1\r\n":                           501,
	"GET / HTTP/1.1\r\n\r\n":                             400,
	"GET / HTTP/1.1\r\nHost: a,b\r\n\r\n":                400,
	"GET / HTTP/1.1\r\nHost: a:99999\r\n\r\n":            400,
	"GET / HTTP/1.1\r\nHost: [::1\r\n\r\n":               400,
	post + "Host: h\r\n\r\n":                             400,
	post + " folded\r\n":                                 400,
	post + ": nameless\r\n":                              400,
	post + "A\t: b\r\n":                                  400,
	post + "A: 12345678\x0090\r\n":                       400,
	post + "A: 1234567\x7f90\r\n":                        400,
	post + "Content-Length: +1\r\n\r\n":                  400,
	post + "Content-Length: 1 1\r\n\r\n":                 400,
	post + "Content-Length: 9223372036854775808\r\n\r\n": 400,
	post + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n":        400,
	post + "Transfer-Encoding:\r\n\r\n":                                     400,
	post + "Transfer-Encoding: identity\r\n\r\n":                            400,
	post + "Transfer-Encoding: chun\u212aed\r\n\r\n":                        400,
	post + "Transfer-Encoding: chunked, chunked\r\n\r\n":                    400,
	post + "Transfer-Encoding: gzip, chunked\r\n\r\n":                       501,
	"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n":                 400,
	post + "Connection: " + strings.Repeat("a,", maxOptions+1) + "\r\n\r\n": 400,
	postChunked + "1\nx\r\n":                                                400,
	postChunked + "1;a\nb\r\nx\r\n":                                         400,
	postChunked + "1;a\rb\r\nx\r\n":                                         400,
	postChunked + "1\r\nx\n0\r\n\r\n":                                       400,
	postChunked + " 1\r\n":                                                  400,
	postChunked + "0x1\r\n":                                                 400,
	postChunked + "-1\r\n":                                                  400,
	postChunked + "\r\n":                                                    400,
	postChunked + "8000000000000000\r\n":                                    400,
	postChunked + "0\r\n\n":                                                 400,
	postChunked + "0\r\nGET / HTTP/1.1\r\n\r\n":                             400,
	postChunked + "1;" + strings.Repeat("x", maxChunkLine):                  400,
	"GET /" + strings.Repeat("x", message.MaxHead):                          414,
	post + "A: " + strings.Repeat("x", message.MaxHead):                     431,
	post + strings.Repeat("A: b\r\n", message.MaxFields):                    431,
}

var goodResponses = map[string]string{
	"HTTP/1.1 200 Fine by me\r\nContent-Length: 1\r\nKeep-Alive: timeout=5\r\n\r\n!": "HTTP/1.1 200 Fine by me\r\nContent-Length: 1\r\n\r\n!",
	"HTTP/1.0 404\n\nto the end":                                   "HTTP/1.1 404 \r\n\r\nto the end",
	"HTTP/1.1 204 \r\nContent-Length: 0\r\n\r\n":                   "HTTP/1.1 204 \r\n\r\n",
	"HTTP/1.1 304 \r\nContent-Length: 7\r\n\r\n":                   "HTTP/1.1 304 \r\nContent-Length: 7\r\n\r\n",
	"HTTP/1.1 200 \r\ntransfer-encoding: CHUNKED\r\n\r\n0\r\n\r\n": "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
}

var badResponses = []string{
	"HTTP/1.1 99 \r\n", "HTTP/1.1 099 \r\n", "HTTP/1.1 200OK\r\n", "HTTP/1.1  200\r\n", "HTTP/2.0 200 \r\n", "ICY 200 OK\r\n",
	"HTTP/1.1 200 a\rb\r\n", "HTTP/1.1 200 \r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
	"HTTP/1.1 200 \r\nTransfer-Encoding: gzip\r\n\r\n",
}

func TestGoodMessagesAreFramedAfresh(t *testing.T) {
	for input, want := range goodRequests {
		if got := readRequest(input+"NEXT", atOnce); got.Again != want || got.Consumed != len(input) {
			t.Errorf("%q:\n got %+v\nwant %q", input, got, want)
		}
	}
	for input, want := range goodResponses {
		if got := readResponse(input, atOnce); got.Again != want {
			t.Errorf("%q:\n got %+v\nwant %q", input, got, want)
		}
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	for input, want := range badRequests {
		if got := readRequest(input, atOnce).Status; got != want {
			t.Errorf("%.90q: got %d, want %d", input, got, want)
		}
	}
	for _, input := range badResponses {
		if readResponse(input, atOnce).Status == 0 {
			t.Errorf("%q was accepted", input)
		}
	}
}

func TestNoPartOfARequestIsWhole(t *testing.T) {
	for input := range goodRequests {
		for end := range len(input) {
			if got := readRequest(input[:end], atOnce); got.Whole || got.Status != 0 {
				t.Fatalf("%q: %+v", input[:end], got)
			}
		}
	}
}

func TestConnectionOptions(t *testing.T) {
	for _, c := range []struct {
		version, fields  string
		close, webSocket bool
	}{
		{"1.1", "", false, false},
		{"1.0", "", true, false},
		{"1.0", "Connection: Keep-Alive\r\n", false, false},
		{"1.1", "Connection: close, keep-alive\r\n", true, false},
		{"1.1", "Connection: Upgrade\r\nUpgrade: WebSocket\r\n", false, true},
		{"1.1", "Connection: Upgrade\r\nUpgrade: h2c\r\n", false, false},
		{"1.1", "Upgrade: websocket\r\n", false, false},
		{"1.0", "Connection: Upgrade\r\nUpgrade: websocket\r\n", true, false},
	} {
		var r RequestReader
		_, done, err := r.Feed([]byte("GET / HTTP/" + c.version + "\r\nHost: h\r\n" + c.fields + "\r\n"))
		if !done || r.Close != c.close || r.WebSocket() != c.webSocket {
			t.Errorf("%+v: close %v, WebSocket %v, %v", c, r.Close, r.WebSocket(), err)
		}
	}
}

func TestIdleTimeout(t *testing.T) {
	for hint, want := range map[string]time.Duration{
		"timeout=5": 5 * time.Second, "max=9, Timeout=0.25": 250 * time.Millisecond, "timeout=0": 1, "timeout=-1": 0, "max=1": 0,
	} {
		r := ResponseReader{Response: message.Response{Header: message.Header{message.TextField("Keep-Alive", hint)}}}
		if got := r.IdleTimeout(); got != want {
			t.Errorf("%q: got %v, want %v", hint, got, want)
		}
	}
}

// checkRequest holds any input to the properties of the codec: splitting changes
// nothing, and net/http reads what is sent on just as the codec read the input.
func checkRequest(t *testing.T, input string, seed uint64) {
	got := checkSplitting(t, readRequest, input, seed)
	if !got.Whole {
		return
	}
	for _, text := range []string{got.Again, input[:got.Consumed]} {
		source := bufio.NewReader(strings.NewReader(text))
		theirs, err := http.ReadRequest(source)
		if err != nil {
			// It also judges percent escapes and Trailer, which hlb leaves to the application.
			if text == got.Again && !strings.Contains(got.Start, "%") && !strings.Contains(strings.ToLower(text), "trailer") {
				t.Fatalf("net/http refuses %q: %v", text, err)
			}
			continue
		}
		if text == got.Again && (theirs.Method+" "+theirs.RequestURI != got.Start || theirs.Host != got.Host) {
			t.Fatalf("%q: net/http read %s %s at %s", text, theirs.Method, theirs.RequestURI, theirs.Host)
		}
		checkBody(t, text, theirs.Body, source, got)
	}
}

func checkResponse(t *testing.T, input string, seed uint64) {
	got := checkSplitting(t, readResponse, input, seed)
	if !got.Whole || strings.Contains(strings.ToLower(got.Again), "trailer") {
		return
	}
	source := bufio.NewReader(strings.NewReader(got.Again))
	theirs, err := http.ReadResponse(source, nil)
	if err != nil || fmt.Sprint(theirs.StatusCode) != got.Start {
		t.Fatalf("net/http reads %q as %v, %v", got.Again, theirs, err)
	}
	defer theirs.Body.Close()
	checkBody(t, got.Again, theirs.Body, source, got)
}

func checkSplitting(t *testing.T, read func(string, func() int) parsed, input string, seed uint64) parsed {
	random := rand.New(rand.NewPCG(seed, 0))
	whole := read(input, atOnce)
	for _, most := range []int{1 + len(input)/2000, 9 + len(input)/100} {
		if split := read(input, func() int { return 1 + random.IntN(most) }); !reflect.DeepEqual(split, whole) {
			t.Fatalf("%.200q\nwhole: %+v\nsplit: %+v", input, whole, split)
		}
	}
	return whole
}

func checkBody(t *testing.T, text string, body io.Reader, rest *bufio.Reader, got parsed) {
	content, err := io.ReadAll(body)
	if err != nil && (text != got.Again || len(strings.Join(got.Trailer, "\r\n")) > 4000) {
		return // Refusing is safe; only another reading of the bytes is not.
	}
	if surplus, _ := io.ReadAll(rest); err != nil || string(content) != got.Body || len(surplus) > 0 {
		t.Fatalf("%q: net/http read %q (%v) and left %q, want %q", text, content, err, surplus, got.Body)
	}
}

func sortedKeys[V any](m map[string]V) (keys []string) {
	for key := range m {
		if len(key) < 1000 {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func TestMutatedMessagesKeepTheProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	splices := []string{"", "\r", "\n", "\r\n", " ", "\t", "0", "f", ",", ";", ":", "\x00", "Content-Length: 3\r\n", "Transfer-Encoding: chunked\r\n"}
	mutate := func(seeds []string) string {
		text := []byte(seeds[random.IntN(len(seeds))])
		for range random.IntN(3) {
			at := random.IntN(len(text))
			text = slices.Replace(text, at, at+random.IntN(2), []byte(splices[random.IntN(len(splices))])...)
		}
		return string(text)
	}
	requests, responses := sortedKeys(goodRequests), sortedKeys(goodResponses)
	for range 3000 {
		checkRequest(t, mutate(requests), random.Uint64())
		checkResponse(t, mutate(responses), random.Uint64())
	}
	for input := range badRequests {
		checkRequest(t, input, 1)
	}
}

func FuzzRequest(f *testing.F) {
	for _, input := range slices.Concat(sortedKeys(goodRequests), sortedKeys(badRequests)) {
		f.Add(input, uint64(1))
	}
	f.Fuzz(checkRequest)
}

func FuzzResponse(f *testing.F) {
	for _, input := range slices.Concat(sortedKeys(goodResponses), badResponses) {
		f.Add(input, uint64(1))
	}
	f.Fuzz(checkResponse)
}

func TestReadingAndWritingAllocateNothing(t *testing.T) {
	input := []byte(post + "Connection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n")
	var r RequestReader
	var body BodyReader
	var out []byte
	allocations := testing.AllocsPerRun(10, func() {
		r.Reset()
		n, _, _ := r.Feed(input)
		body.Reset(r.Request.Length, r.Chunked)
		content, _, _ := body.Feed(input[n:])
		out = AppendLastChunk(AppendChunk(AppendRequest(out[:0], &r.Request, Persist), content), body.Trailer)
	})
	if allocations != 0 || !bytes.HasSuffix(out, []byte("hi\r\n0\r\nA: b\r\n\r\n")) {
		t.Errorf("%v allocations for %q", allocations, out)
	}
}
