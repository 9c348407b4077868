package retention

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/partitiontest"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

func TestALargeSweepIsSplitIntoBoundedCommands(t *testing.T) {
	w := newWorld(t, 0)
	p := w.projects[0]
	for n := range 2 * deletionsAtOnce {
		// The events alternate between two history deadlines, so no range can cover them.
		p.history = time.Hour + time.Duration(n%2)*day
		w.publish(p, fmt.Sprint(n), 3)
	}
	w.beforeCommand = func(_ *partitiontest.Replica, command *record.Command) error {
		const keysOfOneRecord = 8
		sweep := command.GetSweep()
		if deletions := len(sweep.GetKeys()) + len(sweep.GetRanges()); deletions > deletionsAtOnce+keysOfOneRecord ||
			len(sweep.GetIdempotencyKeys()) > idempotencyKeysAtOnce || len(command.GetEnd().GetDeliveries()) > partition.FanOutBatch {
			t.Errorf("a command of %d bytes is past a bound", command.SizeVT())
		}
		return nil
	}
	w.clock.Advance(2 * time.Hour)
	w.sweepAll()
}

func TestAdjacentRecordsAreDeletedAsRanges(t *testing.T) {
	w := newWorld(t, 0)
	for range 10 * minRangeKeys {
		w.publish(w.projects[0], "", 3)
	}
	w.beforeCommand = func(_ *partitiontest.Replica, command *record.Command) error {
		if sweep := command.GetSweep(); sweep.GetPlanned() && len(sweep.Keys) > 0 {
			t.Errorf("%d keys are deleted one by one", len(sweep.Keys))
		}
		return nil
	}
	w.clock.Advance(2 * time.Hour)
	w.sweepAll()
}

func TestAnAttemptUnderWayPostponesOnlyItsOwnMarkers(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "", 3)
	other := w.publish(w.projects[1], "", 3)
	slow := w.deliveries[0]
	slow.attempting = true
	w.clock.Advance(2 * time.Hour)
	if _, err := w.sweepers[0].Sweep(t.Context()); !errors.Is(err, errPostponed) || !w.stored(slow).IsPending() || w.storedEvent(other) != nil {
		t.Fatalf("the sweep gave %v, and left %v and the other project's %v", err, w.stored(slow), w.storedEvent(other))
	}
	w.recordAttempt(slow, succeeded, false)
	w.sweepAll()
}

func TestADeadLetterThatIsResolvedDuringItsSweepIsSubtractedOnce(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "", 3)
	w.recordAttempt(w.deliveries[0], dead, false)
	w.beforeCommand = func(_ *partitiontest.Replica, command *record.Command) error {
		if command.GetSweep().GetPlanned() {
			w.resolve(w.deliveries[0])
		}
		return nil
	}
	w.clock.Advance(2 * time.Hour)
	w.sweepAll()
}

func TestAnIdlePartitionIsNeverWritten(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "key", 0, 3)
	w.settle(30 * day)
	w.settle(day)
	w.beforeCommand = func(_ *partitiontest.Replica, command *record.Command) error {
		t.Errorf("the sweeper proposed %v", command)
		return nil
	}
	for range 20 {
		w.clock.Advance(time.Hour)
		w.sweepAll()
		w.sweepers[0] = w.newSweeper(w.partitions[0])
	}
}

func TestCountersAreKeptForAsLongAsTheyAreShown(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "", 3)
	w.recordAttempt(w.deliveries[0], succeeded, false)
	for _, c := range []struct {
		kind       string
		kept, gone time.Duration
	}{
		{"m", time.Hour, 3 * time.Hour},
		{"A", record.ActivityShown, 10 * day},
		{"g", 400 * day, 402 * day},
	} {
		for _, age := range []time.Duration{c.kept, c.gone} {
			w.settle(epoch.Add(age).Sub(w.clock.Now()))
			if kinds := w.kinds(); strings.Contains(kinds, c.kind) != (age == c.kept) {
				t.Errorf("after %v the kinds of key are %s; %s should last %v", age, kinds, c.kind, c.kept)
			}
		}
	}
}

func TestATableThatIsBehindDeletesNothing(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "", 3)
	w.recordAttempt(w.deliveries[0], succeeded, false)
	w.settle(2 * time.Hour)
	routed := w.table.Index()
	for _, index := range []uint64{0, routed - 1, routed} {
		must(t, w.table.Apply(routing.Update{Index: index, Reset: true}))
		w.settle(2 * time.Hour)
		if kinds, behind := w.kinds(), index < routed; strings.Contains(kinds, "g") != behind || strings.Contains(kinds, "q") != behind {
			t.Errorf("with an empty table at index %d of %d, the kinds of key are %s", index, routed, kinds)
		}
	}
}

func TestAHorizonInTheFutureIsMovedBack(t *testing.T) {
	w := newWorld(t, 0)
	w.publish(w.projects[0], "")
	w.settle(365 * day)
	w.events = nil // The wrong clock was confirmed, so this one is lost.
	w.clock.Advance(-365 * day)
	w.sweepAll()
	w.publish(w.projects[0], "", 3)
	w.settle(time.Second)
	w.settle(2 * time.Hour)
}

// reportingClock tells the test of each alarm, which Run sets when it has nothing more to do.
type reportingClock struct {
	clock.Clock
	alarms chan time.Time
}

func (c reportingClock) Alarm(at time.Time, ring func()) (stop func()) {
	if at.After(c.Now()) {
		defer func() { c.alarms <- at }()
	}
	return c.Clock.Alarm(at, ring)
}

func TestRunSleepsUntilTheFirstMarker(t *testing.T) {
	w := newWorld(t, 0)
	sweeper, alarms := w.sweepers[0], make(chan time.Time, 1)
	sweeper.Clock = reportingClock{w.clock, alarms}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { sweeper.Run(ctx) })
	defer running.Wait()
	defer cancel()

	if at := <-alarms; !at.Equal(epoch.Add(cleanupInterval)) {
		t.Fatalf("with nothing stored it sleeps for %v", at.Sub(epoch))
	}
	w.projects[0].history = 2 * time.Minute
	event := w.publish(w.projects[0], "", 3)
	sweeper.Wake()
	for _, deadlineMS := range []int64{event.payloadMS, event.historyMS} {
		at := <-alarms
		if w.checkRecords(true); at.UnixMilli() < deadlineMS || at.UnixMilli() > deadlineMS+8000 {
			t.Fatalf("it sleeps until %d, and the next deadline is %d", at.UnixMilli(), deadlineMS)
		}
		w.clock.Advance(at.Sub(w.clock.Now()))
	}
	if <-alarms; w.storedEvent(event) != nil {
		t.Error("the event outlasted its history")
	}
}
