package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/hlb/hlb/internal/api"
)

const markup = `<img src=x onerror=alert(1)><b>db</b>`

// markupWhile answers probes with markup in the health JSON while sick is set.
func markupWhile(sick *atomic.Bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprintf(w, `{"checks": {%[1]q: {"status": "down", "message": %[1]q}}}`, markup)
		}
	}
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	var sick atomic.Bool
	a := NewApp(t, "a")
	p := Start(t, Config(a, appOf(t, "b", markupWhile(&sick)))+adminOnTCP)
	const rowA, rowB = `li[data-key="a"]`, `li[data-key="b"]`
	signIn := func(token string) {
		b.do(chromedp.SendKeys(chromedp.CSS("#token"), token))
		b.press("#sign-in button")
	}

	b.do(chromedp.Navigate(adminURL(p)))
	signIn("wrong")
	b.see("#sign-in-error", "wrong")
	signIn(token(t, p, "read"))
	b.see("h1", "Everything is healthy")
	b.await(`!document.querySelector('[data-action="drain"]')`)
	b.press("#sign-out")

	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(p.Run("dashboard").Stdout)))
	b.see(rowA+" .act", "Drain")
	b.await(`location.hash === ''`)

	sick.Store(true)
	b.see(rowB+" .badge", "unready")
	b.see("h1", "api/b is unready")
	b.press(rowB + " .name")
	b.see(rowB+" .why", markup)
	b.await(`!document.querySelector('#view img') && ![...document.querySelectorAll('b')].some(e => e.textContent === 'db')`)

	go func() {
		if resp, err := http.Get(p.URL + "/hang"); err == nil {
			resp.Body.Close()
		}
	}()
	Eventually(t, "a request is in flight", func() bool { return a.Active.Load() == 1 })
	b.press(rowA + " .act")
	b.see("dialog", "last ready node")
	b.press("#dialog-force")
	b.see(rowA, "1 request left")
	a.Release()
	b.see(rowA+" .badge", "drained")
	p.AwaitLog("dashboard token from 127.0.0.1")

	// The page has been redrawn several times, and the button still has the focus.
	b.await(`document.activeElement.ariaLabel === 'Enable api/a'`)
	b.press(rowA + " .act")
	p.AwaitState("api/a", api.Ready)
	b.see(".events", "drained")
	b.await(`document.querySelector('.chart .line').getAttribute('d')`)

	b.do(chromedp.EmulateViewport(360, 740))
	b.await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	b.await(`performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))`)

	p.Kill()
	b.see("h1", "does not answer")
}
