package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := NewClient(server.URL, "secret")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func refuse(w http.ResponseWriter, code Code) {
	problem := Errorf(code, "no")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}

func TestCallFollowsAnUpgradeWithWhatIsLeftOfItsTimeout(t *testing.T) {
	timeouts := make(chan time.Duration, 2)
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		timeout, _ := time.ParseDuration(r.FormValue("timeout"))
		if timeouts <- timeout; len(timeouts) == 1 {
			refuse(w, Superseded)
			return
		}
		fmt.Fprintf(w, `{"pool": %q, "nodes": [%q]}`, r.URL.EscapedPath(), r.Header.Get("Authorization"))
	})
	result, err := c.Wait(t.Context(), "a/b", "c d", time.Hour)
	if err != nil || result.Pool != "/v1/pools/a%2Fb/nodes/c%20d/wait" || result.Nodes[0] != "Bearer secret" {
		t.Fatalf("Wait = %+v, %v", result, err)
	}
	if first, second := <-timeouts, <-timeouts; second >= first || second < time.Minute {
		t.Errorf("timeouts %v and %v", first, second)
	}
}

func TestErrors(t *testing.T) {
	_, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, LastNode) }).Status(t.Context())
	if CodeOf(err) != LastNode {
		t.Errorf("a problem came as %v", err)
	}
	_, err = clientOf(t, http.NotFound).Status(t.Context())
	if err == nil || !strings.Contains(err.Error(), "does not come from hlb") {
		t.Errorf("another server's answer came as %v", err)
	}
	path := filepath.Join(t.TempDir(), "absent")
	c, _ := NewClient(path, "")
	if _, err = c.Status(t.Context()); !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), path) {
		t.Errorf("no daemon came as %v", err)
	}
	if _, err := NewClient("ftp://localhost", ""); err == nil {
		t.Error("an ftp URL was accepted")
	}
}

func TestResolve(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"pools": [{"name": "p", "nodes": [{"name": "a"}, {"name": "a"}, {"name": "b"}]}, {"name": "q", "nodes": [{"name": "b"}]}]}`)
	})
	for name, want := range map[string]string{"a": "p a ", "q/b": "q b ", "b": "  conflict", "c": "  not_found", "p/": "  bad_request"} {
		pool, node, err := c.Resolve(t.Context(), name)
		if got := fmt.Sprint(pool, " ", node, " ", string(CodeOf(err))); got != want {
			t.Errorf("Resolve(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestEventsResumeWhereTheStreamEnded(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.FormValue("after") {
		case "":
			fmt.Fprint(w, ":\n\nid: 7\ndata: {\"message\": \"one\"}\n\n")
		case "7":
			fmt.Fprint(w, "id: 8\ndata: {\"message\": \"two\"}\n\n")
		default:
			refuse(w, ShuttingDown)
		}
	})
	var got []string
	err := c.Events(t.Context(), EventOptions{Follow: true}, func(e Event) error {
		got = append(got, e.Message)
		return nil
	})
	if CodeOf(err) != ShuttingDown || !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("got %q, then %v", got, err)
	}
}

func TestSecondsAreANumber(t *testing.T) {
	want := Seconds(1500 * time.Microsecond)
	data, _ := json.Marshal(want)
	var got Seconds
	if err := json.Unmarshal(data, &got); err != nil || string(data) != "0.0015" || got != want {
		t.Errorf("%s came back as %v, %v", data, got, err)
	}
}

// isolate points every place for the user's socket into a new folder.
func isolate(t *testing.T) (dir string) {
	dir, err := os.MkdirTemp("/tmp", "hlb-") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	for name, value := range map[string]string{"HOME": dir, "TMPDIR": dir, "XDG_STATE_HOME": "", "XDG_RUNTIME_DIR": "", "RUNTIME_DIRECTORY": ""} {
		t.Setenv(name, value)
	}
	return dir
}

func TestClientLooksWhereTheDaemonListens(t *testing.T) {
	for name, env := range map[string]func(dir string) (string, string){
		"home":         func(dir string) (string, string) { return "HOME", dir },
		"no home":      func(string) (string, string) { return "HOME", "" },
		"long home":    func(dir string) (string, string) { return "HOME", filepath.Join(dir, strings.Repeat("x", 90)) },
		"useless home": func(string) (string, string) { return "HOME", os.DevNull },
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(env(isolate(t)))
			path, err := PrepareDefaultSocket()
			if err != nil {
				t.Fatal(err)
			}
			l, err := net.Listen("unix", path)
			if err != nil {
				t.Fatal(err)
			}
			l.Close()
			if places := defaultSockets(); places[0] != path || places[len(places)-1] != SystemSocket {
				t.Errorf("the daemon takes %s, and the client tries %v", path, places)
			}
		})
	}
}

func TestFolderThatOthersCanWriteIsNotUsed(t *testing.T) {
	isolate(t)
	t.Setenv("HOME", "")
	path, err := PrepareDefaultSocket()
	if err = errors.Join(err, os.Chmod(filepath.Dir(path), 0o777)); err != nil {
		t.Fatal(err)
	}
	if _, err := PrepareDefaultSocket(); err == nil || slices.Contains(defaultSockets(), path) {
		t.Errorf("%s is still in use: %v", path, err)
	}
}
