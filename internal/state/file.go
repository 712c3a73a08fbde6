package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/monitor"
	"github.com/hlb/hlb/pool"
)

const (
	// version must grow with any change to State: an unknown field is damage.
	version = 1

	fileName = "state.json"
	// copyName is written first, so it is never behind the file it stands in for.
	copyName      = fileName + ".copy"
	damagedPrefix = fileName + ".damaged-"

	maxFileSize = 64 << 20
)

// ErrNewer means that a later version of hlb wrote the state file.
var ErrNewer = errors.New("written by a newer hlb")

// State is what commands have changed.
type State struct {
	Nodes []pool.Override `json:"nodes,omitempty"`
	// DrainedBy names the tool behind a drain, by POOL/NODE.
	DrainedBy map[string]string `json:"drained_by,omitempty"`
	// Beats has the last heartbeat of each monitor.
	Beats map[string]monitor.Beat `json:"beats,omitempty"`
	// OpenAlerts were owed a recovery at shutdown.
	OpenAlerts []alert.Alert `json:"open_alerts,omitempty"`
}

type file struct {
	Version int `json:"version"`
	State
}

// Damage describes a state file that could not be used.
type Damage struct {
	Cause error
	// Recovered is set if the second copy stood in, so that nothing was lost.
	Recovered bool
}

// Load reads the state. A damaged file is kept under another name and described,
// and the state is then that of the second copy, or empty. The only error is
// ErrNewer.
func (d *Dir) Load() (State, *Damage, error) {
	s, err := d.read(fileName)
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return s, nil, nil
	case errors.Is(err, ErrNewer):
		return s, nil, fmt.Errorf("%w; run that version, or delete the file to forget its drains and added nodes", err)
	}
	d.unkept = d.keepDamaged() != nil
	s, copyErr := d.read(copyName)
	return s, &Damage{Cause: err, Recovered: copyErr == nil}, nil
}

// Save writes the state. A crash at any moment leaves the old one or the new.
func (d *Dir) Save(s State) error {
	data, err := json.MarshalIndent(file{version, s}, "", "  ")
	if err != nil {
		return err
	}
	if d.unkept {
		if err := d.keepDamaged(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("keep the damaged state file: %w", err)
		}
		d.unkept = false
	}
	data = append(data, '\n')
	if err := d.write(copyName, data); err != nil {
		return err
	}
	return d.write(fileName, data)
}

// Damaged lists the damaged files that were kept and not yet deleted. Unlike
// the other methods, it may be called at any time.
func (d *Dir) Damaged() []string {
	entries, _ := os.ReadDir(d.path) // Load reports a folder that cannot be read.
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), damagedPrefix) {
			paths = append(paths, filepath.Join(d.path, entry.Name()))
		}
	}
	return paths
}

func (d *Dir) read(name string) (State, error) {
	data, err := d.contents(name)
	if err != nil {
		return State{}, err
	}
	s, err := decode(data)
	if err != nil {
		return State{}, fmt.Errorf("%s: %w", filepath.Join(d.path, name), err)
	}
	return s, nil
}

func (d *Dir) contents(name string) ([]byte, error) {
	f, err := os.Open(filepath.Join(d.path, name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize))
}

func decode(data []byte) (State, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return State{}, err
	}
	if head.Version > version {
		return State{}, ErrNewer
	}
	if head.Version != version {
		return State{}, errors.New("it has no version")
	}
	var f file
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&f); err != nil {
		return State{}, err
	}
	for _, o := range f.Nodes {
		if o.Pool == "" || o.Node == "" {
			return State{}, errors.New("an entry names no node")
		}
	}
	return f.State, nil
}

// keepDamaged copies the state file rather than moving it, since after a crash
// a missing file would read as no drains at all. The name follows the contents,
// so that restarts do not pile up copies.
func (d *Dir) keepDamaged() error {
	data, err := d.contents(fileName)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return d.write(fmt.Sprintf("%s%x", damagedPrefix, sum[:4]), data)
}
