package sock

import (
	"sync"
	"time"
)

const (
	closeBatch = 128
	closeDelay = 25 * time.Millisecond
)

// finished holds sockets whose peers have been told of the end. They are closed
// in batches, because a close wakes the runtime's monitor thread, which then
// polls for a while and costs more than the close itself.
var finished struct {
	mu      sync.Mutex
	sockets []Socket
}

func closeSoon(socket Socket) {
	finished.mu.Lock()
	finished.sockets = append(finished.sockets, socket)
	waiting := len(finished.sockets)
	finished.mu.Unlock()
	switch waiting {
	case 1:
		time.AfterFunc(closeDelay, closeFinished)
	case closeBatch:
		closeFinished()
	}
}

func closeFinished() {
	finished.mu.Lock()
	sockets := finished.sockets
	finished.sockets = nil
	finished.mu.Unlock()
	for _, socket := range sockets {
		socket.Close()
	}
}
