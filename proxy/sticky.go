package proxy

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/pool"
)

// stickyRefresh bounds how often unknown cookies make hlb list the nodes again.
const stickyRefresh = time.Second

// sticky keeps a client on its node with a cookie. The value is a signature of
// the node's name, so it reveals nothing, and no client can choose a node that
// it was not given.
type sticky struct {
	cookie string
	pool   *pool.Pool
	secret []byte

	mu     sync.Mutex
	names  map[string]string // of nodes, by signature
	listed time.Time
}

func (s *sticky) sign(node string) string {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte(s.pool.Name() + "/" + node))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

// node returns the node that a cookie's value stands for, or nil.
func (s *sticky) node(value []byte) *pool.Node {
	if len(value) == 0 {
		return nil
	}
	s.mu.Lock()
	name, known := s.names[string(value)]
	if !known && time.Since(s.listed) > stickyRefresh {
		s.names, s.listed = make(map[string]string), time.Now()
		for _, node := range s.pool.Status().Nodes {
			s.names[s.sign(node.Name)] = node.Name
		}
		name, known = s.names[string(value)]
	}
	s.mu.Unlock()
	if !known {
		return nil
	}
	return s.pool.Node(name)
}

var clientSeed = maphash.MakeSeed()

// client tells clients apart by their address and, behind a shared one, by
// their cookies.
func (*sticky) client(x *exchange) uint64 {
	return maphash.Bytes(clientSeed, x.entry.Client) ^ maphash.Bytes(clientSeed, x.request.Header.Named("Cookie"))
}

// setCookie returns the field that ties a client to node.
func (s *sticky) setCookie(node *pool.Node, secure bool) message.Field {
	value := s.sign(node.Name())
	s.mu.Lock()
	if s.names != nil {
		s.names[value] = node.Name() // It may have joined since the listing.
	}
	s.mu.Unlock()
	cookie := http.Cookie{Name: s.cookie, Value: value, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode}
	return message.TextField("Set-Cookie", cookie.String())
}
