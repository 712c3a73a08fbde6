package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestDemoLosesNoRequestAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	p := New(t, "")
	temporary := p.Path("tmp")
	if err := os.Mkdir(temporary, 0o700); err != nil {
		t.Fatal(err)
	}
	p.Env = []string{"TMPDIR=" + temporary}
	demo := startJob(t, p, "demo")
	demo.await("stop all")
	printed := func(pattern string) string {
		t.Helper()
		match := regexp.MustCompile(pattern).FindStringSubmatch(demo.written())
		if match == nil {
			t.Fatalf("the demo printed nothing like %s", pattern)
		}
		return match[1]
	}
	if got := <-getLater(printed(`curl -i (\S+)`)); !strings.HasPrefix(got, `200 {"hello": "from api-`) {
		t.Errorf("the API answers %s", got)
	}
	if got := <-getLater(printed(`Dashboard +(\S+)`)); !strings.HasPrefix(got, "200 ") {
		t.Errorf("the dashboard answers %s", got)
	}

	resp, err := http.Post(printed(`curl -X POST (\S+)`), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	admin := printed(`--admin (\S+)`)
	Eventually(t, "the broken instance is out", func() bool { return strings.Contains(p.Run("why", "api-2", "--admin", admin).Stdout, "database") })
	fmt.Fprintln(demo.input, "juggle 1\ndrain\ndrain 1\nwhy api-1")
	demo.await("has been drained")
	printed(`("juggle" is not among).*\n.*drain which`)

	if status := demo.stop(os.Interrupt); status != 0 {
		t.Errorf("status %d", status)
	}
	printed(`(\d+ served, 0 failed)\.`)
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
