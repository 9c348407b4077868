package dataplane

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestReplayCountsSkippedDeliveriesApart(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, http.StatusGone)
	endpoint, watcher := r.endpoint(to, nil), r.watchReplays()
	r.publishMany(3)
	r.awaitCount(deadLetters(), 3)

	r.edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Disabled = new(true) })
	r.requireReplay(replayOf(deadLetters()), &record.Counts{Selected: 3, Skipped: 3})
	var finished accept.Notification
	must(t, json.Unmarshal([]byte(watcher.await(1)[0].body), &finished))
	if data := finished.Data; data.Created != 0 || data.Skipped != 3 || *data.Pending != 0 || !strings.HasSuffix(finished.Text, "new deliveries: 0, skipped: 3.") {
		t.Errorf("the notification is %s", watcher.got()[0].body)
	}

	laptop := r.cliEndpoint(false, &hookwheelv1.Endpoint{Partition: new(uint32(1))})
	r.requireReplay(aimedAt(laptop.id, replayOf(deadLetters())), &record.Counts{Selected: 3, Skipped: 3})
	r.awaitCount(deadLetters(), 3)

	r.edit(endpoint, func(e *hookwheelv1.Endpoint) {
		e.Disabled, e.Transform = new(false), new(`function transform(e) { return e.rawBody === "1" ? e : null }`)
	})
	r.awaitEnding(r.replay(replayOf(deadLetters())), &record.Counts{Selected: 3, Created: 1, Skipped: 2})
}

func TestReplayOfEventsResolvesItsTargetsDeadLetters(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, http.StatusGone)
	repaired, other := r.endpoint(to, &hookwheelv1.Endpoint{Partition: new(uint32(1))}), r.endpoint(to, nil)
	r.publish("x")
	r.awaitCount(deadLetters(), 2)
	to.answerWith(200)
	r.requireReplay(r.replayOfChannel(repaired), &record.Counts{Selected: 1, Created: 1})
	if left := r.list(deadLetters()); len(left) != 1 || left[0].GetEndpoint() != ids.Endpoint.Format(other) || r.queue(repaired).Unresolved != 0 {
		t.Errorf("the dead letters are %v", left)
	}
}

func TestASlowClockOnTheNodeThatWasAskedHidesNoMatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Disabled: new(true)})
	r.awaitEnding(r.replay(replayOf(deadLetters())), &record.Counts{}) // Both leaders are at work.
	r.publish("x")
	message := replayOf(allWith(skipped))
	message.CreateTime = timestamppb.New(r.clock.Now().Add(-20 * time.Second))
	r.awaitEnding(r.replay(message), &record.Counts{Selected: 1, Skipped: 1})
}
