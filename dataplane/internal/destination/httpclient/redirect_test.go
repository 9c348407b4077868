package httpclient

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func redirect(status int, location string) string {
	return fmt.Sprintf("HTTP/1.1 %d Moved\r\nLocation: %s\r\nContent-Length: 0\r\n\r\n", status, location)
}

func TestRedirectsAreOffByDefault(t *testing.T) {
	w := newWorld(t)
	login, _ := w.recorder(emptyOK)
	url, _ := w.recorder(redirect(302, login+"/login?token=hunter2"))
	result := w.expect(w.attempt(target.Config{URL: url}), classStatus, "302 Found", "Location: "+login+"/login?token=***")
	expectText(t, string(result.ResponseHeaders), []string{"Location: " + login}, nil)
	w.expectDials(1)
}

func TestRedirectWithinTheOriginKeepsEverything(t *testing.T) {
	for _, status := range []int{301, 302, 303, 307, 308} {
		w := newWorld(t)
		requests := make(chan string, 2)
		url := w.rawReceiver(func(p *peer) {
			for _, answer := range []string{redirect(status, "../moved%2F?x=%7e"), emptyOK} {
				requests <- p.request()
				p.say(answer)
			}
		})
		a := w.attempt(target.Config{URL: strings.Replace(url, "//", "//u:hunter2@", 1) + "/a/b", FollowRedirects: true, Headers: block("X-Custom: 1")})
		a.Request.Method, a.Request.Path, a.Request.Query = []byte("PATCH"), []byte("/c"), []byte("q=1")
		w.expect(a, success)
		want := strings.Replace(receive(t, requests), "PATCH /a/b/c?q=1 ", "PATCH /a/moved%2F?x=%7e ", 1)
		if got := receive(t, requests); got != want {
			t.Errorf("%d: got\n%s\nwant\n%s", status, got, want)
		}
	}
}

func TestAnotherOriginGetsNoCredentialsOrCustomHeaders(t *testing.T) {
	w, pki := newWorld(t), newAuthority()
	seen := make(chan string, 3)
	bounce := func(response http.ResponseWriter, request *http.Request) {
		seen <- fmt.Sprint(request.Method, request.Header, request.ContentLength, " certificates=", len(request.TLS.PeerCertificates))
		if next := request.URL.RawQuery; next != "" {
			response.Header().Set("Location", strings.Replace(next, "//", "//chosen:hunter2@", 1))
			response.WriteHeader(http.StatusFound)
		}
	}
	home, away := w.tlsServer(pki.serverConfig(), bounce), w.tlsServer(pki.serverConfig(), bounce)
	config := target.Config{
		URL: home + "?" + away + "?" + home, FollowRedirects: true, RootCAs: pki.pem,
		Headers: block("X-Endpoint: 1"), OAuth2: newTokenServer(w).config(),
	}
	config.ClientCertificate, config.ClientKey = pki.issue("alice")
	a := w.attempt(config)
	a.Request.Headers = block("X-Original: 1", "Cookie: hunter2", "X-Api-Key: hunter2")
	a.ChannelHeaders, a.TransformHeaders = block("X-Channel: 1"), block("X-Transform: 1", "Content-Type: text/csv")
	w.expect(a, success)

	always := []string{"POST", "X-Original", "text/csv", "Retryx-Signature", " 7 "}
	private := []string{"Authorization", "Cookie", "X-Api-Key", "X-Channel", "X-Endpoint", "X-Transform", "certificates=1"}
	expectText(t, receive(t, seen), append(always, private...), nil)
	expectText(t, receive(t, seen), always, private)
	// The stranger chose this request's path, so it gets no more than the stranger did.
	expectText(t, receive(t, seen), always, private)
}

func TestRedirectLimit(t *testing.T) {
	w := newWorld(t)
	url := w.server(func(response http.ResponseWriter, request *http.Request) {
		if rest := request.URL.RawQuery; rest != "" {
			response.Header().Set("Location", "/?"+rest[1:])
			response.WriteHeader(http.StatusTemporaryRedirect)
		}
	})
	w.expect(w.attempt(target.Config{URL: url + "?123", FollowRedirects: true}), success)
	w.expect(w.attempt(target.Config{URL: url + "?1234", FollowRedirects: true}), classRedirect, "the limit is 3")
}

func TestEachHopIsChecked(t *testing.T) {
	w := newWorld(t)
	w.name("private.test", "10.0.0.1")
	follow := func(location string) *attempt.Attempt {
		url, _ := w.recorder(redirect(307, location))
		return w.attempt(target.Config{URL: url, FollowRedirects: true})
	}
	w.expect(follow("http://10.0.0.1/"), classEgressDenied, "redirected to http://10.0.0.1/", "private")
	w.expect(follow("//private.test"), classEgressDenied, "redirect to http://private.test", "private")
	w.expect(follow("file:///etc/hosts"), classRedirect, "must start with")
	w.expect(follow("http://u:hunter2@[\xff"), classRedirect, "malformed")
	w.expect(follow(""), classRedirect, "without a Location")
	w.expectDials(5)

	pki := newAuthority()
	plain, _ := w.recorder(emptyOK)
	secure := w.tlsServer(pki.serverConfig(), http.RedirectHandler(plain, http.StatusFound).ServeHTTP)
	config := target.Config{URL: secure, FollowRedirects: true, RootCAs: pki.pem, Egress: w.policy(false, "127.0.0.1", "")}
	w.expect(w.attempt(config), classEgressDenied, "allow_http")
}

func TestRedirectsShareOneTimeout(t *testing.T) {
	w := newWorld(t)
	a := w.attempt(target.Config{FollowRedirects: true, URL: w.rawReceiver(func(p *peer) {
		for p.request() != "" {
			time.Sleep(150 * time.Millisecond)
			p.say(redirect(307, "/"))
		}
	})})
	a.Timeout = 400 * time.Millisecond // Enough for any two hops, and not for three.
	w.expect(a, classTimeout)
}
