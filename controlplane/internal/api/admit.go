package api

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/hookwheel/hookwheel/controlplane/internal/port"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	// retryAfter is in seconds.
	retryAfter = "1"
	// longestPace is how long a request without a key, or a refusal, waits for its turn. Then it is answered all the same.
	longestPace = time.Second
)

// ServeHTTP answers health checks at once, and other requests within their owner's share.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && (r.URL.Path == "/healthz" || r.URL.Path == "/readyz") || strings.HasPrefix(r.URL.Path, s.healthPath) {
		healthLimits.serve(w, r, s.mux.ServeHTTP)
		return
	}
	key := s.keyOf(r)
	if key == nil {
		source := keylessOwner(r)
		s.servePaced(w, r, source, s.metered(s.shares.unadmittedBodies, source))
		return
	}
	owner := chargedTo(key)
	permit, admitted := s.shares.requests.TryAcquire(owner, 1)
	if !admitted {
		s.shares.requests.CountRefusal()
		s.servePaced(w, r, owner, refuse)
		return
	}
	defer permit.Release()
	defer s.shares.conns.Protect(r, owner)()
	keyedLimits.serve(w, r, s.metered(s.shares.bodies, owner))
}

// keylessOwner returns the owner of a request without a valid key. Behind a proxy all have one address,
// so GETs have a share of their own, and failing calls do not hold up a scrape or the sign-in page.
func keylessOwner(r *http.Request) sched.Owner {
	source := port.Source(r.RemoteAddr)
	source.Endpoint[0] = 1 // An owner with a zero Endpoint leaves no room for its siblings.
	if r.Method == http.MethodGet {
		source.Endpoint[0] = 2
	}
	return source
}

// keyOf returns the valid key that a request presents, or nil. It decides only who is charged.
func (s *Server) keyOf(r *http.Request) *routing.Key {
	_, token, found := strings.Cut(r.Header.Get("Authorization"), " ")
	if !found && s.sessionToken != nil {
		token = s.sessionToken(r)
	}
	key, _ := s.config.Table.Authenticate(strings.TrimSpace(token), s.config.Clock.Now())
	return key
}

// servePaced is for requests that anyone can repeat without end. It delays them only in a flood.
func (s *Server) servePaced(w http.ResponseWriter, r *http.Request, owner sched.Owner, serve http.HandlerFunc) {
	permit, admitted := s.shares.unadmitted.TryAcquire(owner, 1)
	if !admitted {
		s.shares.unadmitted.CountRefusal()
		w.Header().Set("Connection", "close")
		keylessLimits.serve(w, r, refuse)
		return
	}
	defer permit.Release()
	// The waits differ, so that those who came together do not come back together.
	ctx, cancel := context.WithTimeout(r.Context(), longestPace-rand.N(longestPace/4))
	defer cancel()
	_ = pace(ctx, s.shares.unadmittedTurns, owner)
	keylessLimits.serve(w, r, serve)
}

var errorWriter = connecthttp.NewErrorWriter()

// refuse answers in the request's own protocol.
func refuse(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", retryAfter)
	// This fails only if the client has gone.
	_ = errorWriter.Write(w, r, connect.NewError(connect.CodeResourceExhausted, "this caller has too many requests under way on this node; try again shortly"))
}

// adviseRetry adds Retry-After to the answer of a call that may succeed later.
func adviseRetry(ctx context.Context, err error) {
	if code := connect.CodeOf(err); err != nil && (code == connect.CodeUnavailable || code == connect.CodeResourceExhausted) {
		if info, ok := connect.CallInfoForServerContext(ctx); ok {
			info.ResponseHeader().Set("Retry-After", retryAfter)
		}
	}
}
