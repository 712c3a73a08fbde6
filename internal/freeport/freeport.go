// Package freeport finds addresses for tests and benchmarks whose servers
// cannot be told to listen on port 0.
package freeport

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"syscall"
)

const first, count = 12000, 20000

// unused has each port once, since a server may take a while to claim its own.
var (
	mu     sync.Mutex
	unused = rand.Perm(count)
)

// Addr returns a loopback address that nothing listens on, or panics. Its port
// is below those that systems give to outgoing connections, so that none of
// them can take it while its server is starting or restarting.
func Addr() string {
	mu.Lock()
	defer mu.Unlock()
	for len(unused) > 0 {
		port := first + unused[0]
		if unused = unused[1:]; isFree(port) {
			return "127.0.0.1:" + strconv.Itoa(port)
		}
	}
	panic("freeport: no port is left")
}

func isFree(port int) bool {
	// A child that started meanwhile would keep the port for a moment longer.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		panic("freeport: " + err.Error())
	}
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	_ = syscall.Close(fd)
	return err == nil
}
