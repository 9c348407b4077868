package partition

import (
	"maps"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Each commit's work is counted twice: by project and minute in the store, for statistics, and in
// Changes.Work, for the leader's metrics and traces.

// maxCachedActivities bounds the minutes that stay in memory between commits.
const maxCachedActivities = 256

// Work counts what a commit did. A repeated command adds nothing to it.
type Work struct {
	Events, Jobs, Duplicates int
	// Ended counts the deliveries that ended, by status.
	Ended    [hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED + 1]int
	Attempts []RecordedAttempt
}

// RecordedAttempt is an attempt that a commit added to its delivery.
type RecordedAttempt struct {
	*record.Attempt
	ID       ids.ID
	Delivery *record.Delivery
	Number   int
	// Delay is how long after it was due a first attempt started.
	Delay time.Duration
}

func (w *Work) reset() {
	clear(w.Attempts)
	*w = Work{Attempts: w.Attempts[:0]}
}

type projectMinute struct {
	project    ids.ID
	unixMinute int64
}

type openActivity struct {
	record.Activity
	id      projectMinute
	changed bool
}

// activities caches recent minutes, so that most commits read none and write one. The zero value is
// ready.
type activities struct {
	known   map[projectMinute]*openActivity
	changed []*openActivity
	// This transaction has deleted the minutes before sweptBefore, although the store still shows
	// them.
	sweptBefore int64
}

// activity opens a project's activity in the minute of a time.
func (tx *transaction) activity(project ids.ID, timeMS int64) *record.Activity {
	a, id := &tx.activities, projectMinute{project, timeMS / time.Minute.Milliseconds()}
	if n := len(a.changed); n > 0 && a.changed[n-1].id == id {
		return &a.changed[n-1].Activity
	}
	open := a.known[id]
	if open == nil {
		open = tx.readActivity(id)
	}
	if !open.changed {
		open.changed, a.changed = true, append(a.changed, open)
	}
	return &open.Activity
}

func (tx *transaction) readActivity(id projectMinute) *openActivity {
	a, open := &tx.activities, &openActivity{id: id}
	if id.unixMinute >= a.sweptBefore {
		_, err := tx.state.Message(keys.Activity(tx.scratch(), id.project, id.unixMinute), &open.Activity)
		tx.fail(err)
	}
	if a.known == nil {
		a.known = map[projectMinute]*openActivity{}
	}
	a.known[id] = open
	return open
}

func (tx *transaction) countAccept(project, id ids.ID, event *record.Event) {
	tx.activity(project, id.UnixMilli()).Accepted++
	if event.IsJob() {
		tx.changes.Work.Jobs++
	} else {
		tx.changes.Work.Events++
	}
}

// countDelivery counts a new delivery, which is pending or skipped.
func (tx *transaction) countDelivery(d *openDelivery) {
	if d.IsPending() {
		tx.activity(d.project, d.id.UnixMilli()).Enqueued++
	} else {
		tx.changes.Work.Ended[d.Status]++
	}
}

// countAttempt counts a delivery's last attempt. Call it before DueMs is changed for the next one.
func (tx *transaction) countAttempt(d *openDelivery, attempt *record.Attempt) {
	recorded := RecordedAttempt{Attempt: attempt, ID: d.id, Delivery: &d.Delivery, Number: len(d.Attempts)}
	activity := tx.activity(d.project, (attempt.StartUs+attempt.DurationUs)/1000)
	activity.AttemptDurations = record.Histogram(activity.AttemptDurations).With(time.Duration(attempt.DurationUs) * time.Microsecond)
	if !attempt.Succeeded() {
		activity.FailedAttempts++
	}
	if recorded.Number == 1 {
		recorded.Delay = time.Duration(max(attempt.StartUs-1000*max(d.DueMs, d.id.UnixMilli()), 0)) * time.Microsecond
		activity.FirstAttemptDelays = record.Histogram(activity.FirstAttemptDelays).With(recorded.Delay)
	}
	tx.changes.Work.Attempts = append(tx.changes.Work.Attempts, recorded)
}

// countEnd counts the end of a pending delivery. A wrong clock cannot put the end before the start.
func (tx *transaction) countEnd(d *openDelivery) {
	tx.changes.Work.Ended[d.Status]++
	activity := tx.activity(d.project, max(d.EndMs, d.id.UnixMilli()))
	activity.Ended++
	switch d.Status {
	case hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED:
		activity.Delivered++
	case hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD:
		activity.Dead++
	}
}

func (tx *transaction) writeActivities() {
	a := &tx.activities
	for _, open := range a.changed {
		tx.setMessage(keys.Activity(tx.scratch(), open.id.project, open.id.unixMinute), &open.Activity)
		open.changed = false
	}
	clear(a.changed)
	a.changed, a.sweptBefore = a.changed[:0], 0
	if len(a.known) > maxCachedActivities {
		clear(a.known)
	}
}

// sweepActivities deletes the activity before a day, including what this transaction has counted so
// far.
func (tx *transaction) sweepActivities(beforeDay uint32) {
	if beforeDay == 0 {
		return
	}
	a, before := &tx.activities, int64(beforeDay)*keys.MinutesPerDay
	tx.unsetRange(keys.ActivityOn(nil, 0), keys.ActivityOn(nil, beforeDay))
	a.sweptBefore = max(a.sweptBefore, before)
	maps.DeleteFunc(a.known, func(id projectMinute, _ *openActivity) bool { return id.unixMinute < before })
	a.changed = slices.DeleteFunc(a.changed, func(open *openActivity) bool { return open.id.unixMinute < before })
}
