package httpclient

import (
	"regexp"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func TestARequestForAnEchoOrATunnelIsNeverSent(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	for _, method := range []string{"TRACE", "trace", "tRaCe", "TRACK", "connect"} {
		a := w.attempt(target.Config{URL: url})
		a.Request.Method = []byte(method)
		w.expect(a, classRequest, method, "cannot be delivered")

		a = w.attempt(target.Config{URL: url})
		a.TransformHeaders = block("x-http-method-override: GET, " + method)
		w.expect(a, classRequest, "x-http-method-override", method)
	}
	w.expectDials(0)

	a := w.attempt(target.Config{URL: url})
	a.Request.Method, a.Request.Headers = []byte("TRACER"), block("X-HTTP-Method-Override: PATCH")
	w.expect(a, success)
	expectText(t, receive(t, requests), []string{"TRACER /", "X-HTTP-Method-Override: PATCH"}, nil)
}

func TestARequestWithNoUserAgentGetsOurs(t *testing.T) {
	if !regexp.MustCompile(`^Hookwheel/[\w.+-]+$`).MatchString(userAgent) {
		t.Errorf("%q is not a product and its version", userAgent)
	}
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	elsewhere, _ := w.recorder("HTTP/1.1 307 Moved\r\nLocation: " + url + "\r\nContent-Length: 0\r\n\r\n")
	for _, c := range []struct{ url, original, custom, want string }{
		{url, "A: 1", "B: 2", "User-Agent: " + userAgent},
		{url, "user-agent:", "B: 2", "User-Agent: " + userAgent},
		{url, "user-agent: Stripe/1.0", "B: 2", "user-agent: Stripe/1.0"},
		{url, "user-agent: Stripe/1.0", "User-Agent: Acme", "User-Agent: Acme"},
		{elsewhere, "A: 1", "User-Agent: Acme", "User-Agent: " + userAgent}, // Custom headers stay with their origin.
	} {
		a := w.attempt(target.Config{URL: c.url, Headers: block(c.custom), FollowRedirects: true})
		a.Request.Headers = block(c.original)
		w.expect(a, success)
		if got := receive(t, requests); strings.Count(strings.ToLower(got), "user-agent") != 1 || !strings.Contains(got, c.want+crlf) {
			t.Errorf("with %q and %q the request is %q", c.original, c.custom, got)
		}
	}
}
