package dispatch

import (
	"bytes"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Reschedule brings back the retries that were scheduled by a clock that was ahead.
// Each gets its delay again, counted from now. It reads a project's retries only
// if the project has activity in the future.
func (p *Partition) Reschedule() {
	now := p.dispatcher.Clock.Now()
	queues, err := p.queuesWithFutureActivity(now)
	for i := 0; i < len(queues) && err == nil; i++ {
		err = p.rescheduleQueue(queues[i], now)
	}
	if err != nil && p.ctx.Err() == nil {
		p.dispatcher.Logger.Error("cannot look for retries that a wrong clock scheduled", "partition", p.replica.Number, "error", err)
	}
}

func (p *Partition) queuesWithFutureActivity(now time.Time) (queues []partition.QueueID, err error) {
	firstMinute := now.Add(clock.MaxSkew).Unix()/60 + 1
	day := uint32(firstMinute / keys.MinutesPerDay)
	err = p.replica.Read(func(store partition.Reader) error {
		hasKey := func(start, end []byte) (found bool, err error) {
			err = store.Scan(start, end, func(_, _ []byte) (bool, error) {
				found = true
				return false, nil
			})
			return found, err
		}
		var pending []partition.QueueID
		err := store.Queues(keys.AllQueues(nil), func(id partition.QueueID, state *record.Queue) {
			if state.Pending > 0 {
				pending = append(pending, id)
			}
		})
		if err != nil {
			return err
		}
		onLaterDays, err := hasKey(keys.ActivityOn(nil, day+1), keys.End(keys.ActivityOn(nil, 0)[:1]))
		laterToday := false
		for i := 0; i < len(pending) && err == nil; i++ {
			if project := pending[i].Project; i == 0 || project != pending[i-1].Project {
				laterToday, err = hasKey(keys.Activity(nil, project, firstMinute), keys.End(keys.With(keys.ActivityOn(nil, day), project)))
			}
			if onLaterDays || laterToday {
				queues = append(queues, pending[i])
			}
		}
		return err
	})
	return queues, err
}

func (p *Partition) rescheduleQueue(queue partition.QueueID, now time.Time) error {
	list := keys.Due(nil, queue.Project, queue.Queue)
	future := now.Add(clock.MaxSkew)
	for start := keys.WithTime(bytes.Clone(list), future.UnixMilli()); start != nil; {
		var retries []*record.Retry
		from, read := start, 0
		start = nil
		err := p.replica.Read(func(store partition.Reader) error {
			return store.Scan(from, keys.End(list), func(key, _ []byte) (bool, error) {
				if read++; read > partition.FanOutBatch {
					start = bytes.Clone(key)
					return false, nil
				}
				id := keys.LastID(key)
				d, err := store.Delivery(queue.Project, id)
				if len(d.GetAttempts()) == 0 {
					return true, err
				}
				last := d.Attempts[len(d.Attempts)-1].End()
				// One that is due before its last attempt has been rescheduled already.
				if delay := time.UnixMilli(d.DueMs).Sub(last); delay >= 0 && last.After(p.dispatcher.Clock.Now().Add(clock.MaxSkew)) {
					retries = append(retries, &record.Retry{
						Project: queue.Project.Bytes(), Delivery: id.Bytes(), Attempts: uint32(len(d.Attempts)), DueMs: record.CeilMillis(now.Add(delay)),
					})
				}
				return true, nil
			})
		})
		if err == nil {
			err = p.commitRetries(retries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// commitRetries waits only for the last, since a leader's commands commit in order.
func (p *Partition) commitRetries(retries []*record.Retry) error {
	for i, retry := range retries {
		command := &record.Command{Kind: &record.Command_Retry{Retry: retry}}
		if i == len(retries)-1 {
			return p.replica.Commit(p.ctx, command)
		}
		p.replica.Submit(p.ctx, command)
	}
	return p.ctx.Err()
}
