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
	// shortestRange is the least that is worth a range deletion, which costs
	// every reader a little until it is compacted away.
	shortestRange = 64
	// What one command may stand for: records read, and keys or ranges named.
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
	p := &plan{partition: s.Partition, project: marker.Project, horizon: horizon, runs: map[string]*run{}, dead: map[ids.ID]uint64{}, unresolved: map[partition.Death]uint64{}}
	// Deliveries go first, and hold back the rest, so that none is left without its job.
	if err := s.planList(ctx, p, keys.Deliveries(nil, p.project), marker, p.judgeDelivery); err != nil {
		return err
	}
	for _, list := range [][]byte{keys.Events(nil, p.project), keys.Jobs(nil, p.project)} {
		if p.later == nil {
			if err := s.planList(ctx, p, list, marker, p.judgeEvent); err != nil {
				return err
			}
		}
	}
	if err := s.carryOut(ctx, p); err != nil {
		return err
	}
	return p.later
}

// planList adds the expired records of one list to the plan, which it carries out whenever it is full.
func (s *Sweeper) planList(ctx context.Context, p *plan, list []byte, marker keys.Marker, judge func(ids.ID, []byte) (expired bool, err error)) error {
	start, end := within(list, marker)
	for {
		var last []byte
		err := s.scan(start, end, func(key, value []byte) (bool, error) {
			id := keys.LastID(key)
			expired, err := judge(id, value)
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
		if err := s.carryOut(ctx, p); err != nil {
			return err
		}
		start = after(last)
	}
}

func (s *Sweeper) carryOut(ctx context.Context, p *plan) (err error) {
	sweep := &record.Sweep{Sequence: p.horizon.Sequence, TimeMs: p.horizon.TimeMs, Watch: p.horizon.Watched, Planned: true, Ranges: p.ranges, Keys: p.keys}
	for owner, count := range p.dead {
		sweep.Dead = append(sweep.Dead, &record.QueueCount{Project: p.project[:], Queue: owner.Bytes(), Count: count})
	}
	for death, count := range p.unresolved {
		sweep.Unresolved = append(sweep.Unresolved, &record.QueueCount{Project: p.project[:], Queue: death.Owner.Bytes(), Cause: uint32(death.Cause), Count: count})
	}
	clear(p.dead)
	clear(p.unresolved)
	p.ranges, p.keys, p.records, p.deletions = nil, nil, 0, 0
	if len(sweep.Ranges)+len(sweep.Keys) > 0 {
		p.horizon, err = s.try(ctx, sweep)
	}
	return err
}

// plan gathers deletions. While the scan meets only expired records, their keys
// are neighbors in every list that holds them: one run per list.
type plan struct {
	partition Partition
	project   ids.ID
	horizon   *record.Horizon
	later     error
	scratch   [64]byte

	runs       map[string]*run
	ranges     []*record.KeyRange
	keys       [][]byte
	dead       map[ids.ID]uint64
	unresolved map[partition.Death]uint64
	records    int
	deletions  int // Counting what the open runs would come to.
}

// run is consecutive ids in a list. Once it is long enough for a range, only its ends matter.
type run struct {
	first []ids.ID
	last  ids.ID
}

func (p *plan) judgeDelivery(id ids.ID, value []byte) (expired bool, err error) {
	var d record.Delivery
	if err := d.UnmarshalVTUnsafe(value); err != nil || d.HistoryDeadlineMs > p.horizon.TimeMs {
		return false, err
	}
	if d.IsPending() {
		p.later = errLater // Its payload's marker ends it first.
		return false, nil
	}
	// No replay can resolve it from here on, since its payload is behind the horizon.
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

func (p *plan) judgeEvent(id ids.ID, value []byte) (expired bool, err error) {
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
	if len(r.first) < shortestRange {
		r.first = append(r.first, id)
		if p.deletions++; len(r.first) == shortestRange {
			p.deletions -= shortestRange - 1
		}
	}
}

func (p *plan) endRuns() {
	for list, r := range p.runs {
		key := func(id ids.ID) []byte { return keys.With([]byte(list), id) }
		if len(r.first) == shortestRange {
			p.ranges = append(p.ranges, &record.KeyRange{Start: key(r.first[0]), End: after(key(r.last))})
			continue
		}
		for _, id := range r.first {
			p.keys = append(p.keys, key(id))
		}
	}
	clear(p.runs)
}
