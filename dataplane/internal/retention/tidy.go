package retention

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	tidyInterval = time.Hour
	// minutesKept is what an endpoint's statistics show.
	minutesKept = time.Hour
	usageKept   = 400 * 24 * time.Hour
	// activityKept leaves room for a first step that begins before the window.
	activityKept = record.ActivityShown + 24*time.Hour
)

// tidy removes the few records that have no deadline of their own.
func (s *Sweeper) tidy(ctx context.Context, now time.Time) error {
	t := &tidying{Sweeper: s, now: now, tableIndex: s.Table.Index()}
	if err := s.Partition.Read(t.find); err != nil {
		return err
	}
	var sweeps []*record.Sweep
	if t.minutes != nil {
		sweeps = append(sweeps, &record.Sweep{Ranges: []*record.KeyRange{t.minutes}})
	}
	if t.activityBeforeDay != 0 {
		sweeps = append(sweeps, &record.Sweep{ActivityBeforeDay: t.activityBeforeDay})
	}
	// A table that is behind what was routed here cannot tell what is deleted.
	if t.tableIndex >= max(t.routedIndex, 1) {
		t.oldUsage = append(t.oldUsage, t.orphanUsage...)
		for orphans := range slices.Chunk(t.orphanQueues, partition.FanOutBatch) {
			sweeps = append(sweeps, &record.Sweep{Orphans: orphans})
		}
	}
	for usage := range slices.Chunk(t.oldUsage, deletionsAtOnce) {
		sweeps = append(sweeps, &record.Sweep{Keys: usage})
	}
	for _, sweep := range sweeps {
		if _, err := s.commit(ctx, sweep); err != nil {
			return err
		}
	}
	return nil
}

// tidying is what one look at the store found.
type tidying struct {
	*Sweeper
	now                     time.Time
	tableIndex, routedIndex uint64

	minutes               *record.KeyRange
	activityBeforeDay     uint32
	oldUsage, orphanUsage [][]byte
	deletedQueues         []partition.QueueID // With nothing pending or dead.
	orphanQueues          []*record.QueueCount
}

func (t *tidying) find(store partition.Reader) error {
	firstHour := keys.Minute(nil, ids.ID{}, ids.ID{}, t.now.Add(-minutesKept).Truncate(time.Hour).Unix()/60)
	err := store.Scan(keys.AllMinutes(nil), firstHour, func(key, _ []byte) (bool, error) {
		t.minutes = &record.KeyRange{Start: bytes.Clone(key), End: firstHour}
		return false, nil
	})
	if err != nil {
		return err
	}
	if err := t.findOldActivity(store); err != nil {
		return err
	}
	if err := store.Scan(keys.AllUsage(nil), keys.End(keys.AllUsage(nil)), t.judgeUsage); err != nil {
		return err
	}
	if err := store.Queues(keys.AllQueues(nil), t.judgeQueue); err != nil {
		return err
	}
	return t.findOrphans(store)
}

func (t *tidying) findOldActivity(store partition.Reader) error {
	firstDay := record.Day(t.now.Add(-activityKept).UnixMilli())
	return store.Scan(keys.ActivityOn(nil, 0), keys.ActivityOn(nil, firstDay), func(_, _ []byte) (bool, error) {
		t.activityBeforeDay = firstDay
		return false, nil
	})
}

// findOrphans spares a queue that still has successes, since history finds those through its record.
func (t *tidying) findOrphans(store partition.Reader) error {
	for _, id := range t.deletedQueues {
		successes, orphan := keys.Ended(nil, id.Project, id.Queue, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED), true
		err := store.Scan(successes, keys.End(successes), func(_, _ []byte) (bool, error) {
			orphan = false
			return false, nil
		})
		if err != nil {
			return err
		}
		if orphan {
			t.orphanQueues = append(t.orphanQueues, &record.QueueCount{Project: id.Project.Bytes(), Queue: id.Queue.Bytes()})
		}
	}
	return nil
}

func (t *tidying) judgeUsage(key, value []byte) (bool, error) {
	var usage record.Usage
	err := usage.UnmarshalVT(value)
	t.routedIndex = max(t.routedIndex, usage.CatalogIndex)
	if t.now.Sub(record.DayStart(keys.UsageDay(key)+1)) >= usageKept {
		t.oldUsage = append(t.oldUsage, bytes.Clone(key))
	} else if t.projectDeleted(keys.Project(key)) {
		t.orphanUsage = append(t.orphanUsage, bytes.Clone(key))
	}
	return true, err
}

func (t *tidying) judgeQueue(id partition.QueueID, state *record.Queue) {
	t.routedIndex = max(t.routedIndex, state.CatalogIndex)
	deleted := t.Table.Endpoint(id.Queue) == nil
	if id.Queue == id.Project {
		deleted = t.projectDeleted(id.Project)
	}
	if deleted && state.Pending == 0 && state.Dead == 0 {
		t.deletedQueues = append(t.deletedQueues, id)
	}
}

// projectDeleted spares a new project, since not all of its records carry a catalog index.
func (t *tidying) projectDeleted(id ids.ID) bool {
	return t.Table.Project(id) == nil && t.now.Sub(id.Time()) >= tidyInterval
}
