package partition

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// sweepSlackMS is the widest marker that the model's short lives get.
const sweepSlackMS = 2048

type deadlines struct{ payloadMS, historyMS int64 }

// sweptWorld is a world in which time passes, retention settings change both
// ways, and sweeps race with everything else.
type sweptWorld struct {
	*world
	clock     *clock.Manual
	sweepers  []func(context.Context) error
	calm      bool // No write races with a sweep.
	life      deadlines
	deadlines map[ids.ID]deadlines // Of deliveries.
	events    map[ids.ID]deadlines
	usage     record.Usage
}

// RacedLeader lets other commands in between a sweeper's scan and its command.
type RacedLeader struct {
	world   *sweptWorld
	replica *testReplica
}

func (l RacedLeader) Read(read func(Reader) error) error { return read(l.replica.Reader) }

func (l RacedLeader) Execute(_ context.Context, command *record.Command) ([]byte, error) {
	if w := l.world; !w.calm && w.random.IntN(4) == 0 {
		if sweep := command.GetSweep(); len(sweep.GetRanges()) > 0 && sweep.Planned {
			w.acceptLate(keys.LastID(sweep.Ranges[0].Start).Time().Add(time.Millisecond), int(l.replica.number))
		}
		w.handOff(w.partitions[0], l.replica, math.MaxInt, true)
		w.answer()
	}
	return l.replica.apply(command), nil
}

func RunSweepModel(t *testing.T, seed uint64, newSweeper func(RacedLeader, clock.Clock) func(context.Context) error) {
	w := &sweptWorld{
		world: &world{t: t, random: rand.New(rand.NewPCG(seed, 1))},
		clock: clock.NewManual(epoch), deadlines: map[ids.ID]deadlines{}, events: map[ids.ID]deadlines{},
	}
	for number := range uint16(3) {
		w.partitions = append(w.partitions, newTestReplica(t, number))
		w.sweepers = append(w.sweepers, newSweeper(RacedLeader{w, w.partitions[number]}, w.clock))
	}
	w.changeRetention()
	steps := []func(){w.acceptSome, w.acceptSome, w.answer, w.answer, w.handOffSome, w.repeat, w.sweepOne, w.changeRetention}
	for n := range 400 {
		w.clock.Advance(time.Duration(w.random.IntN(100)) * time.Millisecond)
		if steps[w.random.IntN(len(steps))](); n%130 == 129 {
			w.settleAndCheck()
		}
	}
	w.clock.Advance(time.Minute)
	w.settleAndCheck()
	w.calm = true
	for range 100 {
		w.repeat()
	}
	w.settleAndCheck()
	for _, replica := range w.partitions {
		for key := range replica.contents(nil, nil) {
			if !strings.ContainsAny(key[:1], "AHghimnq") {
				t.Fatalf("partition %d keeps key %q after every deadline", replica.number, key)
			}
		}
		replica.requireSameAfterReplay(w.random)
	}
}

func (w *sweptWorld) changeRetention() {
	w.life.payloadMS = 1000 + w.random.Int64N(3)*w.random.Int64N(4000)
	w.life.historyMS = w.life.payloadMS + w.random.Int64N(2)*w.random.Int64N(7000)
}

func (w *sweptWorld) acceptSome() {
	count, endpoints := 1, w.random.Perm(6)[:w.random.IntN(4)]
	if w.random.IntN(25) == 0 {
		count = 90 // Enough for range deletions.
	}
	for range count {
		w.clock.Advance(time.Millisecond)
		w.acceptOne(w.ids.New(w.clock.Now(), 0), endpoints)
	}
}

// acceptLate commits a long-lived event whose id lies among expired ones.
func (w *sweptWorld) acceptLate(made time.Time, endpoint int) {
	defer func(was deadlines) { w.life = was }(w.life)
	lifeMS := w.clock.Now().Sub(made).Milliseconds() + 8000
	w.life = deadlines{lifeMS, lifeMS}
	w.acceptOne(new(ids.Generator).New(made, 0), []int{endpoint})
}

func (w *sweptWorld) acceptOne(id ids.ID, endpoints []int) {
	key := ""
	if w.random.IntN(5) == 0 {
		key = fmt.Sprint("key ", w.random.IntN(10))
	}
	life := deadlines{id.UnixMilli() + w.life.payloadMS, id.UnixMilli() + w.life.historyMS}
	command := acceptCommand(id, key, "payload")
	accept := command.GetAccept()
	accept.Event.PayloadDeadlineMs, accept.Event.HistoryDeadlineMs, accept.Event.BodyBytes = life.payloadMS, life.historyMS, 7
	for _, endpoint := range endpoints {
		recipient := &record.Recipient{Queue: endpointID(endpoint).Bytes(), Partition: uint32(endpoint % 3)}
		if endpoint < 2 {
			recipient.Lane = []byte{1}
		}
		accept.Recipients = append(accept.Recipients, recipient)
	}
	if w.random.IntN(10) == 0 { // A chunk whose event never comes.
		w.partitions[1].apply(&record.Command{Kind: &record.Command_Chunk{Chunk: &record.Chunk{Event: id[:], PayloadDeadlineMs: life.payloadMS, Number: 1}}})
	}
	if len(w.partitions[0].apply(command)) > 0 {
		return
	}
	w.events[id] = life
	w.usage.Events++
	w.usage.TrafficBytes += 7
	for n, endpoint := range endpoints {
		w.expect(id.Derive(uint32(n), uint16(endpoint%3)), life)
	}
}

func (w *sweptWorld) expect(id ids.ID, life deadlines) {
	w.deliveries, w.deadlines[id] = append(w.deliveries, &modelDelivery{id: id, status: pending}), life
}

// answer records an attempt of a recent delivery, even one that has ended or expired meanwhile.
func (w *sweptWorld) answer() {
	if len(w.deliveries) == 0 {
		return
	}
	model := w.deliveries[len(w.deliveries)-1-w.random.IntN(min(len(w.deliveries), 1<<w.random.IntN(10)))]
	replica := w.partitions[model.id.Partition()]
	stored := replica.delivery(model.id)
	if stored == nil || stored.IsPending() && !stored.IsQueued() {
		return
	}
	status := []hookwheelv1.DeliveryStatus{pending, succeeded, dead}[w.random.IntN(3)]
	command := outcomeCommand(model.id, len(stored.Attempts)+1, status)
	command.GetOutcome().TrafficBytes = 1000
	if stored.IsPending() {
		if model.status = status; status == dead {
			failover := w.ids.New(w.clock.Now(), 1)
			command.GetOutcome().Failover = &record.Recipient{Queue: endpointID(4).Bytes(), Partition: 1, Delivery: failover[:]}
			w.expect(failover, w.deadlines[model.id])
		}
	}
	replica.apply(command)
	if len(replica.delivery(model.id).Attempts) > len(stored.Attempts) {
		w.usage.Attempts++
		w.usage.TrafficBytes += 1000
	}
}

func (w *sweptWorld) sweepOne() {
	_ = w.sweepers[w.random.IntN(3)](w.t.Context()) // It may have to wait; settleAndCheck shows that it finishes.
}

func (w *sweptWorld) settleAndCheck() {
	defer func(was bool) { w.calm = was }(w.calm)
	w.calm = true
	for _, source := range w.partitions {
		for _, target := range w.partitions {
			w.handOff(source, target, math.MaxInt, true)
		}
	}
	w.clock.Advance(2 * sweepSlackMS * time.Millisecond)
	for _, sweep := range w.sweepers {
		for try := 0; sweep(w.t.Context()) != nil; try++ {
			if w.clock.Advance(sweepSlackMS * time.Millisecond / 4); try == 4 {
				w.t.Fatal("a sweep does not finish")
			}
		}
	}
	nowMS := w.clock.Now().UnixMilli()
	for _, model := range w.deliveries {
		w.checkExpiry(model, nowMS)
	}
	for id, life := range w.events {
		found, err := w.partitions[0].Message(keys.With(keys.Events(nil, project), id), new(record.Event))
		if must(w.t, err); found && life.historyMS < nowMS-2*sweepSlackMS || !found && life.historyMS > nowMS {
			w.t.Fatalf("at %d an event with deadlines %v is stored: %v", nowMS, life, found)
		}
	}
	var usage record.Usage
	for _, replica := range w.partitions {
		w.checkListsOfStored(replica)
		var counted record.Usage
		_, err := replica.Message(keys.Usage(nil, project, record.Day(nowMS)), &counted)
		must(w.t, err)
		usage.Events, usage.Attempts, usage.TrafficBytes = usage.Events+counted.Events, usage.Attempts+counted.Attempts, usage.TrafficBytes+counted.TrafficBytes
	}
	if usage.String() != w.usage.String() {
		w.t.Fatalf("the usage is %v, want %v", &usage, &w.usage)
	}
}

func (w *sweptWorld) checkExpiry(model *modelDelivery, nowMS int64) {
	replica, life := w.partitions[model.id.Partition()], w.deadlines[model.id]
	stored := replica.delivery(model.id)
	fail := func(problem string) { w.t.Fatalf("at %d, with deadlines %v, %s: %v", nowMS, life, problem, stored) }
	switch {
	case stored == nil && life.historyMS > nowMS:
		fail("a delivery went early")
	case stored == nil:
	case life.historyMS < nowMS-2*sweepSlackMS:
		fail("a delivery stays")
	case stored.IsPending() && life.payloadMS < nowMS-2*sweepSlackMS:
		fail("a delivery is still pending")
	case life.payloadMS > nowMS:
		if payload, err := replica.Payload(stored); err != nil || string(payload) != "payload" || stored.Status != model.status {
			fail("a delivery or its payload expired early")
		}
	case stored.Status != model.status && (model.status != pending || stored.Reason != hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED):
		fail("a delivery has the wrong status")
	}
}

// checkListsOfStored rebuilds the lists and counters from the records that are left.
func (w *sweptWorld) checkListsOfStored(replica *testReplica) {
	all := replica.contents(nil, nil)
	want, counts := map[string]string{}, map[string]uint64{}
	for key, value := range all {
		list := func(prefix []byte) { want[string(keys.With(prefix, keys.LastID([]byte(key))))] = "" }
		if key[0] == 'e' {
			list(keys.ChannelEvents(nil, project, channel))
		} else if key[0] == 'd' {
			d := new(record.Delivery)
			must(w.t, d.UnmarshalVT([]byte(value)))
			queue := ids.FromBytes(d.Queue)
			counts[fmt.Sprint(queue, d.Status)]++
			switch at := listingOf(d); {
			case at.fresh:
				list(keys.Fresh(nil, project, queue))
			case at.waiting:
				list(keys.Waiting(nil, project, queue))
			case d.Status == dead:
				list(keys.Unsuccessful(nil, project, dead))
				fallthrough
			default:
				list(keys.Ended(nil, project, queue, d.Status))
			}
			if len(d.FailoverOf) > 0 {
				list(keys.LaterDeliveries(nil, project, ids.FromBytes(d.Event)))
			}
		}
	}
	maps.DeleteFunc(all, func(key, _ string) bool { return !strings.ContainsAny(key[:1], "cfstvw") })
	for key := range all {
		all[key] = ""
	}
	requireSame(w.t, "lists", all, want)
	must(w.t, replica.Queues(keys.AllQueues(nil), func(id QueueID, state *record.Queue) {
		if state.Pending != counts[fmt.Sprint(id.Queue, pending)] || state.Dead != counts[fmt.Sprint(id.Queue, dead)] {
			w.t.Fatalf("queue %x is %v, but the counts are %v", id.Queue, state, counts)
		}
	}))
}
