package sock

import "syscall"

// transfer is one attempt to send or to receive, which does not wait.
type transfer struct {
	conn  *Conn
	bytes []byte
	moved int
	errno syscall.Errno
}

type direction uint8

const (
	sending direction = iota
	receiving
)

// perform makes the transfers, in few system calls if there is a ring.
func (r *ring) perform(way direction, transfers []transfer) {
	for len(transfers) > 0 {
		var done int
		if r != nil && len(transfers) > 1 {
			done = r.submit(way, transfers)
		}
		if done == 0 {
			done = 1
			transfers[0].perform(way)
		}
		transfers = transfers[done:]
	}
}

func (t *transfer) perform(way direction) {
	if way == sending {
		t.moved, t.errno = send(t.conn.fd, t.bytes, nil, 0)
	} else {
		t.moved, t.errno = recv(t.conn.fd, t.bytes)
	}
	t.moved = max(t.moved, 0)
}
