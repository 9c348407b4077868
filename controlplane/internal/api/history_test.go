package api

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane"
)

// historyFixture adds the data plane's port, and lets it call loopback.
type historyFixture struct {
	*fixture
	data client
}

func newHistoryFixture(t *testing.T) historyFixture {
	f := newFixture(t)
	// The fixture's own plane dials nothing.
	plane := dataplane.New(dataplane.Config{Host: f.host, Table: f.config.Table, Guard: f.config.Guard, Logger: f.config.Logger, Clock: f.clock, Resolver: stubResolver{}})
	f.config.Plane.Close()
	f.config.Plane = plane
	f.client = serve(t, f.config)
	f.startPartitions()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = plane.Serve(listener) }) // If it fails, so do the test's requests.
	data := f.client
	data.url = "http://" + listener.Addr().String()
	t.Cleanup(func() {
		must(t, plane.Shutdown(context.Background()))
		listener.Close()
		serving.Wait()
	})
	f.ok("ProjectService/UpdateProject", `{"id": "default", "project": {"egress": {"allow_http": true, "allow_networks": ["127.0.0.1/32"]}}}`)
	return historyFixture{f, data}
}

func (f historyFixture) receiver(handle http.HandlerFunc) (url string) {
	server := httptest.NewServer(handle)
	f.t.Cleanup(server.Close)
	return server.URL
}

func (f historyFixture) answering(status int) (url string) {
	return f.receiver(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=hunter2")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "noted")
	})
}

// submit posts to the data plane, and returns the id of what it accepted.
func (f historyFixture) submit(path, body string) string {
	f.t.Helper()
	status, got := f.data.send(http.MethodPost, path, "application/json", body)
	if status >= http.StatusMultipleChoices {
		f.t.Fatalf("%s: %d %s", path, status, got)
	}
	return got.text("id")
}

// until repeats a call until its answer has want at path.
func (f historyFixture) until(path, want, method, format string, args ...any) answer {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		got := f.ok(method, format, args...)
		if got.text(path) == want {
			return got
		}
		if time.Now().After(deadline) {
			f.t.Fatalf("%s never had %s = %s: %s", method, path, want, got)
		}
	}
}

// listedIDs reads a whole list, an item at a time.
func (c client) listedIDs(method, list, filter string) (all []string) {
	c.t.Helper()
	for token := ""; ; {
		page := c.ok(method, `{"filter": {%s}, "page_size": 1, "page_token": %q}`, filter, token)
		if id := page.text(list + ".0.id"); id != "" {
			all = append(all, id)
		}
		if token = page.text("next_page_token"); token == "" {
			return all
		}
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestHistoryFollowsAnEventThroughFailoverAndExpiry(t *testing.T) {
	f := newHistoryFixture(t)
	channel := f.ok("ChannelService/CreateChannel", `{"channel": {"name": "orders", "partition": 0}}`).at("channel")
	f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "spare", "url": %q, "partition": 0}}`, f.answering(200))
	gone := f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "gone", "url": %q, "partition": 1, "channels": ["orders"], "failover": "spare"}}`,
		f.answering(410)+"/?token=hunter2").text("endpoint.id")
	body := strings.Repeat("0123456789", 120_000) // Several chunks.
	event := f.submit(strings.TrimPrefix(channel.text("ingest_url"), publicURL)+"/sub?a=%2F", body)

	f.expect(f.until("event.status", "EVENT_STATUS_PARTIAL", "EventService/GetEvent", `{"id": %q}`, event).at("event"),
		"channel", channel.text("id"), "recipients", "1", "size_bytes", "1200000")
	payload := f.ok("EventService/GetEventPayload", `{"id": %q}`, event).at("payload")
	f.expect(payload, "method", "POST", "path", "/sub", "query", "a=%2F")
	if payload.text("body") != encoded(body) || strings.Contains(string(payload.at("headers")), encoded("Bearer "+adminToken)) {
		t.Errorf("the body differs or a credential shows: %.500s", payload.at("headers"))
	}

	first := f.ok("DeliveryService/ListDeliveries", `{"filter": {"endpoints": ["gone"]}}`).at("deliveries.0")
	f.expect(first, "event", event, "endpoint", gone, "status_reason", "STATUS_REASON_GONE", "attempts.0.status_code", "410")
	f.expect(f.ok("DeliveryService/ListDeliveries", `{"filter": {"events": [%q]}}`, event),
		"deliveries.0.failover_of", first.text("id"), "deliveries.1.id", first.text("id"), "next_page_token", "")
	attempt := f.ok("DeliveryService/GetAttempt", `{"delivery": %q}`, first.text("id"))
	f.expect(attempt, "details.response_body", encoded("noted"))
	if strings.Contains(string(attempt), "hunter2") || strings.Contains(string(attempt), encoded("session=hunter2")) {
		t.Errorf("a credential shows: %s", attempt)
	}
	f.expect(f.ok("DeliveryService/CountDeliveries", `{"filter": {"statuses": ["DELIVERY_STATUS_DEAD"]}}`), "count", "1", "exact", "true")
	f.expect(f.ok("DeliveryService/CountDeliveries", `{"filter": {"unresolved": true}}`), "count", "0", "exact", "true")
	f.expect(f.ok("EndpointService/GetEndpointStats", `{"id": "gone"}`).at("stats"), "dead", "1", "pending", "0", "consecutive_failures", "1", "series.59.failed", "1")

	f.clock.Advance(7 * 24 * time.Hour)
	f.expect(f.ok("EventService/GetEventPayload", `{"id": %q}`, event), "expired", "true", "payload", "")
	f.expect(f.ok("DeliveryService/GetAttempt", `{"delivery": %q}`, first.text("id")), "details_expired", "true", "attempt.status_code", "410")
	f.clock.Advance(23 * 24 * time.Hour)
	f.refused("not_found", "EventService/GetEvent", `{"id": %q}`, event)
}

func TestHistorySaysWhyDeliveriesWait(t *testing.T) {
	f := newHistoryFixture(t)
	f.addChannel("orders")
	release := make(chan struct{})
	defer close(release)
	hanging := f.receiver(func(http.ResponseWriter, *http.Request) { <-release })
	f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "slow", "url": %q, "channels": ["orders"], "paused": true, "max_concurrency": 1, "timeout": "30s"}}`, hanging)
	f.submit("/v1/channels/orders/events", "1")
	f.submit("/v1/channels/orders/events", "2")
	f.until("count", "2", "DeliveryService/CountDeliveries", `{"filter": {"status_reasons": ["STATUS_REASON_PAUSED"]}}`)

	f.clock.Advance(90 * time.Second)
	f.ok("EndpointService/ResumeEndpoint", `{"id": "slow"}`)
	f.expect(f.until("stats.in_flight", "1", "EndpointService/GetEndpointStats", `{"id": "slow"}`), "stats.pending", "2", "stats.oldest_pending_age", "90s")
	f.expect(f.ok("DeliveryService/ListDeliveries", `{"filter": {"endpoints": ["slow"]}}`),
		"deliveries.0.status_reason", "STATUS_REASON_CONCURRENCY", "deliveries.1.status_reason", "STATUS_REASON_IN_FLIGHT")
}

func TestJobsAreReadOnBothPlanes(t *testing.T) {
	f := newHistoryFixture(t)
	url := f.answering(200)
	done := f.submit("/v1/jobs", fmt.Sprintf(`{"url": %q, "json": 1, "idempotency_key": "once"}`, url+"/?secret=hunter2"))
	later := f.submit("/v1/jobs", fmt.Sprintf(`{"url": %q, "json": 2, "deliver_at": "2030-01-02T00:00:00Z"}`, url))
	f.expect(f.until("job.delivery.status", "DELIVERY_STATUS_SUCCEEDED", "JobService/GetJob", `{"id": %q}`, done).at("job"),
		"url", url+"/?secret=***", "idempotency_key", "once", "timeout", "30s", "delivery.job", done)
	f.expect(f.ok("JobService/GetJob", `{"id": %q}`, later).at("job.delivery"), "status_reason", "STATUS_REASON_SCHEDULED", "next_attempt_time", "2030-01-02T00:00:00Z")
	f.submit("/v1/jobs/"+later+"/cancel", "")

	for filter, want := range map[string][]string{
		``:                             {later, done},
		`"idempotency_keys": ["once"]`: {done},
		`"statuses": ["DELIVERY_STATUS_CANCELED"]`: {later},
	} {
		if got := f.listedIDs("JobService/ListJobs", "jobs", filter); !slices.Equal(got, want) {
			t.Errorf("filter {%s}: got %v, want %v", filter, got, want)
		}
	}
}

func TestAKeySeesOnlyItsOwnHistory(t *testing.T) {
	f := newHistoryFixture(t)
	f.addChannel("mine")
	theirChannel := f.addChannel("theirs").text("id")
	both := f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "both", "url": %q, "channels": ["mine", "theirs"]}}`, f.answering(200)).text("endpoint.id")
	f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "own", "url": %q, "channels": ["mine"]}}`, f.answering(200))
	mine, theirs := f.submit("/v1/channels/mine/events", "1"), f.submit("/v1/channels/theirs/events", "2")
	job := f.submit("/v1/jobs", fmt.Sprintf(`{"url": %q, "json": 1}`, f.answering(200)))
	f.until("count", "4", "DeliveryService/CountDeliveries", `{"filter": {"statuses": ["DELIVERY_STATUS_SUCCEEDED"]}}`)
	own := f.listedIDs("DeliveryService/ListDeliveries", "deliveries", `"endpoints": ["own"]`)
	deliveryOf := func(event string) []string {
		return f.listedIDs("DeliveryService/ListDeliveries", "deliveries", fmt.Sprintf(`"events": [%q]`, event))
	}
	f.ok("ProjectService/CreateProject", `{"project": {"name": "other"}}`)
	confined := f.newKey("default", `"name": "confined", "role": "ROLE_VIEWER", "channels": ["mine"]`)
	stranger := f.newKey("other", `"name": "stranger", "role": "ROLE_OPERATOR"`)

	for _, test := range []struct {
		key                client
		events, deliveries []string
	}{{confined, []string{mine}, own}, {stranger, nil, nil}} {
		key := test.key
		if got := key.listedIDs("EventService/ListEvents", "events", ""); !slices.Equal(got, test.events) {
			t.Errorf("got events %v, want %v", got, test.events)
		}
		for _, filter := range []string{"", fmt.Sprintf(`"events": [%q, %q]`, mine, theirs)} {
			if got := key.listedIDs("DeliveryService/ListDeliveries", "deliveries", filter); !slices.Equal(got, test.deliveries) {
				t.Errorf("filter {%s}: got deliveries %v, want %v", filter, got, test.deliveries)
			}
			key.expect(key.ok("DeliveryService/CountDeliveries", `{"filter": {%s}}`, filter), "count", fmt.Sprint(len(test.deliveries)))
		}
		key.expect(key.ok("DeliveryService/CountDeliveries", `{"filter": {"endpoints": [%q]}}`, both), "count", "0")
		key.refused("not_found", "EventService/GetEvent", `{"id": %q}`, theirs)
		key.refused("not_found", "EventService/GetEventPayload", `{"id": %q}`, theirs)
		key.refused("not_found", "DeliveryService/GetDelivery", `{"id": %q}`, deliveryOf(theirs)[0])
		key.refused("not_found", "DeliveryService/GetAttempt", `{"delivery": %q}`, deliveryOf(theirs)[0])
		key.refused("not_found", "EndpointService/GetEndpointStats", `{"id": %q}`, both)
	}
	confined.refused("not_found: filter.channels", "EventService/ListEvents", `{"filter": {"channels": [%q]}}`, theirChannel)
	confined.refused("permission_denied", "JobService/GetJob", `{"id": %q}`, job)
	stranger.refused("not_found", "JobService/GetJob", `{"id": %q}`, job)
	stranger.refused("not_found: project", "EventService/ListEvents", `{"project": "default"}`)
}

func TestBadHistoryRequestsNameTheirField(t *testing.T) {
	f := newFixture(t)
	f.refused("invalid_argument: id: ", "EventService/GetEvent", `{"id": "dlv_1"}`)
	f.refused("invalid_argument: delivery: ", "DeliveryService/GetAttempt", `{}`)
	f.refused("invalid_argument: filter.ids", "JobService/ListJobs", `{"filter": {"ids": ["1"]}}`)
	f.refused("invalid_argument: page_size", "EventService/ListEvents", `{"page_size": 1001}`)
	f.refused("invalid_argument: page_token", "EventService/ListEvents", `{"page_token": %q}`, pageToken("evt_", "short"))
	f.refused("invalid_argument: page_token", "EventService/ListEvents", `{"page_token": %q}`, pageToken("dlv_", "0123456789abcdef"))
	f.refused("not_found: filter.endpoints", "DeliveryService/ListDeliveries", `{"filter": {"endpoints": ["nobody"]}}`)
}

func TestHistoryWithoutAPartitionIsUnavailable(t *testing.T) {
	t.Parallel() // It waits for a leader that never comes.
	f := newFixture(t)
	f.startGroup(t, f.config.Plane.PartitionConfig(0))
	f.refused("unavailable: partition", "DeliveryService/ListDeliveries", `{}`)
}
