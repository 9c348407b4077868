package httpapi

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func postJob(members string, headers ...string) string {
	return post("/v1/jobs", `{"url":"https://api.example/hook?a=b"`+members+`}`, append(headers, bearer("publisher"))...)
}

func (f *fixture) submit(request string) accept.Job {
	f.t.Helper()
	id, ok := ids.Job.Parse(f.do(request).accepted(202).ID)
	if !ok {
		f.t.Fatal("the answer has no job id")
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return f.store.jobs[id]
}

func TestSubmitJob(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	bare := f.submit(postJob("", "X-Mine: 1"))
	if bare.URL != "https://api.example/hook?a=b" || string(bare.Request.Method) != "POST" || !bare.StoreResponse || bare.Retry != nil ||
		bare.Timeout != 0 || !bare.DeliverAt.IsZero() || len(bare.Request.Headers)+len(bare.Request.Body) > 0 || bare.Project.Name != "default" {
		t.Errorf("got %+v, want the defaults", bare)
	}

	request := postJob(`,"method":"put","json": {"b": 1.0, "a":"\/"},"idempotency_key":"k","timeout":"2.5s","store_response":false,` +
		`"deliver_at":"2030-01-02T00:00:00Z","headers":{"z-last":"1","Authorization":"Bearer theirs","Idempotency-Key":"own"}`)
	full := f.submit(request)
	wantText(t, "method", full.Request.Method, "PUT")
	wantText(t, "body", full.Request.Body, `{"b": 1.0, "a":"\/"}`)
	wantText(t, "headers", full.Request.Headers, "z-last: 1\r\nAuthorization: Bearer theirs\r\nIdempotency-Key: own\r\nContent-Type: application/json\r\n")
	if full.IdempotencyKey != "k" || full.Timeout != 2500*time.Millisecond || full.StoreResponse || !full.DeliverAt.Equal(testTime().Add(24*time.Hour)) {
		t.Errorf("got %+v", full)
	}
	if again := f.do(request).accepted(202); again.DuplicateOf != again.ID {
		t.Errorf("got %+v, want a duplicate", again)
	}

	keyed := f.submit(postJob(`,"method":"GET","json":null,"body":null,"retry":null,"timeout":null`, "Idempotency-Key: h"))
	if keyed.IdempotencyKey != "h" || len(keyed.Request.Headers)+len(keyed.Request.Body) > 0 {
		t.Errorf("got %+v, want the header's key, and no header or body", keyed)
	}
	f.submit(post("/v1/jobs", "\xef\xbb\xbf"+`{"url":"https://missing.example/"}`+"\r\n", bearer("admin")))
}

func TestJobRetryForms(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for sent, canonical := range map[string]string{
		`"ladder"`:                            `{"preset":"RETRY_PRESET_LADDER"}`,
		`{"preset":"extended"}`:               `{"preset":"RETRY_PRESET_EXTENDED"}`,
		`{"schedule":["500ms","2m","1h30m"]}`: `{"schedule":["0.5s","120s","5400s"]}`,
		`{"preset":"RETRY_PRESET_EXPONENTIAL","max_attempts":3,"initial_delay":"1.5s","stop_statuses":[400,"404"]}`: "",
		`{"preset":2,"maxAttempts":"100","initialDelay":"1s","stopStatuses":[],"schedule":null}`:                    "",
		`{}`: "",
	} {
		if canonical == "" {
			canonical = sent
		}
		want := new(hookwheelv1.RetryPolicy)
		if err := protojson.Unmarshal([]byte(canonical), want); err != nil {
			t.Fatal(err)
		}
		if got := f.submit(postJob(`,"retry":` + sent)).Retry; !proto.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", sent, got, want)
		}
	}
}

func TestEveryRetryFieldCanBeSent(t *testing.T) {
	fields := new(retryMembers).fields()
	described := new(hookwheelv1.RetryPolicy).ProtoReflect().Descriptor().Fields()
	for i := range described.Len() {
		if r := assign(fields, []byte(described.Get(i).Name()), value("null")); r != nil {
			t.Error(r.message)
		}
	}
}

func TestJobRefusals(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	for members, cause := range map[string]string{
		`,"methd":"GET"`:                                        `unknown field "methd"`,
		`,"url":"https://b.example/"`:                           "url: is given twice",
		`,"method":"GET / HTTP/1.1"`:                            "method: ",
		`,"method":"connect"`:                                   "method: ",
		`,"json":1,"body":"x"`:                                  "only one of",
		`,"store_response":"yes"`:                               "store_response: must be true or false",
		`,"deliver_at":"2031-01-01T00:00:00Z"`:                  "deliver_at: ",
		`,"deliver_at":1893456000`:                              "deliver_at: must be a string",
		`,"timeout":30`:                                         `timeout: must be a duration such as "30s"`,
		`,"timeout":"soon"`:                                     `timeout: "soon" is not a duration`,
		`,"timeout":"0s"`:                                       "timeout: must be from 1s to 30s",
		`,"timeout":"2m"`:                                       "timeout",
		`,"timeout":"500ms"`:                                    "timeout",
		`,"retry":3`:                                            "retry: must be an object",
		`,"retry":"lader"`:                                      `retry: "lader" is not a preset`,
		`,"retry":{"preset":9}`:                                 `retry: preset: "9" is not a preset`,
		`,"retry":{"max_atempts":1}`:                            `retry: unknown field "max_atempts"`,
		`,"retry":{"max_attempts":1.5}`:                         "retry: max_attempts: ",
		`,"retry":{"max_attempts":4294967297}`:                  "out of range",
		`,"retry":{"max_attempts":101}`:                         "max_attempts",
		`,"retry":{"initial_delay":"25h"}`:                      "initial_delay",
		`,"retry":{"schedule":"1s"}`:                            "retry: schedule: must be an array",
		`,"retry":{"schedule":["1s",null]}`:                     "retry: schedule: must be a duration",
		`,"retry":{"schedule":["-1s"]}`:                         "schedule",
		`,"headers":{"X-A":"1\r\nX-Injected: 1"}`:               "X-A",
		`,"headers":{"X-A: 1\r\nX-Injected":"1"}`:               "headers: ",
		`,"headers":{"":"1"}`:                                   "headers: ",
		`,"headers":{"Content-Length":"1"}`:                     "Content-Length",
		`,"headers":{"host":"b.example"}`:                       "host",
		`,"headers":{"Transfer-Encoding":"chunked"}`:            "Transfer-Encoding",
		`,"headers":{"retryx-SIGNATURE":"t=1,v1=00"}`:           `"retryx-SIGNATURE" is reserved`,
		`,"idempotency_key":"` + strings.Repeat("k", 257) + `"`: "idempotency_key: is 257 bytes long",
	} {
		f.do(postJob(members)).refused(400, cause)
	}
	// These are only ever judged: the server has no means to dial.
	for url, cause := range map[string]string{
		``:                                   "url: is required",
		`api.example/hook`:                   "url: ",
		`ftp://api.example/`:                 "url: ",
		`https://api.example/a b`:            "url: ",
		`https://api.example/\r\nX-Injected`: "url: ",
		`http://api.example/`:                "allow_http",
		`https://127.0.0.1/`:                 "loopback",
		`https://intranet.example/`:          "allow_",
		`https://api.example/` + strings.Repeat("x", maxURLBytes): "the limit is 8192",
	} {
		f.do(post("/v1/jobs", `{"url":"`+url+`"}`, bearer("publisher"))).refused(400, cause)
	}
	f.do(post("/v1/jobs", `{"url":"https://a.example/","headers":{"Acme-Attempt":"1"}}`, bearer("stranger"))).refused(400, "reserved")
	f.do(post("/v1/jobs", `{}`, bearer("confined"))).refused(403, "confined to channels")
	f.do(post("/v1/jobs", `{}`, bearer("listener"))).refused(403, "listener")
	f.wantNothingStored()
}

func TestReadAndCancelJob(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	id := f.do(postJob("")).accepted(202).ID
	read, cancel := "/v1/jobs/"+id, "/v1/jobs/"+id+"/cancel"
	for request, want := range map[string]hookwheelv1.DeliveryStatus{
		head("GET", read, bearer("publisher")):    hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING,
		head("GET", read, bearer("viewer")):       hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING,
		head("POST", cancel, bearer("publisher")): hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
		post(cancel, "{}", bearer("operator")):    hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
	} {
		a := f.do(request)
		var job hookwheelv1.Job
		if err := protojson.Unmarshal([]byte(a.body), &job); err != nil || a.status != 200 || job.GetId() != id || job.GetDelivery().GetStatus() != want {
			t.Errorf("got %d %s (%v), want the job, %v", a.status, a.body, err, want)
		}
		if !strings.Contains(a.body, `"store_response"`) || !strings.Contains(a.body, `"duplicates"`) {
			t.Errorf("got %s, want snake_case names and zero counters", a.body)
		}
	}
	f.do(head("GET", read)).refused(401, "API key")
	f.do(head("GET", read, bearer("stranger"))).refused(404, "not found")
	f.do(head("POST", cancel, bearer("stranger"))).refused(404, "not found")
	f.do(head("GET", read, bearer("confined"))).refused(403, "confined")
	f.do(head("POST", cancel, bearer("viewer"))).refused(403, "cannot cancel jobs")
	f.do(head("GET", cancel, bearer("publisher"))).refused(405, "use POST")
	f.do(head("GET", "/v1/jobs/17", bearer("publisher"))).refused(404, "job_ and 26 characters")
}
