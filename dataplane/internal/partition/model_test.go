package partition

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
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
					w.handOff(source, target, math.MaxInt, true)
				}
			}
			w.checkDeliveries()
			for _, replica := range w.partitions {
				w.checkLists(replica)
				replica.requireSameAfterReplay(w.random)
			}
		})
	}
}

func endpointID(n int) ids.ID { return ids.ID{3, byte(n >> 8), byte(n)} }

func (w *world) accept() {
	id := w.ids.New(w.now, 0)
	endpoints := w.random.Perm(6)[:w.random.IntN(4)]
	if w.random.IntN(60) == 0 {
		endpoints = w.random.Perm(4 * FanOutBatch) // More than a batch in each partition.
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
	must(w.t, receipt.UnmarshalVT(w.partitions[0].apply(acceptCommand(id, key, payload, recipients...))))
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
	w.partitions[model.id.Partition()].apply(command)
}

func (w *world) cancel() {
	if model, _ := w.pick(); model != nil {
		model.status = canceled
		w.partitions[model.id.Partition()].apply(cancelCommand(model.id))
	}
}

// repeat applies an earlier command again, which must change nothing.
func (w *world) repeat() {
	if replica := w.partitions[w.random.IntN(3)]; len(replica.log) > 0 {
		replica.applyEncoded(replica.log[w.random.IntN(len(replica.log))])
	}
}

func (w *world) handOffSome() {
	w.handOff(w.partitions[w.random.IntN(3)], w.partitions[w.random.IntN(3)], 1+w.random.IntN(20), w.random.IntN(3) > 0)
}

// handOff does a forwarder's work. Without confirm, the answer is lost.
func (w *world) handOff(source, target *testReplica, most int, confirm bool) {
	batch := &record.Handoffs{Source: uint32(source.number)}
	must(w.t, source.Scan(keys.Handoff(nil, target.number, 0), keys.Handoff(nil, target.number, math.MaxUint64), func(key, value []byte) (bool, error) {
		command := new(record.Command)
		err := command.UnmarshalVT(value)
		if work := command.GetEnqueue(); work.GetNeedsPayload() {
			work.LastChunk, _, err = source.Chunk(nil, work.Template, 0)
		}
		if batch.Commands = append(batch.Commands, command); batch.First == 0 {
			batch.First = keys.HandoffNumber(key)
		}
		return len(batch.Commands) < most, err
	}))
	var inbox record.Inbox
	must(w.t, inbox.UnmarshalVT(target.apply(&record.Command{Kind: &record.Command_Handoffs{Handoffs: batch}})))
	if confirm {
		source.apply(&record.Command{Kind: &record.Command_Confirm{Confirm: &record.Confirm{Target: uint32(target.number), Applied: inbox.Applied}}})
	}
}

func (w *world) checkDeliveries() {
	for _, model := range w.deliveries {
		w.checkDelivery(model)
	}
	stored := 0
	for _, replica := range w.partitions {
		prefix := keys.Deliveries(nil, project)
		stored += len(replica.contents(prefix, keys.End(prefix)))
		if left := replica.contents([]byte("o"), []byte("p")); len(left) > 0 {
			w.t.Fatalf("partition %d keeps %d confirmed hand-offs", replica.number, len(left))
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
		if model.id.Partition() != replica.number {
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
	got := replica.contents([]byte("s"), []byte("x"))
	for key, value := range replica.contents([]byte("f"), []byte("g")) {
		got[key] = value
	}
	requireSame(w.t, "lists", got, want)
	must(w.t, replica.Queues(keys.AllQueues(nil), func(id QueueID, state *record.Queue) {
		if state.Pending != wantPending[id.Queue] || state.Dead != wantDead[id.Queue] {
			w.t.Errorf("queue %x is %v, want %d pending and %d dead", id.Queue, state, wantPending[id.Queue], wantDead[id.Queue])
		}
		delete(wantPending, id.Queue)
	}))
	if len(wantPending) > 0 {
		w.t.Errorf("%d queues with pending deliveries have no record", len(wantPending))
	}
}
