package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// The browser is worked by keyboard alone.
func TestInABrowser(t *testing.T) {
	path := findBrowser(t)
	t.Parallel()
	r := newRig(t, "")
	o := r.newOutage(3)
	b := r.newBrowser(path)

	t.Log("from a failing endpoint to its response")
	b.open("/")
	b.fill("[name=key]", adminKey)
	b.follow("[name=key]")
	b.see("#overview", "billing")
	b.follow("#overview .row-link")
	b.see(".banner", "3 attempts in a row have failed")
	b.follow("#last-failure")
	b.see(".exchange pre", complaint+markup)

	t.Log("fix the URL")
	b.follow(".delivery h3 a")
	b.follow(".page-head a.primary")
	b.fill("#f-url", "nowhere")
	b.follow("#f-url")
	b.await(`document.activeElement.id === "f-url" && document.activeElement.value === "nowhere" && document.querySelector("#h-url.error")`)
	b.fill("#f-url", r.receiver+"/fixed")
	b.follow("#f-url")
	b.see(".banner", "Saved")
	r.signIn(adminKey).get(base+"/audit?action=endpoint.update").want(t, http.StatusOK, `muted">url</td>`)

	t.Log("replay the dead letters, and see them succeed")
	b.follow("#dead-letters")
	b.press("[data-select-all]", " ")
	b.see("[data-selected]", "Replay 3 selected")
	b.see("[data-selected=Dismiss][formaction$=dismiss]", "Dismiss 3 selected")
	b.follow("[data-selected]")
	b.see("h1", "Replay 3 deliveries")
	b.fill("#f-reason", "the URL is fixed")
	b.follow("#f-reason")
	b.see("#delivered", "3")
	b.see("h1", "Delivered")
	b.follow(".sidebar a[href$=dead-letters]")
	b.see("main", "No dead letters")

	t.Log("search for an event, and open an attempt")
	b.do(chromedp.KeyEvent("/"))
	b.await(`document.activeElement.id === "search"`)
	b.fill("#search", o.events[0])
	b.follow("#search")
	b.see("h1", "Succeeded")
	b.press("details[data-load] summary", "\r")
	b.see("details[data-load]", "/fixed")

	t.Log("the live tail shows what arrives")
	b.open(base + "/events?live=1&channel=orders")
	b.see("#tail-state", "Live")
	b.see("tbody", r.send(o.ingest, "{}"))

	t.Log("a dialog asks before a secret is rotated")
	b.open(base + "/endpoints/billing")
	b.press("[data-open=rotate]", "\r")
	b.follow("dialog[open] [name=grace_period]")
	b.see(".snippet", must(r.api.Endpoints.GetEndpointSecret(t.Context(), &hookwheelv1.GetEndpointSecretRequest{Id: "billing"}))(t).Secret)

	t.Log("every page fits a phone, and names its inputs")
	b.do(chromedp.EmulateViewport(360, 700))
	for _, page := range r.everyPage(o) {
		b.open(page)
		b.await(`document.documentElement.scrollWidth <= innerWidth`)
		b.await(`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].every((e) => e.labels.length || e.ariaLabel)`)
	}
}
