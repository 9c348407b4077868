package dashboard_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (r *rig) update(endpoint string, changes *hookwheelv1.Endpoint) {
	r.t.Helper()
	must(r.api.Endpoints.UpdateEndpoint(r.t.Context(), &hookwheelv1.UpdateEndpointRequest{Id: endpoint, Endpoint: changes}))(r.t)
}

func TestADeadLetterShowsWhatBecameOfIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	o, admin := r.newOutage(4), r.signIn(adminKey)
	const dismiss, endpoint = base + "/dead-letters/dismiss", base + "/endpoints/billing"

	t.Log("a replay counts its deliveries apart, and the original links to the new one")
	admin.post(endpoint + "/pause")
	replay := admin.post(base+"/new-replay?id="+o.failures[0], "reason", "again").want(t, http.StatusOK).path
	admin.await(replay, ">Waiting</span>")
	wantNone(t, admin.get(replay).want(t, http.StatusOK, `id="waiting">1<`, `id="delivered">0<`), "Completed")
	admin.get(base+"/deliveries/"+o.failures[0]).want(t, http.StatusOK, `href="`+replay+`">Replayed`, "a new delivery", ">Pending<")
	admin.get(base+"/deliveries").want(t, http.StatusOK, "replayed or failed over")
	admin.post(endpoint + "/resume")
	admin.await(replay, `id="dead">1<`)
	admin.get(base+"/replays").want(t, http.StatusOK, "None delivered", "1 dead")

	t.Log("one can be dismissed, with a reason")
	one := dismiss + "?id=" + o.failures[1]
	admin.get(one).want(t, http.StatusOK, "Dismiss 1 dead letter<")
	admin.post(one, "reason", " ").want(t, http.StatusBadRequest, `id="h-reason" class="error"`)
	shown := admin.post(one, "reason", "by hand "+markup).want(t, http.StatusOK, "<strong>Dismissed</strong> by admin", "by hand &lt;/textarea&gt;")
	wantNone(t, shown, one)
	admin.post(one, "reason", "twice").want(t, http.StatusOK, "Nothing was dismissed")

	t.Log("so can all that match a filter")
	admin.get(dismiss+"?selected=1").want(t, http.StatusBadRequest, "tick the dead letters to dismiss")
	admin.get(dismiss+"?endpoint=billing").want(t, http.StatusOK, "Dismiss 3 dead letters")
	grown := admin.post(dismiss+"?endpoint=billing", "reason", "obsolete", "count", "2")
	grown.want(t, http.StatusConflict, "more match now than the 2 that you saw", "Dismiss 3 dead letters", `name="count" value="3"`, "obsolete")
	admin.post(dismiss+"?endpoint=billing", "reason", "obsolete", "count", "3").want(t, http.StatusOK, "Dismissed 3 dead letters.", "No dead letters")
	admin.get(base+"/audit").want(t, http.StatusOK, "delivery.dismiss", "obsolete")
}

func TestBannersSayWhatHappened(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	o, admin := r.newOutage(1), r.signIn(adminKey)
	r.everyPage(o)
	const endpoint = base + "/endpoints/billing"
	warned := func(got answer, texts ...string) {
		t.Helper()
		wantNone(t, got.want(t, http.StatusOK, texts...), "banner good", "badge good\">Would")
	}

	admin.post(endpoint+"/rules", "event", o.events[0]).want(t, http.StatusOK, "Would be sent")
	admin.post(endpoint + "/pause")
	warned(admin.post(endpoint+"/test"), "because the endpoint is paused", "Resume the endpoint")
	warned(admin.post(endpoint+"/rules", "event", o.events[0]), "the delivery would wait")
	r.update("billing", &hookwheelv1.Endpoint{Disabled: new(true)})
	warned(admin.post(endpoint+"/resume"), "still disabled", "Enable the endpoint")
	warned(admin.post(endpoint+"/test"), "because the endpoint is disabled")
	warned(admin.post(endpoint+"/rules", "event", o.events[0]), "would be skipped")
	warned(admin.post(endpoint+"/pause"), "also disabled")
	r.update("billing", &hookwheelv1.Endpoint{Channels: []string{"github"}})
	warned(admin.post(endpoint+"/rules", "event", o.events[0]), "does not subscribe to its channel")
	warned(admin.post(base+"/channels/github/rejections"), "None passed", "Correct the verification")
	quiet := &hookwheelv1.Channel{Name: new("quiet"), Verification: &hookwheelv1.Verification{Provider: new("github"), Secrets: []string{signingSecret}}}
	must(r.api.CreateChannel(t.Context(), quiet))(t)
	warned(admin.post(base+"/channels/quiet/rejections"), "Nothing was accepted")
	warned(admin.post(base+"/deliveries/"+o.failures[0]+"/cancel"), "had already ended")
}

func TestAConfinedOperatorSeesOnlyItsOwnTests(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.newOutage(0)
	must(r.api.CreateChannel(t.Context(), &hookwheelv1.Channel{Name: new("other")}))(t)
	owner := r.signIn(r.newKey("default", "owner", hookwheelv1.Role_ROLE_OPERATOR, "orders"))
	test := owner.post(base+"/endpoints/billing/test").want(t, http.StatusOK, "The test event").path
	owner.await(test, complaint)
	owner.get(test).want(t, http.StatusOK, "The test event was sent, and failed")
	wantNone(t, owner.get(test), "/events/evt_", "new-replay")
	r.signIn(r.newKey("default", "stranger", hookwheelv1.Role_ROLE_OPERATOR, "other")).get(test).want(t, http.StatusNotFound)
}

func TestAFailingFIFOEndpointLinksToTheResponse(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	o, admin := r.newOutage(0), r.signIn(adminKey)
	r.update("billing", &hookwheelv1.Endpoint{
		Ordering: hookwheelv1.Ordering_ORDERING_FIFO.Enum(),
		Retry:    &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(2)), Schedule: []*durationpb.Duration{durationpb.New(time.Hour)}},
	})
	for range 12 {
		r.send(o.ingest, eventBody)
	}
	admin.await(base+"/endpoints/billing", "<strong>12</strong>")
	admin.await(base+"/endpoints/billing", "See the response")
	link := regexp.MustCompile(`id="last-failure" href="([^"]+)"`).FindStringSubmatch(admin.get(base + "/endpoints/billing").body)
	admin.get(link[1]).want(t, http.StatusOK, complaint)
}

func TestBodiesAreShownAsTextAndStayMasked(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	admin, viewer := r.signIn(adminKey), r.signIn(r.newKey("default", "viewer", hookwheelv1.Role_ROLE_VIEWER))
	ingest := must(r.api.CreateChannel(t.Context(), &hookwheelv1.Channel{
		Name: new("shop"), Dedupe: &hookwheelv1.Dedupe{Source: &hookwheelv1.Dedupe_Header{Header: "X-Message-Key"}},
	}))(t)

	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	fmt.Fprintf(writer, `{"note":"squeezed","value":[{"clientState":%q}]}`, credential)
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	event := base + "/events/" + r.send(ingest, compressed.String(), "Content-Encoding", "gzip", "X-Message-Key", "message-7", "X-Api-Key", signingSecret)
	wantNone(t, admin.get(event).want(t, http.StatusOK, "squeezed", credential, "shown inflated", "X-Message-Key: message-7", "X-Api-Key: ***"), signingSecret)
	wantNone(t, viewer.get(event).want(t, http.StatusOK, "squeezed", "X-Message-Key: message-7"), credential, signingSecret)
	viewer.get(event+"/body").want(t, http.StatusOK, `"clientState":"***"`)

	admin.get(base+"/events/"+r.send(ingest, "caf\xe9", "Content-Type", "text/plain; charset=ISO-8859-1")).want(t, http.StatusOK, "café", "shown as Latin-1")

	document := fmt.Sprintf(`{"url":%q,"headers":{"X-Team":"payments","X-Api-Key":%q},"body":"order 7 with %[2]s"}`, r.receiver, credential)
	job := base + "/jobs/" + r.send("/v1/jobs", document, "Authorization", "Bearer "+adminKey)
	admin.get(job).want(t, http.StatusOK, "order 7 with "+credential, "payments")
	wantNone(t, viewer.get(job).want(t, http.StatusOK, "order 7 with ***", "X-Team"), credential, "payments")
	viewer.get(job+"/body").want(t, http.StatusOK, "order 7 with ***")
}

func (r *rig) addEndpoint(name, path string, endpoint *hookwheelv1.Endpoint) {
	endpoint.Name, endpoint.Destination = &name, &hookwheelv1.Endpoint_Url{Url: r.receiver + path}
	endpoint.Retry = &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(1))}
	must(r.api.CreateEndpoint(r.t.Context(), endpoint))(r.t)
}

func TestEachDeadLetterLinksToItsReplayOrFailover(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	o, admin := r.newOutage(0), r.signIn(adminKey)
	r.addEndpoint("spare", "/", new(hookwheelv1.Endpoint))
	r.addEndpoint("ledger", "/broken", &hookwheelv1.Endpoint{Channels: []string{"orders"}})
	r.addEndpoint("guarded", "/broken", &hookwheelv1.Endpoint{Channels: []string{"orders"}, Failover: new("spare")})
	r.send(o.ingest, eventBody)
	deadAt := func(endpoint string) (page string) {
		r.until(func() error {
			filter := &hookwheelv1.DeliveryFilter{Endpoints: []string{endpoint}, Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD}}
			found, err := r.api.Deliveries.ListDeliveries(t.Context(), &hookwheelv1.ListDeliveriesRequest{Filter: filter})
			if len(found.GetDeliveries()) == 0 {
				return fmt.Errorf("nothing is dead at %s: %w", endpoint, err)
			}
			page = base + "/deliveries/" + found.Deliveries[0].Id
			return nil
		})
		return page
	}
	admin.awaitPage(deadAt("guarded"), "Failed over to", ">spare</a>", "a new delivery")

	r.addEndpoint("rescue", "/", new(hookwheelv1.Endpoint))
	pages := []string{deadAt("billing"), deadAt("ledger")}
	replay := admin.post(base+"/new-replay?endpoint=billing&endpoint=ledger", "reason", "moved", "to_endpoint", "rescue").want(t, http.StatusOK).path
	for _, page := range pages {
		admin.awaitPage(page, `href="`+replay+`">Replayed`, ">rescue</a>")
	}
}

func TestWhatCanChangeIsInThePartThatRefreshes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	o, admin := r.newOutage(0), r.signIn(adminKey)
	admin.post(base + "/endpoints/billing/pause")
	test := admin.post(base + "/endpoints/billing/test")
	if above, page, _ := strings.Cut(test.body, `id="page"`); strings.Contains(above, "The test event") || !strings.Contains(page, "is not sent yet") {
		t.Errorf("the test's outcome is not in the part that refreshes: %s", test.body)
	}

	t.Log("both pages of an event's deliveries refresh, although only one lists the pending delivery")
	for i := range 25 {
		r.addEndpoint(fmt.Sprint("off-", i), "/", &hookwheelv1.Endpoint{Channels: []string{"orders"}, Disabled: new(true)})
	}
	event := base + "/events/" + r.send(o.ingest, eventBody)
	admin.awaitPage(event, `rel="next"`, `id="deliveries" data-refresh`)
	next := regexp.MustCompile(`rel="next" href="([^"]+)"`).FindStringSubmatch(admin.get(event).body)
	admin.get(html.UnescapeString(next[1])).want(t, http.StatusOK, `id="deliveries" data-refresh`)
}
