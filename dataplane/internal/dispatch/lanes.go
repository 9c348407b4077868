package dispatch

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
)

// followLanes fills a batch with the deliveries that wait behind its own in their lanes. Only the
// first of a lane is ever queued, and the next becomes so only when all before it have ended. So
// a lane has one batch under way at a time, and that has an unbroken run from the lane's start.
func (d *Dispatcher) followLanes(b *batch) {
	q := b.claims[0].queue
	p := q.partition
	var runs [][]*claim
	err := p.replica.Read(func(store partition.Reader) error {
		return store.Neighbors(b.room.maxEvents, func(store partition.Reader) error {
			for _, first := range b.claims {
				run, err := b.readLane(store, first)
				if err != nil {
					return err
				}
				runs = append(runs, run)
			}
			return nil
		})
	})

	now := d.lock()
	defer d.unlock(now)
	q.following = slices.DeleteFunc(q.following, func(other *batch) bool { return other == b })
	if err != nil {
		d.storeFailed(q, err, now)
		return
	}
	for _, run := range runs {
		for _, c := range run {
			if _, changed := b.changed[c.ID]; changed || p.claims[c.ID] != nil {
				break
			}
			p.claims[c.ID] = c
			q.claims++
			b.join(c)
		}
	}
	b.planMemory()
}

// readLane returns claims, not yet made, for those behind first that the batch has room for.
func (b *batch) readLane(store partition.Reader, first *claim) (run []*claim, err error) {
	if len(first.Record.Lane) == 0 || b.room.isFull() {
		return nil, nil
	}
	// The claim's own record does not know who has joined the lane since.
	last, err := store.Delivery(first.Project, first.ID)
	for err == nil && len(last.GetLaneNext()) > 0 && !b.room.isFull() {
		id := ids.FromBytes(last.LaneNext)
		if last, err = store.Delivery(first.Project, id); last == nil || !last.IsPending() || !b.room.admit(last) {
			break
		}
		run = append(run, newClaim(first.queue, id, last))
	}
	return run, err
}
