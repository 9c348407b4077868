package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestPagesSayWhatWasNotSent(t *testing.T) {
	r := newRig(t, "")
	ctx, o := t.Context(), r.newOutage(2)
	viewer := r.signIn(r.newKey("default", "viewer", hookwheelv1.Role_ROLE_VIEWER))

	must(r.api.Endpoints.UpdateEndpoint(ctx, &hookwheelv1.UpdateEndpointRequest{Id: "billing", Endpoint: &hookwheelv1.Endpoint{
		Disabled: new(true), Filter: new(`body["<b>"] == "` + credential + `"`),
	}}))(t)
	replay := base + "/replays/" + must(r.api.Replays.CreateReplay(ctx, &hookwheelv1.CreateReplayRequest{Replay: &hookwheelv1.Replay{
		Selection: &hookwheelv1.Replay_Filter{Filter: &hookwheelv1.DeliveryFilter{Unresolved: true}}, Reason: "outage",
	}}))(t).Replay.Id
	viewer.await(replay, "Nothing was sent. Skipped deliveries: 2.")
	if strings.Contains(viewer.get(replay).body, `id="replay" data-refresh`) {
		t.Error("the page of a replay that has ended still refreshes")
	}
	viewer.get(base+"/replays").want(t, http.StatusOK, "None delivered", "2 skipped")

	event := viewer.get(base + "/events/" + r.send(o.ingest, eventBody, "Content-Type", "application/json"))
	event.want(t, http.StatusOK, "Endpoints that did not match", ">billing</a>", "Its filter reads body[&#34;&lt;b&gt;&#34;], which is absent")
	if strings.Contains(event.body, credential) {
		t.Error("the event's page quotes the filter")
	}
}
