package httpclient

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	okLine  = "HTTP/1.1 200 OK\r\n"
	chunked = okLine + "Transfer-Encoding: chunked\r\n\r\n"
)

// headOfSize returns a 200 without a body whose head has exactly that many bytes.
func headOfSize(size int) string {
	const start, end = okLine + "X-Big: ", "\r\nContent-Length: 0\r\n\r\n"
	return start + strings.Repeat("x", size-len(start)-len(end)) + end
}

var responseCases = []struct {
	name, method, answer string
	// closes has the receiver hang up after answering.
	closes, reused bool
	class          hookwheelv1.ErrorClass
	status         int
	body           string
}{
	{name: "fixed length", answer: okLine + "Content-Length: 2\r\n\r\nok", status: 200, body: "ok", reused: true},
	{name: "chunked with a trailer", answer: chunked + "1\r\no\r\n1;x=y\r\nk\r\n0\r\nX-Sum: 1\r\n\r\n", status: 200, body: "ok", reused: true},
	{name: "until close", answer: okLine + "\r\nok", closes: true, status: 200, body: "ok"},
	{name: "no content", answer: "HTTP/1.1 204\r\n\r\n", status: 204, reused: true},
	{name: "no content, with a length", answer: "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n", status: 204},
	{name: "HEAD", method: "HEAD", answer: okLine + "Content-Length: 99\r\n\r\n", status: 200, reused: true},
	{name: "interim", answer: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + emptyOK, status: 200, reused: true},
	{name: "bare line feeds", answer: "\nHTTP/1.1 201 Created\nContent-Length: 2\n\nok", status: 201, body: "ok", reused: true},
	{name: "repeated length", answer: okLine + "Content-Length: 2\r\ncontent-length: 2\r\n\r\nok", status: 200, body: "ok", reused: true},
	{name: "headers at the limit", answer: headOfSize(maxResponseHeadBytes), status: 200, reused: true},
	{name: "asks to close", answer: okLine + "Connection: close\r\nContent-Length: 0\r\n\r\n", status: 200},
	{name: "HTTP/1.0", answer: "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", status: 200},
	{name: "surplus bytes", answer: emptyOK + "HTTP/1.1 500 Stale\r\n\r\n", status: 200},

	{name: "500", answer: "HTTP/1.1 500 hunter2\r\nContent-Length: 2\r\n\r\nno", class: classStatus, status: 500, body: "no", reused: true},
	{name: "304", answer: "HTTP/1.1 304 Not Modified\r\n\r\n", class: classStatus, status: 304, reused: true},
	{name: "101", answer: "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\n\r\n", class: classStatus, status: 101},
	{name: "410 cut off", answer: "HTTP/1.1 410 Gone\r\nContent-Length: 9\r\n\r\nno", closes: true, class: classStatus, status: 410, body: "no"},

	{name: "short body", answer: okLine + "Content-Length: 9\r\n\r\nok", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "no chunk", answer: chunked, closes: true, class: classResponse, status: 200},
	{name: "cut in a chunk", answer: chunked + "9\r\nok", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "cut after a chunk's data", answer: chunked + "2\r\nok", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "no last chunk", answer: chunked + "2\r\nok\r\n", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "cut in the last chunk", answer: chunked + "2\r\nok\r\n0", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "no end of trailers", answer: chunked + "2\r\nok\r\n0\r\n", closes: true, class: classResponse, status: 200, body: "ok"},
	{name: "bad trailer", answer: chunked + "0\r\nhunter2\r\n\r\n", status: 200},
	{name: "cut in the headers", answer: okLine + "Content-Le", closes: true, class: classResponse},
	{name: "headers over the limit", answer: headOfSize(maxResponseHeadBytes + 1), class: classResponse},
	{name: "two lengths", answer: okLine + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nok", status: 200, body: "ok"},
	{name: "bad length", answer: okLine + "Content-Length: soon\r\n\r\n", class: classResponse, status: 200},
	{name: "status 000", answer: "HTTP/1.1 000 OK\r\nContent-Length: 0\r\n\r\n", class: classResponse},
	{name: "not HTTP", answer: "SSH-2.0-hunter2\r\n", class: classResponse},
	{name: "only interim", answer: strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", maxInterimResponses), class: classResponse},
	{name: "no answer", method: "PUT", closes: true, class: classConnection},
}

func TestResponses(t *testing.T) {
	for _, c := range responseCases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			var requests atomic.Int32
			url := w.rawReceiver(func(p *peer) {
				for p.request() != "" {
					requests.Add(1)
					if p.say(c.answer); c.closes {
						return
					}
				}
			})
			// The verdict is the same whether or not the body is kept.
			for _, limit := range []int{target.DefaultResponseLimit, 0} {
				a := w.attempt(target.Config{URL: url, ResponseLimit: limit})
				a.Request.Method = []byte(c.method)
				result := w.expect(a, c.class)
				if want := c.body[:min(limit, len(c.body))]; result.Status != c.status || string(result.ResponseBody) != want {
					t.Errorf("got %d and %q, want %d and %q", result.Status, result.ResponseBody, c.status, want)
				}
			}
			if reused := len(w.dials()) == 1; reused != c.reused || requests.Load() != 2 {
				t.Errorf("two attempts made %d requests on %d connections", requests.Load(), len(w.dials()))
			}
		})
	}
}

func FuzzResponse(f *testing.F) {
	for _, c := range responseCases {
		f.Add(c.answer[:min(len(c.answer), 300)])
	}
	sender := New(Config{})
	f.Cleanup(sender.Close)
	f.Fuzz(func(t *testing.T, answer string) {
		c := &call{sender: sender, ctx: t.Context(), deadline: time.Now().Add(time.Hour), reader: bufio.NewReader(strings.NewReader(answer))}
		var result attempt.Result
		_, failed := c.readResponse(8, &result)
		if len(result.ResponseBody) > 8 || failed == nil && !strings.Contains(answer, " "+strconv.Itoa(result.Status)) {
			t.Errorf("%q gave %+v", answer, result)
		}
	})
}

func TestCaptureAndResultReuse(t *testing.T) {
	w := newWorld(t)
	headers := "x-b: 1\r\nRetry-After: 2\r\nSet-Cookie: s=hunter2\r\nX-B: 2\r\nContent-Length: 10000\r\n"
	busy, _ := w.recorder("HTTP/1.1 429 Too Many Requests\r\n" + headers + crlf + strings.Repeat("0123456789", 1000))
	var result *attempt.Result
	for _, limit := range []int{10000, 9999, 1} {
		result = w.expect(w.attempt(target.Config{URL: busy, ResponseLimit: limit}), classStatus, "429 Too Many Requests")
		if string(result.ResponseBody) != strings.Repeat("0123456789", 1000)[:limit] || result.Truncated != (limit < 10000) {
			t.Errorf("limit %d: kept %d bytes, truncated = %t", limit, len(result.ResponseBody), result.Truncated)
		}
	}
	if string(result.RetryAfter) != "2" || string(result.ResponseHeaders) != strings.Replace(headers, "s=hunter2", "***", 1) {
		t.Errorf("Retry-After %q, headers %q", result.RetryAfter, result.ResponseHeaders)
	}
	w.expectDials(1)

	w.sender.Send(t.Context(), w.attempt(target.Config{URL: "https://10.0.0.1"}), result)
	if result.Status != 0 || result.Truncated || len(result.RetryAfter)+len(result.SentHeaders)+len(result.ResponseHeaders)+len(result.ResponseBody) > 0 {
		t.Errorf("an earlier attempt shows through: %+v", result)
	}
}

func TestEndlessErrorBodyIsNotAwaited(t *testing.T) {
	w := newWorld(t)
	url := w.rawReceiver(func(p *peer) {
		p.request()
		p.say("HTTP/1.1 500 Oops\r\n\r\n" + strings.Repeat("x", 2*maxFailureBodyBytes))
		p.hang()
	})
	if result := w.expect(w.attempt(target.Config{URL: url, ResponseLimit: 10}), classStatus); result.Duration >= patience || !result.Truncated {
		t.Errorf("took %v, truncated = %t", result.Duration, result.Truncated)
	}
}

func TestEarlyAnswerDuringUpload(t *testing.T) {
	w := newWorld(t)
	const answer = "HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig"
	refuse := func(p *peer) {
		_, _ = http.ReadRequest(p.reader)
		p.say(answer)
	}
	pki := newAuthority()
	secure := w.listen()
	go serve(tls.NewListener(secure, pki.serverConfig()), refuse)
	for _, url := range []string{w.rawReceiver(refuse), "https://" + secure.Addr().String()} {
		a := w.attempt(target.Config{URL: url, ResponseLimit: 10, RootCAs: pki.pem})
		a.Request.Body = make([]byte, 16<<20)
		if result := w.expect(a, classStatus, "413"); string(result.ResponseBody) != "big" {
			t.Errorf("%s: body %q", url, result.ResponseBody)
		}
	}
}

type stalledResolver struct{}

func (stalledResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// stall is an attempt that gets no further than one stage.
type stall struct {
	world   *world
	attempt *attempt.Attempt
	// reached is closed, at the latest, once the attempt waits in that stage.
	reached chan struct{}
}

func newStall(t *testing.T, stage string) stall {
	reached := make(chan struct{})
	w := newWorld(t, func(c *Config) {
		switch stage {
		case "resolving":
			close(reached)
			c.Resolver = stalledResolver{}
		case "connecting":
			c.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
				close(reached)
				<-ctx.Done()
				return nil, ctx.Err()
			}
		}
	})
	w.name("hooks.test", "127.0.0.1")
	url := w.rawReceiver(func(p *peer) {
		_, _ = p.reader.Peek(1)
		if stage == "body" {
			p.say(okLine + "Content-Length: 2\r\n\r\no")
		}
		close(reached)
		<-t.Context().Done()
	})
	config := target.Config{URL: named(url, "hooks.test")}
	switch stage {
	case "TLS":
		config.URL = strings.Replace(config.URL, "http", "https", 1)
	case "proxy":
		config.Egress = w.policy(true, "127.0.0.0/8", url)
	}
	a := w.attempt(config)
	if stage == "sending" {
		a.Request.Body = make([]byte, 16<<20)
	}
	return stall{w, a, reached}
}

var stages = []string{"resolving", "connecting", "proxy", "TLS", "sending", "waiting", "body"}

func TestTimeoutCoversEveryStage(t *testing.T) {
	for _, stage := range stages {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			s := newStall(t, stage)
			s.attempt.Timeout = 200 * time.Millisecond
			if result := s.world.expect(s.attempt, classTimeout, "timed out after 200ms"); result.Duration < 190*time.Millisecond {
				t.Errorf("gave up after %v", result.Duration)
			}
		})
	}
}

func TestAbortAtEveryStage(t *testing.T) {
	for _, stage := range stages {
		for _, how := range []string{"context", "Close"} {
			t.Run(stage+" by "+how, func(t *testing.T) {
				s := newStall(t, stage)
				s.attempt.Timeout = time.Hour
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				results := make(chan attempt.Result)
				go func() {
					var result attempt.Result
					s.world.sender.Send(ctx, s.attempt, &result)
					results <- result
				}()
				receive(t, s.reached)
				if how == "Close" {
					s.world.sender.Close()
				} else {
					cancel()
				}
				if result := receive(t, results); result.Class != classConnection || !strings.Contains(result.Message, "aborted") {
					t.Errorf("got %v: %s", result.Class, result.Message)
				}
			})
		}
	}
}

func TestAClockThatStepsForwardDoesNotLengthenAnAttempt(t *testing.T) {
	w := newWorld(t)
	url := w.server(func(http.ResponseWriter, *http.Request) { w.ahead.Store(int64(24 * time.Hour)) })
	if result := w.expect(w.attempt(target.Config{URL: url}), success); result.Duration > patience {
		t.Errorf("it took %v", result.Duration)
	}
}
