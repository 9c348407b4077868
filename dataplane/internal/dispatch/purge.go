package dispatch

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/cursor"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// requestPurge has the pending deliveries of a deleted endpoint or project
// canceled. A late arrival moves a cursor back, and so causes another purge.
func (p *Partition) requestPurge(q *queue) {
	if q.purging || !q.hasStoredWork() {
		return
	}
	q.purging = true
	q.sources[cursor.Fresh].cursor, q.sources[cursor.Due].cursor = cursor.End, cursor.End
	// Waiting ones go first, or each canceled head would move the next of its lane to the fresh list.
	waiting, fresh := keys.Waiting(nil, q.id.Project, q.id.Queue), keys.Fresh(nil, q.id.Project, q.id.Queue)
	q.unpurged = []keyRange{{waiting, keys.End(waiting)}, {fresh, keys.End(fresh)}}
	p.toPurge.Join(&q.purgeTicket, sched.Owner{Project: q.id.Project}, 1)
	p.purgeWanted.Send()
}

type keyRange struct{ start, end []byte }

func (p *Partition) purgeUntilEnd() {
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.purgeWanted:
			for more := true; more && p.ctx.Err() == nil; {
				more = p.purgeNext()
			}
		}
	}
}

// purgeNext cancels one batch, so that a large queue delays no other's purge.
func (p *Partition) purgeNext() (more bool) {
	d := p.dispatcher
	d.mu.Lock()
	q, found := p.toPurge.Pop()
	d.mu.Unlock()
	if !found {
		return false
	}

	emptied, err := p.cancelBatch(q.id.Project, &q.unpurged[0])
	if emptied {
		q.unpurged = q.unpurged[1:]
	}

	now := d.lock()
	defer d.unlock(now)
	if err == nil && len(q.unpurged) > 0 {
		p.toPurge.Join(&q.purgeTicket, sched.Owner{Project: q.id.Project}, 1)
		return true
	}
	q.purging = false
	if err != nil {
		q.sources[cursor.Fresh].cursor.Rewind(cursor.Position{})
		d.storeFailed(q, err, now)
	}
	d.review(q, now)
	return true
}

// cancelBatch cancels the first deliveries in a range of a list, and moves its start past them.
func (p *Partition) cancelBatch(project ids.ID, list *keyRange) (emptied bool, err error) {
	end := &record.End{
		Project: project.Bytes(),
		Status:  hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
		Reason:  hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DELETED,
		TimeMs:  p.dispatcher.Clock.Now().UnixMilli(),
	}
	var last []byte
	err = p.replica.Read(func(store partition.Reader) error {
		return store.Scan(list.start, list.end, func(key, _ []byte) (bool, error) {
			end.Deliveries, last = append(end.Deliveries, keys.LastID(key).Bytes()), append(last[:0], key...)
			return len(end.Deliveries) < partition.FanOutBatch, nil
		})
	})
	if err != nil || len(end.Deliveries) == 0 {
		return err == nil, err
	}
	list.start = keys.End(last)
	return false, p.replica.Commit(p.ctx, &record.Command{Kind: &record.Command_End{End: end}})
}
