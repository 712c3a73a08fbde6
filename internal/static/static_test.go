package static

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

type recorder struct{ body []byte }

func (r *recorder) Write(b []byte) error { r.body = append(r.body, b...); return nil }

func fetch(f *Folder, path string, request ...message.Field) (*message.Response, string, error) {
	var file File
	if err := f.Open(&file, []byte(path), request); err != nil {
		return nil, "", err
	}
	defer file.Close()
	var out recorder
	head := file.Head(request)
	err := file.Send(&out)
	return head, string(out.body), err
}

// anHourLater runs test at a time when files made now are old enough to cache.
func anHourLater(t *testing.T, test func(*testing.T)) {
	then := time.Now().Add(time.Hour)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(then))
		test(t)
	})
}

func TestChangesShowAtOnce(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/v1/a", "one")
	write(t, dir+"/v2/a", "two")
	check(t, os.Symlink(dir+"/v1", dir+"/current"))
	anHourLater(t, func(t *testing.T) {
		f := &Folder{Root: dir + "/current", Cache: new(Cache)}
		expect := func(want string) {
			t.Helper()
			for range 2 {
				if _, got, err := fetch(f, "/a"); got != want {
					t.Errorf("got %q (%v), want %q", got, err, want)
				}
			}
		}
		expect("one")
		if len(f.Cache.small) != 1 {
			t.Error("the file was not cached")
		}
		check(t, errors.Join(os.Remove(dir+"/current"), os.Symlink(dir+"/v2", dir+"/current")))
		expect("two")
		write(t, dir+"/v2/a", "three")
		expect("three")
		write(t, dir+"/v2/a", strings.Repeat("x", MaxCachedFile+1))
		expect(strings.Repeat("x", MaxCachedFile+1))
		check(t, os.Remove(dir+"/v2/a"))
		expect("")
	})
}

func TestChangesToABusyFileShowWithinTheWindow(t *testing.T) {
	f := &Folder{Root: t.TempDir(), Cache: new(Cache)}
	write(t, f.Root+"/a", "old")
	anHourLater(t, func(t *testing.T) {
		for range 2 * busyLooks {
			_, _, err := fetch(f, "/a")
			check(t, err)
		}
		write(t, f.Root+"/a", "newer")
		_, before, _ := fetch(f, "/a")
		time.Sleep(busyWindow)
		if _, after, _ := fetch(f, "/a"); before != "old" || after != "newer" {
			t.Errorf("got %q within the window and %q after it", before, after)
		}
	})
}

func TestALargeFileStaysOpenOnlyWhileItIsWanted(t *testing.T) {
	f, content := &Folder{Root: t.TempDir(), Cache: new(Cache)}, strings.Repeat("x", MaxCachedFile+1)
	write(t, f.Root+"/a", content)
	anHourLater(t, func(t *testing.T) {
		var first, second File
		check(t, errors.Join(f.Open(&first, []byte("/a"), nil), f.Open(&second, []byte("/a"), nil)))
		handle := first.handle
		first.Close()
		time.Sleep(2 * keptOpen)
		var out recorder
		second.Whole(http.StatusOK)
		if err := second.Send(&out); err != nil || second.handle != handle || string(out.body) != content {
			t.Errorf("a slow reader got %d bytes: %v", len(out.body), err)
		}
		if second.Close(); !errors.Is(handle.Close(), os.ErrClosed) {
			t.Error("the file is still open")
		}
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	var c Cache
	content := make([]byte, MaxCachedFile)
	for i := range uint64(2 * MaxCacheSize / MaxCachedFile) {
		c.put("", &entry{identity: identity{inode: i}, content: content})
	}
	if held := len(c.small) * MaxCachedFile; held > MaxCacheSize || held < MaxCacheSize/2 {
		t.Errorf("the cache holds %d bytes", held)
	}
}

func TestOnlyPlainFilesInsideTheRootAreServed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"private/key", "www/.env", "www/.git/HEAD", "www/.well-known/.x", "www/.well-known-x"} {
		write(t, filepath.Join(dir, name), "secret")
	}
	write(t, dir+"/www/.well-known/ok", "public")
	check(t, errors.Join(os.Symlink("../private/key", dir+"/www/relative"), os.Symlink(dir+"/private", dir+"/www/absolute"),
		os.Symlink("loop", dir+"/www/loop"), os.Symlink(".well-known/ok", dir+"/www/inside"), syscall.Mkfifo(dir+"/www/pipe", 0o644)))
	anHourLater(t, func(t *testing.T) {
		f := &Folder{Root: dir + "/www", Index: []string{"key"}, Cache: new(Cache)}
		_, _, err := fetch(&Folder{Root: dir + "/private", Cache: f.Cache}, "/key")
		check(t, err)
		for _, path := range []string{
			"/../private/key", "/.env", "/.git/HEAD", "/.well-known/.x", "/.well-known-x", "/.well-known/../.env", "/relative",
			"/absolute/key", "/absolute/", "/loop", "/pipe", "/inside/", "/inside\x00", "/" + strings.Repeat("n", 5000), "",
		} {
			if _, got, err := fetch(f, path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%.40q gave %q, %v", path, got, err)
			}
		}
		if _, got, err := fetch(f, "/inside"); got != "public" {
			t.Errorf("a link within the root gave %q, %v", got, err)
		}
		if page, _ := f.Listing([]byte("/"), []byte("/")); strings.Count(string(page), "href") != 2 {
			t.Errorf("the listing should have two links:\n%s", page)
		}
	})
}

const alphabet = "abcdefghijklmnopqrstuvwxyz"

func alphabetFolder(t testing.TB) *Folder {
	f := &Folder{Root: t.TempDir(), Cache: new(Cache)}
	write(t, f.Root+"/a.txt", alphabet)
	return f
}

func TestRangesAgreeWithTheStandardLibrary(t *testing.T) {
	f := alphabetFolder(t)
	rapid.Check(t, func(t *rapid.T) {
		first, more := rapid.IntRange(0, 30).Draw(t, "first"), rapid.IntRange(0, 30).Draw(t, "more")
		ranges := rapid.SampledFrom([]string{
			fmt.Sprintf("bytes=%d-%d", first, first+more), fmt.Sprintf("bytes=%d-", first), fmt.Sprintf("bytes=-%d", more+1),
		}).Draw(t, "ranges")
		request, want := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Range", ranges)
		http.ServeContent(want, request, "a.txt", time.Time{}, strings.NewReader(alphabet))
		head, body, _ := fetch(f, "/a.txt", message.TextField("Range", ranges))
		if head.Status != want.Code || string(head.Header.Named("Content-Range")) != want.Header().Get("Content-Range") ||
			head.Status == http.StatusPartialContent && body != want.Body.String() {
			t.Fatalf("got %d %q, want %d %q", head.Status, body, want.Code, want.Body)
		}
	})
}

func FuzzRanges(f *testing.F) {
	f.Add("bytes=0-1, -3,90-")
	folder := alphabetFolder(f)
	f.Fuzz(func(t *testing.T, ranges string) {
		head, body, err := fetch(folder, "/a.txt", message.TextField("Range", ranges))
		if err != nil || head.Length != int64(len(body)) {
			t.Errorf("announced %d bytes and sent %d: %v", head.Length, len(body), err)
		}
	})
}
