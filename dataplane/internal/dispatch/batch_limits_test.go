package dispatch_test

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch/dispatchtest"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// watchedClock calls a function whenever it is read. A builder reads its clock before each payload.
type watchedClock struct {
	clock.Clock
	onRead func()
}

func (c watchedClock) Now() time.Time {
	c.onRead()
	return c.Clock.Now()
}

// willingRecipient takes every request.
type willingRecipient struct{ now func() time.Time }

func (r *willingRecipient) Send(_ context.Context, _ *attempt.Attempt, result *attempt.Result) bool {
	*result = attempt.Result{Start: r.now(), Status: 200}
	return true
}

// startWatched returns a node that calls a function while it builds requests.
func startWatched(t *testing.T, whileBuilding func()) *dispatchtest.Node {
	to := new(willingRecipient)
	n := dispatchtest.Start(t, to)
	to.now, n.Builder.Clock = n.Clock.Now, watchedClock{n.Clock, whileBuilding}
	return n
}

func awaitEnd(t *testing.T, n *dispatchtest.Node, deliveries ...ids.ID) {
	t.Helper()
	for _, id := range deliveries {
		raftlogtest.Eventually(t, "a delivery to end", func() bool { return !n.Delivery(id).IsPending() })
	}
}

func TestABatchsMemoryIsBoundedAndCountedWhateverTheLastOneWasLike(t *testing.T) {
	const large = 512 << 10
	for name, test := range map[string]struct {
		transform          string
		lastBytes          int
		events, mostMemory int
	}{
		"after a body that grew":   {`function transform(e) { return {...e, body: "x".repeat(50000)} }`, 1, 1, 2 * large},
		"after a body that shrank": {`function transform(e) { return {...e, body: "x"} }`, large, 16, 6 * large},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				n       *dispatchtest.Node
				leading *dispatch.Partition
			)
			n = startWatched(t, func() {
				held, counted := leading.PayloadBytesUnderWay(), n.Dispatcher.SlotStatus().Used*dispatch.BytesPerSlot
				if held > counted || counted > test.mostMemory+dispatch.BytesPerSlot {
					t.Errorf("%d bytes of payload are in memory, and %d are counted", held, counted)
				}
			})
			endpoint := n.AddEndpoint(&hookwheelv1.Endpoint{Batch: &hookwheelv1.Batch{}, Transform: &test.transform, MaxConcurrency: new(int32(1))})
			_, leading, _ = n.Lead()
			awaitEnd(t, n, n.Publish(endpoint, 1, bytes.Repeat([]byte("x"), test.lastBytes), time.Time{})...)

			// Scheduled deliveries are read from the store, and are due together.
			deliveries := n.Publish(endpoint, test.events, bytes.Repeat([]byte("x"), large), n.Clock.Now().Add(time.Second))
			n.Clock.Advance(time.Second)
			awaitEnd(t, n, deliveries...)
			if got := n.Delivery(deliveries[0]); len(got.Attempts) != 1 || int(got.Attempts[0].BatchSize) != test.events {
				t.Errorf("got %v, want a batch of %d", got, test.events)
			}
		})
	}
}

func TestAnIntervalCountsFromWhenABatchIsBuilt(t *testing.T) {
	var n *dispatchtest.Node
	var slowBuild sync.Once
	n = startWatched(t, func() { slowBuild.Do(func() { n.Clock.Advance(1500 * time.Millisecond) }) })
	endpoint := n.AddEndpoint(&hookwheelv1.Endpoint{Batch: &hookwheelv1.Batch{MaxEvents: new(int32(2))}, DeliveryIntervalMs: new(int32(1000))})
	deliveries := n.Publish(endpoint, 4, nil, time.Time{})
	n.Lead()
	awaitEnd(t, n, deliveries[0])
	if n.Dispatcher.InFlight(0, endpoint) > 0 {
		t.Fatal("the second batch has started at once")
	}
	n.Clock.Advance(time.Second)
	awaitEnd(t, n, deliveries...)
	if gap := n.Delivery(deliveries[3]).Attempts[0].StartUs - n.Delivery(deliveries[0]).Attempts[0].StartUs; gap != time.Second.Microseconds() {
		t.Errorf("the batches started %d µs apart", gap)
	}
}
