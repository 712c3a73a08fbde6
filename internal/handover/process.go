package handover

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Binary returns the path at which a new version will appear. It must be called
// at start-up, before a package replaces the file. Symbolic links are kept, so
// that pointing one at a new release works too.
func Binary() (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	named, err := exec.LookPath(os.Args[0])
	if err != nil || !sameFile(named, running) {
		return running, nil
	}
	return filepath.Abs(named)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// containerInits exit when their first child does.
var containerInits = []string{"docker-init", "tini", "tini-static", "dumb-init", "catatonit", "podman-init"}

// firstPIDs tells that first child from an orphan that the init has adopted. The
// container runtime's own threads use up the ids before it.
const firstPIDs = 32

// Possible says why a successor would not outlive this process, if it would not.
func Possible() error {
	const replace = ", so its exit would end the container; start a new container instead"
	if os.Getpid() == 1 {
		return errors.New("hlb is PID 1" + replace)
	}
	if os.Getppid() == 1 && os.Getpid() < firstPIDs {
		comm, _ := os.ReadFile("/proc/1/comm") // only Linux has containers
		if name := strings.TrimSpace(string(comm)); slices.Contains(containerInits, name) {
			return errors.New("hlb is the command of " + name + replace)
		}
	}
	if os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) && os.Getenv("NOTIFY_SOCKET") == "" {
		return errors.New("systemd would stop the service when this process exits; set Type=notify in the unit, and restart it")
	}
	return nil
}
