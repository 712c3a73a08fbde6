package speed

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"

	"github.com/hlb/hlb/bench/rig"
)

// report is a whole run.
type report struct {
	programs   []rig.Program
	conditions string
	results    []result
}

// conditions describes the machine and the settings of the run.
func (b *bench) conditions() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	for line := range strings.Lines(string(cpuinfo)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	kernel, _, _ := strings.Cut(strings.TrimSpace(string(release)), "-")
	return fmt.Sprintf("%s, %d cores, Linux %s, %s. Medians of up to %d interleaved runs of %v.",
		model, len(b.cpus), kernel, runtime.Version(), b.Rounds, b.Duration)
}

func (r report) failures() error {
	var failed []string
	for _, res := range r.results {
		for _, c := range res.cells {
			if c.failed() {
				failed = append(failed, c.program.Name+" on "+res.name)
			}
		}
	}
	if failed == nil {
		return nil
	}
	return fmt.Errorf("no result for %s", strings.Join(failed, ", "))
}

func (r report) markdown() string {
	return r.conditions + "\nCPU is the proxy's own, per request. A ratio above 1 means that hlb is ahead of the best peer.\n\n" +
		r.summary() + "\n<details><summary>Throughput, latency and memory under each load</summary>\n\n" +
		r.details() + "\n</details>\n"
}

func (r report) summary() string {
	heading := []string{"Workload", "Measure"}
	for _, program := range r.programs {
		heading = append(heading, program.Name)
	}
	table := newTable(append(heading, "Ratio", "Goal"))
	for _, res := range r.results {
		for _, m := range res.metrics() {
			line := []string{res.title, m.String()}
			for _, c := range res.cells {
				line = append(line, c.text(m))
			}
			var ratio string
			if a, ok := res.advantage(res.cells[0], m, ""); ok {
				// Rounded down, so that it never seems to reach a goal that it missed.
				ratio = fmt.Sprintf("%.2f×", math.Floor(a*100)/100)
			}
			table.add(append(line, ratio, res.verdict(m)))
		}
	}
	return table.String()
}

func (r report) details() string {
	metrics := []metric{cpuPerCall, throughput, p50, p99, p999, memory, busy}
	heading := []string{"Row", "Proxy"}
	for _, m := range metrics {
		heading = append(heading, m.String())
	}
	table := newTable(append(heading, "runs"))
	for _, res := range r.results {
		for _, c := range res.cells {
			if _, ok := c.value(throughput); !ok {
				continue
			}
			line := []string{res.name, c.program.Name}
			for _, m := range metrics {
				line = append(line, c.text(m))
			}
			table.add(append(line, grouped(len(c.samples))))
		}
	}
	return table.String()
}

// markdownTable has two columns of words, and the rest of figures.
type markdownTable struct {
	strings.Builder
}

func newTable(heading []string) *markdownTable {
	t := new(markdownTable)
	t.add(heading)
	t.WriteString("|---|---|" + strings.Repeat("--:|", len(heading)-2) + "\n")
	return t
}

func (t *markdownTable) add(cells []string) {
	t.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}
