package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Whether a dead delivery has a successor is kept beside it, in lists that it
// joins on its death and leaves at most once. A replay never writes the record.

// IsUnresolved reports whether a delivery is dead, and no other has followed it but a skipped one.
func (r Reader) IsUnresolved(project, id ids.ID) (bool, error) {
	return r.Value(keys.With(keys.Unresolved(nil, project), id), func([]byte) error { return nil })
}

func (tx *transaction) listUnresolved(d *openDelivery) {
	owner := d.owner()
	tx.put(keys.With(keys.Unresolved(tx.scratch(), d.project), d.id), owner.Queue.Bytes())
	tx.set(keys.With(keys.UnresolvedOf(tx.scratch(), d.project, owner.Queue), d.id), nil)
	tx.queue(owner).Unresolved++
}

// resolve takes a dead letter off the lists, unless its successor will never be sent.
func (tx *transaction) resolve(project, id ids.ID, successor *record.Recipient) {
	if successor.Skip != hookwheelv1.StatusReason_STATUS_REASON_UNSPECIFIED {
		return
	}
	key := keys.With(keys.Unresolved(nil, project), id)
	owner := ids.FromBytes(tx.get(key))
	if owner.IsZero() {
		return
	}
	tx.remove(key)
	tx.unsetOnce(keys.With(keys.UnresolvedOf(tx.scratch(), project, owner), id))
	tx.queue(QueueID{project, owner}).Unresolved--
}
