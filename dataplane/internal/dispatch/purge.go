package dispatch

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// requestPurge has the pending deliveries of a deleted endpoint or project
// canceled. A late arrival moves a cursor back, and so causes another purge.
func (t *Term) requestPurge(q *queue) {
	if q.purging || !q.hasStoredWork() {
		return
	}
	q.purging = true
	q.sources[freshList].cursor, q.sources[dueList].cursor = nowhere, nowhere
	t.toPurge.Join(&q.purgeTurn)
	select {
	case t.purgeWanted <- struct{}{}:
	default:
	}
}

func (t *Term) purgeUntilEnd() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-t.purgeWanted:
			for more := true; more && t.ctx.Err() == nil; {
				more = t.purgeNext()
			}
		}
	}
}

func (t *Term) purgeNext() (more bool) {
	d := t.dispatcher
	d.mu.Lock()
	q, found := t.toPurge.Pop()
	d.mu.Unlock()
	if !found {
		return false
	}

	// Waiting ones go first, or each canceled head would move the next of its lane to the fresh list.
	err := t.cancelAll(q.id.Project, keys.Waiting(nil, q.id.Project, q.id.Queue))
	if err == nil {
		err = t.cancelAll(q.id.Project, keys.Fresh(nil, q.id.Project, q.id.Queue))
	}

	now := d.lock()
	defer d.unlock(now)
	q.purging = false
	if err != nil {
		q.sources[freshList].rewind(position{})
		d.storeFailed(q, err, now)
	}
	d.review(q, now)
	return true
}

func (t *Term) cancelAll(project ids.ID, list []byte) error {
	for start := list; ; {
		end := &record.End{
			Project: project.Bytes(),
			Status:  hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED,
			Reason:  hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DELETED,
			TimeMs:  t.dispatcher.Clock.Now().UnixMilli(),
		}
		err := t.replica.Read(func(store partition.Reader) error {
			return store.Scan(start, keys.End(list), func(key, _ []byte) (bool, error) {
				end.Deliveries = append(end.Deliveries, keys.LastID(key).Bytes())
				return len(end.Deliveries) < partition.FanOutBatch, nil
			})
		})
		if err != nil || len(end.Deliveries) == 0 {
			return err
		}
		if err := t.replica.Commit(t.ctx, &record.Command{Kind: &record.Command_End{End: end}}); err != nil {
			return err
		}
		start = keys.End(keys.With(list, ids.FromBytes(end.Deliveries[len(end.Deliveries)-1])))
	}
}
