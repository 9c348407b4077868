package handoff

import (
	"context"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/raftlog"
)

// unfreezeTimeout bounds the wait for leaders when a freeze ends. At the others it times out.
const unfreezeTimeout = FreezeLimit / 2

// WhileFrozen runs work while nothing moves between partitions, and fails
// unless that was so throughout. Events are still accepted and delivered.
//
// States that work takes, one per partition, in any order, agree with each
// other. A record that its source has deleted is in its target, and one that a
// target has applied was written by its source, along with its cause.
func WhileFrozen(ctx context.Context, host *raftlog.Host, partitions int, work func(context.Context) error) error {
	// While a partition has no leader, freezing the others would only delay them.
	if err := askLeaders(ctx, host, partitions, &record.HoldQuery{}); err != nil {
		return err
	}
	frozen, cancel := context.WithTimeout(ctx, FreezeLimit)
	defer cancel()
	id := rand.Uint64() | 1
	err := askLeaders(frozen, host, partitions, &record.HoldQuery{Begin: id})
	if err == nil {
		err = work(frozen)
	}
	ending, cancelEnding := context.WithTimeout(context.WithoutCancel(ctx), unfreezeTimeout)
	defer cancelEnding()
	if endErr := askLeaders(ending, host, partitions, &record.HoldQuery{End: id}); err == nil {
		return endErr
	}
	return err
}

func askLeaders(ctx context.Context, host *raftlog.Host, partitions int, query *record.HoldQuery) error {
	request, err := (&record.Query{Kind: &record.Query_Hold{Hold: query}}).MarshalVT()
	if err != nil {
		return err
	}
	var calls errgroup.Group
	for number := range partitions {
		calls.Go(func() error {
			if _, err := host.Query(ctx, partition.GroupOf(uint16(number)), request); err != nil {
				return fmt.Errorf("partition %d: %w", number, err)
			}
			return nil
		})
	}
	return calls.Wait()
}

// Answer does a leader's part of WhileFrozen, or waits for a freeze to end.
func (f *Forwarder) Answer(query *record.HoldQuery) error {
	switch {
	case query.Begin != 0:
		f.freezes.begin(f.ctx, query.Begin)
	case query.End != 0:
		return f.freezes.finish(query.End)
	case query.Wait:
		return f.freezes.wait(f.ctx)
	}
	return nil
}
