package partition

import (
	"math/bits"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// A marker covers about a sixteenth of its records' lifetime, within these bounds. A record can
// stay that long after its deadline.
const (
	markersPerLife    = 16
	narrowestMarkerMS = 1 << 8
	widestMarkerMS    = 1 << 16
	maxCachedMarkers  = 4096
)

// expiry is what the machine keeps in memory for retention.
type expiry struct {
	horizon *record.Horizon // It equals the stored one.
	// marked contains markers that are known to be stored, so that most events write none.
	marked map[keys.Marker]struct{}
	// lastMarked has the last two of them, which spares most events the map.
	lastMarked [2]keys.Marker
}

func (e *expiry) forgetMarkers() {
	clear(e.marked)
	e.lastMarked = [2]keys.Marker{}
}

func (e *expiry) load(state Reader) (err error) {
	e.forgetMarkers()
	e.horizon, err = state.Horizon()
	return err
}

// Horizon reads how far retention has come.
func (r Reader) Horizon() (*record.Horizon, error) {
	horizon := new(record.Horizon)
	_, err := r.Message(keys.Horizon(nil), horizon)
	return horizon, err
}

// swept reports whether the horizon has passed a deadline. A key with such a deadline must not be
// written, since no sweep would remove it.
func (tx *transaction) swept(deadlineMS int64) bool { return deadlineMS <= tx.expiry.horizon.TimeMs }

// historySwept reports whether a delivery has ended and its history has expired. An earlier command
// of this transaction may have deleted it, so it must not be written.
func (tx *transaction) historySwept(d *record.Delivery) bool {
	return !d.IsPending() && tx.swept(d.HistoryDeadlineMs)
}

// scheduleExpiry writes the markers by which the sweeper will find a new event or delivery.
func (tx *transaction) scheduleExpiry(project, id ids.ID, payloadDeadlineMS, historyDeadlineMS int64) {
	tx.putMarker(project, id, payloadDeadlineMS, false)
	tx.putMarker(project, id, historyDeadlineMS, true)

	// The sweeper may have planned a range deletion that covers this id. Clearing Watched cancels
	// the plan.
	horizon, madeMS := tx.expiry.horizon, id.UnixMilli()
	if slice := horizon.Watched; madeMS < slice.GetBeforeMs() && madeMS >= slice.GetFromMs() && project == ids.FromBytes(slice.GetProject()) {
		horizon.Watched = nil
		tx.setMessage(keys.Horizon(tx.scratch()), horizon)
	}
}

// markerWidth returns the time that the marker of a record covers. It is a power of two.
func markerWidth(id ids.ID, deadlineMS int64) int64 {
	share := min(max((deadlineMS-id.UnixMilli())/markersPerLife, narrowestMarkerMS), widestMarkerMS)
	return 1 << (bits.Len64(uint64(share)) - 1)
}

// sweepTime returns when the marker of a record that has yet to expire is due.
func sweepTime(id ids.ID, deadlineMS int64) int64 {
	width := markerWidth(id, deadlineMS)
	return (deadlineMS + width - 1) &^ (width - 1)
}

func (tx *transaction) putMarker(project, id ids.ID, deadlineMS int64, history bool) {
	tx.changes.noteDeadline(deadlineMS)
	madeMS, width := id.UnixMilli(), markerWidth(id, deadlineMS)
	marker := keys.Marker{
		DueMS:    (max(deadlineMS, tx.expiry.horizon.TimeMs+1) + width - 1) &^ (width - 1),
		History:  history,
		Project:  project,
		FromMS:   madeMS &^ (width - 1),
		BeforeMS: madeMS&^(width-1) + width,
	}
	last := &tx.expiry.lastMarked
	if marker == last[0] || marker == last[1] {
		return
	}
	last[0], last[1] = marker, last[0]
	if _, stored := tx.expiry.marked[marker]; stored {
		return
	}
	if len(tx.expiry.marked) == maxCachedMarkers {
		tx.expiry.forgetMarkers()
	}
	tx.expiry.marked[marker] = struct{}{}
	tx.set(marker.Key(tx.scratch()), nil)
	tx.changes.WakeSweeper = true
}

// sweep applies a sweeper's deletions. Its result is the new horizon, or empty if it had no effect.
func (tx *transaction) sweep(command *record.Sweep) []byte {
	horizon := tx.expiry.horizon
	if command.Sequence != horizon.Sequence || command.Planned && horizon.Watched == nil {
		return nil // The command is a repeat, or a late write has canceled its plan.
	}
	if command.TimeMs > horizon.TimeMs {
		// Each range starts where the last ended: overlapping ones would slow every read.
		for _, list := range keys.Perishable() {
			tx.unsetRange(keys.WithTime(list[:1:1], horizon.TimeMs+1), keys.WithTime(list[:1:1], command.TimeMs+1))
		}
	}
	horizon.Sequence, horizon.TimeMs, horizon.Watched = horizon.Sequence+1, command.TimeMs, proto.CloneOf(command.Watch) // It outlives the log entry.
	tx.setMessage(keys.Horizon(tx.scratch()), horizon)
	tx.changes.SweptMS = horizon.TimeMs
	tx.expiry.forgetMarkers()

	tx.sweepRejections()
	tx.writeSweptDeliveries()
	tx.caches.minutes, tx.caches.usages = cache[queueMinute]{}, cache[projectDay]{} // Some of them may be swept.
	for _, run := range command.Ranges {
		tx.unsetRange(run.Start, run.End)
	}
	for _, key := range command.Keys {
		tx.unset(key)
	}
	for _, key := range command.IdempotencyKeys {
		var claim record.Idempotency
		if tx.getMessage(key, &claim) && tx.swept(claim.DeadlineMs) {
			tx.remove(key)
			tx.eraseKeyText(key, &claim)
		}
	}
	tx.sweepQueues(command)
	for _, change := range command.Outcomes {
		tx.changeOutcomes(change.Replay, func(outcomes *record.Outcomes) { outcomes.Add(change.Added) })
	}
	tx.sweepActivities(command.ActivityBeforeDay)
	return encode(horizon)
}

// writeSweptDeliveries writes the changed deliveries that a sweep may be about to delete. Writing
// them at the end of the transaction would bring them back.
func (tx *transaction) writeSweptDeliveries() {
	open := tx.deliveriesInUse[:0]
	for _, d := range tx.deliveriesInUse {
		if tx.historySwept(&d.Delivery) {
			tx.writeDelivery(d)
		} else {
			open = append(open, d)
		}
	}
	clear(tx.deliveriesInUse[len(open):])
	tx.deliveriesInUse = open
}

func (tx *transaction) sweepQueues(command *record.Sweep) {
	open := func(named *record.QueueCount) *record.Queue {
		return tx.queue(QueueID{ids.FromBytes(named.Project), ids.FromBytes(named.Queue)})
	}
	for _, dead := range command.Dead {
		open(dead).Dead -= dead.Count
	}
	for _, unresolved := range command.Unresolved {
		open(unresolved).RemoveUnresolved(record.CauseCode(unresolved.Cause), unresolved.Count)
	}
	for _, orphan := range command.Orphans {
		if queue := open(orphan); queue.Pending == 0 && queue.Dead == 0 {
			queue.Reset()
		}
	}
}
