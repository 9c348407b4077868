package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// openDelivery is a delivery that the transaction has read or made. Commands change only the
// record. Its index keys are derived from the record when that is written.
type openDelivery struct {
	record.Delivery
	project, id ids.ID
	stored      listing // These are the lists that the store has it in.
	payload     []byte  // This is the encoded payload, if the command contained all of it.
	answered    bool
}

type deliveryID struct{ project, id ids.ID }

// listing says which lists a delivery is in. The zero value is none.
type listing struct {
	fresh   bool
	waiting bool
	held    bool
	dueMS   int64 // Not 0 if it is in the due list.
	ended   hookwheelv1.DeliveryStatus
}

func listingOf(d *record.Delivery) listing {
	switch {
	case !d.IsPending():
		return listing{ended: d.Status}
	case !d.IsQueued():
		return listing{waiting: true, held: d.Held}
	case d.DueMs == 0:
		return listing{fresh: true}
	default:
		return listing{waiting: true, dueMS: d.DueMs}
	}
}

func (d *openDelivery) queueID() QueueID { return QueueID{d.project, ids.FromBytes(d.Queue)} }

// owner returns what the delivery's history is listed under: its endpoint, or for a job its
// project.
func (d *openDelivery) owner() QueueID {
	if d.IsJob() {
		return QueueID{d.project, d.project}
	}
	return d.queueID()
}

func (tx *transaction) addDelivery(open *openDelivery) {
	tx.deliveries[open.id] = open
	tx.deliveriesInUse = append(tx.deliveriesInUse, open)
}

// delivery opens a delivery for change. It is nil if the project has no such one.
func (tx *transaction) delivery(project, id ids.ID) *openDelivery {
	if open, found := tx.deliveries[id]; found && open.project == project {
		if tx.historySwept(&open.Delivery) {
			return nil
		}
		return open
	}
	open := tx.changes.borrowDelivery(project, id)
	key := keys.With(keys.Deliveries(tx.scratch(), project), id)
	if !readCached(tx, &tx.caches.pending, deliveryID{project, id}, key, &open.Delivery) || tx.historySwept(&open.Delivery) {
		return nil
	}
	open.stored = listingOf(&open.Delivery)
	tx.addDelivery(open)
	return open
}

func (tx *transaction) writeDelivery(d *openDelivery) {
	var pending []byte
	if key, id := keys.With(keys.Deliveries(tx.scratch(), d.project), d.id), (deliveryID{d.project, d.id}); d.IsPending() {
		pending = writeCached(tx, &tx.caches.pending, id, key, &d.Delivery)
	} else {
		tx.setMessage(key, &d.Delivery)
		tx.caches.pending.remove(id)
	}
	now := listingOf(&d.Delivery)
	if now != d.stored {
		tx.relist(d, d.stored, now)
	} else if !d.answered {
		return
	}
	change := DeliveryChange{Project: d.project, ID: d.id, Delivery: &d.Delivery, Payload: d.payload, Answered: d.answered}
	if pending != nil {
		change.Delivery = new(record.Delivery)
		tx.fail(change.Delivery.UnmarshalVTUnsafe(pending))
	}
	if d.IsQueued() {
		change.Queue = tx.queue(d.queueID())
	}
	tx.changes.Deliveries = append(tx.changes.Deliveries, change)
}

func (tx *transaction) relist(d *openDelivery, from, to listing) {
	queue := ids.FromBytes(d.Queue)
	var buffer [8]byte
	deadline := keys.WithTime(buffer[:0], d.PayloadDeadlineMs)

	if from.fresh != to.fresh {
		if key := keys.With(keys.Fresh(tx.scratch(), d.project, queue), d.id); to.fresh {
			tx.set(key, deadline)
		} else {
			tx.unsetOnce(key) // A delivery is never fresh twice.
		}
	}
	if from.waiting != to.waiting {
		if key := keys.With(keys.Waiting(tx.scratch(), d.project, queue), d.id); to.waiting {
			tx.set(key, deadline)
		} else {
			tx.unset(key)
		}
	}
	if from.held != to.held {
		tx.relistHeld(d)
	}
	if from.dueMS != to.dueMS {
		if from.dueMS != 0 {
			tx.unset(keys.With(keys.WithTime(keys.Due(tx.scratch(), d.project, queue), from.dueMS), d.id))
		}
		if to.dueMS != 0 {
			tx.set(keys.With(keys.WithTime(keys.Due(tx.scratch(), d.project, queue), to.dueMS), d.id), nil)
		}
	}
	if from.ended != to.ended { // A delivery ends only once.
		tx.set(keys.With(keys.Ended(tx.scratch(), d.project, d.owner().Queue, to.ended), d.id), nil)
		if to.ended != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED {
			tx.set(keys.With(keys.Unsuccessful(tx.scratch(), d.project, to.ended), d.id), nil)
		}
	}
}
