// Package freeport finds addresses for tests and benchmarks whose servers
// cannot be told to listen on port 0.
package freeport

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Addr returns a loopback address that nothing listens on, or panics. Its port
// is below those that systems give to outgoing connections, so that none of
// them can take it while its server is starting or restarting.
func Addr() string {
	const first, count = 12000, 20000
	for attempt := 0; ; attempt++ {
		addr := "127.0.0.1:" + strconv.Itoa(first+rand.IntN(count))
		l, err := net.Listen("tcp", addr)
		if err == nil {
			_ = l.Close()
			return addr
		}
		if attempt == 100 {
			panic("freeport: " + err.Error())
		}
	}
}
