package dataplane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/dataplane/internal/handoff"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// StateFormat is the newest version of a partition's state that this binary reads.
const StateFormat = uint32(routing.NewestVersion)

// releaseTimeout bounds the wait for leaders when a hold ends. The rest lapse.
const releaseTimeout = handoff.FreezeLimit / 2

// WithHandoffsHeld runs work while nothing moves between partitions, and fails
// unless that was so throughout. Events are still accepted and delivered.
//
// States that work takes, one per partition, in any order, agree with each
// other. A record that its source has deleted is in its target, and one that a
// target has applied was written by its source, along with its cause.
func (p *Plane) WithHandoffsHeld(ctx context.Context, partitions int, work func(context.Context) error) error {
	// While a partition has no leader, holding the others would only delay them.
	if err := p.askLeaders(ctx, partitions, &record.HoldQuery{}); err != nil {
		return err
	}
	held, cancel := context.WithTimeout(ctx, handoff.FreezeLimit)
	defer cancel()
	id := rand.Uint64() | 1
	err := p.askLeaders(held, partitions, &record.HoldQuery{Begin: id})
	if err == nil {
		err = work(held)
	}
	ending, cancelEnding := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancelEnding()
	if endErr := p.askLeaders(ending, partitions, &record.HoldQuery{End: id}); err == nil {
		return endErr
	}
	return err
}

func (p *Plane) askLeaders(ctx context.Context, partitions int, query *record.HoldQuery) error {
	request, err := (&record.Query{Kind: &record.Query_Hold{Hold: query}}).MarshalVT()
	if err != nil {
		return err
	}
	var calls errgroup.Group
	for number := range partitions {
		calls.Go(func() error {
			if _, err := p.host.Query(ctx, GroupOf(number), request); err != nil {
				return fmt.Errorf("partition %d: %w", number, err)
			}
			return nil
		})
	}
	return calls.Wait()
}

func (r *replica) answerHold(query *record.HoldQuery) error {
	switch l := r.leader.Load(); {
	case l == nil:
		return errors.New("its leader has only just been elected")
	case query.Begin != 0:
		l.forwarder.Freeze(query.Begin)
	case query.End != 0:
		return l.forwarder.Unfreeze(query.End)
	case query.Wait:
		return l.forwarder.AwaitUnfrozen()
	}
	return nil
}
