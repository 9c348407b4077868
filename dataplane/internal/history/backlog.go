package history

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Backlog is where a partition stands, over all projects.
type Backlog struct {
	Pending, Unresolved uint64
	// Degraded and Down count endpoints.
	Degraded, Down uint64
	// Handoffs are written and not yet confirmed.
	Handoffs uint64
	// OldestPending is the age of the oldest pending delivery, or 0.
	OldestPending time.Duration
}

// Backlog reads each queue's record, and the first keys of those with work.
func (v View) Backlog() (_ Backlog, err error) {
	iterator, err := v.Store.Store.NewIter(nil)
	if err != nil {
		return Backlog{}, err
	}
	defer func() { err = errors.Join(err, iterator.Close()) }()
	var sum record.ActivitySteps
	oldestMS := v.NowMS
	err = v.eachQueue(keys.AllQueues(nil), func(project, id ids.ID, queue *record.Queue) error {
		if v.addStanding(&sum, id, queue); queue.Pending > 0 {
			oldestMS = earliest(iterator, keys.Fresh(nil, project, id), oldestMS)
			oldestMS = earliest(iterator, keys.Waiting(nil, project, id), oldestMS)
		}
		return iterator.Error()
	})
	if err != nil {
		return Backlog{}, err
	}
	handoffs, err := v.handoffs()
	return Backlog{
		Pending: sum.Pending, Unresolved: sum.Unresolved, Degraded: sum.Degraded, Down: sum.Down, Handoffs: handoffs,
		OldestPending: time.Duration(v.NowMS-oldestMS) * time.Millisecond,
	}, err
}

func (v View) handoffs() (unconfirmed uint64, err error) {
	err = v.Store.ScanCounters(keys.Outboxes(nil), keys.End(keys.Outboxes(nil)), func(_, value []byte) error {
		var outbox record.Outbox
		err := outbox.UnmarshalVT(value)
		unconfirmed += outbox.Written - outbox.Confirmed
		return err
	})
	return unconfirmed, err
}

// earliest returns the time of a list's first id, or beforeMS if that is earlier.
func earliest(iterator *pebble.Iterator, list []byte, beforeMS int64) int64 {
	iterator.SetBounds(list, keys.With(list, ids.Floor(time.UnixMilli(beforeMS))))
	if iterator.First() {
		return keys.LastID(iterator.Key()).UnixMilli()
	}
	return beforeMS
}
