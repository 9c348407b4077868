package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// browser is one tab of a headless Chromium.
type browser struct {
	*rig
	tab context.Context
}

func findBrowser(t *testing.T) string {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("HOOKWHEEL_TEST_REQUIRE_BROWSER") != "" {
		t.Fatalf("a browser is required, but none of %v is on the PATH", names)
	}
	t.Skipf("no browser: none of %v is on the PATH", names)
	return ""
}

func (r *rig) newBrowser(path string) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.WSURLReadTimeout(waitLimit),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // It does not start as root otherwise.
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	r.t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(allocator)
	r.t.Cleanup(closeTab)
	// The browser lives as long as the context of its first action.
	if err := chromedp.Do(tab); err != nil {
		r.t.Fatal(err)
	}
	b := &browser{r, tab}
	b.failOnConsoleErrors()
	return b
}

// failOnConsoleErrors catches exceptions, and whatever the content security policy blocks.
func (b *browser) failOnConsoleErrors() {
	ctx, cancel := context.WithCancel(b.tab)
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || strings.Contains(message.Text, "Content Security Policy") {
				b.t.Errorf("the console says: %s", message)
			}
		}
	}()
	b.t.Cleanup(func() {
		cancel()
		<-ended
	})
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, waitLimit)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// await waits until an expression is true of a loaded page. While one page gives way to the next, it may fail.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	b.until(func() error {
		ctx, cancel := context.WithTimeout(b.tab, 15*time.Second) // A page that is being left may never answer.
		defer cancel()
		const script = `document.readyState === "complete" && !window.leaving && (%s) ? "" : location.href + "\n" + document.body.innerText`
		shown, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf(script, expression)))
		if err == nil && shown != "" {
			err = fmt.Errorf("%s is false at %s", expression, shown)
		}
		return err
	})
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + path))
}

// see waits until an element shows a text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.await(`document.querySelector(%q)?.innerText.includes(%q)`, selector, text)
}

// focus succeeds only for an element that the keyboard can reach.
func (b *browser) focus(selector string) {
	b.t.Helper()
	b.await(`((e) => e && e.tabIndex >= 0 && (e.focus(), e.select?.(), e === document.activeElement))(document.querySelector(%q))`, selector)
}

// fill replaces an input's text in one step, since each key costs a frame on a busy machine.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: text})
		return err
	}))
}

// press presses a key at an element.
func (b *browser) press(selector, key string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.KeyEvent(key))
}

// follow presses Enter on a link or in a form. What comes after it sees the next page.
func (b *browser) follow(selector string) {
	b.t.Helper()
	b.focus(selector)
	must(chromedp.Run(b.tab, chromedp.Evaluate[bool](`window.leaving = true`)))(b.t)
	b.do(chromedp.KeyEvent("\r"))
	b.await("true")
}

// back goes to the previous page. It asks the browser, since a page that runs history.back() may be frozen before
// it has answered the test. What comes after it sees the previous page.
func (b *browser) back() {
	b.t.Helper()
	b.run(`window.leaving = true`)
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		history, err := chromedp.Call(ctx, page.GetNavigationHistory, cdp.Empty{})
		if err == nil {
			_, err = chromedp.Call(ctx, page.NavigateToHistoryEntry, page.NavigateToHistoryEntryParams{EntryID: history.Entries[history.CurrentIndex-1].ID})
		}
		return err
	}))
	b.await("true")
}
