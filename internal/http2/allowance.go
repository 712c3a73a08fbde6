package http2

import "time"

const (
	allowanceBurst     = 1000
	allowancePerSecond = 100
)

// allowance bounds something that costs the server more than the client and
// gets no request answered. Useful work earns more of it, so a busy client
// never runs out, and time restores it.
type allowance struct {
	spent    int64 // below zero after more was earned than spent
	restored time.Time
}

func (a *allowance) earn(n int) { a.spent -= int64(n) }

// spend reports whether there was anything left. It reads the clock only
// when there seems not to be.
func (a *allowance) spend() bool {
	if a.spent++; a.spent <= allowanceBurst {
		return true
	}
	now := time.Now()
	if due := int64(now.Sub(a.restored) / (time.Second / allowancePerSecond)); due > 0 {
		a.spent, a.restored = max(a.spent-due, 0), now
	}
	return a.spent <= allowanceBurst
}
