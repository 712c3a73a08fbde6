package daemon

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/admin"
)

// oneConnection is a listener that ends after its first connection.
type oneConnection struct{ conn net.Conn }

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = net.ErrClosed
	}
	return conn, err
}
func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return &net.TCPAddr{} }

func TestAdminPortDropsStalledStrangersButNoLongCall(t *testing.T) {
	const token = "a-token-of-enough-characters"
	const drain = "POST /v1/pools/api/nodes/a/drain HTTP/1.1\r\nHost: hlb\r\nConnection: close\r\nAuthorization: Bearer " + token
	for name, c := range map[string]struct{ request, want string }{
		"a body that never comes":  {request: "POST /v1/reload HTTP/1.1\r\nHost: hlb\r\nContent-Length: 5\r\n\r\n"},
		"an answer never read":     {request: "GET /assets/app.js HTTP/1.1\r\nHost: hlb\r\n\r\n"},
		"a long drain":             {drain + "\r\n\r\n", "interrupted: <nil>"},
		"a long drain with a body": {drain + "\r\nContent-Length: 2\r\n\r\n{}", "interrupted: <nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := &adminServer{log: zap.NewNop()}
				guard := admin.NewGuard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(time.Hour)
					fmt.Fprint(w, "interrupted: ", r.Context().Err())
				}), a.log)
				commit, err := guard.Prepare(admin.TCPSettings{Listen: "127.0.0.1:0", Tokens: admin.Tokens{Admin: token}},
					func(file string) (string, error) { return file + token, nil })
				if err != nil {
					t.Fatal(err)
				}
				commit()
				client, server := net.Pipe()
				defer client.Close()
				a.serve(a.newServer(t.Context(), guard), &oneConnection{server})
				if _, err := io.WriteString(client, c.request); err != nil {
					t.Fatal(err)
				}
				if c.want == "" {
					if strings.HasPrefix(c.request, "POST") {
						go io.Copy(io.Discard, client) //nolint:errcheck // It ends with the connection.
					}
					time.Sleep(time.Minute)
					if client.SetDeadline(time.Time{}) == nil {
						t.Error("the connection is still open")
					}
				} else if answer, _ := io.ReadAll(client); !strings.Contains(string(answer), c.want) {
					t.Errorf("the answer is %q", answer)
				}
			})
		})
	}
}
