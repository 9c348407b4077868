package partition

import (
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
)

// A FIFO lane is a doubly linked list through its pending deliveries, in commit
// order. Joining, ending the head and canceling from the middle each touch at
// most three records, and need no scan.

func laneKey(d *openDelivery) []byte {
	return append(keys.Lanes(nil, d.project, ids.FromBytes(d.Queue)), d.Lane...)
}

func (tx *transaction) joinLane(d *openDelivery, lane []byte) {
	d.Lane = lane
	key := laneKey(d)
	d.LanePrevious = tx.get(key)
	if previous := tx.neighbor(d, d.LanePrevious); previous != nil {
		previous.LaneNext = d.id.Bytes()
	}
	tx.put(key, d.id.Bytes())
}

func (tx *transaction) leaveLane(d *openDelivery) {
	if previous := tx.neighbor(d, d.LanePrevious); previous != nil {
		previous.LaneNext = d.LaneNext
	}
	switch next := tx.neighbor(d, d.LaneNext); {
	case next != nil:
		next.LanePrevious, next.Held = d.LanePrevious, d.Held
	case len(d.LanePrevious) > 0:
		tx.put(laneKey(d), d.LanePrevious)
	default:
		tx.remove(laneKey(d))
	}
	d.Lane, d.LanePrevious, d.LaneNext, d.Held = nil, nil, nil, false
}

func (tx *transaction) neighbor(d *openDelivery, id []byte) *openDelivery {
	if len(id) == 0 {
		return nil
	}
	neighbor := tx.delivery(d.project, ids.FromBytes(id))
	if neighbor == nil {
		tx.fail(fmt.Errorf("the lane of delivery %s names one that is not stored", ids.Delivery.Format(d.id)))
	}
	return neighbor
}
