package dataplane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/quota"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestBodiesAroundChunkEdgesArriveWholeInEveryPartition(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	here := r.endpoint(healthy, nil)
	there := r.endpoint(healthy, &hookwheelv1.Endpoint{Partition: new(uint32(1))})
	noise := make([]byte, 3*record.ChunkBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)

	// The method and the body's framing take 10 bytes, so these fall on each side of an edge.
	for n, size := range []int{0, record.ChunkBytes - 11, record.ChunkBytes - 10, record.ChunkBytes - 9, 2*record.ChunkBytes - 10, len(noise)} {
		body := string(noise[:size])
		event := r.publish(body)
		r.awaitSuccess(r.deliveryTo(event, here))
		r.awaitSuccess(r.deliveryTo(event, there))
		if got := healthy.bodies()[2*n:]; !slices.Equal(got, []string{body, body}) {
			t.Fatalf("a body of %d bytes was altered", size)
		}
	}
}

func TestAWideFanOutReachesEachEndpointOnce(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	var endpoints []ids.ID
	for n := range 2*partition.FanOutBatch + 100 {
		endpoints = append(endpoints, r.endpoint(healthy, &hookwheelv1.Endpoint{Partition: new(uint32(n % partitions))}))
	}
	event := r.publish("wide")
	for _, endpoint := range endpoints {
		r.awaitSuccess(r.deliveryTo(event, endpoint))
	}
	healthy.requireCalls(len(endpoints))
}

func TestEventTypesChooseTheRecipients(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	endpoint := r.endpoint(healthy, &hookwheelv1.Endpoint{EventTypes: []string{"invoice.*"}})
	unrouted := r.publish("no", func(s *accept.Submission) { s.Type = "user.created" })
	r.awaitSuccess(r.deliveryTo(r.publish("yes", func(s *accept.Submission) { s.Type = "invoice.paid" }), endpoint))
	if stored := r.event(unrouted); stored.Type != "user.created" || len(stored.Recipients) > 0 {
		t.Fatalf("the event that matches nothing is stored as %v", stored)
	}
	healthy.requireCalls(1)
}

func TestRacingSubmissionsOfOneKeyMakeOneEvent(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	endpoint := r.endpoint(healthy, nil)
	withKey := func(s *accept.Submission) { s.IdempotencyKey = "order-1" }
	receipts := make([]event.Receipt, 32)
	var racers sync.WaitGroup
	for i := range receipts {
		racers.Go(func() {
			var err error
			if receipts[i], err = r.plane.intake.Accept(r.submission("same", withKey)); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	first := receipts[0].ID
	r.awaitSuccess(r.deliveryTo(first, endpoint))
	if originals := slices.DeleteFunc(receipts, func(r event.Receipt) bool { return r == event.Receipt{ID: first, Duplicate: true} }); len(originals) != 1 {
		t.Fatalf("%d submissions were not duplicates of the first", len(originals))
	}

	r.restart()
	receipt, err := r.plane.intake.Accept(r.submission("other", withKey))
	if want := (event.Receipt{ID: first, Duplicate: true, ContentDiffers: true}); err != nil || receipt != want || r.event(first).Duplicates != 32 {
		t.Fatalf("got %+v, %v, with %d duplicates", receipt, err, r.event(first).Duplicates)
	}
	if c := healthy.got(); len(c) != 1 || c[0].header.Get("Idempotency-Key") == "order-1" {
		t.Fatalf("got %+v", c)
	}
}

func TestADuplicateIsRecognizedPastTheMonthlyQuota(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.editProject(func(p *hookwheelv1.Project) { p.MonthlyTrafficLimitBytes = new(int64(3)) })
	limited := accept.Limited{Intake: r.plane.intake, Limiter: quota.New(r.table, r.clock, r.plane.History.PartitionUsage)}
	keyed := func(key string) *accept.Submission {
		return r.submission("body", func(s *accept.Submission) { s.IdempotencyKey = key })
	}
	first, err := limited.Accept(keyed("stored"))
	must(t, err)
	want := event.Receipt{ID: first.ID, Duplicate: true}

	if again, err := limited.Accept(keyed("stored")); err != nil || again != want {
		t.Fatalf("got %+v, %v", again, err)
	}
	for range 2 { // Looking a key up must not take it.
		outcomes := limited.AcceptBatch([]*accept.Submission{keyed("new"), keyed("stored")})
		if _, refused := errors.AsType[*event.LimitError](outcomes[0].Err); !refused || outcomes[1] != (accept.Outcome{Receipt: want}) {
			t.Fatalf("got %+v", outcomes)
		}
	}
}

func TestABatchAnswersEachItemAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	endpoint := r.endpoint(healthy, &hookwheelv1.Endpoint{Ordering: hookwheelv1.Ordering_ORDERING_FIFO.Enum()})
	var batch []*accept.Submission
	var want []string
	for n := range 12 { // Large enough for several commands.
		want = append(want, fmt.Sprintf("%*d", 100_000, n))
		batch = append(batch, r.submission(want[n], func(s *accept.Submission) { s.IdempotencyKey = fmt.Sprint(n) }))
	}
	outcomes := r.plane.intake.AcceptBatch(append(batch, batch[3]))
	if got := outcomes[12]; got.Err != nil || !got.Duplicate || got.ID != outcomes[3].ID {
		t.Fatalf("the repeated item got %+v", got)
	}
	r.awaitSuccess(r.deliveryTo(outcomes[11].ID, endpoint))
	if !slices.Equal(healthy.bodies(), want) {
		t.Fatal("the batch arrived out of order")
	}
}

func TestAJobIsRetriedOnTheLadderUnlessItIsCanceled(t *testing.T) {
	t.Parallel()
	r, failing := newRig(t), newReceiver(t, 503)
	if delays := r.exhaust(r.job(failing, nil)); len(delays) != 9 || delays[0] != time.Minute || delays[8] != time.Hour {
		t.Fatalf("delays %v", delays)
	}
	c := failing.got()[0]
	if _, isJob := ids.Job.Parse(c.header.Get("Retryx-Event-Id")); !isJob || c.header.Get("Idempotency-Key") != "" || c.header.Get("Retryx-Signature") == "" {
		t.Fatalf("headers %v", c.header)
	}

	id := r.job(failing, nil)
	_, err := r.plane.Operations.CancelJob(t.Context(), nil, r.project.ID, ids.FromBytes(r.awaitAttempts(id, 1).Event))
	must(t, err)
	r.awaitEnd(id, canceled, hookwheelv1.StatusReason_STATUS_REASON_CANCELED)
	r.clock.Advance(time.Hour)
	r.fence()
	failing.requireCalls(11)
}

func TestAJobsKeyIsScopedToTheProject(t *testing.T) {
	t.Parallel()
	r, one, other := newRig(t), newReceiver(t, 200), newReceiver(t, 200)
	withKey := func(j *accept.Job) { j.IdempotencyKey = "k" }
	first := r.job(one, withKey)
	for range 2 * partitions {
		if again := r.job(other, withKey); again != first {
			t.Fatal("the key made a second job")
		}
	}
	r.awaitSuccess(first)
	other.requireCalls(0)
}
