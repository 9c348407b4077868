package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
)

func postBatch(items ...string) string {
	return post("/v1/events", `{"events":[`+strings.Join(items, ",")+`]}`, bearer("publisher"))
}

func TestBatchBodiesAndHeaders(t *testing.T) {
	t.Parallel()
	const asJSON = "Content-Type: application/json\r\n"
	exact := "{ \"z\":1,\r\n\t\"z\": 9007199254740993, \"u\": \"a\\/b\\u00e9<\", \"f\": 1.0E+2 }"
	cases := []struct{ members, body, headers string }{
		{`"json": ` + exact + ` `, exact, asJSON},
		{`"json":"text"`, `"text"`, asJSON},
		{`"json":-0`, `-0`, asJSON},
		{`"json":null`, `null`, asJSON},
		{`"json":[],"content_type":"application/cloudevents+json"`, `[]`, "Content-Type: application/cloudevents+json\r\n"},
		{`"json":1,"headers":{"content-type":"a/b"}`, `1`, "content-type: a/b\r\n"},
		{`"body":"a\n\u00e9\ud83d\ude00\u0000"`, "a\né😀\x00", ""},
		{`"body":""`, "", ""},
		{`"b\u006fdy":"x","json":null,"body_base64":null,"type":null,"headers":null,"deliver_at":null`, "x", ""},
		{`"body_base64":"JTSSAP8="`, "\x25\x34\x92\x00\xff", ""},
		{`"body_base64":"+\/8\r\n"`, "\xfb\xff", ""},
		{`"bodyBase64":"-_8"`, "\xfb\xff", ""},
		{`"body":"x","headers":{"X-Trace":"1","x-tenant":"t","X-Trace":"2","X-Null":null,"Content-Encoding":"gzip"}`, "x",
			"X-Trace: 1\r\nx-tenant: t\r\nX-Trace: 2\r\nContent-Encoding: gzip\r\n"},
	}
	var items []string
	for _, c := range cases {
		items = append(items, `{"channel":"private",`+c.members+`}`)
	}
	f := start(t, Config{})
	results := f.do(postBatch(items...)).results()
	stored := f.store.take()
	if len(stored) != len(cases) || len(results) != len(cases) {
		t.Fatalf("%d events were stored, want %d: %+v", len(stored), len(cases), results)
	}
	for i, c := range cases {
		wantText(t, "method", stored[i].Request.Method, "POST")
		wantText(t, c.members, stored[i].Request.Body, c.body)
		wantText(t, c.members, stored[i].Request.Headers, c.headers)
	}
}

func TestBatchItemsInheritForwardedHeaders(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	body := `{"events":[{"channel":"private","body":"","headers":{"X-Tenant":"own"}},{"channel":"plain","body":""}]}`
	f.do(post("/v1/events", body, bearer("publisher"), "Content-Type: application/json", "X-Trace: 1", "X-Tenant: shared", "X-Other: 1")).results()
	stored := f.store.take()
	wantText(t, "with forward_headers", stored[0].Request.Headers, "X-Tenant: own\r\nX-Trace: 1\r\n")
	wantText(t, "without", stored[1].Request.Headers, "")

	results := f.do(post("/v1/events", body, bearer("publisher"), "X-Trace: "+strings.Repeat("x", maxInheritedBytes))).results()
	if results[0].Error == nil || !strings.Contains(results[0].Error.Message, "2048 bytes") || results[1].Error != nil {
		t.Errorf("got %+v, want only the first item over the limit", results)
	}
}

func TestBatchResultsFollowTheItems(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	f.store.intercept(func(s *accept.Submission) error {
		if s.Type == "unlucky" {
			return errors.New("no leader")
		}
		return nil
	})
	a := f.do(postBatch(
		`{"channel":"plain","type":"t","idempotency_key":"k","ordering_key":"o","deliver_at":"2030-01-02T00:00:00Z","json":1}`,
		`{"channel":"plain"}`,
		`{"channel":"plain","type":"unlucky","json":1}`,
		`{"channel":"plain","idempotency_key":"k","json":2}`,
	))
	results := a.results()
	if len(results) != 4 || results[1].Error.Code != "invalid_argument" || results[2].Error.Code != "unavailable" ||
		results[3] != (result{ID: results[0].ID, DuplicateOf: results[0].ID, ContentDiffers: true}) {
		t.Errorf("got %s", a.body)
	}
	wantText(t, "Retry-After", a.header.Get("Retry-After"), "1")
	got := f.store.take()[0]
	wantText(t, "labels", got.Type+got.IdempotencyKey+got.OrderingKey+got.DeliverAt.Format(time.RFC3339), "tko2030-01-02T00:00:00Z")
}

func TestABadItemCostsNoOther(t *testing.T) {
	t.Parallel()
	const invalid = "invalid_argument"
	with := func(members string) string { return `{"channel":"private","json":1,` + members + `}` }
	cases := []struct{ item, code, cause string }{
		{`7`, invalid, "must be an object, not a number"},
		{`null`, invalid, "must be an object, not null"},
		{`{"json":1}`, invalid, "channel: is required"},
		{`{"channel":7,"json":1}`, invalid, "channel: must be a string, not a number"},
		{`{"channel":"nothing","json":1}`, "not_found", `channel "nothing" not found`},
		{`{"channel":"theirs","json":1}`, "not_found", `channel "theirs" not found`},
		{`{"channel":"system","json":1}`, "permission_denied", "notifications"},
		{`{"channel":"plain"}`, invalid, "one of json, body and body_base64 is required"},
		{`{"channel":"plain","body":{}}`, invalid, "body: must be a string, not an object"},
		{`{"channel":"plain","body":"caf` + "\xe9" + `"}`, invalid, "body: is not valid UTF-8"},
		{`{"channel":"plain","body":"\ud83d"}`, invalid, "body: is not valid UTF-8"},
		{`{"channel":"plain","json":"caf` + "\xe9" + `"}`, invalid, "json: is not valid UTF-8"},
		{`{"channel":"plain","body_base64":"a*b="}`, invalid, "body_base64: illegal base64"},
		{`{"channel":"strict","body":"` + strings.Repeat("x", 101) + `"}`, "resource_exhausted", "100 bytes"},
		{with(`"body":"x"`), invalid, "only one of"},
		{with(`"json":2`), invalid, "json: is given twice"},
		{with(`"idempotency_kye":"k"`), invalid, `unknown field "idempotency_kye"`},
		{with(`"` + "\xff" + `":1`), invalid, "unknown field"},
		{with(`"type":"a\r\nX-Injected: 1"`), invalid, "type: "},
		{with(`"type":"` + strings.Repeat("t", 129) + `"`), invalid, "type: is 129 bytes long"},
		{with(`"idempotency_key":42`), invalid, "idempotency_key: must be a string"},
		{with(`"ordering_key":"` + strings.Repeat("k", 257) + `"`), invalid, "ordering_key: is 257 bytes long"},
		{with(`"deliver_at":"soon"`), invalid, `deliver_at: "soon" is not an RFC 3339 time`},
		{with(`"deliver_at":"2031-01-01T00:00:00Z"`), invalid, "payload_retention"},
		{with(`"content_type":"a\r\nX-Injected: 1"`), invalid, "content_type: "},
		{with(`"content_type":"a/b","headers":{"Content-Type":"c/d"}`), invalid, "Content-Type is given twice"},
		{with(`"headers":[]`), invalid, "headers: must be an object"},
		{with(`"headers":{"X-Trace":1}`), invalid, `headers: "X-Trace": must be a string`},
		{with(`"headers":{"X-Trace":"a\nb"}`), invalid, "X-Trace"},
		{with(`"headers":{"X-Trace":"ok","X-Other":"1"}`), invalid, "forward_headers"},
		{with(`"headers":{"Authorization":"x"}`), invalid, "credential"},
		{with(`"headers":{"X-Trace":"` + strings.Repeat("x", maxHeaderBytes) + `"}`), invalid, "32768 bytes"},
	}
	var items []string
	for i, c := range cases {
		items = append(items, c.item, fmt.Sprintf(`{"channel":"plain","json":%d}`, i))
	}
	f := start(t, Config{})
	results := f.do(postBatch(items...)).results()
	stored := f.store.take()
	if len(results) != len(items) || len(stored) != len(cases) {
		t.Fatalf("got %d results and %d events for %d good and as many bad items", len(results), len(stored), len(cases))
	}
	for i, c := range cases {
		if bad := results[2*i]; bad.ID != "" || bad.Error == nil || bad.Error.Code != c.code || !strings.Contains(bad.Error.Message, c.cause) {
			t.Errorf("%.100s: got %+v, want %s and %q", c.item, bad.Error, c.code, c.cause)
		}
		wantText(t, "the next item's body", stored[i].Request.Body, fmt.Sprint(i))
		wantText(t, "the next item's headers", stored[i].Request.Headers, "Content-Type: application/json\r\n")
	}

	confined := f.do(post("/v1/events", `{"events":[{"channel":"private","json":1},{"channel":"plain","json":1}]}`, bearer("confined"))).results()
	if confined[0].Error == nil || confined[0].Error.Code != "not_found" || confined[1].Error != nil {
		t.Errorf("got %+v, want only the key's own channel allowed", confined)
	}
}

func TestABatchThatIsRefusedStoresNothing(t *testing.T) {
	t.Parallel()
	const item = `{"channel":"plain","json":1}`
	f := start(t, Config{})
	for body, cause := range map[string]string{
		"":                                      "the body is empty",
		"\xff\xfe{\x00}\x00":                    "UTF-16",
		"events=1":                              "not valid JSON",
		`[` + item + `]`:                        "must be a JSON object, not an array",
		`{}`:                                    "events: is required",
		`{"event":[` + item + `]}`:              `unknown field "event"`,
		`{"events":[` + item + `],"extra":1}`:   `unknown field "extra"`,
		`{"events":[` + item + `],"events":[]}`: "events: is given twice",
		`{"events":null}`:                       "events: must be an array, not null",
		`{"events":[` + item:                    "ends too soon",
		`{"events":[` + item + `,]}`:            "not valid JSON",
		`{"events":[` + item + `}}`:             "not valid JSON",
		`{"events":[` + item + `,{"json":01}]}`: `"/events/1`,
		`{"events":[` + item + `]} {}`:          "more follows",
		`{"events":[{"json":` + strings.Repeat("[", 100_000):         "depth",
		`{"events":[` + strings.Repeat(item+",", 1000) + item + `]}`: "limit of 1000 items",
	} {
		f.do(post("/v1/events", body, bearer("publisher"))).refused(400, cause)
	}
	f.do(post("/v1/events", "\x1f\x8b", bearer("publisher"), "Content-Encoding: gzip")).refused(400, "uncompressed")
	f.do(post("/v1/events", `{"events":[]}`, bearer("viewer"))).refused(403, "viewer")
	f.wantNothingStored()

	wantText(t, "an empty batch", f.do(postBatch()).body, `{"results":[]}`)
	full := "\xef\xbb\xbf{\r\n\"events\": [\r\n" + strings.Repeat(item+",\r\n", 999) + item + "]\r\n}\r\n"
	results := f.do(postChunked("/v1/events", full, 999, bearer("publisher"), "Content-Type: application/x-www-form-urlencoded")).results()
	if stored := f.store.take(); len(results) != 1000 || len(stored) != 1000 {
		t.Errorf("got %d results and %d events, want 1000", len(results), len(stored))
	}
}

// Whatever is done to a document, the standard library must agree on whether
// it is still JSON, and the answer must be JSON too.
func TestDamagedDocuments(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	c := start(t, Config{}).dial()
	for target, document := range map[string]string{
		"/v1/events": `{"events":[{"channel":"private","json":{"a":[1,null]},"headers":{"X-Trace":"1"}},{"channel":"plain","body":"a\nb"}]}`,
		"/v1/jobs":   `{"url":"https://a.example/","body_base64":"AA==","timeout":"5s","retry":{"preset":2,"schedule":["1s"],"stop_statuses":[400]}}`,
	} {
		for range 1000 {
			const alphabet = "{}[]\",:\\n0 \xff"
			at := random.IntN(len(document))
			damaged := document[:at] + alphabet[random.IntN(len(alphabet)):][:random.IntN(2)] + document[at+random.IntN(2):]
			a := c.send(post(target, damaged, bearer("publisher"))).read()
			valid := json.Valid([]byte(damaged))
			if a.status != 400 && (a.status != 202 || !valid) || valid && strings.Contains(a.body, "not valid JSON") || !json.Valid([]byte(a.body)) {
				t.Fatalf("%q: got %d %s", damaged, a.status, a.body)
			}
		}
	}
}

func BenchmarkBatch(b *testing.B) {
	c := start(b, Config{Store: new(discarding)}).dial()
	payload := `{` + strings.Repeat(`"name":"some value","count":1234567,`, 28) + `"last":true}`
	var items []string
	for i := range maxBatchItems {
		items = append(items, fmt.Sprintf(`{"channel":"plain","type":"invoice.paid","idempotency_key":"key-%d","json":%s}`, i, payload))
	}
	request := postBatch(items...)
	b.ReportAllocs()
	for b.Loop() {
		if a := c.send(request).read(); a.status != 202 {
			b.Fatal(a.body)
		}
	}
	b.ReportMetric(float64(b.N*maxBatchItems)/b.Elapsed().Seconds(), "items/s")
}
