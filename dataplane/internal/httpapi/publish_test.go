package httpapi

import (
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestPublish(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	request := post(events("private"), "\x00raw",
		"content-type: a/b", "X-Trace: 1", "User-Agent: mine", "Content-Encoding: br", "X-TRACE: 2", "Cookie: a=b",
		"authorization: bearer "+apiKey("publisher"), "X-Tenant: "+apiKey("publisher"),
		"event-type: invoice.paid", "Idempotency-Key: k", "Ordering-Key: o", "Deliver-At: 2030-01-01T03:00:00.5+02:00")
	first := f.do(request).accepted(202)
	got := f.stored()
	wantText(t, "method", got.Request.Method, "POST")
	wantText(t, "body", got.Request.Body, "\x00raw")
	wantText(t, "headers", got.Request.Headers, "content-type: a/b\r\nX-Trace: 1\r\nContent-Encoding: br\r\nX-TRACE: 2\r\n")
	wantText(t, "labels", got.Channel.Name+" "+got.Type+" "+got.IdempotencyKey+" "+got.OrderingKey, "private invoice.paid k o")
	if want := testTime().Add(time.Hour + time.Second/2); !got.DeliverAt.Equal(want) {
		t.Errorf("DeliverAt is %v, want %v", got.DeliverAt, want)
	}
	if again := f.do(request).accepted(202); again != (result{ID: first.ID, DuplicateOf: first.ID}) {
		t.Errorf("got %+v, want a duplicate of %s", again, first.ID)
	}
	f.store.take()

	f.do(post(events(ids.Channel.Format(got.Channel.ID))+"?project=default", "", bearer("publisher"), "Deliver-At: 2020-01-01T00:00:00Z")).accepted(202)
	if got := f.stored(); got.Channel.Name != "private" || !got.DeliverAt.IsZero() || got.Type != "" || len(got.Request.Query)+len(got.Request.Headers) > 0 {
		t.Errorf("got %+v, want a bare event that is due at once", got)
	}
}

func TestCredentialsAreNeverForwarded(t *testing.T) {
	a := admission{token: apiKey("publisher")}
	for _, c := range []struct {
		name, value string
		want        bool
	}{{"authorization", "Basic eDp5", true}, {"COOKIE", "a=b", true}, {"X-Copy", "key=" + a.token, true}, {"X-Trace", "1", false}} {
		if got := a.isCredential([]byte(c.name), []byte(c.value)); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestWhoMayPublish(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for _, c := range []struct {
		header, target string
		status         int
		cause          string
	}{
		{"X-No: key", events("plain"), 401, "Authorization: Bearer"},
		{"Authorization: Basic eDp5", events("plain"), 401, "Authorization: Bearer"},
		{"Authorization: Bearer", events("plain"), 401, "Authorization: Bearer"},
		{bearer("nobody"), events("plain"), 401, routing.ErrUnknownKey.Error()},
		{bearer("expired"), events("plain"), 401, "expired"},
		{bearer("viewer"), events("plain"), 403, "viewer role cannot publish"},
		{bearer("listener"), events("plain"), 403, "listener role cannot publish"},
		{bearer("confined"), events("private"), 404, "confined"},
		{bearer("admin"), events("system"), 403, "notifications"},
		{bearer("publisher"), events("nothing"), 404, `channel "nothing" not found`},
		{bearer("publisher"), events("theirs"), 404, `channel "theirs" not found`},
		{bearer("publisher"), events("theirs") + "?project=other", 404, `project "other" not found`},
		{bearer("publisher"), events("theirs") + "?project=nowhere", 404, `project "nowhere" not found`},
		{bearer("admin"), events("plain") + "?projcet=other", 400, `"projcet"`},
		{bearer("admin"), events("plain") + "?project=other&project=default", 400, "more than once"},
	} {
		f.do(post(c.target, "x", c.header)).refused(c.status, c.cause)
	}
	f.wantNothingStored()

	for _, key := range []string{"admin", "operator", "publisher", "confined"} {
		f.do(post(events("pl%61in"), "x", bearer(key))).accepted(202)
		wantText(t, "channel", f.stored().Channel.Name, "plain")
	}
	f.do(post(events("theirs")+"?project=other", "x", bearer("admin"))).accepted(202)
	theirs := ids.Channel.Format(f.stored().Channel.ID)
	f.do(post(events(theirs), "x", bearer("publisher"))).refused(404, "not found")
}

func TestPublishRefusals(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for header, cause := range map[string]string{
		"Event-Type: " + strings.Repeat("t", 129):      "Event-Type: is 129 bytes long; the limit is 128",
		"Idempotency-Key: " + strings.Repeat("k", 257): "Idempotency-Key: is 257 bytes long; the limit is 256",
		"Ordering-Key: " + strings.Repeat("k", 257):    "Ordering-Key: is 257 bytes long",
		"Event-Type: caf\xe9":                          "Event-Type: is not valid UTF-8",
		"Idempotency-Key: a\r\nIdempotency-Key: b":     "Idempotency-Key: is given twice",
		"Deliver-At: tomorrow":                         `Deliver-At: "tomorrow" is not an RFC 3339 time`,
		"Deliver-At: 2030-01-02T00:00:00":              "with a zone",
		"Deliver-At: 2030-01-08T00:00:00Z":             "payload_retention of 168h",
		"Deliver-At: 9999-01-01T00:00:00Z":             "payload_retention",
	} {
		f.do(post(events("plain"), "x", bearer("publisher"), header)).refused(400, cause)
	}
	f.do(post(events("strict"), strings.Repeat("x", 101), bearer("publisher"))).refused(413, "max_body_bytes")
	f.wantNothingStored()

	f.do(post(events("plain"), "x", bearer("publisher"), "Deliver-At: 2030-01-07T23:59:59Z",
		"Event-Type: "+strings.Repeat("t", 128), "Idempotency-Key: "+strings.Repeat("k", 256))).accepted(202)
}
