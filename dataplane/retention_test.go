package dataplane

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const payloadExpired = hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED

func (r *rig) retain(payload, history time.Duration) {
	r.editProject(func(p *hookwheelv1.Project) {
		p.PayloadRetention, p.HistoryRetention = durationpb.New(payload), durationpb.New(history)
	})
}

// countKeys counts, in all of a node's partitions, the keys that start with one of kinds.
func (r *rig) countKeys(node int, kinds string) (count int) {
	for number := range partitions {
		replica := partition.Replica{Group: r.cluster.Host(node).Group(GroupOf(number))}
		must(r.t, replica.Read(func(store partition.Reader) error {
			return store.Scan(nil, nil, func(key, _ []byte) (bool, error) {
				count += strings.Count(kinds, string(key[:1]))
				return true, nil
			})
		}))
	}
	return count
}

// passUntil moves the clock on in steps until something holds.
func (r *rig) passUntil(step time.Duration, what string, holds func() bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		r.clock.Advance(step)
		return holds()
	})
}

func TestExpiredEventsGoAndPendingOnesDieVisibly(t *testing.T) {
	r := newClusterRig(t, 3)
	r.retain(time.Hour, 3*time.Hour)
	healthy := r.endpoint(newReceiver(t, 200), nil)
	late := r.endpoint(newReceiver(t, 500), &hookwheelv1.Endpoint{Retry: schedule(59 * time.Minute)})
	waiting := r.endpoint(newReceiver(t, 500), &hookwheelv1.Endpoint{Retry: schedule(20 * time.Hour), Ordering: hookwheelv1.Ordering_ORDERING_FIFO.Enum()})
	paused := r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Paused: new(true), Partition: new(uint32(1))})
	keyed := func(s *accept.Submission) { s.IdempotencyKey = "key" }
	first, second := r.publish("first", keyed), r.publish("second")
	r.publish("first", keyed)
	r.awaitSuccess(r.deliveryTo(second, healthy))
	r.awaitAttempts(r.deliveryTo(first, waiting), 1)
	r.awaitAttempts(r.deliveryTo(first, late), 1)
	r.advanceTo(r.delivery(r.deliveryTo(first, late)).Attempts[0].End().Add(59*time.Minute + 59*time.Second))
	r.fence()
	if d := r.delivery(r.deliveryTo(first, paused)); !d.IsPending() {
		t.Fatalf("before its deadline the delivery is %v", d)
	}

	r.clock.Advance(2 * time.Minute)
	for _, event := range []ids.ID{first, second} {
		r.awaitEnd(r.deliveryTo(event, waiting), dead, payloadExpired)
		r.awaitEnd(r.deliveryTo(event, paused), dead, payloadExpired)
	}
	eventually(t, "the idempotency key to go", func() bool { return r.countKeys(0, "kKr") == 0 })
	if queue := r.queue(paused); queue.Pending != 0 || queue.Dead != 2 {
		t.Fatalf("the queue is %v, want 2 dead", queue)
	}

	r.passUntil(time.Hour, "every replica to be empty", func() bool {
		const expiring = "parKkejcdvstmfwulx"
		return r.countKeys(0, expiring)+r.countKeys(1, expiring)+r.countKeys(2, expiring) == 0
	})
	if queue := r.queue(paused); queue.Dead != 0 {
		t.Fatalf("the queue still counts %d dead", queue.Dead)
	}
}

func TestAnAttemptThatBeganInTimeOutlastsItsPayload(t *testing.T) {
	r := newRig(t)
	r.retain(time.Minute, time.Hour)
	receiver := newReceiver(t, 200)
	release := receiver.hang()
	slow := r.endpoint(receiver, &hookwheelv1.Endpoint{Timeout: durationpb.New(30 * time.Second)})
	paused := r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Paused: new(true)})
	event := r.publish("body")
	receiver.await(1)
	r.clock.Advance(70 * time.Second)
	r.awaitEnd(r.deliveryTo(event, paused), dead, payloadExpired)
	close(release)
	r.awaitSuccess(r.deliveryTo(event, slow))
	if left := r.countKeys(0, "a"); left != 0 {
		t.Fatalf("%d details were written behind the sweep", left)
	}
}

func TestAnExpiredNotificationCausesNoOther(t *testing.T) {
	r := newRig(t)
	r.retain(time.Minute, 100*time.Hour)
	watcher := r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Paused: new(true), Channels: []string{ids.Channel.Format(r.project.SystemChannel)}})
	_, delivery, err := r.plane.TestEndpoint(t.Context(), r.table.Endpoint(watcher))
	must(t, err)
	r.clock.Advance(2 * time.Minute)
	r.awaitEnd(delivery, dead, payloadExpired)
	if queue := r.queue(watcher); queue.UnreportedDead != 0 || queue.Reported != nil {
		t.Fatalf("the death is reported: %v", queue)
	}
}

func TestSweptSpaceReturnsOnAQuietNode(t *testing.T) {
	const events, bodyBytes = 48, 256 << 10
	r := newRig(t)
	r.retain(100*24*time.Hour, 100*24*time.Hour)
	kept := r.publish("kept")
	r.retain(time.Minute, time.Minute)
	body := make([]byte, bodyBytes)
	for range events {
		_, _ = rand.Read(body)
		r.publish(string(body))
	}
	group := r.cluster.Host(0).Group(GroupOf(0))
	must(t, group.Snapshot(t.Context()))
	fileBytes := func() (size uint64) {
		must(t, group.View(func(state pebble.Reader) error {
			m := state.(*pebble.DB).Metrics()
			size = m.BlobFiles.LiveSize + m.BlobFiles.ObsoleteSize + m.BlobFiles.ZombieSize + m.Table.Local.LiveSize + m.Table.ObsoleteSize
			return nil
		}))
		return size
	}
	before := fileBytes()
	if before < events*bodyBytes {
		t.Fatalf("the files hold only %d bytes", before)
	}
	r.passUntil(time.Minute, "the files to go", func() bool { return fileBytes() < before/2 })
	t.Logf("%d bytes, then %d", before, fileBytes())
	if !r.read(0, keys.Chunk(nil, r.event(kept).PayloadDeadlineMs, kept, 0), new(record.Payload)) {
		t.Fatal("a payload with a later deadline is gone")
	}
}

func TestADeletedProjectLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.retain(time.Minute, time.Hour)
	failing := newReceiver(t, 410)
	endpoint := r.endpoint(failing, nil)
	r.awaitEnd(r.deliveryTo(r.publish("body"), endpoint), dead, hookwheelv1.StatusReason_STATUS_REASON_GONE)
	r.awaitEnd(r.job(failing, nil), dead, hookwheelv1.StatusReason_STATUS_REASON_GONE)
	r.update(routing.Update{Deleted: []ids.ID{endpoint, r.channel, r.project.SystemChannel, r.project.ID}})
	r.passUntil(time.Hour, "the project's keys to go", func() bool { return r.countKeys(0, "parKkejcdvstmfwulxqg") == 0 })
}

func TestEventsAreAcceptedAgainOnceAWrongClockIsPutRight(t *testing.T) {
	r := newRig(t)
	r.publish("old")
	r.clock.Advance(365 * 24 * time.Hour)
	eventually(t, "the sweep", func() bool { return r.countKeys(0, "pex") == 0 })
	r.clock.Advance(-365 * 24 * time.Hour)
	var event ids.ID
	eventually(t, "an event to be accepted", func() bool {
		receipt, err := r.plane.intake.Accept(r.submission("new"))
		event = receipt.ID
		return err == nil
	})
	if !r.read(0, keys.Chunk(nil, r.event(event).PayloadDeadlineMs, event, 0), new(record.Payload)) {
		t.Fatal("the accepted event has no payload")
	}
	r.clock.Advance(40 * 24 * time.Hour)
	eventually(t, "the second sweep", func() bool { return r.countKeys(0, "pex") == 0 })
}

func TestADeletedEndpointsSuccessesAreFoundUntilTheirDeadline(t *testing.T) {
	const history = 3000 * 24 * time.Hour
	r, to := newRig(t), newReceiver(t, 200)
	succeedAndDelete := func() ids.ID {
		endpoint := r.endpoint(to, nil)
		r.awaitSuccess(r.deliveryTo(r.publish("body"), endpoint))
		r.update(routing.Update{Deleted: []ids.ID{endpoint}})
		return endpoint
	}
	r.retain(time.Minute, time.Minute)
	brief := succeedAndDelete()
	r.retain(time.Minute, history)
	lasting := succeedAndDelete()

	r.passUntil(time.Hour, "the queue with no history to go", func() bool { return r.queueIn(0, brief).SizeVT() == 0 })
	if found := r.list(withStatus(succeeded, &deliveryFilter{})); len(found) != 1 {
		t.Fatalf("the successes are %v, want the one that is kept", found)
	}
	r.clock.Advance(history)
	r.passUntil(time.Hour, "the other queue to go", func() bool { return r.queueIn(0, lasting).SizeVT() == 0 })
}
