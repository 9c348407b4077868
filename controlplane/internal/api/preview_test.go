package api

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	preview = "EndpointService/PreviewEndpoint"
	renames = `function transform(e) { e.body = {was: e.body.id}; e.path = "/v2"; e.headers = {"X-Token": "hunter2", "retryx-attempt": 9}; return e }`
)

func TestRulesAreCompiledOnSaving(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addChannel("orders")
	f.addEndpoint("billing", "orders")
	const update = "EndpointService/UpdateEndpoint"
	f.refused("invalid_argument: filter: line 2, column 1", update, `{"id": "billing", "endpoint": {"filter": "true &&\nbodi.a"}}`)
	f.refused("invalid_argument: transform: line 2, column 8", update, `{"id": "billing", "endpoint": {"transform": "function transform(e) {\nreturn )}"}}`)
	f.expect(f.ok(update, `{"id": "billing", "endpoint": {"filter": "body.a", "transform": %q}}`, renames), "endpoint.filter", "body.a", "endpoint.transform", renames)
	f.expect(f.ok(update, `{"id": "billing", "clear": ["filter"]}`), "endpoint.filter", "", "endpoint.transform", renames)
}

func TestPreviewTriesRulesAndSendsNothing(t *testing.T) {
	f := newHistoryFixture(t)
	f.addChannel("orders")
	f.addChannel("other")
	url := f.receiver(func(http.ResponseWriter, *http.Request) { t.Error("a preview was sent") })
	event := f.submit("/v1/channels/orders/events", `{"id": 9007199254740993}`)
	f.ok("EndpointService/CreateEndpoint", `{"endpoint": {"name": "billing", "url": %q, "channels": ["other"], "filter": "body.id > 0", "transform": %q}}`, url, renames)

	saved := f.ok(preview, `{"id": "billing", "event": %q}`, event)
	f.expect(saved, "result", "PREVIEW_RESULT_SENT", "payload.path", "/v2", "payload.body", encoded(`{"was":9007199254740993}`))
	if headers := string(saved.at("payload.headers")); !strings.Contains(headers, "X-Token") || strings.Contains(headers, encoded("hunter2")) || strings.Contains(headers, "retryx") {
		t.Errorf("headers = %s", headers)
	}
	f.expect(f.ok(preview, `{"id": "billing", "event": %q, "transform": ""}`, event), "payload.body", encoded(`{"id": 9007199254740993}`))
	for given, want := range map[string]string{
		`"filter": "body.id == 9007199254740992"`:              "NO_MATCH",
		`"filter": "body.id / 0 == 1"`:                         "FILTER_ERROR",
		`"transform": "function transform() { return null }"`:  "TRANSFORM_SKIPPED",
		`"transform": "function transform() { throw 'oops' }"`: "TRANSFORM_ERROR",
	} {
		got := f.ok(preview, `{"id": "billing", "event": %q, %s}`, event, given)
		if f.expect(got, "result", "PREVIEW_RESULT_"+want, "payload", ""); got.text("detail") == "" {
			t.Errorf("%s: no detail in %s", given, got)
		}
	}
	f.expect(f.ok("DeliveryService/CountDeliveries", `{}`), "count", "0")

	f.refused("invalid_argument: filter: line 1, column 1", preview, `{"id": "billing", "event": %q, "filter": "nope"}`, event)
	f.refused("invalid_argument: event", preview, `{"id": "billing"}`)
	f.newKey("default", `"name": "confined", "role": "ROLE_OPERATOR", "channels": ["other"]`).refused("not_found: event", preview, `{"id": "billing", "event": %q}`, event)
	f.clock.Advance(7 * 24 * time.Hour)
	f.refused("failed_precondition: expired", preview, `{"id": "billing", "event": %q}`, event)
}
