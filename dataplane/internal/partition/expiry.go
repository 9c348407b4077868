package partition

import (
	"math/bits"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// A marker covers about a sixteenth of its records' life, within these bounds.
// That is how long after its deadline a record can stay.
const (
	markersPerLife    = 16
	narrowestMarkerMS = 1 << 8
	widestMarkerMS    = 1 << 16
	rememberedMarkers = 4096
)

// expiry is what the machine keeps in memory for retention.
type expiry struct {
	horizon *record.Horizon // As stored.
	// marked holds markers that are known to be stored, so that most events write none.
	marked map[keys.Marker]struct{}
}

func (e *expiry) load(state Reader) (err error) {
	clear(e.marked)
	e.horizon, err = state.Horizon()
	return err
}

// Horizon reads how far retention has come.
func (r Reader) Horizon() (*record.Horizon, error) {
	horizon := new(record.Horizon)
	_, err := r.Message(keys.Horizon(nil), horizon)
	return horizon, err
}

// swept reports whether retention has passed a deadline. Nothing would ever
// remove a key that was written behind it.
func (tx *transaction) swept(deadlineMS int64) bool { return deadlineMS <= tx.expiry.horizon.TimeMs }

// gone reports whether a delivery is retention's to delete. It may be deleted
// already by an earlier command of this transaction, so it must not be written.
func (tx *transaction) gone(d *record.Delivery) bool {
	return !d.IsPending() && tx.swept(d.HistoryDeadlineMs)
}

// track leads retention to a new event or delivery.
func (tx *transaction) track(project, id ids.ID, payloadDeadlineMS, historyDeadlineMS int64) {
	tx.mark(project, id, payloadDeadlineMS, false)
	tx.mark(project, id, historyDeadlineMS, true)

	// The leader may have seen nothing but expired records here, and planned to delete their range.
	horizon, madeMS := tx.expiry.horizon, id.UnixMilli()
	if slice := horizon.Watched; madeMS < slice.GetBeforeMs() && madeMS >= slice.GetFromMs() && project == ids.FromBytes(slice.GetProject()) {
		horizon.Watched = nil
		tx.setMessage(keys.Horizon(tx.scratch()), horizon)
	}
}

func (tx *transaction) mark(project, id ids.ID, deadlineMS int64, history bool) {
	tx.changes.noteDeadline(deadlineMS)
	madeMS := id.UnixMilli()
	share := min(max((deadlineMS-madeMS)/markersPerLife, narrowestMarkerMS), widestMarkerMS)
	width := int64(1) << (bits.Len64(uint64(share)) - 1)
	marker := keys.Marker{
		DueMS:    (max(deadlineMS, tx.expiry.horizon.TimeMs+1) + width - 1) &^ (width - 1),
		History:  history,
		Project:  project,
		FromMS:   madeMS &^ (width - 1),
		BeforeMS: madeMS&^(width-1) + width,
	}
	if _, stored := tx.expiry.marked[marker]; stored {
		return
	}
	if len(tx.expiry.marked) == rememberedMarkers {
		clear(tx.expiry.marked)
	}
	tx.expiry.marked[marker] = struct{}{}
	tx.set(marker.Key(tx.scratch()), nil)
	tx.changes.WakeSweeper = true
}

// sweep answers with a result that is not empty if it took effect.
func (tx *transaction) sweep(command *record.Sweep) []byte {
	horizon := tx.expiry.horizon
	if command.Sequence != horizon.Sequence || command.Planned && horizon.Watched == nil {
		return nil // A repeat, or a plan that a late write has spoiled.
	}
	if command.TimeMs > horizon.TimeMs {
		// Each range starts where the last ended: overlapping ones would slow every read.
		for _, list := range keys.Perishable() {
			tx.unsetRange(keys.WithTime(list[:1:1], horizon.TimeMs+1), keys.WithTime(list[:1:1], command.TimeMs+1))
		}
	}
	horizon.Sequence, horizon.TimeMs, horizon.Watched = horizon.Sequence+1, command.TimeMs, command.Watch
	tx.setMessage(keys.Horizon(tx.scratch()), horizon)
	tx.changes.SweptMS = horizon.TimeMs
	clear(tx.expiry.marked)

	tx.sweepRejections()
	tx.writeGoneDeliveries()
	tx.memos.minutes, tx.memos.usages = memo[queueMinute]{}, memo[projectDay]{} // Some may be swept.
	for _, run := range command.Ranges {
		tx.unsetRange(run.Start, run.End)
	}
	for _, key := range command.Keys {
		tx.unset(key)
	}
	for _, key := range command.IdempotencyKeys {
		var holder record.Idempotency
		if tx.getMessage(key, &holder) && tx.swept(holder.DeadlineMs) {
			tx.remove(key)
			tx.eraseKeyText(key, &holder)
		}
	}
	tx.sweepQueues(command)
	tx.sweepActivities(command.ActivityBeforeDay)
	return encode(horizon)
}

// writeGoneDeliveries writes now what would otherwise be written after its deletion.
func (tx *transaction) writeGoneDeliveries() {
	open := tx.deliveriesInUse[:0]
	for _, d := range tx.deliveriesInUse {
		if tx.gone(d.Delivery) {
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
