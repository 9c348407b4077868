package dataplane

import (
	"net/http"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestReplayCountsAMissingPayloadAsExpired(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	events := r.publishMany(3)
	lost := keys.Chunk(nil, r.event(events[0]).PayloadDeadlineMs, events[0], 0)
	replica := partition.Replica{Group: r.cluster.Host(0).Group(partition.GroupOf(0))}
	must(t, replica.Read(func(store partition.Reader) error { return store.Store.(*pebble.DB).Delete(lost, pebble.NoSync) }))

	target := r.unsubscribed(to, &hookwheelv1.Endpoint{Partition: new(uint32(1))})
	r.awaitEnding(r.replay(r.replayOfChannel(target)), &record.Counts{Selected: 3, Created: 2, Expired: 1})
	to.await(2)
}

func TestReplayFromANodeWithASlowClockSendsARecentSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	endpoint := r.endpoint(newReceiver(t, 200), nil)
	r.awaitSuccess(r.deliveryTo(r.publish("x"), endpoint))
	r.clock.Advance(10 * time.Second)
	message := replayOf(allWith(succeeded))
	message.CreateTime = timestamppb.New(r.clock.Now().Add(-20 * time.Second))
	r.awaitEnding(r.replay(message), &record.Counts{Selected: 1, Created: 1})
}

func TestAReplayThatWaitsForAnUpgradeCanBeCanceled(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	r.table.SetClusterVersion(routing.FirstVersion)
	r.endpoint(newReceiver(t, http.StatusGone), nil)
	r.publish("x")
	r.awaitCount(deadLetters(), 1)
	replay := r.replay(aimedAt(r.unsubscribed(to, &hookwheelv1.Endpoint{Partition: new(uint32(1))}), replayOf(deadLetters())))
	to.await(1)

	replay.Stop = true
	if ending := r.awaitEnding(r.begin(replay), &record.Counts{Selected: 1, Created: 1}); !ending.Stopped {
		t.Error("the replay did not end as canceled")
	}
}
