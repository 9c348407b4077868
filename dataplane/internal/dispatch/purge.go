package dispatch

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/cursor"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// requestPurge has the pending deliveries of a deleted endpoint or project
// canceled. A late arrival moves a cursor back, and so causes another purge.
func (p *Partition) requestPurge(q *queue) {
	if q.purging || !q.hasStoredWork() {
		return
	}
	q.purging = true
	q.sources[cursor.Fresh].cursor, q.sources[cursor.Due].cursor = cursor.End, cursor.End
	p.toPurge.Join(&q.purgeTurn)
	p.purgeWanted.Send()
}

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

func (p *Partition) purgeNext() (more bool) {
	d := p.dispatcher
	d.mu.Lock()
	q, found := p.toPurge.Pop()
	d.mu.Unlock()
	if !found {
		return false
	}

	// Waiting ones go first, or each canceled head would move the next of its lane to the fresh list.
	err := p.cancelAll(q.id.Project, keys.Waiting(nil, q.id.Project, q.id.Queue))
	if err == nil {
		err = p.cancelAll(q.id.Project, keys.Fresh(nil, q.id.Project, q.id.Queue))
	}

	now := d.lock()
	defer d.unlock(now)
	q.purging = false
	if err != nil {
		q.sources[cursor.Fresh].cursor.Rewind(cursor.Position{})
		d.storeFailed(q, err, now)
	}
	d.review(q, now)
	return true
}

func (p *Partition) cancelAll(project ids.ID, list []byte) error {
	for start := list; ; {
		end := &record.End{
			Project: project.Bytes(),
			Status:  hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
			Reason:  hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DELETED,
			TimeMs:  p.dispatcher.Clock.Now().UnixMilli(),
		}
		err := p.replica.Read(func(store partition.Reader) error {
			return store.Scan(start, keys.End(list), func(key, _ []byte) (bool, error) {
				end.Deliveries = append(end.Deliveries, keys.LastID(key).Bytes())
				return len(end.Deliveries) < partition.FanOutBatch, nil
			})
		})
		if err != nil || len(end.Deliveries) == 0 {
			return err
		}
		if err := p.replica.Commit(p.ctx, &record.Command{Kind: &record.Command_End{End: end}}); err != nil {
			return err
		}
		start = keys.End(keys.With(list, ids.FromBytes(end.Deliveries[len(end.Deliveries)-1])))
	}
}
