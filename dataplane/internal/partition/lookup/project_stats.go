package lookup

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// A project's statistics read one record per queue or minute, and no list of deliveries.

// TroubledBacklog is how many pending deliveries get a healthy endpoint listed as troubled.
const TroubledBacklog = 100

// mostParts bounds what a partition returns of the endpoints that spread channels feed. Their counts must be
// added up before they are ranked, so it is far more than a ranking shows.
const mostParts = 1000

// eachQueue visits the queues under a prefix. The record is reused, but not what it points to.
func (v View) eachQueue(prefix []byte, visit func(project, id ids.ID, queue *record.Queue) error) error {
	var queue record.Queue
	return v.Store.ScanCounters(prefix, keys.End(prefix), func(key, value []byte) error {
		queue = record.Queue{}
		if err := errors.Join(queue.UnmarshalVT(value), v.turn.step(len(value))); err != nil {
			return err
		}
		return visit(keys.Project(key), keys.LastID(key), &queue)
	})
}

// reportedHealth returns an endpoint's health. A disabled or deleted endpoint counts as healthy,
// because nothing is sent to it and so its failures would never clear.
// Only the endpoint's own partition reports it, so that the endpoint is counted once.
func (v View) reportedHealth(id ids.ID, queue *record.Queue) hookwheelv1.Health {
	if streak := queue.HealthStreak(); streak != nil {
		if endpoint := v.Table.Endpoint(id); endpoint != nil && !endpoint.Disabled && endpoint.Partition == v.Partition {
			return endpoint.Health.Of(int(streak.Failures), streak.Span())
		}
	}
	return hookwheelv1.Health_HEALTH_HEALTHY
}

// addTotals counts a queue in the totals of sum.
func (v View) addTotals(sum *record.ActivitySteps, id ids.ID, queue *record.Queue) {
	sum.Pending += queue.Pending
	sum.Unresolved += queue.Unresolved
	switch v.reportedHealth(id, queue) {
	case hookwheelv1.Health_HEALTH_DEGRADED:
		sum.Degraded++
	case hookwheelv1.Health_HEALTH_DOWN:
		sum.Down++
	}
}

func (v View) activity(query *record.ActivityQuery) (*record.ActivitySteps, error) {
	project, answer := ids.FromBytes(query.Project), new(record.ActivitySteps)
	for range query.Steps {
		answer.Steps = append(answer.Steps, new(record.Activity))
	}
	var minute record.Activity
	add := func(key, value []byte) error {
		minute = record.Activity{AttemptDurations: minute.AttemptDurations[:0], FirstAttemptDelays: minute.FirstAttemptDelays[:0]}
		err := minute.UnmarshalVT(value)
		answer.Steps[min((keys.ActivityMinute(key)-query.FirstMinute)/query.StepMinutes, query.Steps-1)].Add(&minute)
		return errors.Join(err, v.turn.step(len(value)))
	}
	// One more day is read, since a fast clock may have counted work there, and the backlog would be wrong without it.
	lastDay := (query.FirstMinute+query.Steps*query.StepMinutes)/keys.MinutesPerDay + 1
	for day := query.FirstMinute / keys.MinutesPerDay; day <= lastDay; day++ {
		start := keys.Activity(nil, project, max(day*keys.MinutesPerDay, query.FirstMinute))
		if err := v.Store.ScanCounters(start, keys.End(keys.With(keys.ActivityOn(nil, uint32(day)), project)), add); err != nil {
			return nil, err
		}
	}
	return answer, v.eachQueue(keys.Queues(nil, project), func(_, id ids.ID, queue *record.Queue) error {
		v.addTotals(answer, id, queue)
		return nil
	})
}

func (v View) troubles(query *record.RankingQuery) (*record.Troubles, error) {
	answer, worst := new(record.Troubles), ranking[*record.Trouble]{limit: int(query.Limit), compare: WorseFirst}
	parts := ranking[*record.Trouble]{limit: mostParts, compare: WorseFirst}
	err := v.eachQueue(keys.Queues(nil, ids.FromBytes(query.Project)), func(_, id ids.ID, queue *record.Queue) error {
		health := v.reportedHealth(id, queue)
		if health == hookwheelv1.Health_HEALTH_HEALTHY && queue.Unresolved == 0 && queue.Pending == 0 {
			return nil
		}
		trouble := &record.Trouble{Endpoint: id.Bytes(), Health: health, Pending: queue.Pending, Unresolved: queue.Unresolved}
		switch endpoint := v.Table.Endpoint(id); {
		case endpoint == nil:
		case endpoint.Spread:
			parts.offer(trouble)
		case IsTroubled(trouble):
			answer.Total++
			worst.offer(trouble)
		}
		return nil
	})
	answer.Worst, answer.Parts = worst.items, parts.items
	return answer, err
}

// IsTroubled reports whether an endpoint needs attention.
func IsTroubled(t *record.Trouble) bool {
	return t.Health != hookwheelv1.Health_HEALTH_HEALTHY || t.Unresolved > 0 || t.Pending >= TroubledBacklog
}

// WorseFirst orders endpoints by how much they need attention.
func WorseFirst(a, b *record.Trouble) int {
	return cmp.Or(
		cmp.Compare(b.Health, a.Health),
		cmp.Compare(b.Unresolved, a.Unresolved),
		cmp.Compare(b.Pending, a.Pending),
		bytes.Compare(a.Endpoint, b.Endpoint))
}

func (v View) deadGroups(query *record.RankingQuery) (*record.DeadGroups, error) {
	project := ids.FromBytes(query.Project)
	answer, largest := new(record.DeadGroups), ranking[*record.DeadGroup]{limit: int(query.Limit), compare: LargerFirst}
	parts := ranking[*record.DeadGroup]{limit: mostParts, compare: LargerFirst}
	err := v.eachQueue(append(keys.Queues(nil, project), query.Endpoint...), func(_, owner ids.ID, queue *record.Queue) error {
		answer.Total += queue.Unresolved
		for _, cause := range queue.Causes {
			// Jobs and spread endpoints are in every partition, so their counts must be added up before any is left out.
			if group := (&record.DeadGroup{Owner: owner.Bytes(), Cause: cause}); owner == project || v.isSpread(owner) {
				parts.offer(group)
			} else {
				largest.offer(group)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	answer.Largest = slices.Concat(parts.items, largest.items)
	for _, group := range answer.Largest {
		last, err := v.Store.Delivery(project, ids.FromBytes(group.Cause.LastDelivery))
		if err != nil {
			return nil, err
		}
		if group.LastError = last.GetDetail(); group.LastError == "" && len(last.GetAttempts()) > 0 {
			group.LastError = last.Attempts[len(last.Attempts)-1].Error
		}
	}
	return answer, nil
}

// LargerFirst orders groups of dead letters by size.
func LargerFirst(a, b *record.DeadGroup) int {
	return cmp.Or(cmp.Compare(b.Cause.Count, a.Cause.Count), bytes.Compare(a.Owner, b.Owner), cmp.Compare(a.Cause.Code, b.Cause.Code))
}

// ranking keeps the first few of the items that it is offered, in order.
type ranking[T any] struct {
	limit   int
	compare func(a, b T) int
	items   []T
}

func (r *ranking[T]) offer(item T) {
	if n := len(r.items); n >= r.limit && (n == 0 || r.compare(item, r.items[n-1]) >= 0) {
		return
	}
	place, _ := slices.BinarySearchFunc(r.items, item, r.compare)
	r.items = slices.Insert(r.items, place, item)
	r.items = r.items[:min(len(r.items), r.limit)]
}

func (v View) usage(query *record.UsageQuery) (*record.UsageDays, error) {
	answer := new(record.UsageDays)
	for _, project := range query.Projects {
		id := ids.FromBytes(project)
		err := v.Store.Scan(keys.Usage(nil, id, query.FromDay), keys.Usage(nil, id, query.BeforeDay), func(key, value []byte) (bool, error) {
			day := &record.UsageDay{Project: project, Day: keys.UsageDay(key), Usage: new(record.Usage)}
			answer.Days = append(answer.Days, day)
			return true, day.Usage.UnmarshalVT(value)
		})
		if err != nil {
			return nil, err
		}
	}
	return answer, nil
}
