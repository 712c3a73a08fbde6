package certs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

// Manager keeps the certificates of the committed plan current. It outlasts
// reloads. Commit and Close take turns; the rest is safe at any time.
type Manager struct {
	dir string
	log *zap.Logger
	// watchEvery is how often the user's files are looked at, and renewEvery
	// how often ordered certificates are considered for renewal.
	watchEvery, renewEvery time.Duration

	current atomic.Pointer[Plan]
	// authority is nil while no name is ordered.
	authority atomic.Pointer[authority]

	mu           sync.Mutex
	closed       bool
	stopWatching func()
}

// NewManager returns a manager that stores accounts and ordered certificates
// under dir, which is made on first use and closed to other users.
func NewManager(dir string, log *zap.Logger) *Manager {
	m := &Manager{
		dir:          dir,
		log:          log,
		watchEvery:   2 * time.Second,
		renewEvery:   certmagic.DefaultRenewCheckInterval,
		stopWatching: func() {},
	}
	m.current.Store(new(Plan))
	return m
}

// Commit makes the plan the current one. Stored certificates are in use when
// it returns, and missing ones are ordered in the background. The listeners
// must be bound by now, or certmagic would bind their addresses itself.
func (p *Plan) Commit(listeners Listeners) {
	m := p.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.current.Store(p)
	m.stopWatching()
	if len(p.pairs) > 0 {
		m.stopWatching = spawn(func(ctx context.Context) { m.watch(ctx, p.pairs) })
	}

	old := m.authority.Load()
	if old != nil && len(p.ordered) > 0 && old.suits(p, listeners) {
		old.manage(p.ordered, nil)
		return
	}
	if old != nil {
		old.close()
	}
	var next *authority
	if len(p.ordered) > 0 {
		next = m.startAuthority(p, listeners)
		next.manage(p.ordered, old)
	}
	m.authority.Store(next)
}

// Close stops watching and ordering, and gives up the storage's locks for a
// successor to take. Handshakes go on with the certificates at hand.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.closed = true
	m.stopWatching()
	if a := m.authority.Load(); a != nil {
		a.close()
	}
}

func (m *Manager) watch(ctx context.Context, pairs map[Pair]*watchedPair) {
	ticker := time.NewTicker(m.watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for _, pair := range pairs {
				pair.refresh(now, m.log)
			}
		}
	}
}

// spawn starts work, and returns a function that cancels it and waits for it.
func spawn(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
