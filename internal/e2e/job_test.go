package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// job is a command that runs beside the test, and is killed at its end.
type job struct {
	*exec.Cmd
	t      *testing.T
	input  io.Writer
	output string
}

func startJob(t *testing.T, p *Proxy, args ...string) *job {
	t.Helper()
	output, err := os.CreateTemp(p.Dir, "output")
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	j := &job{Cmd: p.Command(t.Context(), args...), t: t, output: output.Name()}
	j.Stdout, j.Stderr = output, output
	if j.input, err = j.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := j.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		j.status()
		if t.Failed() {
			t.Logf("hlb %s wrote:\n%s", args[0], j.written())
		}
	})
	return j
}

func (j *job) written() string { return contents(j.output) }

func (j *job) await(text string) {
	j.t.Helper()
	Eventually(j.t, "the command writes "+text, func() bool { return strings.Contains(j.written(), text) })
}

// status waits for the job's end.
func (j *job) status() int {
	_ = j.Wait() // ProcessState has the outcome
	return j.ProcessState.ExitCode()
}

func (j *job) stop(signal os.Signal) int {
	j.t.Helper()
	if err := j.Process.Signal(signal); err != nil {
		j.t.Fatal(err)
	}
	return j.status()
}

// contents returns "" for a file that has not been made yet.
func contents(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// expectCommand runs a command, and checks its status and that it wrote each phrase.
func expectCommand(t *testing.T, p *Proxy, args []string, status int, phrases ...string) Result {
	t.Helper()
	result := p.Run(args...)
	if result.Status != status {
		t.Fatalf("hlb %q: status %d, want %d\n%s%s", args, result.Status, status, result.Stderr, result.Stdout)
	}
	// The width of a column is not what these tests are about.
	written := strings.Join(strings.Fields(result.Stderr+result.Stdout), " ")
	for _, phrase := range phrases {
		if !strings.Contains(written, phrase) {
			t.Errorf("hlb %q did not write %q:\n%s%s", args, phrase, result.Stderr, result.Stdout)
		}
	}
	return result
}
