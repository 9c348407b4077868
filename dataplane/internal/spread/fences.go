// Package spread decides where a spread channel's events are committed, and carries a channel from one
// partition to all of them while it is in use.
//
// An event goes to the partition of its ordering key, or else to that of its idempotency key. One with
// neither may go anywhere, and a Balancer chooses (balance.go).
//
// Nodes learn at different moments that a channel has become spread. Before a node places a keyed event
// the new way, it commits a fence in the channel's own partition (fences.go), which then refuses events
// that are placed the old way. Two things are left behind the fence, and neither can grow:
//
//   - Idempotency keys. Until the last has expired, each new key is first looked up there. Any replica
//     that has the fence has all those keys, so the look-up seldom leaves the node.
//   - FIFO lanes, in each endpoint's own partition. A delivery that begins a lane in another partition is
//     held until the old lane is empty (release.go). Other lanes go on meanwhile.
package spread

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	arrivalPoll = 5 * time.Millisecond
	// longestTry bounds one try at a fence, which goes on when the submission that began it gives up.
	longestTry = 30 * time.Second
)

// Fences knows what a node has established about the channels that became spread. It is safe for
// concurrent use. Its methods are only for a channel with SpreadLater.
type Fences struct {
	Host       *raftlog.Host
	Partitions *client.Client

	tries singleflight.Group
	known sync.Map // From a fact to its value, which never changes.
}

// fact names something that takes calls to a channel's own partition to establish.
type fact struct {
	channel ids.ID
	// arrivedIn is the partition that the old hand-offs have reached, or fenceOnly.
	arrivedIn int
}

const fenceOnly = -1

// establish returns the value of a fact. Callers who lack the same one share a call of find.
func (f *Fences) establish(ctx context.Context, what fact, find func(context.Context) (int64, error)) (int64, error) {
	if value, found := f.known.Load(what); found {
		return value.(int64), nil
	}
	try := f.tries.DoChan(fmt.Sprint(what), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), longestTry)
		defer cancel()
		value, err := find(ctx)
		if err == nil {
			f.known.Store(what, value)
		}
		return value, err
	})
	select {
	case result := <-try:
		return result.Val.(int64), result.Err
	case <-ctx.Done():
		return 0, fmt.Errorf("the channel has just become spread, and its earlier events are still being passed on: %w", ctx.Err())
	}
}

// Fence makes sure that a channel has its fence, and returns when the keys behind it will have expired.
func (f *Fences) Fence(ctx context.Context, channel *routing.Channel) (keysUntilMS int64, err error) {
	return f.establish(ctx, fact{channel.ID, fenceOnly}, func(ctx context.Context) (int64, error) {
		for {
			state, err := f.ask(ctx, channel, nil)
			if err != nil {
				return 0, err
			}
			next := &record.Fence{Channel: channel.ID[:]}
			if state.Fence != nil {
				if state.Fence.KeysUntilMs != nil {
					return *state.Fence.KeysUntilMs, nil
				}
				next.KeysUntilMs = &state.KeysUntilMs
			}
			if err := f.Partitions.Propose(ctx, channel.Partition, &record.Command{Kind: &record.Command_Fence{Fence: next}}); err != nil {
				return 0, err
			}
		}
	})
}

func (f *Fences) ask(ctx context.Context, channel *routing.Channel, keys []string) (*record.FenceState, error) {
	query := &record.FenceQuery{Project: channel.Project[:], Channel: channel.ID[:], Keys: keys}
	return client.Ask[record.FenceState](ctx, f.Partitions, channel.Partition, &record.Query{Kind: &record.Query_Fence{Fence: query}})
}

// AwaitArrival returns once a partition has all the deliveries that events from before a channel's fence have in it.
func (f *Fences) AwaitArrival(ctx context.Context, channel *routing.Channel, target uint16) error {
	_, err := f.establish(ctx, fact{channel.ID, int(target)}, func(ctx context.Context) (int64, error) {
		if _, err := f.Fence(ctx, channel); err != nil {
			return 0, err
		}
		query := &record.Query{Kind: &record.Query_Outbox{Outbox: &record.OutboxQuery{Target: uint32(target)}}}
		first, err := client.Ask[record.Outbox](ctx, f.Partitions, channel.Partition, query)
		for last := first; err == nil && last.Confirmed < first.Written; {
			clock.Sleep(ctx, arrivalPoll)
			last, err = client.Ask[record.Outbox](ctx, f.Partitions, channel.Partition, query)
		}
		return 0, err
	})
	return err
}

// OldKeys reports which of some idempotency keys a channel's own partition has. It returns nil once those
// from before the fence have expired.
func (f *Fences) OldKeys(ctx context.Context, channel *routing.Channel, keys []string, now time.Time) (taken []bool, err error) {
	untilMS, err := f.Fence(ctx, channel)
	if err != nil || untilMS <= now.UnixMilli() {
		return nil, err
	}
	if group := f.Host.Group(partition.GroupOf(channel.Partition)); group != nil {
		err := partition.Replica{Number: channel.Partition, Group: group}.Read(func(store partition.Reader) error {
			fence, err := store.Fence(channel.ID)
			if fence != nil {
				taken, err = store.KeysTaken(channel.Project, channel.ID, keys)
			}
			return err
		})
		if err == nil && taken != nil {
			return taken, nil
		}
	}
	state, err := f.ask(ctx, channel, keys)
	if err == nil && state.Fence == nil { // The partition was recovered without the end of its log.
		f.known.Delete(fact{channel.ID, fenceOnly})
		return f.OldKeys(ctx, channel, keys, now)
	}
	return state.GetTaken(), err
}
