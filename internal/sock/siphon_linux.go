package sock

import (
	"syscall"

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
		limit, from.siphoned = limit-int64(n), true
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
