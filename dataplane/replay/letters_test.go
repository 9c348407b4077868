package replay

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (f *fixture) dismissalOf(filter *hookwheelv1.DeliveryFilter, reason string) routing.Operation {
	dismissal := f.replayOf(filter, ids.ID{})
	dismissal.Dismisses, dismissal.Message.Reason, dismissal.Message.Actor = true, reason, "ana"
	return dismissal
}

func TestDismissingTakesEachDeadLetterOnceAcrossLeaders(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		const many = selectRecords + 10
		first, second, spared := f.endpoint(0), f.endpoint(1), f.endpoint(1)
		f.fill(many, dead, first)
		f.fill(3, dead, second, spared)
		f.fill(2, succeeded, first)
		f.fill(2, pending, first)
		f.onCommit(func(command *record.Command) (times int, deposed bool) { return 2, command.GetStep() != nil })

		both := &hookwheelv1.DeliveryFilter{Endpoints: slices.Concat(ofEndpoint(first).Endpoints, ofEndpoint(second).Endpoints)}
		f.run(f.dismissalOf(both, "obsolete"), &record.Counts{Dismissed: many + 3})
		f.requireCount(deadLetters(), 3)
		f.requireCount(withStatus(pending), 2)
		if f.notification.Load() != nil {
			t.Error("a dismissal was reported as a replay")
		}

		f.run(f.dismissalOf(withStatus(dead), "the rest"), &record.Counts{Dismissed: 3})
		reasons := map[string]int{}
		for _, d := range f.list(withStatus(dead)) {
			if d.Resolved && d.Dismissal.GetActor() == "ana" {
				reasons[d.Dismissal.Reason]++
			}
		}
		if reasons["obsolete"] != many+3 || reasons["the rest"] != 3 {
			t.Errorf("the deliveries have the reasons %v", reasons)
		}
		f.run(f.replayOf(deadLetters(), ids.ID{}), new(record.Counts))
	})
}

func (f *fixture) requireOutcomes(replay routing.Operation, want *hookwheelv1.ReplayOutcomes) {
	f.t.Helper()
	shown := &hookwheelv1.Replay{Id: ids.Replay.Format(replay.ID)}
	f.state(replay).Show(shown)
	must(f.t, f.service.AddOutcomes(f.t.Context(), shown))
	if !proto.Equal(shown.Outcomes, want) {
		f.t.Errorf("the outcomes are {%v}, want {%v}", shown.Outcomes, want)
	}
}

func TestOutcomesFollowAReplaysDeliveries(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		off := f.endpoint(1)
		f.fill(2, dead, f.endpoint(0), f.endpoint(1), off)
		f.edit(off, disabled)
		f.onCommit(func(*record.Command) (times int, deposed bool) { return 2, false })
		replay := f.replayOf(deadLetters(), ids.ID{})
		f.run(replay, &record.Counts{Selected: 6, Created: 4, Skipped: 2})
		f.requireOutcomes(replay, &hookwheelv1.ReplayOutcomes{Waiting: 4, Skipped: 2})

		waiting := f.list(withStatus(pending))
		for i, status := range []hookwheelv1.DeliveryStatus{succeeded, dead} {
			id, _ := ids.Delivery.Parse(waiting[i].Id)
			f.end(id, status)
			f.end(id, status)
		}
		f.run(f.cancelOf(&hookwheelv1.DeliveryFilter{Ids: []string{waiting[2].Id}}), &record.Counts{Canceled: 1})
		f.requireOutcomes(replay, &hookwheelv1.ReplayOutcomes{Delivered: 1, Dead: 1, Canceled: 1, Waiting: 1, Skipped: 2})
	})
}

func TestOutcomesAreNotStoredAtTheFirstVersion(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.Table.SetClusterVersion(routing.FirstVersion)
		f.fill(2, dead, f.endpoint(0))
		replay := f.replayOf(deadLetters(), ids.ID{})
		f.run(replay, &record.Counts{Selected: 2, Created: 2})
		f.Table.SetClusterVersion(routing.NewestVersion)
		f.run(f.cancelOf(madeBy(replay)), &record.Counts{Canceled: 2})
		f.requireOutcomes(replay, &hookwheelv1.ReplayOutcomes{Unknown: 2})
	})
}

func TestADeadDeliveryNamesItsSuccessorsInAnyPartition(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		own, elsewhere, bystander := f.endpoint(0), f.endpoint(1), f.endpoint(1)
		_, deliveries := f.publish(own, bystander)
		f.end(deliveries[0], dead)
		f.end(deliveries[1], dead)
		var want []string
		for _, replay := range []routing.Operation{f.replayOf(withID(deliveries[0]), elsewhere), f.replayOfEvents(own)} {
			f.run(replay, &record.Counts{Selected: 1, Created: 1})
			want = append(want, f.list(madeBy(replay))[0].Id)
		}
		f.run(f.replayOf(withID(deliveries[1]), ids.ID{}), &record.Counts{Selected: 1, Created: 1})

		successors := func(scope query.Scope) (found []string) {
			shown, err := f.service.History.DeliveryWithSuccessors(t.Context(), scope, deliveries[0])
			must(t, err)
			for _, next := range shown.Successors {
				found = append(found, next.Delivery)
			}
			slices.Sort(found)
			return found
		}
		if got := successors(query.Scope{Project: f.project, Owned: []ids.ID{own}}); !slices.Equal(got, want[1:]) {
			t.Errorf("the endpoint's owner sees the successors %v, want %v", got, want[1:])
		}
		slices.Sort(want)
		if got := successors(query.Scope{Project: f.project}); !slices.Equal(got, want) {
			t.Errorf("the successors are %v, want %v", got, want)
		}
	})
}
