package htpasswd

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/hlb/hlb/internal/cores"
)

// Limits on checking passwords.
const (
	// MaxPassword is in bytes. The crypt schemes take longer for longer ones.
	MaxPassword = 256
	// MaxWaiting bounds the different guesses that wait to be hashed.
	MaxWaiting = 64
	// MaxWaitingPerClient keeps one client from taking all of those places.
	MaxWaitingPerClient = 8

	maxRemembered = 50_000
	// maxRest keeps a very costly hash from stalling everyone for as long again.
	maxRest = time.Second
)

// ErrBusy means that a password was not checked because too many are waiting.
var ErrBusy = errors.New("too many passwords are waiting to be checked")

// Verifier checks passwords at a bounded cost. It remembers those that were
// right, hashes one at a time, and after a wrong one rests for as long as that
// took: guessing gets half a core at most, and users who are in never wait.
type Verifier struct {
	salt [16]byte
	// turn is held while hashing or resting.
	turn chan struct{}

	mu       sync.RWMutex
	right    map[fingerprint]bool
	checks   map[fingerprint]*check
	byClient map[uint64]int
}

// fingerprint stands for a name, its hash and a password, so that no password
// is kept, and a changed hash is never met by what was remembered for the old.
type fingerprint [sha256.Size]byte

// check is shared by the requests that bring the same credentials at once.
type check struct {
	done  chan struct{}
	right bool
}

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	v := &Verifier{
		turn:     make(chan struct{}, 1),
		right:    map[fingerprint]bool{},
		checks:   map[fingerprint]*check{},
		byClient: map[uint64]int{},
	}
	rand.Read(v.salt[:])
	return v
}

// Verify reports whether a user has a password. client tells callers apart.
func (v *Verifier) Verify(users *Users, name, password []byte, client uint64) (bool, error) {
	s, known := users.hashes[string(name)]
	if !known {
		s = users.decoy
	}
	if s == nil || len(password) > MaxPassword {
		return false, nil
	}
	if !s.slow {
		return s.matches(password) && known, nil
	}
	var room [256]byte
	input := append(append(room[:0], v.salt[:]...), s.text...)
	input = append(append(append(append(input, ':'), name...), ':'), password...)
	id := fingerprint(sha256.Sum256(input))

	v.mu.RLock()
	right := v.right[id]
	v.mu.RUnlock()
	if right && known {
		return true, nil
	}
	right, err := v.checkOnce(id, client, func() bool { return s.matches(password) && known })
	return right && known, err
}

func (v *Verifier) checkOnce(id fingerprint, client uint64, matches func() bool) (bool, error) {
	v.mu.Lock()
	if running := v.checks[id]; running != nil {
		v.mu.Unlock()
		<-running.done
		return running.right, nil
	}
	if len(v.checks) >= MaxWaiting || v.byClient[client] >= MaxWaitingPerClient {
		v.mu.Unlock()
		return false, ErrBusy
	}
	c := &check{done: make(chan struct{})}
	v.checks[id] = c
	v.byClient[client]++
	v.mu.Unlock()

	c.right = v.inTurn(matches)

	v.mu.Lock()
	defer v.mu.Unlock()
	if c.right {
		if len(v.right) >= maxRemembered {
			clear(v.right)
		}
		v.right[id] = true
	}
	delete(v.checks, id)
	if v.byClient[client]--; v.byClient[client] == 0 {
		delete(v.byClient, client)
	}
	close(c.done)
	return c.right, nil
}

func (v *Verifier) inTurn(matches func() bool) bool {
	v.turn <- struct{}{}
	defer func() { <-v.turn }()
	cores.UseAll()
	start := time.Now()
	if matches() {
		return true
	}
	time.Sleep(min(time.Since(start), maxRest))
	return false
}
