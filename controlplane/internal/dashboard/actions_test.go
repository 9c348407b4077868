package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestActions(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	admin := r.signIn(adminKey)
	admin.get("/").want(t, http.StatusOK, "Send your first event")
	o := r.newOutage(3)
	const endpoint = base + "/endpoints/billing"

	t.Log("one search finds an event")
	for _, text := range []string{o.events[1], markup + "1"} {
		if got := admin.get(base + "/search?q=" + url.QueryEscape(text)); got.path != base+"/events/"+o.events[1] {
			t.Errorf("%s led to %s", text, got.path)
		}
	}
	admin.get(base+"/suggest?kind=endpoint&q=b").want(t, http.StatusOK, `["billing"]`)
	admin.get(base+"/events?since=yesterday&type=kept").want(t, http.StatusBadRequest, "is not a time", `value="kept"`)

	t.Log("a refused form keeps its text, with the cause beside the field")
	admin.post(base+"/new-endpoint", "name", "mail", "url", "ftp://127.0.0.1/", "headers", "X-Team: mail").
		want(t, http.StatusBadRequest, `value="mail"`, "X-Team: mail", `id="h-url" class="error"`)
	admin.post(base+"/new-endpoint", "name", "mail", "cli.deliver_backlog", "true").want(t, http.StatusOK, "Created.", "hookwheel listen")
	admin.post(base+"/new-channel", "name", "shop", "verification.provider", "github", "verification.secrets", signingSecret).want(t, http.StatusOK, "verified as github")
	admin.confirm(base+"/channels/shop/edit", "name", "shop", "verification.secrets", "***").want(t, http.StatusOK, "Any request to its secret URL")
	admin.post(base+"/channels/orders/delete", "dialog", "delete").want(t, http.StatusConflict, "data-show")
	admin.post(base+"/channels/shop/rotate").want(t, http.StatusOK, "new ingest URL")
	admin.post(base+"/channels/shop/delete").want(t, http.StatusOK, "Deleted.")

	t.Log("batches can be turned on and off, and an attempt shows its batch")
	bulk := []string{"name", "bulk", "url", o.endpoint.GetUrl()}
	admin.post(base+"/new-endpoint", append(bulk, "batch.max_events", "1001")...).want(t, http.StatusBadRequest, `id="h-batch.max_events" class="error"`)
	admin.post(base+"/new-endpoint", append(bulk, "batch.max_wait", "2s")...).want(t, http.StatusOK, "Up to 100 events and 1", "after at most 2")
	admin.await(admin.post(base+"/endpoints/bulk/test").want(t, http.StatusOK).path, "in a batch of 1")
	wantNone(t, admin.confirm(base+"/endpoints/bulk/edit", bulk...).want(t, http.StatusOK), "<dt>Batches")
	admin.post(base+"/endpoints/bulk/delete").want(t, http.StatusOK, "Deleted.")

	t.Log("rules can be tried without saving, and a stale form saves nothing")
	admin.post(endpoint+"/rules", "event", o.events[0], "filter", "body.price > 2.0").want(t, http.StatusOK, "No match")
	admin.post(endpoint+"/rules", "event", o.events[0], "filter", "body.").want(t, http.StatusBadRequest, `id="h-filter" class="error"`)
	admin.post(endpoint+"/pause").want(t, http.StatusOK, "Resume")
	admin.post(endpoint+"/rules", "save", "", "filter", "true", "etag", o.endpoint.Etag).want(t, http.StatusConflict, "nothing was saved")

	t.Log("a waiting delivery says why, and can be canceled")
	waiting := admin.post(endpoint+"/test").want(t, http.StatusOK)
	admin.await(waiting.path, "The endpoint is paused")
	admin.post(waiting.path+"/cancel", "reason", "only a test").want(t, http.StatusOK, "Canceled")

	t.Log("secrets are revealed and rotated under the visitor's name")
	token := regexp.MustCompile(`copyable"><code>([^<]+)`).FindStringSubmatch(admin.post(base+"/new-key", "name", "on-call", "role", "operator").want(t, http.StatusOK).body)[1]
	operator := r.signIn(token)
	operator.post(endpoint+"/reveal").want(t, http.StatusOK, signingSecret)
	wantNone(t, operator.post(endpoint+"/rotate", "grace_period", "1h").want(t, http.StatusOK, "also signs until"), signingSecret)
	if audit := admin.get(base + "/audit?actor=on-call"); strings.Count(audit.body, "<td>on-call</td>") != 2 {
		t.Errorf("the audit log lacks an entry: %s", audit.body)
	}

	t.Log("a replay takes only what was ticked, once, and can wait")
	admin.get(base+"/new-replay?selected=1").want(t, http.StatusBadRequest, "tick the dead letters")
	selected := base + "/new-replay?selected=1&id=" + o.failures[0] + "&id=" + o.failures[1]
	request := admin.get(selected).want(t, http.StatusOK, "Replay 2 deliveries").input("once")
	admin.post(selected, "reason", " ", "once", request).want(t, http.StatusBadRequest, `id="h-reason" class="error"`, request)
	later := []string{"reason", "after the release", "once", request, "schedule_time", time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04")}
	replay := admin.post(selected, later...).want(t, http.StatusOK, "Scheduled")
	// The added field hides the repeat from the dashboard, as another node would, so only the request id shows it.
	if again := admin.post(selected, append(later, "added", "1")...); again.path != replay.path {
		t.Errorf("the same form made %s and %s", replay.path, again.path)
	}
	admin.post(replay.path+"/cancel").want(t, http.StatusOK, "Canceled")

	t.Log("expired data says so")
	must(r.api.Projects.UpdateProject(t.Context(), &hookwheelv1.UpdateProjectRequest{Project: &hookwheelv1.Project{PayloadRetention: durationpb.New(time.Second)}}))(t)
	brief := base + "/events/" + r.send(o.ingest, eventBody)
	admin.await(brief, "Retention removed the body")
	admin.get(brief+"/body").want(t, http.StatusNotFound, "has expired")
}

func (v *visitor) await(path, text string) {
	v.t.Helper()
	v.until(func() error {
		if !strings.Contains(v.get(path).body, text) {
			return fmt.Errorf("%s lacks %q", path, text)
		}
		return nil
	})
}
