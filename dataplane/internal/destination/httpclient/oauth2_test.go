package httpclient

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

// tokenServer issues hunter2-1, hunter2-2 and so on, each for ten minutes.
type tokenServer struct {
	url              string
	requests, issued atomic.Int32
	formOnly         atomic.Bool
	// gate, if set, is called before each answer.
	gate atomic.Pointer[func(*http.Request)]
}

func newTokenServer(w *world) *tokenServer {
	s := &tokenServer{}
	s.url = w.server(func(response http.ResponseWriter, request *http.Request) {
		s.requests.Add(1)
		id, secret, _ := request.BasicAuth()
		valid := id == "the+client" && secret == "hunter2%2B" && request.PostFormValue("client_secret") == ""
		if s.formOnly.Load() {
			valid = id == "" && request.PostFormValue("client_id") == "the client" && request.PostFormValue("client_secret") == "hunter2+"
		}
		if gate := s.gate.Load(); gate != nil {
			(*gate)(request)
		}
		form := request.PostForm
		if !valid || form.Get("grant_type") != "client_credentials" || form.Get("scope") != "read write" || form.Get("audience") != "hooks" {
			http.Error(response, `{"error": "invalid_client", "error_description": "not hunter2"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(response, `{"access_token": "hunter2-%d", "token_type": "bearer", "expires_in": 600}`, s.issued.Add(1))
	})
	return s
}

func (s *tokenServer) config() *target.OAuth2Config {
	return &target.OAuth2Config{TokenURL: s.url + "/token", ClientID: "the client", ClientSecret: "hunter2+", Scopes: []string{"read", "write"}, Audience: "hooks"}
}

func TestTokenIsCachedUntilNearItsEnd(t *testing.T) {
	w := newWorld(t)
	tokens := newTokenServer(w)
	url, requests := w.recorder(emptyOK)
	for _, step := range []struct {
		ahead time.Duration
		token string
	}{{0, "1"}, {0, "1"}, {8 * time.Minute, "1"}, {9 * time.Minute, "2"}} {
		w.ahead.Store(int64(step.ahead))
		a := w.attempt(target.Config{URL: url, OAuth2: tokens.config()})
		a.Request.Headers = block("authorization: the sender's")
		w.expect(a, success)
		expectText(t, receive(t, requests), []string{"Authorization: Bearer hunter2-" + step.token + crlf}, []string{"sender's"})
	}

	// Knowing a client's id is not enough to be lent its token.
	wrong := tokens.config()
	wrong.ClientSecret = "hunter2, mistyped"
	if result := w.expect(w.attempt(target.Config{URL: url, OAuth2: wrong}), classAuth, "401", "invalid_client"); result.Status != 0 || len(requests) > 0 {
		t.Errorf("status %d, and %d requests to the endpoint", result.Status, len(requests))
	}
}

func TestRefusedTokenIsRenewedForTheNextAttempt(t *testing.T) {
	w := newWorld(t)
	var requests atomic.Int32
	url := w.server(func(response http.ResponseWriter, request *http.Request) {
		if requests.Add(1); request.Header.Get("Authorization") != "Bearer hunter2-2" {
			response.WriteHeader(http.StatusUnauthorized)
		}
	})
	a := w.attempt(target.Config{URL: url, OAuth2: newTokenServer(w).config()})
	w.expect(a, classStatus, "401")
	w.expect(a, success)
	// A slow attempt's 401 for an older token must not cost the newer one.
	w.sender.tokens.drop(a.Target.OAuth2, &token{})
	w.expect(a, success)
	if requests.Load() != 3 {
		t.Errorf("three attempts made %d requests", requests.Load())
	}
}

func TestOneFetchServesConcurrentAttempts(t *testing.T) {
	w := newWorld(t)
	tokens := newTokenServer(w)
	// The first fetch hangs until its attempt is aborted; another attempt must then take over.
	fetching := make(chan struct{})
	tokens.gate.Store(new(func(request *http.Request) {
		if tokens.requests.Load() == 1 {
			close(fetching)
			<-request.Context().Done()
		}
	}))
	url, _ := w.recorder(emptyOK)
	a := w.attempt(target.Config{URL: url, OAuth2: tokens.config()})
	ctx, abort := context.WithCancel(t.Context())
	var group sync.WaitGroup
	group.Go(func() { w.sender.Send(ctx, a, &attempt.Result{}) })
	receive(t, fetching)
	for range 20 {
		group.Go(func() { w.expect(a, success) })
	}
	hasty := *a
	hasty.Timeout = 50 * time.Millisecond
	w.expect(&hasty, classAuth, "waiting for an OAuth2 token")
	abort()
	group.Wait()
	if tokens.requests.Load() != 2 {
		t.Errorf("%d fetches, want the aborted one and one more", tokens.requests.Load())
	}
}

func TestServerThatWantsCredentialsInTheForm(t *testing.T) {
	w := newWorld(t)
	tokens := newTokenServer(w)
	tokens.formOnly.Store(true)
	url, _ := w.recorder(emptyOK)
	a := w.attempt(target.Config{URL: url, OAuth2: tokens.config()})
	w.expect(a, success)
	w.ahead.Store(int64(time.Hour))
	if w.expect(a, success); tokens.requests.Load() != 3 {
		t.Errorf("%d requests, want two for the first token and one for the second", tokens.requests.Load())
	}
}

func TestUnusableTokenAnswers(t *testing.T) {
	w := newWorld(t)
	url, requests := w.recorder(emptyOK)
	using := func(tokenURL string) *attempt.Attempt {
		return w.attempt(target.Config{URL: url, FollowRedirects: true, OAuth2: &target.OAuth2Config{TokenURL: tokenURL, ClientID: "id"}})
	}
	answering := func(answer string) *attempt.Attempt {
		tokenURL, _ := w.recorder(answer)
		return using(tokenURL)
	}
	for body, mention := range map[string]string{
		`<html>hunter2`:                                    "not a JSON token response",
		`{"error": "hunter2"}`:                             "no usable access_token",
		`{"access_token": "hunter2\r\nX: 1"}`:              "no usable access_token",
		`{"access_token": "hunter2", "token_type": "mac"}`: "not Bearer",
	} {
		w.expect(answering(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", okLine, len(body), body)), classAuth, mention)
	}
	w.expect(answering(redirect(307, url)), classAuth, "307")
	w.expect(using("https://unknown.test"), classAuth, "no such host")
	dialled := len(w.dials())
	w.name("private.test", "10.0.0.1")
	w.expect(using("https://10.0.0.1"), classEgressDenied, "OAuth2 token", "private")
	w.expect(using("https://private.test"), classEgressDenied, "OAuth2 token", "private")
	if w.expectDials(dialled); len(requests) > 0 {
		t.Error("the endpoint was called without a token")
	}
}

func TestTokenLife(t *testing.T) {
	asked := time.Unix(0, 0)
	for expiresIn, want := range map[string]time.Duration{
		`600`: 9 * time.Minute, `"600"`: 9 * time.Minute, `10`: 5 * time.Second,
		`null`: 59 * time.Minute, `-1`: 59 * time.Minute, `1e300`: 59 * time.Minute,
	} {
		got, failed := parseToken([]byte(`{"access_token": "t", "expires_in": `+expiresIn+`}`), asked)
		if failed != nil || got.renewAt.Sub(asked) != want {
			t.Errorf("expires_in %s: %v, %v; want renewal after %v", expiresIn, got, failed, want)
		}
	}
}

func TestTokenCacheForgetsSpentClients(t *testing.T) {
	var cache tokenCache
	now := time.Unix(0, 0)
	cache.entry("live", now).token = &token{renewAt: now.Add(time.Hour)}
	for i := range 1000 {
		cache.entry(fmt.Sprint(i), now).token = &token{renewAt: now}
	}
	if len(cache.entries) > 100 || cache.entries["live"] == nil {
		t.Errorf("%d entries; the live one is %v", len(cache.entries), cache.entries["live"])
	}
}
