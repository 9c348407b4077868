package dataplane

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/signature"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	filterError    = hookwheelv1.StatusReason_STATUS_REASON_FILTER_ERROR
	transformError = hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_ERROR
)

func transformOf(statements string) *string {
	return new("function transform(event) {\n" + statements + "\nreturn event }")
}

func withHeaderLines(lines ...string) func(*accept.Submission) {
	return func(s *accept.Submission) { s.Request.Headers = []byte(strings.Join(lines, "\r\n") + "\r\n") }
}

func gzipOf(t *testing.T, text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := io.WriteString(writer, text)
	must(t, err)
	must(t, writer.Close())
	return out.String()
}

func TestFilterBesideAPlainEndpoint(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	plain, picky := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	r.endpoint(plain, nil)
	filtered := r.endpoint(picky, &hookwheelv1.Endpoint{Filter: new(`string(body.id) == "9007199254740993"`), Partition: new(uint32(1))})

	const exact, near, form, binary = `{"id":9007199254740993}`, `{"id":9007199254740992}`, "id=9007199254740993", "\x00\xff\xfe"
	zipped := gzipOf(t, exact)
	r.publish(exact)
	r.publish(form, withHeaderLines("Content-Type: application/x-www-form-urlencoded"))
	r.publish(zipped, withHeaderLines("Content-Encoding: gzip"))
	for _, unwanted := range []string{near, "{}"} {
		event := r.publish(unwanted)
		if got := len(maps.Collect(r.event(event).FirstDeliveries(event))); got != 1 {
			t.Errorf("%s has %d recipients", unwanted, got)
		}
	}
	if d := r.awaitEnd(r.deliveryTo(r.publish(binary), filtered), skipped, filterError); d.Detail != "the body is neither JSON nor a form" {
		t.Errorf("detail = %q", d.Detail)
	}

	for to, want := range map[*receiver][]string{plain: {exact, form, zipped, near, "{}", binary}, picky: {exact, form, zipped}} {
		for _, c := range to.await(len(want)) {
			if (c.header.Get("Content-Encoding") == "gzip") != (c.body == zipped) {
				t.Errorf("%q came with the headers %v", c.body, c.header)
			}
		}
		if got := to.bodies(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachAttemptIsTransformedAnewAndSignedAsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	to := newReceiver(t, http.StatusInternalServerError)
	endpoint := r.endpoint(to, &hookwheelv1.Endpoint{
		Retry: schedule(time.Minute), Headers: map[string]string{"X-Layer": "endpoint"},
		Transform: transformOf(`event.body.n++; event.path = "/a b\r\nX: 1"; event.query = {q: "#"}
			Object.assign(event.headers, {"x-layer": "transform", host: "elsewhere.example", "RETRYX-ATTEMPT": 9, "idempotency-key": "mine"})`),
	})
	delivery := r.deliveryTo(r.publish(gzipOf(t, `{"n": 1}`), withHeaderLines("Content-Encoding: gzip", "X-Layer: sender")), endpoint)
	r.awaitAttempts(delivery, 1)
	first := to.got()[0]
	if first.body != `{"n":2}` || first.target != "/a%20b%0D%0AX:%201?q=%23" {
		t.Errorf("got %s with %q", first.target, first.body)
	}
	var signer signature.Signer
	signed := signer.Append(nil, []signature.Key{signature.NewKey(r.endpoints[endpoint].Secrets[0].Text)}, r.clock.Now().Unix(), []byte(first.body))
	for name, want := range map[string]string{
		"X-Layer": "transform", "Retryx-Attempt": "1", "Content-Encoding": "", "Content-Type": "application/json",
		"Idempotency-Key": first.header.Get("Retryx-Delivery-Id"), "Retryx-Signature": string(signed),
	} {
		if got := strings.Join(first.header.Values(name), ","); got != want {
			t.Errorf("%s = %q, want %q", name, got, want)
		}
	}

	to.answerWith(http.StatusOK)
	r.edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Transform = transformOf(`event.body.n *= 10`) })
	r.clock.Advance(2 * time.Minute)
	r.awaitSuccess(delivery)
	if got := to.bodies()[1]; got != `{"n":10}` {
		t.Errorf("the retry had %s", got)
	}
}

func TestTransformErrorFailsOverAndNullSkips(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	to, spare := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	endpoint := r.endpoint(to, &hookwheelv1.Endpoint{
		Ordering:  hookwheelv1.Ordering_ORDERING_FIFO.Enum(),
		Transform: transformOf(`if (event.body.skip) return null; if (event.body.fail) { event.body.fail = 0; throw new Error("no") }`),
		Failover:  r.spareEndpoint(spare, &hookwheelv1.Endpoint{Filter: new("false"), Transform: transformOf(`event.body.spare = true`), Partition: new(uint32(1))}),
	})
	skip, fail, pass := r.publish(`{"skip":1}`), r.publish(`{"fail":1}`), r.publish(`{ }`)

	r.awaitSuccess(r.deliveryTo(pass, endpoint))
	if d := r.awaitEnd(r.deliveryTo(skip, endpoint), skipped, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_SKIPPED); len(d.Failover) > 0 {
		t.Error("a skipped delivery failed over")
	}
	if d := r.awaitEnd(r.deliveryTo(fail, endpoint), dead, transformError); !strings.HasSuffix(d.Detail, "Error: no") || len(d.Attempts) > 0 {
		t.Errorf("the dead delivery is %v", d)
	}
	if got := spare.await(1)[0].body; got != `{"fail":1,"spare":true}` || !slices.Equal(to.bodies(), []string{`{ }`}) {
		t.Errorf("the failover got %s, and the endpoint %q", got, to.bodies())
	}
}

func TestRunawayRulesEndWhileOtherEndpointsGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	never := newReceiver(t, http.StatusOK)
	type ending struct {
		settings *hookwheelv1.Endpoint
		detail   string
	}
	endings := []ending{
		{&hookwheelv1.Endpoint{Filter: new(`size(["ab"]` + strings.Repeat(".map(x, x + x)", 40) + `[0]) > 0`)}, "cost limit"},
		{&hookwheelv1.Endpoint{Filter: new(`body.a == 1`)}, "inflates to more"},
		{&hookwheelv1.Endpoint{Transform: transformOf(`for (;;);`)}, "time limit"},
		{&hookwheelv1.Endpoint{Transform: transformOf(`/^(a+)+$/.test("a".repeat(60) + "b")`)}, "time limit"},
		{&hookwheelv1.Endpoint{Transform: transformOf(`new Uint8Array(65 << 20)`)}, "memory limit"},
		{&hookwheelv1.Endpoint{Transform: transformOf(`transform(event)`)}, "stack overflow"},
	}
	plain, tagged := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	r.endpoint(plain, nil)
	r.endpoint(tagged, &hookwheelv1.Endpoint{Filter: new(`method == "POST"`), Transform: transformOf(`event.headers.seen = 1`)})
	var endpoints []ids.ID
	for _, e := range endings {
		endpoints = append(endpoints, r.endpoint(never, e.settings))
	}

	bomb := strings.Repeat(gzipOf(t, strings.Repeat(" ", 1<<20)), 1024)
	event := r.publish(bomb, withHeaderLines("Content-Encoding: gzip"))
	for _, to := range []*receiver{plain, tagged} {
		if c := to.await(1)[0]; c.body != bomb || c.header.Get("Content-Encoding") != "gzip" {
			t.Errorf("the body was altered: %d bytes, %v", len(c.body), c.header)
		}
	}
	for i, e := range endings {
		d := r.await(r.deliveryTo(event, endpoints[i]), "its end", func(d *record.Delivery) bool { return d.EndMs != 0 })
		if !strings.Contains(d.Detail, e.detail) {
			t.Errorf("%v ended as %v", e.settings, d)
		}
	}
	never.requireCalls(0)
}

func TestTransformedBacklogDrainsInParallel(t *testing.T) {
	t.Parallel()
	const events = 8 // More than may be in a transform at once.
	r := newRig(t)
	to := newReceiver(t, http.StatusOK)
	release := to.hang()
	r.endpoint(to, &hookwheelv1.Endpoint{Transform: transformOf(`event.rawBody = event.rawBody.repeat(100_000)`)})
	r.publishMany(2 * events)
	to.await(events)
	close(release)
	to.await(2 * events)
}
