package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

func (tx *transaction) setLease(command *record.SetLease) {
	queue := tx.queue(QueueID{ids.FromBytes(command.Project), ids.FromBytes(command.Endpoint)})
	if command.Lease.GetSequence() == queue.Lease.GetSequence()+1 {
		queue.Lease, queue.CatalogIndex = command.Lease, max(queue.CatalogIndex, command.CatalogIndex)
	}
}

// recordCustody notes which deliveries a listener has received. They stay in their queue's lists,
// so that expiry, canceling and another listener all find them there.
func (tx *transaction) recordCustody(command *record.Custody) {
	project := ids.FromBytes(command.Project)
	for _, id := range command.Kept {
		if d := tx.delivery(project, ids.FromBytes(id)); d != nil && d.IsPending() {
			d.Holder = command.Holder
		}
	}
	for _, id := range command.Returned {
		if d := tx.delivery(project, ids.FromBytes(id)); d != nil && d.Holder == command.Holder {
			d.Holder = 0
		}
	}
	for _, outcome := range command.Outcomes {
		tx.recordOutcome(outcome)
	}
}
