package partition_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// modelDelivery is what a delivery must be, once it reaches its partition.
type modelDelivery struct {
	id, queue ids.ID
	payload   string
	lane      string // Set if it must keep its order among those of the same lane.
	status    hookwheelv1.DeliveryStatus
	attempts  int
}

// world drives three partitions with random commands, repeats included.
type world struct {
	t          *testing.T
	random     *rand.Rand
	now        time.Time
	ids        ids.Generator
	partitions []*testReplica
	deliveries []*modelDelivery // In order of acceptance.
	keys       map[string]ids.ID
}

func TestPartitionsAgreeWithAModelAndWithTheirReplicas(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: epoch, keys: map[string]ids.ID{}}
			for number := range uint16(3) {
				w.partitions = append(w.partitions, newTestReplica(t, number))
			}
			steps := []func(){w.accept, w.accept, w.attempt, w.attempt, w.attempt, w.attempt, w.cancel, w.handOffSome, w.handOffSome, w.repeat}
			for range 600 {
				w.now = w.now.Add(time.Millisecond)
				steps[w.random.IntN(len(steps))]()
			}
			for _, source := range w.partitions {
				for _, target := range w.partitions {
					source.HandOff(target.Replica, math.MaxInt, true)
				}
			}
			w.checkDeliveries()
			for _, replica := range w.partitions {
				w.checkLists(replica)
				replica.RequireSameAfterReplay(w.random)
			}
		})
	}
}

func endpointID(n int) ids.ID { return ids.ID{3, byte(n >> 8), byte(n)} }

func (w *world) accept() {
	id := w.ids.New(w.now, 0)
	endpoints := w.random.Perm(6)[:w.random.IntN(4)]
	if w.random.IntN(60) == 0 {
		endpoints = w.random.Perm(4 * partition.FanOutBatch) // More than a batch in each partition.
	}
	var recipients []*record.Recipient
	var made []*modelDelivery
	payload := fmt.Sprint("payload ", w.random.Int())
	for n, endpoint := range endpoints {
		recipient := &record.Recipient{Queue: endpointID(endpoint).Bytes(), Partition: uint32(endpoint % 3)}
		model := &modelDelivery{id: id.Derive(uint32(n), uint16(endpoint%3)), queue: endpointID(endpoint), payload: payload, status: pending}
		if w.random.IntN(15) == 0 {
			recipient.Skip, model.status = hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DISABLED, skipped
		} else if endpoint < 2 {
			recipient.Lane = []byte{byte(w.random.IntN(2))}
			model.lane = fmt.Sprint(endpoint, recipient.Lane[0])
		}
		recipients, made = append(recipients, recipient), append(made, model)
	}
	key := ""
	if w.random.IntN(3) == 0 {
		key = fmt.Sprint("key ", w.random.IntN(20))
	}

	var receipt record.Receipt
	must(w.t, receipt.UnmarshalVT(w.partitions[0].Apply(acceptCommand(id, key, payload, recipients...))))
	original, duplicate := w.keys[key]
	if ids.FromBytes(receipt.DuplicateOf) != original {
		w.t.Fatalf("key %q: duplicate of %x, want %x", key, receipt.DuplicateOf, original)
	}
	if !duplicate {
		w.deliveries = append(w.deliveries, made...)
		if key != "" {
			w.keys[key] = id
		}
	}
}

// pick returns a delivery that has reached its partition, mostly of a few busy endpoints.
func (w *world) pick() (*modelDelivery, *record.Delivery) {
	for try := 0; try < 200 && len(w.deliveries) > 0; try++ {
		model := w.deliveries[w.random.IntN(len(w.deliveries))]
		if model.status != pending || model.queue.Compare(endpointID(6)) >= 0 {
			continue
		}
		if stored := w.partitions[model.id.Partition()].delivery(model.id); stored != nil {
			return model, stored
		}
	}
	return nil, nil
}

func (w *world) attempt() {
	model, stored := w.pick()
	if model == nil || !stored.IsQueued() {
		return
	}
	w.checkDelivery(model)
	model.attempts++
	model.status = []hookwheelv1.DeliveryStatus{pending, succeeded, dead}[w.random.IntN(3)]
	command := outcomeCommand(model.id, model.attempts, model.status)
	if model.status == dead && w.random.IntN(2) == 0 {
		endpoint := 3 + w.random.IntN(3)
		failover := &modelDelivery{id: w.ids.New(w.now, uint16(endpoint%3)), queue: endpointID(endpoint), payload: model.payload, status: pending}
		command.GetOutcome().Failover = &record.Recipient{Queue: failover.queue[:], Partition: uint32(endpoint % 3), Delivery: failover.id[:]}
		w.deliveries = append(w.deliveries, failover)
	}
	w.partitions[model.id.Partition()].Apply(command)
}

func (w *world) cancel() {
	if model, _ := w.pick(); model != nil {
		model.status = canceled
		w.partitions[model.id.Partition()].Apply(cancelCommand(model.id))
	}
}

// repeat applies an earlier command again, which must change nothing.
func (w *world) repeat() {
	if replica := w.partitions[w.random.IntN(3)]; len(replica.Log) > 0 {
		replica.ApplyEncoded(replica.Log[w.random.IntN(len(replica.Log))])
	}
}

func (w *world) handOffSome() {
	w.partitions[w.random.IntN(3)].HandOff(w.partitions[w.random.IntN(3)].Replica, 1+w.random.IntN(20), w.random.IntN(3) > 0)
}

func (w *world) checkDeliveries() {
	for _, model := range w.deliveries {
		w.checkDelivery(model)
	}
	stored := 0
	for _, replica := range w.partitions {
		prefix := keys.Deliveries(nil, project)
		stored += len(replica.Contents(prefix, keys.End(prefix)))
		if left := replica.Contents([]byte("o"), []byte("p")); len(left) > 0 {
			w.t.Fatalf("partition %d keeps %d confirmed hand-offs", replica.Number, len(left))
		}
	}
	if stored != len(w.deliveries) {
		w.t.Fatalf("%d deliveries are stored, want %d", stored, len(w.deliveries))
	}
}

func (w *world) checkDelivery(model *modelDelivery) {
	replica := w.partitions[model.id.Partition()]
	stored := replica.delivery(model.id)
	if stored.GetStatus() != model.status || len(stored.Attempts) != model.attempts || ids.FromBytes(stored.Queue) != model.queue {
		w.t.Fatalf("stored %v, want %+v", stored, model)
	}
	if payload, err := replica.Payload(stored); err != nil || string(payload) != model.payload {
		w.t.Fatalf("payload %q, %v; want %q", payload, err, model.payload)
	}
	if model.status == pending && model.lane != "" {
		head := w.deliveries[slices.IndexFunc(w.deliveries, func(d *modelDelivery) bool { return d.lane == model.lane && d.status == pending })]
		if stored.IsQueued() != (head == model) {
			w.t.Fatalf("queued: %v, but first in its lane: %v", stored.IsQueued(), head == model)
		}
	}
}

// checkLists rebuilds the lists and counters from the deliveries.
func (w *world) checkLists(replica *testReplica) {
	want, wantPending, wantDead := map[string]string{}, map[ids.ID]uint64{}, map[ids.ID]uint64{}
	for _, model := range w.deliveries {
		if model.id.Partition() != replica.Number {
			continue
		}
		stored := replica.delivery(model.id)
		list := func(prefix, value []byte) { want[string(keys.With(prefix, model.id))] = string(value) }
		deadline := keys.WithTime(nil, stored.PayloadDeadlineMs)
		switch {
		case model.status != pending:
			list(keys.Ended(nil, project, model.queue, model.status), nil)
			if model.status != succeeded {
				list(keys.Unsuccessful(nil, project, model.status), nil)
			}
		case stored.IsQueued() && model.attempts == 0:
			list(keys.Fresh(nil, project, model.queue), deadline)
		case stored.IsQueued():
			list(keys.WithTime(keys.Due(nil, project, model.queue), model.id.UnixMilli()+int64(model.attempts)), nil)
			fallthrough
		default:
			list(keys.Waiting(nil, project, model.queue), deadline)
		}
		if len(stored.FailoverOf) > 0 {
			list(keys.LaterDeliveries(nil, project, ids.FromBytes(stored.Event)), nil)
		}
		switch model.status {
		case pending:
			wantPending[model.queue]++
		case dead:
			wantDead[model.queue]++
		default:
		}
	}
	got := replica.Contents([]byte("s"), []byte("x"))
	for key, value := range replica.Contents([]byte("f"), []byte("g")) {
		got[key] = value
	}
	partitiontest.RequireSame(w.t, "lists", got, want)
	must(w.t, replica.Queues(keys.AllQueues(nil), func(id partition.QueueID, state *record.Queue) {
		if state.Pending != wantPending[id.Queue] || state.Dead != wantDead[id.Queue] {
			w.t.Errorf("queue %x is %v, want %d pending and %d dead", id.Queue, state, wantPending[id.Queue], wantDead[id.Queue])
		}
		delete(wantPending, id.Queue)
	}))
	if len(wantPending) > 0 {
		w.t.Errorf("%d queues with pending deliveries have no record", len(wantPending))
	}
}
