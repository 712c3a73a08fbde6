package sock

import (
	"math"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// Siphon sends up to limit bytes that have piled up in from's socket, without
// their leaving the kernel, and calls taken before it sends each part. It may
// take none, and never waits for from, whose reader must be the caller. An error
// is the write's; the end of from's input shows at its next Peek.
func (c *Conn) Siphon(from *Conn, limit int64, taken func(n int64)) error {
	if c.secure != nil || from.secure != nil || limit < smallRead || !from.undrained || from.holdsInput() {
		return nil
	}
	p, found := takePipe()
	if !found {
		return nil
	}
	err := c.Flush()
	c.behind.Lock()
	defer c.behind.Unlock()
	for err == nil && limit > 0 {
		n, _ := splice(from.fd, p.in, limit)
		if n <= 0 {
			break
		}
		limit -= int64(n)
		taken(int64(n))
		if err = c.writeFault(); err == nil {
			err = c.untilSent(int64(n), c.timeout, func() (int, syscall.Errno) { return splice(p.out, c.fd, pipeSize) })
		}
	}
	p.release(err == nil)
	return err
}

func splice(from, to int, limit int64) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(min(limit, pipeSize)), unix.SPLICE_F_NONBLOCK)
	return int(n), errno
}

// These bound the descriptors and the kernel's memory that stalled peers can tie
// up. Those who get no pipe copy instead.
const maxPipes, pipeSize = 8, 512 << 10

type pipe struct{ in, out int }

var (
	pipesInUse = semaphore.NewWeighted(maxPipes)
	idlePipes  = make(chan pipe, maxPipes)
	pipeExpiry = time.AfterFunc(math.MaxInt64, closeIdlePipes)
)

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
