package dataplane

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestRecoverySaysWhatIsDeadAndWhatWaits(t *testing.T) {
	t.Parallel()
	r, flaky := newRig(t), newReceiver(t, 500)
	listener := r.listen(200, &hookwheelv1.Endpoint{EventTypes: []string{"endpoint.*"}})
	endpoint := r.endpoint(flaky, &hookwheelv1.Endpoint{Retry: schedule(24 * time.Hour), Health: quicklyDown()})
	r.attemptOnce(endpoint, 2)
	if body := listener.await(1)[0].body; !strings.Contains(body, `"pending":2,"dead":0,"unresolved":0`) {
		t.Errorf("endpoint.down is %s", body)
	}
	flaky.answerWith(http.StatusGone)
	r.attemptOnce(endpoint, 3)
	flaky.answerWith(200)
	r.attemptOnce(endpoint, 1)
	got := r.requireNotifications(listener, "endpoint.down", "endpoint.recovered")
	if data := got.Data; *data.Pending != 2 || *data.Dead != 3 || *data.Unresolved != 3 ||
		!strings.Contains(got.Text, "has recovered. Pending deliveries: 2. Dead and not replayed: 3.") {
		t.Errorf("endpoint.recovered is %s", listener.got()[1].body)
	}
}

func TestALooserHealthPolicyIsNotCalledARecovery(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	listener := r.listen(200, &hookwheelv1.Endpoint{})
	endpoint := r.endpoint(newReceiver(t, 500), &hookwheelv1.Endpoint{Retry: schedule(24 * time.Hour), Health: quicklyDown()})
	r.attemptOnce(endpoint, 2)
	listener.await(1)
	r.edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Health = nil })
	if got := r.requireNotifications(listener, "endpoint.down", "endpoint.recovered"); !strings.Contains(got.Text, "its last attempt failed") {
		t.Errorf("the text is %q", got.Text)
	}
}

func TestNotificationsGoOnAfterAClockWasAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	listener := r.listen(200, &hookwheelv1.Endpoint{})
	endpoint := r.endpoint(newReceiver(t, http.StatusGone), nil)
	right := r.clock.Now()
	r.clock.Advance(time.Hour)
	r.attemptOnce(endpoint, 1)
	listener.await(1)

	r.advanceTo(right)
	r.attemptOnce(endpoint, 1)
	var second accept.Notification
	must(t, json.Unmarshal([]byte(listener.await(2)[1].body), &second))
	if second.Type != "deliveries.dead" || second.Data.Count != 1 || *second.Data.Unresolved != 2 {
		t.Errorf("got %s", listener.got()[1].body)
	}
}
