package partition

import (
	"bytes"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (tx *transaction) recordOutcome(outcome *record.Outcome) {
	project, id := ids.FromBytes(outcome.Project), ids.FromBytes(outcome.Delivery)
	d := tx.delivery(project, id)
	if d == nil {
		tx.changes.Deliveries = append(tx.changes.Deliveries, DeliveryChange{Project: project, ID: id, Answered: true})
		return
	}
	d.answered = true
	if int(outcome.Number) != len(d.Attempts)+1 {
		return // The command is a repeat, or comes from an earlier leader.
	}
	if attempt := outcome.Attempt; attempt != nil {
		d.Attempts = append(d.Attempts, attempt)
		tx.changes.noteDeadline(d.PayloadDeadlineMs)
		if !tx.swept(d.PayloadDeadlineMs) {
			tx.setShared(keys.Details(tx.scratch(), d.PayloadDeadlineMs, id, len(d.Attempts)), outcome.Details)
		}
		tx.meterAttempt(project, outcome)
		tx.countAttempt(d, attempt)
		if !d.IsJob() {
			tx.updateHealth(d.queueID(), attempt, !outcome.Notification)
		}
	}
	switch {
	case !d.IsPending(): // It was canceled while the attempt was under way.
	case outcome.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING:
		d.DueMs = outcome.TimeMs
	default:
		d.Detail = outcome.Detail
		tx.end(d, outcome.Status, outcome.Reason, outcome.TimeMs, !outcome.Notification)
		if outcome.Failover != nil {
			tx.failOver(d, outcome)
		}
	}
}

// failOver runs in the same commit that ends the dead delivery, so it happens exactly once.
func (tx *transaction) failOver(dead *openDelivery, outcome *record.Outcome) {
	dead.Failover = outcome.Failover.Delivery
	tx.resolve(dead.project, dead.id, outcome.Failover)
	template := dead.CopyOfEvent()
	template.FailoverOf, template.AfterReplay = outcome.Delivery, dead.CausingReplay()
	tx.route(&record.Enqueue{
		Project:      outcome.Project,
		Template:     template,
		Recipients:   []*record.Recipient{outcome.Failover},
		CatalogIndex: outcome.CatalogIndex,
	})
}

func (tx *transaction) endAll(command *record.End) (ended uint64) {
	project := ids.FromBytes(command.Project)
	for _, id := range command.Deliveries {
		if d := tx.delivery(project, ids.FromBytes(id)); d != nil && d.IsPending() {
			tx.end(d, command.Status, command.Reason, command.TimeMs, d.IsJob() || !bytes.Equal(d.Channel, command.SystemChannel))
			ended++
		}
	}
	return ended
}

func (tx *transaction) end(d *openDelivery, status hookwheelv1.DeliveryStatus, reason hookwheelv1.StatusReason, timeMS int64, reportable bool) {
	d.Status, d.Reason, d.EndMs, d.DueMs = status, reason, timeMS, 0
	tx.countEnd(d)
	if len(d.Lane) > 0 {
		tx.leaveLane(d)
	}
	queue := tx.queue(d.queueID())
	if queue.Pending--; queue.Jobs && queue.Pending == 0 {
		queue.Reset() // Hosts come and go, so an empty queue leaves no record.
	}
	if status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD {
		owner := tx.queue(d.owner())
		owner.Dead++
		tx.listUnresolved(d)
		if reportable {
			owner.UnreportedDead++
		}
	}
}
