package replay

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestMatchesFromAllPartitionsAreSentInTheOrderOfTheirEvents(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const events = partition.FanOutBatch + 20
		endpoints := []ids.ID{f.endpoint(0), f.endpoint(1), f.endpoint(2)}
		var want []ids.ID
		for n := range events {
			want = append(want, f.fill(1, dead, endpoints[n*n%7%3], endpoints[(n*n%7+1)%3])...)
		}
		replay := f.replayOf(deadLetters(), f.endpoint(1, ordered))
		f.previewAndRun(replay, &record.Counts{Selected: 2 * events, Created: events, Duplicates: events})
		if got := f.lane(replay); !slices.Equal(got, want) {
			t.Errorf("the lane has %d deliveries, want %d in the order of their events", len(got), events)
		}
		f.requireCount(deadLetters(), 0)
	})
}

// An earlier version stored replays in which every partition sends its own matches.
func TestAReplayGoesOnFromAStoredCursorWithNoSender(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		event, _ := f.publish()
		replay := f.replayOfEvents(f.endpoint(1))
		for number, step := range []*record.Step{
			{Cursor: &record.Cursor{Phase: record.Phase_PHASE_SENDING}, Counts: &record.Counts{Selected: 1}, Matches: [][]byte{keys.With(event.Bytes(), ids.ID{})}},
			{Cursor: &record.Cursor{Phase: record.Phase_PHASE_COMPLETED}},
			{Cursor: &record.Cursor{Phase: record.Phase_PHASE_COMPLETED}},
		} {
			step.Operation, step.Number, step.CatalogIndex = replay.ID[:], 1, f.Table.Index()+1
			f.Apply(uint16(number), &record.Command{Kind: &record.Command_Step{Step: step}})
		}
		f.run(replay, &record.Counts{Selected: 1, Created: 1})
		made := f.list(madeBy(replay))[0]
		payload, err := partition.Reader{Store: f.Stores[1]}.Payload(&record.Delivery{Event: event[:], PayloadDeadlineMs: event.Time().Add(payloadRetention).UnixMilli(), PayloadBytes: 1})
		if must(t, err); made.Event != ids.Event.Format(event) || !bytes.Contains(payload, event[:]) {
			t.Errorf("the target has {%v} with the payload %q", made, payload)
		}
	})
}

func TestAnOperationWaitsForDeliveriesInAHandoff(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		endpoint := f.endpoint(1)
		f.handoffsPaused.Store(true)
		f.fill(3, pending, endpoint)

		cancel := f.cancelOf(ofEndpoint(endpoint))
		if _, err := f.service.DryRun(t.Context(), &cancel); !errors.Is(err, query.ErrUnavailable) {
			t.Errorf("the dry run gives %v", err)
		}
		if f.begin(cancel); f.state(cancel).Counts.Canceled != 0 {
			t.Error("the endpoint's partition went ahead")
		}
		f.resumeHandoffs()
		f.awaitEnding(cancel, &record.Counts{Canceled: 3})
	})
}

func TestAReplayWaitsForAPartitionThatIsDown(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.fill(3, dead, f.endpoint(0), f.endpoint(2))
		replay := f.replayOf(deadLetters(), f.endpoint(1))
		f.Down[2].Store(true)
		f.begin(replay)
		f.Down[2].Store(false)
		f.awaitEnding(replay, &record.Counts{Selected: 6, Created: 3, Duplicates: 3})
	})
}

func TestDeadLettersInOtherPartitionsStayUnresolvedDuringABackup(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.fill(1, dead, f.endpoint(0))
		f.backupRunning.Store(true)
		replay := f.replayOf(deadLetters(), f.endpoint(1))
		f.begin(replay)
		f.awaitCreated(replay, 1)
		f.requireCount(deadLetters(), 1)

		f.backupRunning.Store(false)
		f.awaitEnding(replay, &record.Counts{Selected: 1, Created: 1})
		f.requireCount(deadLetters(), 0)
	})
}

func TestABulkCancelTakesPendingDeliveriesNewestFirst(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const events = selectRecords + 10
		endpoint, other := f.endpoint(0, ordered), f.endpoint(0)
		f.fill(1, dead, endpoint)
		f.fill(events, pending, endpoint, other)

		var order [][]byte
		f.onCommit(func(command *record.Command) (int, bool) {
			order = append(order, command.GetStep().GetEnd().GetDeliveries()...)
			return 1, false
		})
		f.run(f.cancelOf(ofEndpoint(endpoint)), &record.Counts{Canceled: events})
		if slices.Reverse(order); !slices.IsSortedFunc(order, bytes.Compare) {
			t.Error("an older delivery was canceled before a newer one")
		}
		f.requireCount(withStatus(pending), events)
		f.requireCount(withStatus(dead), 1)
		if f.notification.Load() != nil {
			t.Error("a cancel made a notification")
		}
	})
}

func TestAStoppedReplayKeepsWhatItHasSentAndDropsItsMatches(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const events = 3 * partition.FanOutBatch
		f.fill(events, dead, f.endpoint(0))
		replay := f.replayOf(deadLetters(), ids.ID{})
		f.onCommit(func(command *record.Command) (int, bool) {
			if len(command.GetStep().GetResends()) > 0 {
				stopped := replay
				stopped.Stop = true
				f.Configure(routing.Update{Operations: []routing.Operation{stopped}})
			}
			return 1, false
		})
		f.run(replay, &record.Counts{Selected: events, Created: partition.FanOutBatch})

		shown := new(hookwheelv1.Replay)
		if f.state(replay).Show(shown); shown.Status != hookwheelv1.ReplayStatus_REPLAY_STATUS_CANCELED || f.notification.Load().Data.Status != "canceled" {
			t.Errorf("it is shown as {%v}, and the notification says %q", shown, f.notification.Load().Text)
		}
		if kept := f.keysUnder(keys.Matches(nil, replay.ID)); kept != 0 {
			t.Errorf("%d matches are kept", kept)
		}
		f.requireCount(deadLetters(), events-partition.FanOutBatch)
	})
}

func TestAReplayThatWaitsForAnUpgradeCanBeStopped(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.Table.SetClusterVersion(routing.FirstVersion)
		f.fill(1, dead, f.endpoint(0))
		replay := f.replayOf(deadLetters(), f.endpoint(1))
		f.begin(replay)
		f.awaitCreated(replay, 1)

		replay.Stop = true
		f.begin(replay)
		if ending := f.awaitEnding(replay, &record.Counts{Selected: 1, Created: 1}); !ending.Stopped {
			t.Error("the replay did not end as canceled")
		}
	})
}

func TestAnOutdatedTableDoesNotRunAnOperationAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		endpoint := f.endpoint(0)
		f.fill(1, dead, endpoint)
		replay := f.replayOf(deadLetters(), ids.ID{})
		f.run(replay, &record.Counts{Selected: 1, Created: 1})
		listedAt := f.Table.Index()
		f.Configure(routing.Update{Deleted: []ids.ID{replay.ID}})
		synctest.Wait()

		f.fill(1, dead, endpoint)
		must(t, f.Table.Apply(routing.Update{Index: listedAt, Operations: []routing.Operation{replay}}))
		if synctest.Wait(); f.keysUnder(keys.Operations(nil)) != 0 {
			t.Error("progress is stored for a replay that is over")
		}
	})
}
