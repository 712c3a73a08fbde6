package state

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/pool"
)

var drained = State{
	Nodes: []pool.Override{
		{Pool: "api", Node: "a", Drained: true},
		{Pool: "api", Node: "b", Added: &pool.NodeSettings{Name: "b", Address: "127.0.0.1:1", Weight: 2}},
	},
	DrainedBy: map[string]string{"api/a": "roll"},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(d.Close)
	return d
}

func overwrite(t testing.TB, d *Dir, name, text string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(d.path, name), []byte(text), 0o600))
}

func TestSavedStateComesBackAndIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state")
	d := open(t, path)
	must(t, d.Save(drained))
	d.Close()

	got, damage, err := open(t, path).Load()
	if err != nil || damage != nil || !reflect.DeepEqual(got, drained) {
		t.Errorf("Load = %+v, %v, %v", got, damage, err)
	}
	for _, name := range []string{".", fileName, copyName} {
		if info, err := os.Stat(filepath.Join(path, name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", name, info, err)
		}
	}
}

func TestOneOwnerAtATime(t *testing.T) {
	path := t.TempDir()
	first := open(t, path)
	if _, err := Open(path); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), path) {
		t.Errorf("second Open: %v", err)
	}
	first.Close()
	open(t, path)
}

func TestDamagedFileIsKeptAndTheCopyStandsIn(t *testing.T) {
	for name, text := range map[string]string{
		"empty":         "",
		"zeros":         "\x00\x00\x00\x00",
		"cut short":     `{"version": 1, "nodes": [{"pool": "api", "no`,
		"no version":    `{}`,
		"null":          `null`,
		"flipped key":   `{"version": 1, "nodes": [{"pool": "api", "node": "a", "drainee": true}]}`,
		"nameless":      `{"version": 1, "nodes": [{"drained": true}]}`,
		"trailing text": `{"version": 1}{"nodes": []}`,
		"deep":          strings.Repeat("[", 200_000),
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, t.TempDir())
			must(t, d.Save(drained))
			overwrite(t, d, fileName, text)
			for range 2 {
				got, damage, err := d.Load()
				if err != nil || damage == nil || !damage.Recovered || !reflect.DeepEqual(got, drained) {
					t.Fatalf("Load = %+v, %+v, %v", got, damage, err)
				}
			}
			must(t, d.Save(drained))
			kept := d.Damaged()
			if len(kept) != 1 {
				t.Fatalf("kept %v", kept)
			}
			if data, _ := os.ReadFile(kept[0]); string(data) != text {
				t.Errorf("the kept file has %.40q", data)
			}
		})
	}
}

func TestLosingBothCopiesIsReported(t *testing.T) {
	d := open(t, t.TempDir())
	overwrite(t, d, fileName, "x")
	overwrite(t, d, copyName, "y")
	if got, damage, err := d.Load(); err != nil || damage == nil || damage.Recovered || got.Nodes != nil {
		t.Errorf("Load = %+v, %+v, %v", got, damage, err)
	}
}

func TestDamagedFileIsNotOverwrittenBeforeItIsKept(t *testing.T) {
	d := open(t, t.TempDir())
	overwrite(t, d, fileName, "precious")
	overwrite(t, d, scratchName, "a file in the way of every write")
	if _, damage, _ := d.Load(); damage == nil || d.Save(drained) == nil {
		t.Fatalf("damage = %v, or Save succeeded", damage)
	}
	must(t, os.Remove(filepath.Join(d.path, scratchName)))
	must(t, d.Save(drained))
	if kept := d.Damaged(); len(kept) != 1 {
		t.Errorf("kept %v", kept)
	}
}

func TestDeletingTheFileForgetsEverything(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Save(drained))
	must(t, os.Remove(filepath.Join(d.path, fileName)))
	if got, damage, err := d.Load(); err != nil || damage != nil || got.Nodes != nil {
		t.Errorf("Load = %+v, %v, %v", got, damage, err)
	}
}

func TestFileOfANewerVersionIsRefused(t *testing.T) {
	d := open(t, t.TempDir())
	overwrite(t, d, fileName, `{"version": 2, "nodes": "in a new form"}`)
	if _, _, err := d.Load(); !errors.Is(err, ErrNewer) {
		t.Errorf("Load: %v", err)
	}
}

func TestFileSavedByAWindowsEditorIsRead(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Save(drained))
	data, err := d.contents(fileName)
	must(t, err)
	overwrite(t, d, fileName, "\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n"))
	if got, damage, err := d.Load(); err != nil || damage != nil || !reflect.DeepEqual(got, drained) {
		t.Errorf("Load = %+v, %v, %v", got, damage, err)
	}
}

func TestFolderThatCannotBeMadeFailsOnlyWritesUntilItCan(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "obstacle")
	must(t, os.WriteFile(obstacle, nil, 0o600))
	d := open(t, filepath.Join(obstacle, "state"))
	if _, damage, err := d.Load(); err != nil || damage != nil {
		t.Errorf("Load: %v, %v", damage, err)
	}
	if secret, err := d.Secret("s"); err == nil || len(secret) < minSecretLength || d.Save(drained) == nil {
		t.Errorf("Secret = %q, %v; or Save succeeded", secret, err)
	}
	must(t, os.Remove(obstacle))
	must(t, d.Save(drained))
	if _, err := Open(d.path); !errors.Is(err, ErrLocked) {
		t.Errorf("the folder was written to without its lock: %v", err)
	}
}

func TestDeletedFolderIsMadeAndLockedAgain(t *testing.T) {
	d := open(t, filepath.Join(t.TempDir(), "state"))
	must(t, os.RemoveAll(d.path))
	must(t, d.Save(drained))
	if _, err := Open(d.path); !errors.Is(err, ErrLocked) {
		t.Errorf("second Open: %v", err)
	}
}

func TestSecretIsStableAndNeverShort(t *testing.T) {
	d := open(t, t.TempDir())
	first, err := d.Secret("a")
	must(t, err)
	again, _ := d.Secret("a")
	other, _ := d.Secret("b")
	if again != first || other == first {
		t.Errorf("secrets %q, %q and %q", first, again, other)
	}
	overwrite(t, d, "a", "x\n")
	if replaced, _ := d.Secret("a"); len(replaced) < minSecretLength {
		t.Errorf("a truncated file gave %q", replaced)
	}
}

func TestNoPrefixOfAFileIsTakenForAState(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Save(drained))
	data, err := d.contents(fileName)
	must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.IntRange(0, len(data)-len("}\n")).Draw(t, "length")
		if s, err := decode(data[:length]); err == nil {
			t.Fatalf("decoded %+v", s)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"version": 1, "nodes": [{"pool": "api", "node": "a", "drained": true}], "beats": {"job": {"watched": "2030-01-01T00:00:00Z"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := decode([]byte(text))
		if err != nil && !reflect.DeepEqual(s, State{}) {
			t.Errorf("a damaged file gave %+v", s)
		}
	})
}
