package sock

import (
	"math"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// These bound the descriptors and the kernel's memory that stalled peers can tie
// up. Those who get no pipe copy instead.
const maxPipes, pipeSize = 8, 512 << 10

type pipe struct{ in, out int }

var (
	pipesInUse = semaphore.NewWeighted(affordablePipes())
	idlePipes  = make(chan pipe, maxPipes)
	pipeExpiry = time.AfterFunc(math.MaxInt64, closeIdlePipes)
)

// affordablePipes leaves a low limit on descriptors to the connections.
func affordablePipes() int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad argument
	return int64(min(maxPipes, limit.Cur/512))
}

func takePipe() (_ pipe, found bool) {
	if !pipesInUse.TryAcquire(1) {
		return pipe{}, false
	}
	select {
	case p := <-idlePipes:
		return p, true
	default:
	}
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		pipesInUse.Release(1)
		return pipe{}, false
	}
	_, _ = unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, pipeSize) // The default size works too.
	return pipe{in: ends[1], out: ends[0]}, true
}

// release keeps only a pipe that is known to be empty. What is left in another
// would reach its next user's peer.
func (p pipe) release(empty bool) {
	defer pipesInUse.Release(1)
	if !empty {
		p.close()
		return
	}
	idlePipes <- p
	pipeExpiry.Reset(time.Second)
}

func (p pipe) close() {
	closeSocket(p.in)
	closeSocket(p.out)
}

func closeIdlePipes() {
	for {
		select {
		case p := <-idlePipes:
			p.close()
		default:
			return
		}
	}
}
