package retention

import (
	"bytes"
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// minRangeKeys is the fewest adjacent keys that are deleted as a range. A range deletion slows
	// every read a little until it is compacted away.
	minRangeKeys = 64
	// These bound one command: the records read for it, and the keys or ranges that it names.
	recordsAtOnce   = 32_768
	deletionsAtOnce = 2048
)

// removeHistory deletes the expired events and deliveries in a marker's span.
func (s *Sweeper) removeHistory(ctx context.Context, marker keys.Marker) error {
	slice := &record.Slice{Project: marker.Project[:], FromMs: marker.FromMS, BeforeMs: marker.BeforeMS}
	horizon, err := s.commit(ctx, &record.Sweep{Watch: slice})
	if err != nil {
		return err
	}
	p := &plan{
		partition: s.Partition, project: marker.Project, horizon: horizon,
		runs: map[string]*run{}, dead: map[ids.ID]uint64{}, unresolved: map[partition.Death]uint64{}, outcomes: map[ids.ID]*record.Outcomes{},
	}
	// Deliveries go first. If one is postponed the events and jobs stay too, so that no delivery is
	// left without its job.
	if err := s.planList(ctx, p, keys.Deliveries(nil, p.project), marker, p.addDelivery); err != nil {
		return err
	}
	for _, list := range [][]byte{keys.Events(nil, p.project), keys.Jobs(nil, p.project)} {
		if p.postponed == nil {
			if err := s.planList(ctx, p, list, marker, p.addEvent); err != nil {
				return err
			}
		}
	}
	if err := s.commitPlan(ctx, p); err != nil {
		return err
	}
	return p.postponed
}

// planList adds the expired records of one list to the plan, and commits the plan whenever it is
// full.
func (s *Sweeper) planList(ctx context.Context, p *plan, list []byte, marker keys.Marker, add func(ids.ID, []byte) (expired bool, err error)) error {
	start, end := within(list, marker)
	for {
		var last []byte
		err := s.scan(start, end, func(key, value []byte) (bool, error) {
			id := keys.LastID(key)
			expired, err := add(id, value)
			if expired {
				p.unlist(list, id)
			} else {
				p.endRuns()
			}
			if p.records++; p.records >= recordsAtOnce || p.deletions >= deletionsAtOnce {
				last = bytes.Clone(key)
			}
			return last == nil, err
		})
		if p.endRuns(); err != nil || last == nil {
			return err
		}
		if err := s.commitPlan(ctx, p); err != nil {
			return err
		}
		start = after(last)
	}
}

func (s *Sweeper) commitPlan(ctx context.Context, p *plan) (err error) {
	sweep := &record.Sweep{Sequence: p.horizon.Sequence, TimeMs: p.horizon.TimeMs, Watch: p.horizon.Watched, Planned: true, Ranges: p.ranges, Keys: p.keys}
	for owner, count := range p.dead {
		sweep.Dead = append(sweep.Dead, &record.QueueCount{Project: p.project[:], Queue: owner.Bytes(), Count: count})
	}
	for death, count := range p.unresolved {
		sweep.Unresolved = append(sweep.Unresolved, &record.QueueCount{Project: p.project[:], Queue: death.Owner.Bytes(), Cause: uint32(death.Cause), Count: count})
	}
	for replay, added := range p.outcomes {
		sweep.Outcomes = append(sweep.Outcomes, &record.OutcomesChange{Replay: replay.Bytes(), Added: added})
	}
	clear(p.outcomes)
	clear(p.dead)
	clear(p.unresolved)
	p.ranges, p.keys, p.records, p.deletions = nil, nil, 0, 0
	if len(sweep.Ranges)+len(sweep.Keys) > 0 {
		p.horizon, err = s.execute(ctx, sweep)
	}
	return err
}

// plan collects deletions. Consecutive expired records are also adjacent in every other list that
// contains them, so the plan keeps one run of ids for each list.
type plan struct {
	partition Partition
	project   ids.ID
	horizon   *record.Horizon
	postponed error
	scratch   [64]byte

	runs       map[string]*run
	ranges     []*record.KeyRange
	keys       [][]byte
	dead       map[ids.ID]uint64
	unresolved map[partition.Death]uint64
	outcomes   map[ids.ID]*record.Outcomes // These are what each replay's counts lose, as negative numbers.
	records    int
	deletions  int // This includes the keys and ranges that the open runs will become.
}

// run is consecutive ids in a list. Once it is long enough for a range, only its ends matter.
type run struct {
	first []ids.ID
	last  ids.ID
}

func (p *plan) addDelivery(id ids.ID, value []byte) (expired bool, err error) {
	var d record.Delivery
	if err := d.UnmarshalVTUnsafe(value); err != nil || d.HistoryDeadlineMs > p.horizon.TimeMs {
		return false, err
	}
	if d.IsPending() {
		p.postponed = errPostponed // The marker of its payload deadline must end it first.
		return false, nil
	}
	// Its history is behind the horizon, so nothing can resolve it between this read and the
	// deletion.
	var unresolved *partition.Death
	if d.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD {
		err = p.partition.Read(func(store partition.Reader) (err error) {
			unresolved, err = store.Unresolved(p.project, id)
			return err
		})
	}
	p.unlistDelivery(id, &d, unresolved)
	return true, err
}

func (p *plan) addEvent(id ids.ID, value []byte) (expired bool, err error) {
	var event record.Event
	if err := event.UnmarshalVTUnsafe(value); err != nil || event.HistoryDeadlineMs > p.horizon.TimeMs {
		return false, err
	}
	p.unlistEvent(id, &event)
	return true, nil
}

// unlist plans to delete an id from a list.
func (p *plan) unlist(list []byte, id ids.ID) {
	r := p.runs[string(list)]
	if r == nil {
		r = new(run)
		p.runs[string(list)] = r
	}
	r.last = id
	if len(r.first) < minRangeKeys {
		r.first = append(r.first, id)
		if p.deletions++; len(r.first) == minRangeKeys {
			p.deletions -= minRangeKeys - 1
		}
	}
}

func (p *plan) endRuns() {
	for list, r := range p.runs {
		key := func(id ids.ID) []byte { return keys.With([]byte(list), id) }
		if len(r.first) == minRangeKeys {
			p.ranges = append(p.ranges, &record.KeyRange{Start: key(r.first[0]), End: after(key(r.last))})
			continue
		}
		for _, id := range r.first {
			p.keys = append(p.keys, key(id))
		}
	}
	clear(p.runs)
}

// The two functions below must name every list whose keys are a prefix followed by the id of a
// record in this partition. Naming a list that the record is not in costs only a tombstone.

func (p *plan) unlistDelivery(id ids.ID, d *record.Delivery, unresolved *partition.Death) {
	project, owner := p.project, ids.FromBytes(d.Queue)
	if d.IsJob() {
		owner = project
	}
	p.unlist(keys.Ended(p.scratch[:0], project, owner, d.Status), id)
	if d.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED {
		p.unlist(keys.Unsuccessful(p.scratch[:0], project, d.Status), id)
	}
	if d.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD {
		p.dead[owner]++
	}
	if len(d.Replay) > 0 {
		p.unlist(keys.Replayed(p.scratch[:0], project, ids.FromBytes(d.Replay)), id)
	} else if d.IsJob() {
		p.unlist(keys.ReplayedJobs(p.scratch[:0], project), id)
	}
	if replay := ids.FromBytes(d.Replay); d.InOutcomes {
		if p.outcomes[replay] == nil {
			p.outcomes[replay] = new(record.Outcomes)
		}
		p.outcomes[replay].Count(d.Status, -1)
	}
	if unresolved != nil {
		p.unlist(keys.Unresolved(p.scratch[:0], project), id)
		p.unlist(keys.UnresolvedOf(p.scratch[:0], project, owner), id)
		p.unresolved[*unresolved]++
	}
	if d.IsLater() {
		p.unlist(keys.LaterDeliveries(p.scratch[:0], project, ids.FromBytes(d.Event)), id)
	}
}

func (p *plan) unlistEvent(id ids.ID, event *record.Event) {
	if !event.IsJob() {
		p.unlist(keys.ChannelEvents(p.scratch[:0], p.project, ids.FromBytes(event.Channel)), id)
	}
}
