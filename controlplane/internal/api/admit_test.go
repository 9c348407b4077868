package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// exhaust takes all that an owner may have.
func exhaust(of *fair.Semaphore, owner sched.Owner, step int) {
	for taken := true; taken; {
		_, taken = of.TryAcquire(owner, step)
	}
}

func serveOne(s *Server, method, path, token, contentType, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", contentType)
	s.ServeHTTP(w, r)
	return w
}

func TestCallerOverItsShareIsRefusedAlone(t *testing.T) {
	f := newFixture(t)
	f.ok("ProjectService/CreateProject", `{"project": {"name": "loud"}}`)
	loud := f.newKey("loud", `"name": "loud", "role": "ROLE_OPERATOR"`).token
	key, err := f.config.Table.Authenticate(loud, f.clock.Now())
	must(t, err)
	s := New(f.config)
	list := func(token string, padding int) *httptest.ResponseRecorder {
		return serveOne(s, http.MethodPost, "/hookwheel.v1.ChannelService/ListChannels", token, "application/json", "{"+strings.Repeat(" ", padding)+"}")
	}
	expect := func(what string, w *httptest.ResponseRecorder, status int) {
		t.Helper()
		refused := strings.Contains(w.Body.String(), "resource_exhausted") && w.Header().Get("Retry-After") != ""
		if w.Code != status || refused != (status == http.StatusTooManyRequests) {
			t.Errorf("%s: %d %v %s", what, w.Code, w.Header(), w.Body)
		}
	}

	exhaust(s.shares.tails, chargedTo(key), 1)
	tail := serveOne(s, http.MethodPost, "/hookwheel.v1.EventService/TailEvents", loud, "application/connect+json", "\x00\x00\x00\x00\x02{}")
	if !strings.Contains(tail.Body.String(), "resource_exhausted") {
		t.Errorf("one tail too many: %q", tail.Body)
	}

	exhaust(s.shares.bodies, chargedTo(key), bodyStepBytes)
	held := s.shares.bodies.Status().Used
	gaveUp, giveUp := context.WithCancel(t.Context())
	giveUp()
	body := &meteredBody{ctx: gaveUp, memory: s.shares.bodies, owner: chargedTo(key)}
	if err := body.cover(1 << 20); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Errorf("a large body past the share: %v", err)
	}
	expect("a small body", list(loud, 0), http.StatusOK)
	expect("another project's large body", list(adminToken, 1<<20), http.StatusOK)
	if used := s.shares.bodies.Status().Used; used != held {
		t.Errorf("%d bytes were not released", used-held)
	}

	exhaust(s.shares.requests, chargedTo(key), 1)
	expect("a request past the share", list(loud, 0), http.StatusTooManyRequests)
	expect("another project's request", list(adminToken, 0), http.StatusOK)
	expect("a wrong key", list("wrong", 0), http.StatusUnauthorized)

	refusal := serveOne(s, http.MethodPost, "/hookwheel.v1.ChannelService/ListChannels", loud, "application/grpc", "").Result()
	defer refusal.Body.Close()
	if refusal.StatusCode != http.StatusOK || refusal.Trailer.Get("Grpc-Status") != "8" || refusal.Trailer.Get("Grpc-Message") == "" {
		t.Errorf("a gRPC request past the share: %d %v", refusal.StatusCode, refusal.Trailer)
	}

	exhaust(s.shares.unadmitted, keylessOwner(httptest.NewRequest(http.MethodPost, "/", nil)), 1)
	expect("a GET from the flood's address", serveOne(s, http.MethodGet, "/missing", "", "", ""), http.StatusNotFound)
	expect("a wrong key in a flood", list("wrong", 0), http.StatusTooManyRequests)
	expect("a health check", serveOne(s, http.MethodGet, "/readyz", "", "", ""), http.StatusOK)
}

func TestFloodWithoutAKeyIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Config{Table: routing.NewTable(), Clock: clock.System{}})
		s.shares.unadmittedTurns = fair.NewSemaphore(10)
		began := time.Now()
		for n := range 31 {
			serveOne(s, http.MethodGet, fmt.Sprint("/", n), "wrong", "", "")
		}
		serveOne(s, http.MethodGet, "/healthz", "", "", "")
		if took := time.Since(began); took != 3*paceInterval {
			t.Errorf("31 requests at 10 in an interval took %v", took)
		}
	})
}
