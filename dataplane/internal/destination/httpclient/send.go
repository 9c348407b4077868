// Package httpclient makes one HTTP attempt: it builds and signs the request, gets it past the egress
// guard to the recipient, and judges the answer. It never repeats a request; retries, and the
// record of them, are its caller's.
//
// It keeps its own connections and writes its own request bytes, because HTTP clients normalise
// headers and paths, silently resend, and reuse connections unchecked.
package httpclient

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	defaultTimeout      = 30 * time.Second
	defaultMaxIdleConns = 4096
	// defaultIdleTimeout is under the 5 s after which Node.js and Apache hang up, so that they
	// seldom do so just as a request is written.
	defaultIdleTimeout = 4 * time.Second
	// readBufferBytes is all that a call which hangs holds for its answer.
	readBufferBytes = 4 << 10
	// maxPooledBytes keeps one huge header from enlarging a pooled buffer for good.
	maxPooledBytes = 16 << 10
)

// Attempt is one try at delivering a request. Send only reads it, and keeps nothing of it.
type Attempt struct {
	Target  *Target
	Request event.Request
	// ChannelHeaders and TransformHeaders are header blocks.
	ChannelHeaders, TransformHeaders []byte
	// Job says that all of the request's headers are custom ones.
	Job bool
	// Transform has the words of the transform that made the request, if one did.
	Transform *mask.TransformWords
	// EventID and DeliveryID are ids as text.
	EventID, DeliveryID []byte
	EventType           string
	// Number counts from 1.
	Number int
	// Timeout covers everything, from fetching a token to the last byte of the last redirect.
	// 0 means 30 s.
	Timeout time.Duration
}

// Result is what came of an attempt. After redirects, the status, headers and body are those of
// the last request. Credentials are masked, also where the response repeats them.
type Result struct {
	Start    time.Time
	Duration time.Duration
	// URL is where the first request went.
	URL string
	// Status is the recipient's, never a proxy's or a token server's; 0 if none arrived.
	Status int
	// Class is UNSPECIFIED for a success. A 2xx Status alone is not one.
	Class hookwheelv1.ErrorClass
	// Message explains a failure in one bounded line of valid UTF-8.
	Message string
	// RetryAfter holds the values of that header, joined by commas, whatever the status.
	RetryAfter []byte
	// SentHeaders and ResponseHeaders are header blocks.
	SentHeaders, ResponseHeaders []byte
	ResponseBody                 []byte
	// Truncated says that ResponseBody is only the start of the body. It is never set for a
	// target that keeps no body.
	Truncated bool
	// ResponseChecked says that all of the response was searched, and that it repeats nothing
	// of the request that viewers may not read.
	ResponseChecked bool
}

// Succeeded reports whether the recipient answered 2xx, completely and in time.
func (r *Result) Succeeded() bool { return r.Class == hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED }

func (r *Result) clearResponse() {
	r.Status, r.Truncated = 0, false
	r.RetryAfter, r.ResponseHeaders, r.ResponseBody = r.RetryAfter[:0], r.ResponseHeaders[:0], r.ResponseBody[:0]
}

// Config holds a Sender's surroundings. Zero values mean the real ones and the defaults.
type Config struct {
	// Now gives the times that are signed, recorded and held against secrets and tokens.
	// Timeouts always run on real time.
	Now      func() time.Time
	Guard    *egress.Guard
	Resolver egress.Resolver
	Dial     func(context.Context, netip.AddrPort) (net.Conn, error)
	// MaxIdleConns bounds the idle connections to all hosts together.
	MaxIdleConns int
	// IdleTimeout is how long an unused connection is kept.
	IdleTimeout time.Duration
}

// Sender makes attempts. It is safe for concurrent use.
type Sender struct {
	config   Config
	pool     *pool
	tokens   tokenCache
	sessions sessionCache
	// lifetime ends with Close.
	lifetime context.Context
	end      context.CancelFunc

	calls, writeBuffers sync.Pool
}

// New returns a Sender. It starts no goroutine.
func New(config Config) *Sender {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Dial == nil {
		config.Dial = dialTCP
	}
	s := &Sender{
		config:   config,
		pool:     newPool(cmp.Or(config.MaxIdleConns, defaultMaxIdleConns), cmp.Or(config.IdleTimeout, defaultIdleTimeout)),
		sessions: newSessionCache(),
	}
	s.lifetime, s.end = context.WithCancel(context.Background())
	s.calls.New = func() any { return &call{sender: s, reader: bufio.NewReaderSize(nil, readBufferBytes)} }
	s.writeBuffers.New = func() any { return new([singleWriteBytes]byte) }
	return s
}

// Close aborts the attempts under way and closes every connection. Later attempts fail.
func (s *Sender) Close() {
	s.end()
	s.pool.close()
}

// Send makes the attempt and overwrites result, reusing the capacity of its slices.
//
// Ending ctx aborts the attempt, which then fails with class CONNECTION. A context costs a little
// the first time that it is seen, so share a long-lived one between attempts.
func (s *Sender) Send(ctx context.Context, attempt *Attempt, result *Result) {
	result.Start = s.config.Now()
	c := s.calls.Get().(*call)
	c.ctx, c.timeout = ctx, cmp.Or(attempt.Timeout, defaultTimeout)
	c.began = time.Now()
	c.deadline = c.began.Add(c.timeout)

	result.Class, result.Message, result.SentHeaders = hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED, "", result.SentHeaders[:0]
	result.clearResponse()
	if failed := c.deliver(attempt, result); failed != nil {
		result.Class, result.Message = failed.class, printable(failed.message)
	}
	c.maskEchoes(attempt, result)
	result.Duration = max(s.config.Now().Sub(result.Start), 0)

	c.ctx, c.bearer, c.redirected = nil, nil, false
	if max(cap(c.head), cap(c.rawHead), cap(c.responseHeaders)) <= maxPooledBytes {
		s.calls.Put(c)
	}
}

// call is the state and scratch space of one attempt under way.
type call struct {
	sender          *Sender
	ctx             context.Context
	timeout         time.Duration
	began, deadline time.Time

	signer        signature.Signer
	keys          []signature.Key
	requestTarget []byte
	head          []byte
	// bearer is the OAuth2 token that the first request presented, if any.
	bearer *token
	// redirected says that a redirect was to be followed.
	redirected bool

	reader          *bufio.Reader
	rawHead         []byte
	responseHeaders []byte // Unmasked.
}

func (c *call) deliver(a *Attempt, result *Result) *failure {
	target := a.Target
	c.requestTarget = target.route.url.appendRequestTarget(c.requestTarget[:0], a.Request.Path, a.Request.Query)
	c.recordURL(a, result)
	if failed := cmp.Or(checkRequest(&a.Request), c.permit(target.route)); failed != nil {
		return failed
	}
	h := hop{route: target.route}
	if target.oauth2 != nil {
		var failed *failure
		if h.bearer, failed = c.token(target.oauth2); failed != nil {
			return failed
		}
		c.bearer = h.bearer
	}
	for redirects := 0; ; redirects++ {
		failed := c.sendHop(a, &h, result)
		if failed == nil {
			return nil
		}
		if target.followRedirects && isRedirect(result.Status) {
			if failed = c.follow(&h, result.Status, redirects); failed == nil {
				continue
			}
		} else if redirects > 0 {
			failed = failed.during("after a redirect to " + h.route.url.masked)
		}
		return failed
	}
}

func (c *call) sendHop(a *Attempt, h *hop, result *Result) *failure {
	result.clearResponse()
	if failed := c.buildHead(a, h, result); failed != nil {
		return failed
	}
	failed := c.exchange(h.route, a.Request.Body, a.Target.responseLimit, result)
	if result.Status == http.StatusUnauthorized && h.bearer != nil {
		c.sender.tokens.drop(a.Target.oauth2, h.bearer)
	}
	return failed
}

// permit applies the egress policy as far as it can be applied before a name is resolved.
func (c *call) permit(r route) *failure {
	if err := c.sender.config.Guard.Check(r.policy, r.url.destination); err != nil {
		return fail(classEgressDenied, "%v", err)
	}
	return nil
}

// recordURL sets result.URL, without allocating if it has been built before.
func (c *call) recordURL(a *Attempt, result *Result) {
	u := a.Target.route.url
	if len(a.Request.Path) == 0 && len(a.Request.Query) == 0 {
		result.URL = u.masked
		return
	}
	c.head = append(append(c.head[:0], u.origin...), c.requestTarget...)
	plain := len(c.head)
	c.head = mask.AppendURL(c.head, c.head)
	if masked := c.head[plain:]; string(masked) != result.URL {
		result.URL = strings.ToValidUTF8(string(masked), "\uFFFD")
	}
}
