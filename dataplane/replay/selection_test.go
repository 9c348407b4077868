package replay

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestAReplaySelectsByItsFilter(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first, second := f.endpoint(0), f.endpoint(1)
		f.fill(3, dead, first, second)
		f.Clock.Advance(time.Second)
		later := timestamppb.New(f.Clock.Now())
		events := f.fill(2, succeeded, first)
		f.Clock.Advance(time.Second)

		for _, test := range []struct {
			filter *hookwheelv1.DeliveryFilter
			want   uint64
		}{
			{withStatus(dead), 6},
			{ofEndpoint(second), 3},
			{&hookwheelv1.DeliveryFilter{Since: later}, 2},
			{&hookwheelv1.DeliveryFilter{Until: later}, 6},
			{&hookwheelv1.DeliveryFilter{Events: []string{ids.Event.Format(events[0])}}, 1},
			{&hookwheelv1.DeliveryFilter{Endpoints: []string{"malformed"}}, 0},
		} {
			replay := f.replayOf(test.filter, ids.ID{})
			if got, err := f.service.DryRun(t.Context(), &replay); err != nil || got.Created != int64(test.want) {
				t.Errorf("{%v} gives {%v}, %v; want %d new deliveries", test.filter, got, err, test.want)
			}
		}

		confined := f.replayOf(withStatus(dead), ids.ID{})
		confined.Owned = []ids.ID{second}
		f.run(confined, &record.Counts{Selected: 3, Created: 3})
		f.requireCount(ofEndpoint(second), 6)
		f.previewAndRun(f.replayOfEvents(f.endpoint(2), hookwheelv1.EventStatus_EVENT_STATUS_SUCCEEDED), &record.Counts{Selected: 2, Created: 2})
	})
}

func TestSelectingTakesSeveralStepsAndLeavesWhatCameMeanwhile(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		const events = selectRecords + 10
		endpoint := f.endpoint(0)
		f.fill(events, dead, endpoint)
		f.onCommit(func(command *record.Command) (int, bool) {
			if len(command.GetStep().GetMatches()) == selectRecords {
				f.fill(1, dead, endpoint)
			}
			return 1, false
		})
		f.run(f.replayOf(deadLetters(), ids.ID{}), &record.Counts{Selected: events, Created: events})
		f.requireCount(deadLetters(), 1)
	})
}

func TestAnOperationThatBeginsLateLeavesWhatCameAfterIt(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		endpoint, asked := f.endpoint(0), f.Clock.Now()
		f.publish(endpoint)
		f.Clock.Advance(clockSkew)
		f.publish(endpoint) // This could come from before the request, on a node whose clock is ahead.
		f.Clock.Advance(time.Millisecond)
		_, after := f.publish(endpoint)
		f.Clock.Advance(time.Hour)
		f.publish(endpoint)

		f.run(askedAt(asked, f.cancelOf(ofEndpoint(endpoint))), &record.Counts{Canceled: 2})
		f.run(askedAt(asked, f.cancelOf(withID(after[0]))), &record.Counts{Canceled: 1})
		scheduled := askedAt(asked.Add(-time.Hour), f.replayOf(withStatus(canceled), ids.ID{}))
		scheduled.Message.ScheduleTime = timestamppb.New(asked)
		f.run(scheduled, &record.Counts{Selected: 2, Created: 2})

		// A clock that is put back leaves ids in the future.
		f.Clock.Advance(asked.Sub(f.Clock.Now()))
		f.run(askedAt(asked, f.cancelOf(ofEndpoint(endpoint))), &record.Counts{Canceled: 3})
	})
}

func TestASlowClockOnTheNodeThatWasAskedHidesNoMatch(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.fill(1, dead, f.endpoint(0))
		f.run(askedAt(f.Clock.Now().Add(-20*time.Second), f.replayOf(deadLetters(), ids.ID{})), &record.Counts{Selected: 1, Created: 1})
	})
}

func TestAReplayFromANodeWithASlowClockSendsARecentSuccess(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.fill(1, succeeded, f.endpoint(0))
		f.Clock.Advance(10 * time.Second)
		f.run(askedAt(f.Clock.Now().Add(-20*time.Second), f.replayOf(withStatus(succeeded), ids.ID{})), &record.Counts{Selected: 1, Created: 1})
	})
}

func TestAScheduledReplayWaitsForItsTime(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.fill(1, dead, f.endpoint(0))
		replay := askedAt(f.Clock.Now(), f.replayOf(deadLetters(), ids.ID{}))
		replay.Message.ScheduleTime = timestamppb.New(f.Clock.Now().Add(time.Hour))
		f.begin(replay)
		f.Clock.Advance(time.Hour - time.Millisecond)
		f.fill(1, dead, f.endpoint(1))
		if synctest.Wait(); f.state(replay).Begun {
			t.Fatal("it began early")
		}
		f.Clock.Advance(time.Millisecond)
		f.awaitEnding(replay, &record.Counts{Selected: 2, Created: 2})
	})
}

func TestAFaultInAnEventFilterNamesThatFilter(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		replay := f.replayOfEvents(f.endpoint(0), 999)
		err := f.service.Check(&replay)
		if wrong, ok := errors.AsType[*routing.FieldError](err); !ok || wrong.Field != "event_filter.statuses" {
			t.Errorf("got %v", err)
		}
	})
}
