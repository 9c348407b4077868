package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// modelDelivery is what the model remembers of a first delivery.
type modelDelivery struct {
	event, endpoint ids.ID
	status          hookwheelv1.DeliveryStatus
}

// randomHistory publishes events whose oldest payloads have expired, and returns their deliveries in order.
func (f *fixture) randomHistory(random *rand.Rand, endpoints []ids.ID) (history []modelDelivery) {
	for n := range partition.FanOutBatch + 50 {
		if n == 20 {
			f.Clock.Advance(payloadRetention)
		}
		to := slices.DeleteFunc(slices.Clone(endpoints), func(ids.ID) bool { return random.IntN(2) == 0 })
		event, deliveries := f.publish(to...)
		for i, id := range deliveries {
			status := []hookwheelv1.DeliveryStatus{pending, succeeded, dead, dead}[random.IntN(4)]
			f.end(id, status)
			history = append(history, modelDelivery{event, to[i], status})
		}
	}
	f.Clock.Advance(time.Second)
	return history
}

// predict returns a replay's counts, and the events and endpoints that it makes deliveries for.
func (f *fixture) predict(history []modelDelivery, statuses []hookwheelv1.DeliveryStatus, to ids.ID) (*record.Counts, map[string]bool) {
	counts, made := new(record.Counts), map[string]bool{}
	for _, d := range history {
		if !slices.Contains(statuses, d.status) {
			continue
		}
		counts.Selected++
		target := cmp.Or(to, d.endpoint)
		pair := ids.Event.Format(d.event) + ids.Endpoint.Format(target)
		switch endpoint := f.Table.Endpoint(target); {
		case f.Clock.Now().Sub(d.event.Time()) >= payloadRetention:
			counts.Expired++
		case endpoint == nil:
			counts.Undeliverable++
		case slices.Contains(history, modelDelivery{d.event, target, pending}):
			counts.Pending++
		case made[pair]:
			counts.Duplicates++
		case endpoint.Disabled:
			counts.Skipped, made[pair] = counts.Skipped+1, true
		default:
			counts.Created, made[pair] = counts.Created+1, true
		}
	}
	return counts, made
}

// A leader is deposed at half of its commits. Its last command is then lost, applied, or applied twice.
func TestReplaysAgreeWithAModelAcrossChangesOfLeader(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			withFixture(t, func(t *testing.T, f *fixture) {
				random := rand.New(rand.NewPCG(seed, 0))
				endpoints := []ids.ID{f.endpoint(0), f.endpoint(1), f.endpoint(2), f.endpoint(uint32(seed % partitions))}
				history := f.randomHistory(random, endpoints)
				f.edit(endpoints[1], disabled)
				f.Configure(routing.Update{Deleted: []ids.ID{endpoints[3]}})

				inOrder := f.endpoint(uint32(random.IntN(partitions)), ordered)
				to := []ids.ID{{}, inOrder, endpoints[0], endpoints[1], endpoints[3]}[seed%5]
				statuses := [][]hookwheelv1.DeliveryStatus{{dead}, {pending, succeeded, dead}}[seed/5]
				counts, want := f.predict(history, statuses, to)

				changes := 0
				f.onCommit(func(*record.Command) (int, bool) {
					if random.IntN(2) == 0 {
						return 1, false
					}
					changes++
					return random.IntN(3), true
				})
				replay := f.replayOf(withStatus(statuses...), to)
				f.previewAndRun(replay, counts)

				made := f.list(madeBy(replay))
				for _, delivery := range made {
					if !want[delivery.Event+delivery.Endpoint] {
						t.Fatalf("{%v} is a repeat, or should not have been made", delivery)
					}
					delete(want, delivery.Event+delivery.Endpoint)
				}
				if len(want) > 0 || changes == 0 {
					t.Errorf("%d deliveries are missing after %d changes of leader", len(want), changes)
				}
				if to == inOrder {
					if lane := f.lane(replay); len(lane) != len(made) || !slices.IsSortedFunc(lane, ids.ID.Compare) {
						t.Errorf("the lane has %d deliveries, want %d in the order of their events", len(lane), len(made))
					}
				}
				finished := &hookwheelv1.EventFilter{Types: []string{"replay.finished"}}
				page, err := f.service.History.Events(t.Context(), query.Scope{Project: f.project}, finished, query.Paging{Size: 10})
				if must(t, err); len(page.Items) != 1 || f.keysUnder(keys.Matches(nil, replay.ID)) != 0 {
					t.Errorf("there are %d notifications, want 1 and no stored matches", len(page.Items))
				}
			})
		})
	}
}
