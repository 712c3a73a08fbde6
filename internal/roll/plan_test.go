package roll

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

// poolOf makes a pool with a node for each letter: r ready, u unready,
// d drained by the operator, f left out by a failed roll, l leaving.
func poolOf(check, letters string) *api.Pool {
	kinds := map[rune]api.Node{
		'r': {State: api.Ready, Serving: true},
		'u': {State: api.Unready},
		'd': {State: api.Drained},
		'f': {State: api.Drained, DrainedBy: author},
		'l': {State: api.Draining, Leaving: true},
	}
	pool := &api.Pool{Name: "api", Check: check, Serving: strings.Count(letters, "r")}
	for i, letter := range letters {
		node := kinds[letter]
		node.Name, node.Address = string(rune('a'+i)), fmt.Sprintf("127.0.0.1:%d", 4000+i)
		pool.Nodes = append(pool.Nodes, node)
	}
	return pool
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		name, check, nodes string
		options            Options
		order, refusal     string
	}{
		{name: "the file's order", nodes: "rur", order: "abc"},
		{name: "what a failed roll left out goes first", nodes: "rfr", order: "bac"},
		{name: "the only serving node goes last", nodes: "ruu", order: "bca"},
		{name: "the operator's drains and leaving nodes are left alone", nodes: "rdlr", order: "ad"},
		{name: "from a node", nodes: "rrr", options: Options{From: "b"}, order: "bc"},
		{name: "from a stranger", nodes: "rr", options: Options{From: "x"}, refusal: `no node "x"`},
		{name: "all drained", nodes: "dd", refusal: "no node to roll"},
		{name: "a pool of one", nodes: "rl", refusal: "has one node"},
		{name: "a pool of one, forced", nodes: "r", options: Options{Force: true}, order: "a"},
		{name: "a TCP check", check: "tcp", nodes: "rr", refusal: "only a TCP check"},
		{name: "a TCP check with a smoke test", check: "tcp", nodes: "rr", options: Options{Smoke: "true"}, order: "ab"},
		{name: "a TCP check, forced", check: "tcp", nodes: "rr", options: Options{Force: true}, order: "ab"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.options.Exec = "{name}"
			plan, err := Plan(poolOf(c.check, c.nodes), c.options)
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want a refusal with %q", err, c.refusal)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			var order strings.Builder
			for _, node := range plan.Nodes {
				order.WriteString(node.Exec.Line)
			}
			if order.String() != c.order {
				t.Errorf("rolls %q, want %q", &order, c.order)
			}
		})
	}
}

func TestPlanRefusesARollbackThatTheLastNodeCouldNotRun(t *testing.T) {
	pool := poolOf("http", "rr")
	pool.Nodes[1].Address = "unix:/run/b.sock"
	if _, err := Plan(pool, Options{Exec: "{name}", Rollback: "{port}"}); err == nil {
		t.Error("the plan was accepted")
	}
}
