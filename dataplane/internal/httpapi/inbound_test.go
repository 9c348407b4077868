package httpapi

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
)

func TestInboundKeepsTheBodyAndItsHeaders(t *testing.T) {
	t.Parallel()
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, `{"a":1}`)
	zipper.Close()
	multipart := "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"x\"\r\n\r\n\x25\x34\x92\x00\xff\r\n--b--\r\n"

	f := start(t, Config{})
	for _, c := range []struct{ body, header string }{
		{`{ "u": "a\/b", "e": "\u00e9" }` + "\n", "Content-Type: application/json"},
		{"b=1+2&a=%7e&a=x&empty=", "content-type: application/x-www-form-urlencoded; charset=utf-8"},
		{multipart, "Content-Type: multipart/form-data; boundary=b"},
		{"not multipart at all", "Content-Type: multipart/form-data; boundary=b"},
		{zipped.String(), "Content-Encoding: gzip"},
		{"", "X-Empty: yes"},
	} {
		for _, request := range []string{post(in("plain"), c.body, c.header), postChunked(in("plain"), c.body, 7, c.header)} {
			if id := f.do(request).accepted(200).ID; !strings.HasPrefix(id, string(ids.Event)) {
				t.Errorf("id %q is not an event's", id)
			}
			got := f.stored().Request
			wantText(t, "body", got.Body, c.body)
			wantText(t, "headers", got.Headers, c.header+"\r\n")
		}
	}
}

func TestInboundKeepsHeadersRaw(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	kept := []string{
		"X-Tag: a, b", "x-lower: 1", "User-Agent: one", "X-Tag: c", "USER-AGENT: two",
		`Cookie: a="q"`, "Cookie: b=2", "Authorization: Bearer the-providers-own",
	}
	dropped := []string{
		"Connection: keep-alive, X-Hop", "X-Hop: 1", "TE: trailers", "Keep-Alive: timeout=5", "Trailer: X-Sum", chunked,
		"X-Original-URI: " + in("plain") + "/x", "X-Folded: a\r\n b",
	}
	f.do(head("POST", in("plain"), append(kept, dropped...)...) + "2\r\nhi\r\n0\r\nX-Sum: 9\r\n\r\n").accepted(200)
	got := f.stored().Request
	wantText(t, "headers", got.Headers, strings.Join(kept, "\r\n")+"\r\nX-Folded: a b\r\n")
	wantText(t, "body", got.Body, "hi")

	for _, key := range []string{"publisher", "expired"} {
		f.do(post(in("plain"), "x", "A: 1", bearer(key), "B: 2")).accepted(200)
		wantText(t, "headers beside an API key", f.stored().Request.Headers, "A: 1\r\nB: 2\r\n")
	}
}

func TestInboundKeepsTheTargetRaw(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for _, c := range []struct{ method, target, path, query string }{
		{"GET", in("plain"), "", ""},
		{"PUT", in("plain") + "/", "/", ""},
		{"DELETE", in("plain") + "?u=a%2Fb&x=1&x=2&flag", "", "u=a%2Fb&x=1&x=2&flag"},
		{"PURGE", in("plain") + "/a%2Fb//c%7e+d?/../?", "/a%2Fb//c%7e+d", "/../?"},
		{"POST", "http://test" + in("plain") + "/a?b", "/a", "b"},
	} {
		f.do(head(c.method, c.target)).accepted(200)
		got := f.stored().Request
		wantText(t, "method", got.Method, c.method)
		wantText(t, "path", got.Path, c.path)
		wantText(t, "query", got.Query, c.query)
	}
	f.do("POST " + in("plain") + " HTTP/1.0\r\nContent-Length: 3\r\n\r\nold").accepted(200)
	wantText(t, "an HTTP/1.0 body", f.stored().Request.Body, "old")
}

func TestInboundRefusals(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for _, c := range []struct {
		request string
		status  int
		cause   string
	}{
		{post(in("nobody"), "x"), 404, "no channel has this ingest token"},
		{post("/in/", "x"), 404, "token"},
		{post("/inn/"+token("plain"), "x"), 404, "no such route"},
		{post("/x/.."+in("plain"), "x"), 404, "no such route"},
		{post("/healthz/more", "x"), 404, "no such route"},
		{head("OPTIONS", "*"), 404, "no such route"},
		{post(in("private"), "x"), 403, "publish_only"},
		{post(in("plain")+"/../admin", "x"), 400, "sub-path"},
		{post(in("plain")+"/%2e%2E/admin", "x"), 400, "sub-path"},
		{head("CONNECT", in("plain")), 405, "CONNECT"},
		{head("GET", "/v1/events"), 405, "use POST"},
		{post(in("strict"), strings.Repeat("x", 101)), 413, "100 bytes (the channel's max_body_bytes)"},
		{postChunked(in("strict"), strings.Repeat("x", 101), 10), 413, "100 bytes"},
		{post(in("plain"), "x", "X-Big: "+strings.Repeat("x", maxHeaderBytes)), 431, "32768 bytes"},
		{post(in("plain"), "x", "Content-Type: a/b", "Content-Type: c/d"), 400, "content-type"},
		{post(in("plain"), "x", "Host: second"), 400, "host"},
		{post(in("plain"), "x", length(1)), 400, "ength"},
		{head("POST", in("plain"), chunked) + "zz\r\n", 400, "not valid HTTP"},
		{"POST " + in("plain") + "\r\n\r\n", 400, "not valid HTTP"},
		{"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not valid HTTP/1.1"},
	} {
		f.do(c.request).refused(c.status, c.cause)
	}
	if a := f.do(post(in("system"), "x")); a.status != 403 && a.status != 404 {
		t.Errorf("the system channel answered %d", a.status)
	}
	wantText(t, "Allow", f.do(head("GET", in("strict"))).refused(405, `"GET"`).header.Get("Allow"), "POST, PUT")
	f.wantNothingStored()

	f.do(post(in("strict"), strings.Repeat("x", 100))).accepted(200)
	f.do(postChunked(in("strict"), strings.Repeat("x", 100), 10)).accepted(200)
	f.do(post(in("plain"), "x", "X-Big: "+strings.Repeat("x", maxHeaderBytes-200))).accepted(200)
}

func TestInboundReplies(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	c := f.dial()
	for range 2 {
		a := c.send(post(in("twiml"), "x")).read()
		if a.status != 201 || a.body != "<Response/>" || a.header.Get("Content-Type") != "text/xml" || a.header.Get("Server") != "" {
			t.Errorf("got %d %v %q, want the channel's reply and no Server header", a.status, a.header, a.body)
		}
		if a := c.send(post(in("quiet"), "x")).read(); a.status != 204 || a.body != "" {
			t.Errorf("got %d %q, want an empty 204", a.status, a.body)
		}
		c.send(post(in("nobody"), "x")).read().refused(404, "token")
		c.send(post(in("plain"), "x")).read().accepted(200)
	}
}

func TestInboundDuplicates(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	first := f.do(post(in("github"), "a", "x-github-delivery: 7")).accepted(200)
	got := f.stored()
	wantText(t, "key", got.IdempotencyKey, "7")
	wantText(t, "headers", got.Request.Headers, "x-github-delivery: 7\r\n")
	for body, differs := range map[string]bool{"a": false, "b": true} {
		want := result{ID: first.ID, DuplicateOf: first.ID, ContentDiffers: differs}
		if again := f.do(post(in("github"), body, "X-GitHub-Delivery: 7")).accepted(200); again != want {
			t.Errorf("got %+v, want %+v", again, want)
		}
	}
	f.store.take()
	for _, digits := range []string{"9007199254740993", "9007199254740992"} {
		f.do(post(in("stripe"), `{"id":`+digits+`}`, "Content-Type: application/json")).accepted(200)
		wantText(t, "key", f.stored().IdempotencyKey, digits)
	}
	f.do(post(in("plain"), "x", "Idempotency-Key: 7")).accepted(200)
	wantText(t, "key without dedupe", f.stored().IdempotencyKey, "")
}

func TestPipelinedRequestsStayApart(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	bodies := []string{"one", strings.Repeat("2", 20_000), "", strings.Repeat("4", prefetchBytes)}
	c := f.dial().send(post(in("plain"), bodies[0]) + post(in("plain"), bodies[1]) +
		postChunked(in("plain"), bodies[2], 1) + post(in("plain"), bodies[3]))
	for range bodies {
		c.read().accepted(200)
	}
	for i, event := range f.store.take() {
		wantText(t, "body", event.Request.Body, bodies[i])
	}
}

func TestAFailingStoreGives503UntilItRecovers(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	broken := errors.New("the disk is low")
	f.store.intercept(func(*accept.Submission) error { return broken })
	f.store.setNotReady(broken)
	for _, request := range []string{
		post(in("twiml"), "x"),
		post(events("plain"), "x", bearer("publisher")),
		post("/v1/events", `{"events":[{"channel":"plain","body":"x"},{}]}`, bearer("publisher")),
		post("/v1/jobs", `{"url":"https://api.example/"}`, bearer("publisher")),
		head("GET", "/v1/jobs/"+ids.Job.Format(ids.ID{1}), bearer("publisher")),
		head("GET", "/readyz"),
		// A node that is not ready cannot know that these do not exist.
		post(in("nobody"), "x"),
		post(events("nothing"), "x", bearer("publisher")),
		post(events("plain"), "x", bearer("nobody")),
	} {
		f.do(request).refused(503, "the disk is low")
	}
	wantText(t, "/healthz", f.do(head("GET", "/healthz")).body, `{"status":"ok"}`)

	f.store.intercept(nil)
	f.store.setNotReady(nil)
	f.do(post(in("plain"), "x")).accepted(200)
	wantText(t, "/readyz", f.do(head("GET", "/readyz?probe=1")).body, `{"status":"ok"}`)
}

func TestAPanicCostsOneRequest(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	f.store.intercept(func(*accept.Submission) error { panic("planted") })
	c := f.dial()
	c.send(post(in("plain"), "x")).read().refused(500, "internal error")
	if !strings.Contains(f.log.String(), "planted") {
		t.Errorf("the log does not show the panic: %s", f.log)
	}
	f.store.intercept(nil)
	c.send(post(in("plain"), "x")).read().accepted(200)
}
