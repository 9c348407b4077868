package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// eraseKeyText takes an expired idempotency key, which is given by its own key in
// the store, out of the event or job that held it. That record outlives the payload.
func (tx *transaction) eraseKeyText(key []byte, holder *record.Idempotency) {
	project, scope := ids.ID(key[1:]), keys.LastID(key)
	list := keys.Events(nil, project)
	if scope == project {
		list = keys.Jobs(nil, project)
	}
	eventKey := keys.With(list, ids.FromBytes(holder.Event))
	var event record.Event
	// Behind the horizon, an earlier command of this transaction may have deleted it.
	if tx.getMessage(eventKey, &event) && !tx.swept(event.HistoryDeadlineMs) {
		event.IdempotencyKey = ""
		tx.putMessage(eventKey, &event)
	}
}
