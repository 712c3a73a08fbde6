// Package handover starts a successor process and gives it descriptors and a
// message.
//
// The successor finds a socket at descriptor 3, and the files after it. It reads
// one JSON value from the socket and writes one back: either that it is serving,
// or why it cannot. The two ends are different versions of hlb, so fields may be
// added to these values but never change their meaning.
package handover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// variable tells a process that it is a successor.
	variable = "HLB_HANDOVER"
	socketFD = 3
	// lastWords is how long a reply may trail the exit of the process that wrote it.
	lastWords = time.Second
)

type offer[T any] struct {
	Files   []string `json:"files"`
	Message T        `json:"message"`
}

// Reply is what a successor says of itself.
type Reply struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
	Error   string `json:"error,omitempty"`
}

// Start runs binary with this process's arguments, and returns once it is
// serving. If it fails, or ctx ends first, it has been killed when Start returns.
func Start[T any](ctx context.Context, binary string, files map[string]syscall.Conn, message T) (Reply, error) {
	cmd := exec.Command(binary, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// With WATCHDOG_PID, the successor would take systemd's watchdog for another's.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "WATCHDOG_PID=")
	}), variable+"=1")
	cmd.SysProcAttr = parentage()

	conn, names, err := spawn(cmd, files)
	if err != nil {
		return Reply{}, err
	}
	defer conn.Close()
	exited := make(chan struct{})
	go func() { // ends with the successor, or with this process
		// A sibling cannot be waited for. Its end shows on the socket alone.
		if _ = cmd.Wait(); cmd.ProcessState != nil {
			_ = conn.SetDeadline(time.Now().Add(lastWords))
		}
		close(exited)
	}()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var reply Reply
	_ = json.NewEncoder(conn).Encode(offer[T]{names, message}) // one that stops reading may still say why
	err = json.NewDecoder(conn).Decode(&reply)
	if err == nil && reply.Error == "" {
		return reply, nil
	}
	select {
	case <-exited:
	case <-ctx.Done():
	case <-time.After(lastWords):
	}
	_ = cmd.Process.Kill() // fails if it has exited
	<-exited
	switch {
	case reply.Error != "":
		return Reply{}, errors.New(reply.Error)
	case ctx.Err() != nil:
		return Reply{}, context.Cause(ctx)
	case cmd.ProcessState == nil:
		return Reply{}, errors.New("it ended before it was serving; hlb's log has what it printed")
	}
	return Reply{}, fmt.Errorf("it ended before it was serving (%v); hlb's log has what it printed", cmd.ProcessState)
}

// spawn starts cmd, and returns this end of its socket and the order of its files.
func spawn(cmd *exec.Cmd, files map[string]syscall.Conn) (conn net.Conn, names []string, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	ours := os.NewFile(uintptr(pair[0]), "handover")
	defer ours.Close()
	cmd.ExtraFiles = []*os.File{os.NewFile(uintptr(pair[1]), "handover")}
	defer func() {
		for _, f := range cmd.ExtraFiles {
			f.Close()
		}
	}()
	for name, file := range files {
		f, err := Duplicate(file)
		if err != nil {
			return nil, nil, err
		}
		names, cmd.ExtraFiles = append(names, name), append(cmd.ExtraFiles, f)
	}
	if conn, err = net.FileConn(ours); err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, names, nil
}

// Duplicate returns another descriptor for conn. The one from a listener's File
// method will not do: os/exec would switch it to blocking, and with it the
// listener that is still in use.
func Duplicate(conn syscall.Conn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var duplicate int
	if err := raw.Control(func(fd uintptr) { duplicate, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(duplicate), "duplicate"), nil
}

// Inheritance is what a successor was given.
type Inheritance[T any] struct {
	Files   map[string]*os.File
	Message T

	socket io.WriteCloser
}

// Receive returns what the process before left, or nil if there was none. The
// caller owes it a Reply.
func Receive[T any]() (*Inheritance[T], error) {
	if os.Getenv(variable) == "" {
		return nil, nil
	}
	_ = os.Unsetenv(variable) // cannot fail on Unix
	socket := os.NewFile(socketFD, "handover")
	var o offer[T]
	if err := json.NewDecoder(socket).Decode(&o); err != nil {
		socket.Close()
		return nil, fmt.Errorf("take over from the old process: %w", err)
	}
	in := &Inheritance[T]{Files: map[string]*os.File{}, Message: o.Message, socket: socket}
	for i, name := range o.Files {
		fd := socketFD + 1 + i
		syscall.CloseOnExec(fd)
		in.Files[name] = os.NewFile(uintptr(fd), name)
	}
	return in, nil
}

// Reply tells the old process that this one is serving, or why not. If the old
// one has died, there is nobody to tell and no reason to stop.
func (in *Inheritance[T]) Reply(version string, failure error) {
	defer in.socket.Close()
	reply := Reply{PID: os.Getpid(), Version: version}
	if failure != nil {
		reply.Error = failure.Error()
	}
	_ = json.NewEncoder(in.socket).Encode(reply)
}
