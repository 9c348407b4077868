package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	stripe "github.com/stripe/stripe-go/v85/webhook"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

type batchResult struct {
	ID          string
	DuplicateOf string `json:"duplicate_of"`
	Error       struct{ Code, Message string }
}

func (n *node) publishBatch(items ...string) []batchResult {
	n.t.Helper()
	status, body, err := n.post(n.DataURL()+"/v1/events", []byte(`{"events": [`+strings.Join(items, ",")+`]}`), "Authorization: Bearer "+n.adminKey)
	var batch struct{ Results []batchResult }
	if err != nil || status != http.StatusAccepted || json.Unmarshal(body, &batch) != nil || len(batch.Results) != len(items) {
		n.t.Fatalf("a batch of %d got %d %.500s: %v", len(items), status, body, err)
	}
	return batch.Results
}

func TestPublish(t *testing.T) {
	n := startNode(t)
	recipient := listen(t, always(http.StatusOK))
	n.channel("orders --publish-only --forward-header X-Trace")
	n.ok("endpoint create out --channel orders --event-type order.* --url", recipient.url)
	token := n.ok("key create app --role publisher --channel orders")

	const publish, body = "channel publish orders --type order.paid --idempotency-key o-1 --header X-Trace:7 --key", `{ "id": 9007199254740993 }`
	event := n.ok(publish, token, "--body", body)
	got := recipient.await(event, 1)
	wantLines(t, strings.Join(got.headers, "\n"), "Content-Type: application/json", "X-Trace: 7", "Retryx-Event-Type: order.paid")
	if got.body != body || strings.Contains(strings.Join(got.headers, ""), token) {
		t.Errorf("the event arrived as %q with %q", got.body, got.headers)
	}
	n.awaitDelivery(event, 1)
	n.restart()
	again := n.fails(0, "DIFFERENT content", publish, token, "--body", "other")
	wantLines(t, again.stdout, event)
	wantLines(t, n.ok(publish, token, "--body", body, "--json"), `"duplicate_of": "`+event+`"`)
	wantLines(t, n.ok("event list --idempotency-key o-1"), event+` \S+ orders order.paid succeeded 26`)

	piped := n.command("channel publish orders --type order.binary --body-file -")
	piped.Stdin = strings.NewReader("\xef\xbb\xbf\x00\r\n")
	if got := recipient.await(strings.TrimSpace(succeed(t, piped)), 1); got.body != "\xef\xbb\xbf\x00\r\n" || got.header("Content-Type") != "application/octet-stream" {
		t.Errorf("stdin arrived as %q with %q", got.body, got.headers)
	}
	wantLines(t, n.ok("event get", n.ok("channel publish orders --type refund --body x")), "status unrouted")
	wantLines(t, n.ok("event get", n.ok("channel publish orders --type order.due --deliver-at 1d --body x")), "status pending", `deliver_at \S+`)
	n.fails(1, `"nowhere" not found`, "channel publish nowhere --body x")
	n.fails(1, "ROLE_PUBLISHER", "channel list --key", token)
}

func TestABatchGoesOnPastABadItem(t *testing.T) {
	n := startNode(t)
	recipient := listen(t, always(http.StatusOK))
	ingestURL := n.channel("in --dedupe-field id")
	n.ok("endpoint create out --channel in --url", recipient.url)
	results := n.publishBatch(
		`{"channel": "in", "idempotency_key": "k", "json": { "z":1, "u": "a\/b" }}`,
		`{"channel": "in", "tipe": "x", "body": "misspelt"}`,
		`{"channel": "in", "body_base64": "JTSSAP8="}`,
		`{"channel": "in", "idempotency_key": "k", "body": "again"}`,
	)
	if !strings.Contains(results[1].Error.Message, "tipe") || results[3].DuplicateOf != results[0].ID {
		t.Errorf("the results are %+v", results)
	}
	for i, want := range map[int]string{0: `{ "z":1, "u": "a\/b" }`, 2: "\x25\x34\x92\x00\xff"} {
		if got := recipient.await(results[i].ID, 1).body; got != want {
			t.Errorf("item %d arrived as %q, want %q", i, got, want)
		}
	}
	first, second := n.send(ingestURL, `{"id":9007199254740993}`), n.send(ingestURL, `{"id":9007199254740992}`)
	if again := n.send(ingestURL, `{"id":9007199254740993}`); first == second || again != first {
		t.Errorf("neighbouring large keys gave %s and %s, and the first again %s", first, second, again)
	}
	wantLines(t, n.ok("event get", first), "idempotency_key 9007199254740993", "duplicates 1")
}

func TestJobs(t *testing.T) {
	n := startNode(t)
	recipient := listen(t, func(request *arrival) string {
		if request.header("Retryx-Attempt") == "1" {
			return answer(http.StatusServiceUnavailable, "")
		}
		return answer(http.StatusCreated, "made")
	})
	asPublisher := " --key " + n.ok("key create app --role publisher")
	submit := "job submit " + recipient.url + "/a?b=%2F --method PUT --header X-Order:7 --idempotency-key j-1 --timeout 25s --retry-schedule 20ms" + asPublisher
	job := n.ok(submit, "--body", "<a>\xff</a>", "--content-type", "text/xml")
	got := recipient.await(job, 2)
	wantLines(t, strings.Join(got.headers, "\n"), "X-Order: 7", "Content-Type: text/xml")
	err := stripe.ValidatePayload([]byte(got.body), got.header("Retryx-Signature"), n.ok("project secret"))
	if err != nil || got.line != "PUT /a?b=%2F HTTP/1.1" || got.body != "<a>\xff</a>" {
		t.Errorf("the job arrived as %s with %q; its signature: %v", got.line, got.body, err)
	}
	n.awaitCount(1, "--jobs-only --status succeeded")
	wantLines(t, n.fails(0, "used before", submit).stdout, job)
	for _, key := range []string{"", asPublisher} {
		wantLines(t, n.ok("job get "+job+key), "delivery.status succeeded", "timeout 25s", `1 \S+ \S+ 503 .*`, `2 \S+ \S+ 201 .*`)
		if shown := decode(n, &hookwheelv1.GetJobResponse{}, "job get "+job+key); shown.GetJob().GetId() != job {
			t.Errorf("job get --json gave %v", shown)
		}
	}
	n.fails(1, "its status is succeeded", "job cancel "+job)

	waiting := n.ok("job submit --retry ladder --store-response=false --deliver-at", time.Now().Add(time.Hour).Format(time.RFC3339), recipient.url)
	n.restart()
	wantLines(t, n.ok("job list --status pending --since 1h"), waiting+` \S+ pending scheduled 0 - POST `+recipient.url+"/?")
	wantLines(t, n.ok("job cancel "+waiting+asPublisher), "delivery.status canceled", "retry.preset ladder")
	wantLines(t, n.ok("job list"), waiting+` \S+ canceled .*`, job+` \S+ succeeded - 2 201 PUT .*`)

	n.ok("project update --clear egress")
	n.fails(1, "allow_http", "job submit", recipient.url)
}
