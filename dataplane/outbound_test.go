package dataplane

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

var throughProxies = withHeaderLines("CF-Connecting-IP: 192.0.2.1", "X-Event: paid", "CDN-Loop: cloudflare", "X-Forwarded-Host: hooks.example")

// requireFromProxies checks which of throughProxies' headers arrived.
func requireFromProxies(t *testing.T, where string, got http.Header, want ...string) {
	t.Helper()
	for _, name := range []string{"CF-Connecting-IP", "CDN-Loop", "X-Forwarded-Host", "X-Event"} {
		if arrived := got.Get(name) != ""; arrived != (name == "X-Event" || slices.Contains(want, name)) {
			t.Errorf("%s: %s arrived = %t", where, name, arrived)
		}
	}
}

func asHTTPHeader(fields []*hookwheelv1.Header) http.Header {
	all := http.Header{}
	for _, field := range fields {
		all.Add(field.Name, string(field.Value))
	}
	return all
}

func TestHeadersFromProxiesStayBehindUnlessTheChannelNamesThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gone, spare, ruled, jobs := newReceiver(t, http.StatusGone), newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	failing := r.endpoint(gone, &hookwheelv1.Endpoint{Failover: r.spareEndpoint(spare, &hookwheelv1.Endpoint{Partition: new(uint32(1))})})
	withRules := r.endpoint(ruled, &hookwheelv1.Endpoint{
		Filter:    new(`headers["cdn-loop"] == "cloudflare"`),
		Transform: transformOf(`event.headers["X-Seen"] = event.headers["cf-connecting-ip"]; event.headers["x-forwarded-host"] = "app.example"`),
	})
	event := r.publish("{}", throughProxies)
	requireFromProxies(t, "first attempt", gone.await(1)[0].header)
	requireFromProxies(t, "failover", spare.await(1)[0].header)
	transformed := ruled.await(1)[0].header
	requireFromProxies(t, "transform", transformed, "X-Forwarded-Host")
	if transformed.Get("X-Seen") != "192.0.2.1" {
		t.Errorf("the transform saw %q", transformed.Get("X-Seen"))
	}
	preview, err := r.plane.Explainer.Preview(t.Context(), r.scope(), event, r.table.Endpoint(withRules))
	must(t, err)
	requireFromProxies(t, "preview", asHTTPHeader(preview.Payload.Headers), "X-Forwarded-Host")

	r.job(jobs, func(job *accept.Job) {
		job.Request.Headers = []byte("X-Event: paid\r\nX-Forwarded-Host: app.example\r\n")
	})
	requireFromProxies(t, "job", jobs.await(1)[0].header, "X-Forwarded-Host")

	r.update(routing.Update{Channels: []routing.ChannelSource{{
		ID: r.channel, Project: r.project.ID, Token: "token", Message: &hookwheelv1.Channel{Name: new("orders"), ForwardHeaders: []string{"cf-connecting-ip"}},
	}}})
	r.awaitAttempts(r.deliveryTo(event, failing), 1)
	r.clock.Advance(time.Second)
	r.replay(replayOf(withStatus(dead, &deliveryFilter{Endpoints: []string{ids.Endpoint.Format(failing)}})))
	requireFromProxies(t, "replay", gone.await(2)[1].header, "CF-Connecting-IP")
}

func TestAListenerIsOfferedNoHeadersFromProxies(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	listener := r.cliEndpoint(true, nil)
	offers := listener.want(r.deliveryTo(r.publish("{}", throughProxies), listener.id))
	requireFromProxies(t, "offer", asHTTPHeader(offers[0].Headers))
}

func TestAStoredTraceEventDiesWithoutAnAttempt(t *testing.T) {
	t.Parallel()
	const unsendable = hookwheelv1.StatusReason_STATUS_REASON_UNSENDABLE
	r := newRig(t)
	plain, corrected := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	direct, listener := r.endpoint(plain, nil), r.cliEndpoint(true, nil)
	transforming := r.endpoint(corrected, &hookwheelv1.Endpoint{Transform: transformOf(`event.method = "POST"`)})
	event := r.publish("{}", func(s *accept.Submission) { s.Request.Method = []byte("TRACE") })
	job := r.job(plain, func(job *accept.Job) { job.Request.Method = []byte("TRACE") })

	r.awaitSuccess(r.deliveryTo(event, transforming))
	preview, err := r.plane.Explainer.Preview(t.Context(), r.scope(), event, r.table.Endpoint(direct))
	must(t, err)
	if preview.Result != hookwheelv1.PreviewResult_PREVIEW_RESULT_UNSENDABLE {
		t.Errorf("the preview is %v", preview)
	}
	listener.want(listener.send("next"))
	for _, id := range []ids.ID{r.deliveryTo(event, direct), job, r.deliveryTo(event, listener.id)} {
		if d := r.awaitEnd(id, dead, unsendable); len(d.Attempts) > 0 || d.Detail == "" {
			t.Errorf("it died after %d attempts, with the detail %q", len(d.Attempts), d.Detail)
		}
	}
	if got := plain.await(1); len(got) != 1 || got[0].body != "next" {
		t.Errorf("the recipient got %v", got)
	}
}

func TestRetryAfterWithAFractionDelaysTheRetry(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	busy := newReceiver(t, http.StatusOK)
	busy.handle(func(w http.ResponseWriter, _ call) {
		w.Header()["Retry-After"] = []string{"90.5", "2"}
		w.WriteHeader(http.StatusTooManyRequests)
	})
	endpoint := r.endpoint(busy, &hookwheelv1.Endpoint{Retry: schedule(time.Second)})
	d := r.awaitAttempts(r.deliveryTo(r.publish("{}"), endpoint), 1)
	if wait := time.UnixMilli(d.DueMs).Sub(r.clock.Now()); wait != 90500*time.Millisecond {
		t.Errorf("the retry is due in %v", wait)
	}
}
