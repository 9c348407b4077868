package retention

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

var errLostResult = errors.New("the command's result was lost")

// Sweeps race with every other command, while settings change, objects are deleted, leaders change
// and the clock steps.
func TestSweepsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			steps := []func(){
				w.publishSome, w.publishSome, w.publishSome, w.submitSomeJob, w.sendLoneChunk, w.handOffSome, w.handOffSome,
				w.beginAttempt, w.endAttempt, w.endAttempt, w.endAttempt, w.cancel, w.replay, w.resolveSome, w.repeatCommand,
				w.sweepOne, w.sweepOne, w.changeRetention, w.changeRetention, w.disturb,
			}
			for range 5 {
				w.beforeCommand = w.race
				for range 120 {
					w.clock.Advance(time.Duration(w.random.IntN(100)) * time.Millisecond)
					pick(w, steps)()
				}
				w.settle(time.Second)
			}
			w.settle(30 * day)
			for range 100 {
				w.repeatCommand()
			}
			w.settle(day)
			w.settle(10 * day) // A deleted endpoint's queue goes in the clean-up after its last delivery.
			w.checkOnlyCountersAreLeft()
			for _, replica := range w.partitions {
				replica.RequireSameAfterReplay(w.random)
			}
		})
	}
}

func pick[T any](w *world, among []T) T { return among[w.random.IntN(len(among))] }

// settle ends the disturbances, lets some time pass, and checks everything.
func (w *world) settle(d time.Duration) {
	w.beforeCommand, w.clock.step = nil, 0
	for _, d := range w.deliveries {
		d.attempting = false
	}
	w.handOffAll()
	w.clock.Advance(d)
	w.sweepAll()
}

func (w *world) checkOnlyCountersAreLeft() {
	for _, replica := range w.partitions {
		for key := range replica.Contents(nil, nil) {
			allowed := strings.ContainsAny(key[:1], "HhinO")
			if key[0] == 'g' || key[0] == 'q' {
				project, queue := keys.Project([]byte(key)), keys.LastID([]byte(key))
				allowed = w.table.Project(project) != nil && (key[0] == 'g' || queue == project || w.table.Endpoint(queue) != nil)
			}
			if !allowed {
				w.t.Fatalf("partition %d keeps key %q after every deadline", replica.Number, key)
			}
		}
	}
}

// race lets other commands in between a sweeper's scan and its command, and loses some results.
func (w *world) race(replica *partitiontest.Replica, command *record.Command) error {
	if sweep := command.GetSweep(); sweep.GetPlanned() && len(sweep.Ranges) > 0 && w.random.IntN(2) == 0 {
		// A long-lived event arrives late, with an id inside a range that is about to be deleted.
		start := sweep.Ranges[0].Start
		p := w.projects[slices.IndexFunc(w.projects, func(p *modelProject) bool { return p.id == keys.Project(start) })]
		late := p.newEvent(new(ids.Generator).New(keys.LastID(start).Time().Add(time.Millisecond), 0), "")
		late.payloadMS, late.historyMS = w.nowMS()+8000, w.nowMS()+8000
		w.accept(late, p.recipient(int(replica.Number)))
		w.partitions[0].HandOff(replica, math.MaxInt, true)
	}
	switch w.random.IntN(16) {
	case 0:
		return errLostResult
	case 1, 2:
		w.partitions[0].HandOff(replica, math.MaxInt, true)
	case 3, 4, 5:
		w.endAttempt()
	case 6, 7:
		w.resolveSome()
	}
	return nil
}

func (w *world) sweepOne() {
	if _, err := pick(w, w.sweepers).Sweep(w.t.Context()); !errors.Is(err, errPostponed) && !errors.Is(err, errLostResult) {
		must(w.t, err)
	}
	w.checkRecords(false)
}

func (w *world) changeRetention() {
	p := pick(w, w.projects)
	p.payload = pick(w, []time.Duration{time.Second, time.Second, 2500 * time.Millisecond, 9 * time.Second, time.Hour})
	p.history = p.payload + pick(w, []time.Duration{0, 0, 700 * time.Millisecond, 7 * time.Second, 3 * day})
}

// disturb does one of the things that happen rarely.
func (w *world) disturb() {
	switch number, p := w.random.IntN(partitions), pick(w, w.projects); w.random.IntN(16) {
	case 0:
		w.clock.Advance(pick(w, []time.Duration{time.Minute, 2 * time.Hour, 2 * day}))
	case 1, 2, 3:
		w.updateTable(routing.Update{Deleted: []ids.ID{pick(w, p.endpoints[:])}})
	case 4:
		w.updateTable(routing.Update{Deleted: append([]ids.ID{w.projects[1].id}, w.projects[1].endpoints[:]...)})
	case 5, 6, 7, 8:
		w.sweepers[number] = w.newSweeper(w.partitions[number]) // Another node becomes the leader.
	default:
		w.clock.step = pick(w, []time.Duration{0, 0, 0, time.Minute, 10 * day, -time.Minute, -10 * day})
	}
}

func (w *world) someKey() string {
	if w.random.IntN(3) > 0 {
		return ""
	}
	return fmt.Sprint("key ", w.random.IntN(6))
}

func (w *world) publishSome() {
	count, p, to := 1, pick(w, w.projects), w.random.Perm(endpoints)[:w.random.IntN(4)]
	if w.random.IntN(25) == 0 {
		count = 2 * minRangeKeys
	}
	for range count {
		w.clock.Advance(time.Millisecond)
		w.publish(p, w.someKey(), to...)
	}
}

func (w *world) submitSomeJob() { w.submitJob(pick(w, w.projects), w.someKey()) }

// sendLoneChunk stores part of a payload whose event never comes.
func (w *world) sendLoneChunk() {
	event := pick(w, w.projects).newEvent(w.newID(0), "")
	pick(w, w.partitions).Apply(&record.Command{Kind: &record.Command_Chunk{Chunk: &record.Chunk{Event: event.id[:], PayloadDeadlineMs: event.payloadMS}}})
}

func (w *world) handOffSome() {
	w.partitions[w.random.IntN(2)*w.random.IntN(partitions)].HandOff(pick(w, w.partitions), 1+w.random.IntN(40), w.random.IntN(3) > 0)
}

func (w *world) repeatCommand() {
	if replica := pick(w, w.partitions); len(replica.Log) > 0 {
		replica.ApplyEncoded(pick(w, replica.Log))
	}
}

// pickDelivery returns a stored delivery that passes a test, mostly a recent one, or nil.
func (w *world) pickDelivery(test func(*record.Delivery) bool) (*modelDelivery, *record.Delivery) {
	for try := 0; try < 8 && len(w.deliveries) > 0; try++ {
		d := w.deliveries[len(w.deliveries)-1-w.random.IntN(min(len(w.deliveries), 1<<w.random.IntN(10)))]
		if stored := w.stored(d); stored != nil && test(stored) {
			return d, stored
		}
	}
	return nil, nil
}

func (w *world) beginAttempt() {
	if d, _ := w.pickDelivery((*record.Delivery).IsQueued); d != nil {
		d.attempting = true
	}
}

func (w *world) endAttempt() {
	if d, _ := w.pickDelivery(func(d *record.Delivery) bool { return d.IsQueued() || !d.IsPending() }); d != nil {
		w.recordAttempt(d, pick(w, []hookwheelv1.DeliveryStatus{pending, succeeded, dead}), !d.event.job && w.random.IntN(2) == 0)
	}
}

func (w *world) cancel() {
	if d, _ := w.pickDelivery((*record.Delivery).IsPending); d != nil {
		d.status, d.attempting = canceled, false
		end := &record.End{Project: d.event.project.id[:], Deliveries: [][]byte{d.id[:]}, Status: canceled, TimeMs: w.nowMS()}
		w.partitions[d.id.Partition()].Apply(&record.Command{Kind: &record.Command_End{End: end}})
	}
}

func (w *world) resolveSome() {
	if d, _ := w.pickDelivery(func(d *record.Delivery) bool { return d.Status == dead }); d != nil {
		w.resolve(d)
	}
}

// replay sends an ended delivery to its queue again.
func (w *world) replay() {
	d, stored := w.pickDelivery(func(d *record.Delivery) bool { return !d.IsPending() && d.PayloadDeadlineMs > w.nowMS() })
	if d == nil {
		return
	}
	number, template := d.id.Partition(), stored.CopyOfEvent()
	template.Replay, template.ReplayOf, template.InOutcomes = w.newID(0).Bytes(), d.id[:], true
	again := w.expectDelivery(w.newID(number), d.event)
	d.resolved, d.event.replayed = true, true
	w.partitions[number].Apply(&record.Command{Kind: &record.Command_Step{Step: &record.Step{
		Operation: template.Replay, Number: 1,
		Resends: []*record.Enqueue{{
			Project: d.event.project.id[:], Template: template,
			Recipients: []*record.Recipient{{Queue: stored.Queue, Partition: uint32(number), Delivery: again.id[:]}},
		}},
	}}})
}
