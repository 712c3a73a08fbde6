package load

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Shape is how many calls are in flight, and how many start each second unless
// that is zero.
type Shape struct{ Connections, Streams, Rate int }

// H2Load repeats the request over HTTP/2 with nghttp2's h2load, which costs a
// fraction of any client in Go. Its files go in dir.
func H2Load(ctx context.Context, dir string, t Target, r Request, s Shape, w Window) (Result, error) {
	log, body := filepath.Join(dir, "h2load.log"), filepath.Join(dir, "h2load.body")
	defer os.Remove(log)
	args := []string{
		fmt.Sprintf("--clients=%d", s.Connections), fmt.Sprintf("--max-concurrent-streams=%d", s.Streams),
		fmt.Sprintf("--warm-up-time=%dms", w.Warmup.Milliseconds()), fmt.Sprintf("--duration=%dms", w.Duration.Milliseconds()),
		"--header=:authority: localhost", "--log-file=" + log,
	}
	if s.Rate > 0 {
		args = append(args, fmt.Sprintf("--rps=%f", float64(s.Rate)/float64(s.Connections)))
	}
	for _, line := range r.Header {
		args = append(args, "--header="+line)
	}
	if r.Body != nil {
		if err := os.WriteFile(body, r.Body, 0o600); err != nil {
			return Result{}, err
		}
		args = append(args, "--data="+body)
	}
	cmd := exec.CommandContext(ctx, "h2load", append(args, t.URL(r.Path))...)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return Result{}, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	report, elapsed := followH2Load(output, w)
	if err := cmd.Wait(); err != nil {
		return Result{}, fmt.Errorf("h2load: %w\n%s", err, report)
	}
	if err := checkH2Load(report, r.Want, s.Connections*s.Streams); err != nil {
		return Result{}, err
	}
	latencies, err := readH2LoadLog(log)
	return Result{elapsed, latencies}, err
}

// followH2Load marks the window as h2load announces its ends, and returns all
// that it printed.
func followH2Load(output io.Reader, w Window) (report string, elapsed time.Duration) {
	var all strings.Builder
	var start time.Time
	for lines := bufio.NewScanner(io.TeeReader(output, &all)); lines.Scan(); {
		switch {
		case strings.HasPrefix(lines.Text(), "Main benchmark duration is started"):
			w.Opened()
			start = time.Now()
		case strings.HasPrefix(lines.Text(), "Main benchmark duration is over"):
			elapsed = time.Since(start)
			w.Closed()
		}
	}
	return all.String(), elapsed
}

var h2LoadSuccess = regexp.MustCompile(`(?s)Application protocol: h2\n.*duration is over.* (\d+) succeeded, 0 failed, 0 errored, 0 timeout\n` +
	`status codes: \d+ 2xx, 0 3xx, 0 4xx, 0 5xx\n.*\((\d+)\) data\n`)

// checkH2Load also counts the bytes, because gRPC fails with status 200. Calls
// in flight as the window opens may have got theirs before it.
func checkH2Load(report string, want, inFlight int) error {
	match := h2LoadSuccess.FindStringSubmatch(report)
	if match == nil {
		return fmt.Errorf("h2load had failures:\n%s", report)
	}
	answers, _ := strconv.Atoi(match[1])
	received, _ := strconv.Atoi(match[2])
	if received < (answers-inFlight)*want {
		return fmt.Errorf("%d answers of %d bytes each came to only %d", answers, want, received)
	}
	return nil
}

// readH2LoadLog reads lines of start time, status and microseconds taken.
func readH2LoadLog(path string) ([]time.Duration, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var latencies []time.Duration
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		// The status is 0 if it came before the window opened.
		if len(fields) < 3 || fields[1] != "200" && fields[1] != "0" {
			return nil, fmt.Errorf("h2load logged a failure: %q", line)
		}
		micros, err := strconv.Atoi(fields[2])
		if err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Duration(micros)*time.Microsecond)
	}
	slices.Sort(latencies)
	return latencies, nil
}
