package speed

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hlb/hlb/bench/rig"
	"github.com/hlb/hlb/internal/certs/certtest"
	"github.com/hlb/hlb/internal/config"
)

func TestEveryRowGivesHLBAValidConfiguration(t *testing.T) {
	rows, _ := choose(groups(10000), nil)
	dir, err := os.MkdirTemp("/tmp", "hlb-") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cert := certtest.NewCA(dir).Issue()
	for _, r := range rows {
		f := facts{setup: r.setup, Addr: "127.0.0.1:8080", Dir: dir, Backends: []string{"127.0.0.1:8081"}, Cert: cert}
		c, err := f.config(rig.HLB)
		file := filepath.Join(dir, "hlb.hcl")
		if err = errors.Join(err, os.WriteFile(file, []byte(c.Text), 0o600)); err == nil {
			_, err = config.Load(file)
		}
		if err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}

func TestReportComparesEachRoundWithTheBestPeer(t *testing.T) {
	programs := []rig.Program{{Kind: rig.HLB, Name: "hlb"}, {Kind: rig.Nginx, Name: "nginx"}, {Kind: rig.HAProxy, Name: "haproxy"}}
	measured := func(r row, values ...[]float64) result {
		res := result{row: r}
		for i, rounds := range values {
			c := &cell{program: programs[i]}
			for _, v := range rounds {
				c.samples = append(c.samples, sample{r.metrics()[0]: v})
			}
			res.cells = append(res.cells, c)
		}
		return res
	}
	r := report{programs: programs, results: []result{
		measured(row{title: "A < B", goal: 1.5}, []float64{10, 20, 20}, []float64{13, 26, 13}, []float64{40}),
		measured(row{title: "Rate", judgedBy: []metric{throughput}}, []float64{3000}, []float64{1000}, []float64{2000}),
		measured(row{title: "Gzip", goal: 1, over: rig.Nginx}, []float64{10}, []float64{11}, []float64{5}),
		measured(row{title: "Void", name: "void"}, []float64{1}, []float64{2}, nil),
	}}
	r.results[3].cells[0].err, r.results[3].cells[2].err = errors.New("502"), skipped("n/a")

	for _, want := range []string{
		"| A < B | CPU, µs | 20.0 | 13.0 | 40.0 | 1.30× | 1.5×: **missed** |",
		"| Rate | throughput, per s | 3,000 | 1,000 | 2,000 | 1.50× | 1×: met |",
		"| Gzip | CPU, µs | 10.0 | 11.0 | 5.00 | 0.50× | 1× nginx: met |",
		"| Void | CPU, µs | failed | 2.00 | n/a |  |  |",
	} {
		if !strings.Contains(r.markdown(), want) {
			t.Errorf("no line %q in\n%s", want, r.markdown())
		}
	}
	if err := r.failures(); err == nil || err.Error() != "no result for hlb on void" {
		t.Errorf("the failures are %v", err)
	}
	if first := r.results[0]; first.outclassed(first.cells[1]) || !first.outclassed(first.cells[2]) {
		t.Error("only a peer at twice the best one's cost may miss rounds")
	}
	if err := xml.Unmarshal([]byte(r.chart()), new(struct{})); err != nil {
		t.Errorf("the chart is not well formed: %v", err)
	}
}
