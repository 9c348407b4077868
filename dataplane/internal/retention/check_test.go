package retention

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// overdue reports whether something should have been removed by now. It may outlast its deadline, or
// its arrival if that is later, by a sixteenth of its lifetime, but at least 256 ms and at most 66 s.
func (w *world) overdue(id ids.ID, deadlineMS, arrivedMS int64) bool {
	return max(deadlineMS, arrivedMS)+min(max((deadlineMS-id.UnixMilli())/16, 256), widestMarkerMS) <= w.nowMS()
}

// checkRecords checks that nothing went early and, if every sweep has finished, that nothing is overdue.
func (w *world) checkRecords(finished bool) {
	w.t.Helper()
	for _, event := range w.events {
		if problem := w.problemOfEvent(event, finished); problem != "" {
			w.t.Fatalf("at %d an event %s: %+v", w.nowMS(), problem, event)
		}
	}
	for _, d := range w.deliveries {
		if problem := w.problemOfDelivery(d, finished); problem != "" {
			w.t.Fatalf("at %d a delivery %s: %+v of %+v is stored as %v", w.nowMS(), problem, d, d.event, w.stored(d))
		}
	}
}

func (w *world) storedEvent(event *modelEvent) *record.Event {
	list := keys.Events(nil, event.project.id)
	if event.job {
		list = keys.Jobs(nil, event.project.id)
	}
	stored := new(record.Event)
	found, err := w.partitions[event.id.Partition()].Message(keys.With(list, event.id), stored)
	if must(w.t, err); !found {
		return nil
	}
	return stored
}

func (w *world) hasPayload(number uint16, of *record.Delivery) bool {
	stored, err := w.partitions[number].Payload(of)
	must(w.t, err)
	return string(stored) == payload
}

func (w *world) problemOfEvent(event *modelEvent, finished bool) string {
	switch stored := w.storedEvent(event); {
	case stored == nil && event.historyMS > w.nowMS():
		return "went early"
	case stored == nil:
	case event.payloadMS > w.nowMS() && !w.hasPayload(event.id.Partition(), stored.AsDelivery(event.id)):
		return "lost its payload early"
	case event.payloadMS > w.nowMS() && stored.IdempotencyKey != event.key:
		return "lost its idempotency key early"
	case finished && w.overdue(event.id, event.historyMS, 0):
		return "stays too long"
	case event.historyMS <= w.nowMS(): // The key's text goes with the record.
	case finished && w.overdue(event.id, event.payloadMS, 0) && stored.IdempotencyKey != "":
		return "keeps the text of its idempotency key"
	}
	return ""
}

func (w *world) problemOfDelivery(d *modelDelivery, finished bool) string {
	event, stored := d.event, w.stored(d)
	expired := d.status == pending && stored.GetStatus() == dead && stored.Reason == hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED
	switch {
	case d.arrivedMS == 0 && finished:
		return "never arrived"
	case d.arrivedMS == 0:
	case stored == nil && (event.historyMS > w.nowMS() || d.attempting):
		return "went early"
	case stored == nil:
	case stored.Status != d.status && !expired:
		return "has the wrong status"
	case expired && (event.payloadMS > w.nowMS() || d.attempting):
		return "was ended early"
	case event.payloadMS > w.nowMS() && !w.hasPayload(d.id.Partition(), stored):
		return "lost its payload early"
	case event.job && !stored.IsLater() && w.storedEvent(event) == nil:
		return "has outlasted its job"
	case finished && w.overdue(d.id, event.historyMS, d.arrivedMS):
		return "stays too long"
	case finished && w.overdue(d.id, event.payloadMS, d.arrivedMS) && stored.IsPending():
		return "is still pending"
	}
	return ""
}

// checkUsage checks that sweeps have left the usage of the projects that exist.
func (w *world) checkUsage() {
	w.t.Helper()
	for key, want := range w.usage {
		if w.table.Project(keys.Project([]byte(key))) == nil || w.clock.Confirmed().Sub(record.DayStart(keys.UsageDay([]byte(key)))) > usageKept {
			continue
		}
		var sum record.Usage
		for _, replica := range w.partitions {
			var part record.Usage
			_, err := replica.Message([]byte(key), &part)
			must(w.t, err)
			sum.Events, sum.Jobs = sum.Events+part.Events, sum.Jobs+part.Jobs
			sum.Attempts, sum.TrafficBytes = sum.Attempts+part.Attempts, sum.TrafficBytes+part.TrafficBytes
		}
		if !proto.Equal(&sum, want) {
			w.t.Fatalf("the usage is %v, want %v", &sum, want)
		}
	}
}

// checkExpiringKeys checks the keys that go with a payload, including those that belong to no record.
func (w *world) checkExpiringKeys(replica *partitiontest.Replica) {
	w.t.Helper()
	all := replica.Contents(nil, nil)
	for key, value := range all {
		var id ids.ID
		var deadlineMS int64
		switch key[0] {
		case 'p', 'a', 'r', 'K':
			deadlineMS, id = keys.Time([]byte(key[1:])), ids.ID([]byte(key[9:]))
		case 'k':
			var claim record.Idempotency
			must(w.t, claim.UnmarshalVT([]byte(value)))
			deadlineMS, id = claim.DeadlineMs, ids.FromBytes(claim.Event)
		case 'x':
			deadlineMS, id = keys.ParseMarker([]byte(key)).DueMS, ids.Floor(w.clock.Confirmed())
		default:
			continue
		}
		if w.overdue(id, deadlineMS, 0) {
			w.t.Fatalf("at %d partition %d has key %q, whose deadline is %d", w.nowMS(), replica.Number, key, deadlineMS)
		}
	}
}

type queueCounts struct{ pending, dead, unresolved uint64 }

// checkIndexes rebuilds the lists and the queues' counts from the records that are left.
func (w *world) checkIndexes(replica *partitiontest.Replica) {
	w.t.Helper()
	want, counts := map[string]string{}, map[ids.ID]queueCounts{}
	for _, event := range w.events {
		if !event.job && event.id.Partition() == replica.Number && w.storedEvent(event) != nil {
			want[string(keys.With(keys.ChannelEvents(nil, event.project.id, event.project.channel), event.id))] = ""
		}
	}
	for _, d := range w.deliveries {
		if stored := w.stored(d); stored != nil && d.id.Partition() == replica.Number {
			for _, list := range d.lists(stored, counts) {
				want[string(keys.With(list, d.id))] = ""
			}
			if stored.InOutcomes {
				want[string(keys.Outcomes(nil, ids.FromBytes(stored.Replay)))] = ""
			}
		}
	}
	got := map[string]string{}
	for key := range replica.Contents(nil, nil) {
		if strings.ContainsAny(key[:1], "cfwustvRCJUD") {
			got[key] = ""
		}
	}
	partitiontest.RequireSame(w.t, "the lists", got, want)

	stored := map[ids.ID]queueCounts{}
	must(w.t, replica.Queues(keys.AllQueues(nil), func(id partition.QueueID, state *record.Queue) {
		if count := (queueCounts{state.Pending, state.Dead, state.Unresolved}); count != (queueCounts{}) {
			stored[id.Queue] = count
		}
	}))
	if !maps.Equal(stored, counts) {
		w.t.Fatalf("the queues count %v, want %v", stored, counts)
	}
}

// lists returns the lists that a stored delivery belongs in, and adds it to the counts.
func (d *modelDelivery) lists(stored *record.Delivery, counts map[ids.ID]queueCounts) (lists [][]byte) {
	project, queue := d.event.project.id, ids.FromBytes(stored.Queue)
	if d.event.job && !stored.IsPending() {
		queue = project
	}
	listIf := func(condition bool, list []byte) (count uint64) {
		if !condition {
			return 0
		}
		lists = append(lists, list)
		return 1
	}
	fresh, count := stored.IsQueued() && stored.DueMs == 0, counts[queue]
	count.pending += listIf(fresh, keys.Fresh(nil, project, queue))
	count.pending += listIf(stored.IsPending() && !fresh, keys.Waiting(nil, project, queue))
	listIf(stored.IsQueued() && !fresh, keys.WithTime(keys.Due(nil, project, queue), stored.DueMs))
	listIf(!stored.IsPending(), keys.Ended(nil, project, queue, stored.Status))
	count.dead += listIf(stored.Status == dead, keys.Unsuccessful(nil, project, dead))
	listIf(stored.Status == canceled || stored.Status == skipped, keys.Unsuccessful(nil, project, stored.Status))
	count.unresolved += listIf(stored.Status == dead && !d.resolved, keys.Unresolved(nil, project))
	listIf(stored.Status == dead && !d.resolved, keys.UnresolvedOf(nil, project, queue))
	listIf(stored.IsLater(), keys.LaterDeliveries(nil, project, d.event.id))
	listIf(len(stored.Replay) > 0, keys.Replayed(nil, project, ids.FromBytes(stored.Replay)))
	listIf(d.event.job && d.event.replayed && !stored.IsLater(), keys.ReplayedJobs(nil, project))
	if count != (queueCounts{}) {
		counts[queue] = count
	}
	return lists
}
