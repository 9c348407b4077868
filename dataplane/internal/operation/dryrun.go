package operation

import (
	"context"
	"hash/maphash"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// dryRunLimit bounds the time of a dry run, and its memory of events and targets.
const dryRunLimit = 2_000_000

// DryRun returns the operation's message with the counts that it would end with
// if it ran now. Selecting is set if it gave up before the end.
func (s *Service) DryRun(ctx context.Context, operation *routing.Operation) (*hookwheelv1.Replay, error) {
	c, err := s.compile(operation)
	if err != nil {
		return nil, err
	}
	counts, seed, sent := new(record.Counts), maphash.MakeSeed(), map[uint64]struct{}{}
	count := func(m match) {
		if counts.Selected++; c.Cancels {
			return
		}
		if queue, _ := s.aim(c, m, counts); !queue.IsZero() {
			sent[maphash.Comparable(seed, [2]ids.ID{ids.FromBytes(m.Event), queue})] = struct{}{}
		}
	}
	shown := operation.Message
	for number := range uint16(s.table.Partitions()) {
		span, err := c.bound(ctx, number)
		for span != nil && counts.Selected < dryRunLimit {
			var matches []match
			matches, span, err = c.next(ctx, number, span)
			for _, m := range matches {
				count(m)
			}
		}
		if err != nil {
			return nil, err
		}
		shown.Selecting = shown.Selecting || span != nil
	}
	counts.Created = uint64(len(sent))
	counts.Duplicates = counts.Selected - counts.Created - counts.Expired - counts.Undeliverable
	showCounts(shown, counts)
	return shown, nil
}
