package replay

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// This file finds out whether hand-offs are still on their way to a partition.

// route names one outbox of one partition. The target may include keys.Wide.
type route struct{ source, target uint16 }

// busyRoutes has the outboxes with unconfirmed records.
type busyRoutes map[route]*record.BusyOutbox

// surveys lets all who wait on a node share each round of asking every partition for its busy outboxes.
type surveys struct {
	begun atomic.Uint64
	// turn is held during a survey, and guards the other fields, which describe the last one.
	turn   chan struct{}
	number uint64
	busy   busyRoutes
	err    error
}

// incomingArrived is handoffsArrived for both outboxes that lead to each of some partitions.
func (s *Service) incomingArrived(ctx context.Context, numbers ...uint16) func() (bool, error) {
	var targets []uint16
	for _, number := range numbers {
		targets = append(targets, number, number|keys.Wide)
	}
	return s.handoffsArrived(ctx, targets)
}

// handoffsArrived returns a condition for poll. It is met once all the hand-offs that were written for some
// targets before the first check have been applied. It goes by the sources' confirmations, because after a
// recovery the count in a partition's inbox may be from an earlier epoch.
func (s *Service) handoffsArrived(ctx context.Context, targets []uint16) func() (bool, error) {
	var first busyRoutes
	return func() (bool, error) {
		busy, err := s.busyOutboxes(ctx, targets)
		if err != nil {
			return false, err
		}
		if first == nil {
			first = busy
		}
		for r, outbox := range busy {
			if outbox.Confirmed < first[r].GetWritten() && slices.Contains(targets, r.target) {
				return false, nil
			}
		}
		return true, nil
	}
}

// busyOutboxes returns at least those for some targets, as of a time after the call began. The result is shared.
func (s *Service) busyOutboxes(ctx context.Context, targets []uint16) (busyRoutes, error) {
	if s.Table.ClusterVersion() < routing.VersionSpread {
		return s.askByTarget(ctx, targets)
	}
	last := &s.surveys
	tooOld := last.begun.Load()
	select {
	case last.turn <- struct{}{}:
		defer func() { <-last.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if last.number > tooOld {
		return last.busy, last.err
	}
	number, busy := last.begun.Add(1), busyRoutes{}
	asked := &record.Query{Kind: &record.Query_BusyOutboxes{BusyOutboxes: new(record.BusyOutboxesQuery)}}
	answers, err := client.AskAll[record.BusyOutboxes](ctx, s.Partitions, s.Partitions.All(), asked)
	for source, answer := range answers {
		for _, outbox := range answer.GetItems() {
			busy[route{uint16(source), uint16(outbox.Target)}] = outbox
		}
	}
	if ctx.Err() == nil { // That this caller gave up says nothing to the others.
		last.number, last.busy, last.err = number, busy, err
	}
	return busy, err
}

// askByTarget is for a cluster with nodes that tell of only one outbox at a time. Those have no wide ones.
func (s *Service) askByTarget(ctx context.Context, targets []uint16) (busyRoutes, error) {
	busy := busyRoutes{}
	for _, target := range targets {
		if target&keys.Wide != 0 {
			continue
		}
		asked := &record.Query{Kind: &record.Query_Outbox{Outbox: &record.OutboxQuery{Target: uint32(target)}}}
		outboxes, err := client.AskAll[record.Outbox](ctx, s.Partitions, s.Partitions.All(), asked)
		if err != nil {
			return nil, err
		}
		for source, outbox := range outboxes {
			if outbox.Confirmed < outbox.Written {
				busy[route{uint16(source), target}] = &record.BusyOutbox{Written: outbox.Written, Confirmed: outbox.Confirmed}
			}
		}
	}
	return busy, nil
}
