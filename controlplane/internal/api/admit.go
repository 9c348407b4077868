package api

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/port"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

const (
	// retryAfter is in seconds.
	retryAfter = "1"
	// longestPace is how long a request without a key, or a refusal, waits for its turn. Then it is answered all the same.
	longestPace = time.Second
	// A body is charged as it arrives, in steps. Its start is free, since the number of requests bounds that.
	freeBodyBytes, bodyStepBytes = 16 << 10, 64 << 10
)

// ServeHTTP answers health checks at once, and other requests within their owner's share.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && (r.URL.Path == "/healthz" || r.URL.Path == "/readyz") || strings.HasPrefix(r.URL.Path, s.healthPath) {
		s.mux.ServeHTTP(w, r)
		return
	}
	key := s.keyOf(r)
	if key == nil {
		source := port.Source(r.RemoteAddr)
		if r.Method == http.MethodGet {
			source.Endpoint[0] = 1 // Behind a proxy all have one address, and failing calls must not hold up a scrape.
		}
		s.servePaced(w, r, source, func() { s.serveMetered(w, r, s.shares.unadmittedBodies, source) })
		return
	}
	owner := chargedTo(key)
	permit, admitted := s.shares.requests.TryAcquire(owner, 1)
	if !admitted {
		s.shares.requests.CountRefusal()
		s.servePaced(w, r, owner, func() { refuse(w) })
		return
	}
	defer permit.Release()
	defer s.shares.conns.Protect(r, owner)()
	s.serveMetered(w, r, s.shares.bodies, owner)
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
func (s *Server) servePaced(w http.ResponseWriter, r *http.Request, owner sched.Owner, serve func()) {
	permit, admitted := s.shares.unadmitted.TryAcquire(owner, 1)
	if !admitted {
		s.shares.unadmitted.CountRefusal()
		w.Header().Set("Connection", "close")
		refuse(w)
		return
	}
	defer permit.Release()
	// The waits differ, so that those who came together do not come back together.
	ctx, cancel := context.WithTimeout(r.Context(), longestPace-rand.N(longestPace/4))
	defer cancel()
	_ = pace(ctx, s.shares.unadmittedTurns, owner)
	serve()
}

func refuse(w http.ResponseWriter) {
	w.Header().Set("Retry-After", retryAfter)
	writeError(w, http.StatusTooManyRequests, connect.CodeResourceExhausted, "this caller has too many requests under way on this node; try again shortly")
}

func (s *Server) serveMetered(w http.ResponseWriter, r *http.Request, memory *fair.Semaphore, owner sched.Owner) {
	if r.Body == nil || r.Body == http.NoBody {
		s.mux.ServeHTTP(w, r)
		return
	}
	body := &meteredBody{ReadCloser: r.Body, memory: memory, owner: owner, covered: freeBodyBytes}
	defer body.release()
	r = r.WithContext(context.WithValue(r.Context(), bodyKey{}, body))
	r.Body = body
	s.mux.ServeHTTP(w, r)
}

type bodyKey struct{}

// meteredBody charges a request's body to its owner until the request ends.
type meteredBody struct {
	io.ReadCloser
	memory *fair.Semaphore
	owner  sched.Owner
	read   int

	mu      sync.Mutex
	covered int
	permits []fair.Permit
	refusal error
	ended   bool
}

// bodyOf returns the body of a call's request, or nil.
func bodyOf(ctx context.Context) *meteredBody {
	body, _ := ctx.Value(bodyKey{}).(*meteredBody)
	return body
}

// Read implements io.Reader.
func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += n
	if refusal := b.cover(b.read); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// cover raises the charge to at least size. Once it has failed it always does. A nil body covers anything.
func (b *meteredBody) cover(size int) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if size <= b.covered || b.refusal != nil || b.ended {
		return b.refusal
	}
	amount := max(size-b.covered, bodyStepBytes)
	if permit, taken := b.memory.TryAcquire(b.owner, amount); taken {
		b.permits, b.covered = append(b.permits, permit), b.covered+amount
	} else {
		b.memory.CountRefusal()
		b.refusal = connect.NewError(connect.CodeResourceExhausted, "this node has no memory to spare for this caller's requests; try again shortly")
	}
	return b.refusal
}

func (b *meteredBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
	for i := range b.permits {
		b.permits[i].Release()
	}
}

// adviseRetry adds Retry-After to the answer of a call that may succeed later.
func adviseRetry(ctx context.Context, err error) {
	if code := connect.CodeOf(err); err != nil && (code == connect.CodeUnavailable || code == connect.CodeResourceExhausted) {
		if info, ok := connect.CallInfoForServerContext(ctx); ok {
			info.ResponseHeader().Set("Retry-After", retryAfter)
		}
	}
}
