package dispatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch/dispatchtest"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// fickleRecipient takes batches and single events, refuses some, and notices a delivery that is in two requests at once.
type fickleRecipient struct {
	t   *testing.T
	now func() time.Time

	mu              sync.Mutex
	random          *rand.Rand
	underWay, taken map[string]bool
}

func (r *fickleRecipient) Send(_ context.Context, a *attempt.Attempt, result *attempt.Result) bool {
	type item struct {
		ID string `json:"delivery_id"`
	}
	batch := struct{ Events []item }{[]item{{string(a.DeliveryID)}}}
	if a.Batch != nil {
		if err := json.Unmarshal(a.Request.Body, &batch); err != nil {
			r.t.Error(err)
		}
	}
	r.mu.Lock()
	status := []int{200, 200, 200, 413, 500}[r.random.IntN(5)]
	for _, item := range batch.Events {
		if r.underWay[item.ID] {
			r.t.Errorf("%s is in two requests at once", item.ID)
		}
		r.underWay[item.ID] = true
	}
	r.mu.Unlock()
	time.Sleep(time.Millisecond) // Other steps come while it is under way.

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, item := range batch.Events {
		r.underWay[item.ID], r.taken[item.ID] = false, r.taken[item.ID] || status == http.StatusOK
	}
	if *result = (attempt.Result{Start: r.now(), Status: status}); status != http.StatusOK {
		result.Class = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS
	}
	return true
}

func TestBatchesLoseNothingAndLeaveNothingInMemory(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		to := &fickleRecipient{t: t, random: rand.New(rand.NewPCG(seed, 1)), underWay: map[string]bool{}, taken: map[string]bool{}}
		n := dispatchtest.Start(t, to)
		to.now = n.Clock.Now
		endpoint := n.AddEndpoint(&hookwheelv1.Endpoint{
			Batch: &hookwheelv1.Batch{}, Ordering: new(hookwheelv1.Ordering(1 + seed%2)),
			Retry: &hookwheelv1.RetryPolicy{Schedule: []*durationpb.Duration{durationpb.New(0)}, MaxAttempts: new(int32(100))},
		})
		_, leading, end := n.Lead()
		deliveries, canceled := n.Publish(endpoint, 1, nil, time.Time{}), map[ids.ID]bool{}
		for range 80 {
			switch random.IntN(10) {
			case 0:
				end()
				_, leading, end = n.Lead()
			case 1, 2:
				id := deliveries[len(deliveries)-1-random.IntN(min(len(deliveries), 20))]
				n.Cancel(id)
				canceled[id] = true
			case 3, 4:
				n.Edit(endpoint, func(e *hookwheelv1.Endpoint) {
					e.Paused, e.Batch = new(random.IntN(4) == 0), nil
					if random.IntN(5) > 0 {
						e.Batch = &hookwheelv1.Batch{
							MaxEvents: new(1 + random.Int32N(30)), MaxBytes: new(1 + random.Int32N(20_000)), MaxWait: durationpb.New(time.Duration(random.IntN(2)) * time.Second),
						}
					}
				})
			case 5:
				n.Clock.Advance(time.Second)
			default:
				deliveries = append(deliveries, n.Publish(endpoint, 1+random.IntN(15), bytes.Repeat([]byte("x"), random.IntN(2000)), time.Time{})...)
			}
		}

		// The clock now stands still, so work that waits for a wake-up which never comes fails the test.
		n.Edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Paused, e.Batch = nil, &hookwheelv1.Batch{} })
		for _, id := range deliveries {
			raftlogtest.Eventually(t, "a delivery to end", func() bool { return !n.Delivery(id).IsPending() })
			to.mu.Lock()
			if !canceled[id] && !to.taken[ids.Delivery.Format(id)] {
				t.Errorf("seed %d: a delivery has ended without being taken: %v", seed, n.Delivery(id))
			}
			to.mu.Unlock()
		}
		raftlogtest.Eventually(t, "all memory and slots to be free", func() bool {
			idle, claims, bytes := leading.Idle()
			return idle && claims == 0 && bytes == 0 && n.Dispatcher.SlotStatus().Used == 0 && n.Dispatcher.InFlight(0, endpoint) == 0
		})
	}
}
