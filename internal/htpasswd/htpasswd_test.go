package htpasswd

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func mustParse(t *testing.T, content string) *Users {
	t.Helper()
	users, err := Parse([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return users
}

func admits(users *Users, name, password string) bool {
	right, _ := NewVerifier().Verify(users, []byte(name), []byte(password), 0)
	return right
}

func TestEveryScheme(t *testing.T) {
	content, err := os.ReadFile("testdata/users")
	if err != nil {
		t.Fatal(err)
	}
	users := mustParse(t, string(content)+"locked:!\n")
	for name := range strings.FieldsSeq("bcrypt apr1 md5 sha1 ssha sha256 sha512 rounds plain") {
		if !admits(users, name, "sécret") || admits(users, name, "secret") || admits(users, name, "") {
			t.Errorf("%s tells right from wrong badly", name)
		}
	}
	if admits(users, "stranger", "sécret") || admits(users, "locked", "!") || admits(mustParse(t, ""), "", "") {
		t.Error("someone without a password got in")
	}
}

func TestPasswordsOfEveryLengthAgainstApache(t *testing.T) {
	if _, err := exec.LookPath("htpasswd"); err != nil {
		t.Skip("htpasswd is not installed")
	}
	for _, scheme := range []string{"-m", "-2", "-5"} {
		for _, length := range []int{0, 1, 16, 33, 64, 150} {
			password := strings.Repeat("pass word", 20)[:length]
			line, err := exec.Command("htpasswd", "-nb", scheme, "ada", password).Output()
			if err != nil {
				t.Skipf("this htpasswd lacks %s", scheme)
			}
			if !admits(mustParse(t, string(line)), "ada", password) {
				t.Errorf("%s refuses its password of %d bytes", line, length)
			}
		}
	}
}

func TestOddSaltsAndRoundsMatchNothing(t *testing.T) {
	hashes := []string{"$1$$" + strings.Repeat("a", 22)}
	for _, setting := range []string{"", "rounds=x", "rounds=1$s", "rounds=01000$", "rounds=1000$rounds=1"} {
		hashes = append(hashes, "$5$"+setting+"$"+strings.Repeat("a", 43))
	}
	for _, hash := range hashes {
		if admits(mustParse(t, "ada:"+hash), "ada", "") {
			t.Errorf("%s matched", hash)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, content := range []string{
		"\ufeffada:{PLAIN}x\r\n", "# c\r\rada:{PLAIN}x", "  ada : {PLAIN}x \t\n", "ada:{PLAIN}x:a comment\nada:{PLAIN}y",
		"\xff\xfea\x00d\x00a\x00:\x00{\x00P\x00L\x00A\x00I\x00N\x00}\x00x\x00",
	} {
		if !admits(mustParse(t, content), "ada", "x") {
			t.Errorf("%q was misread", content)
		}
	}
}

func TestMistakesNameTheirLineAndNoSecret(t *testing.T) {
	for _, line := range []string{
		"hunter2", "ada:hunter2", "ada:", "ada:$2y$05$hunter2", "ada:$apr1$hunter2", "ada:{SHA}hunter2", "ada:$6$hunter2",
		"ada:$2y$31$" + strings.Repeat("a", 53), "ada:$5$rounds=999999999$s$" + strings.Repeat("a", 43),
	} {
		_, err := Parse([]byte("\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestEditsAreFollowed(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "users"), time.Now()
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("ada:{PLAIN}old")
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	write("ada:{PLAIN}new")
	if users, err := file.Users(now); err != nil || !admits(users, "ada", "new") {
		t.Errorf("the new password is refused: %v", err)
	}
	write("broken")
	if _, err := file.Users(now.Add(recheck)); err == nil {
		t.Error("a broken file still admits its former users")
	}
}

// slowUsers has one user, whose hash takes 100 ms and counts its runs.
func slowUsers(runs *atomic.Int32) *Users {
	s := &secret{text: "slow", slow: true, matches: func(password []byte) bool {
		runs.Add(1)
		time.Sleep(100 * time.Millisecond)
		return string(password) == "right"
	}}
	return &Users{hashes: map[string]*secret{"ada": s}, decoy: s}
}

func TestARightPasswordIsHashedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		users, v := slowUsers(&runs), NewVerifier()
		for range 2 {
			var wg sync.WaitGroup
			for range 200 {
				wg.Go(func() {
					if right, err := v.Verify(users, []byte("ada"), []byte("right"), 1); !right {
						t.Errorf("refused: %v", err)
					}
				})
			}
			wg.Wait()
		}
		if runs.Load() != 1 {
			t.Errorf("hashed %d times", runs.Load())
		}
	})
}

func TestGuessingIsBoundedAndLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs, busy atomic.Int32
		users, v, start := slowUsers(&runs), NewVerifier(), time.Now()
		var wg sync.WaitGroup
		for i := range 500 {
			wg.Go(func() {
				if _, err := v.Verify(users, []byte("ada"), []byte(strconv.Itoa(i)), 1); errors.Is(err, ErrBusy) {
					busy.Add(1)
				}
			})
		}
		synctest.Wait()
		if right, err := v.Verify(users, []byte("ada"), []byte("right"), 2); !right {
			t.Errorf("another client was refused: %v", err)
		}
		wg.Wait()
		if busy.Load() != 500-MaxWaitingPerClient || time.Since(start) < MaxWaitingPerClient*200*time.Millisecond {
			t.Errorf("%d refused at once, and %d hashed in %v", busy.Load(), runs.Load(), time.Since(start))
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("ada:$apr1$salt$0123456789012345678901\nbob:{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		users, err := Parse(content)
		if err != nil {
			return
		}
		for name, s := range users.hashes {
			if !s.slow && s.matches([]byte("\n")) {
				t.Errorf("%s accepts a password that no line can hold", name)
			}
		}
	})
}
