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
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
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
	known sync.Map // From a fact that holds to its channel's fence, which never changes.
}

// fact names something that is established from a channel's own partition.
type fact struct {
	channel ids.ID
	// arrivedIn is the partition that the old hand-offs have reached, or fenceOnly.
	arrivedIn int
}

const fenceOnly = -1

// establish returns the fence once a fact holds. Callers who lack the same fact share a call of find.
func (f *Fences) establish(ctx context.Context, what fact, find func(context.Context) (*record.Fence, error)) (*record.Fence, error) {
	if fence, found := f.known.Load(what); found {
		return fence.(*record.Fence), nil
	}
	try := f.tries.DoChan(fmt.Sprint(what), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), longestTry)
		defer cancel()
		fence, err := find(ctx)
		if err == nil {
			f.known.Store(what, fence)
		}
		return fence, err
	})
	select {
	case result := <-try:
		return result.Val.(*record.Fence), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("the channel was spread while in use, and its own partition has yet to confirm that its earlier events are passed on: %w", ctx.Err())
	}
}

// readHere reports whether this node has a replica of a channel's own partition, and the read of it succeeded.
func (f *Fences) readHere(channel *routing.Channel, read func(partition.Reader) error) bool {
	group := f.Host.Group(partition.GroupOf(channel.Partition))
	return group != nil && partition.Replica{Number: channel.Partition, Group: group}.Read(read) == nil
}

// Fence makes sure that a channel has its complete fence, and returns it. A replica on this node that has it needs no leader.
func (f *Fences) Fence(ctx context.Context, channel *routing.Channel) (*record.Fence, error) {
	return f.establish(ctx, fact{channel.ID, fenceOnly}, func(ctx context.Context) (fence *record.Fence, _ error) {
		if f.readHere(channel, func(store partition.Reader) (err error) {
			fence, err = store.Fence(channel.ID)
			return err
		}) && fence != nil && fence.KeysUntilMs != nil {
			return fence, nil
		}
		for {
			state, err := f.ask(ctx, channel, nil)
			if err != nil {
				return nil, err
			}
			next := &record.Fence{Channel: channel.ID[:], CatalogIndex: f.Partitions.Table.Index()}
			if state.Fence != nil {
				if state.Fence.KeysUntilMs != nil {
					return state.Fence, nil
				}
				next.KeysUntilMs, next.Outboxes = &state.KeysUntilMs, state.Outboxes
			}
			if err := f.Partitions.Propose(ctx, channel.Partition, &record.Command{Kind: &record.Command_Fence{Fence: next}}); err != nil {
				return nil, err
			}
		}
	})
}

func (f *Fences) ask(ctx context.Context, channel *routing.Channel, wanted []string) (*record.FenceState, error) {
	query := &record.FenceQuery{Project: channel.Project[:], Channel: channel.ID[:], Keys: wanted}
	return client.Ask[record.FenceState](ctx, f.Partitions, channel.Partition, &record.Query{Kind: &record.Query_Fence{Fence: query}})
}

// AwaitArrival returns once a partition has all the deliveries that events from before a channel's fence have in it.
func (f *Fences) AwaitArrival(ctx context.Context, channel *routing.Channel, target uint16) error {
	_, err := f.establish(ctx, fact{channel.ID, int(target)}, func(ctx context.Context) (*record.Fence, error) {
		fence, err := f.Fence(ctx, channel)
		for _, old := range fence.GetOutboxes() {
			if old.Target == uint32(target) {
				err = f.awaitConfirmed(ctx, channel, old)
			}
		}
		return fence, err
	})
	return err
}

// awaitConfirmed returns once the records that a fence found in an outbox are confirmed.
func (f *Fences) awaitConfirmed(ctx context.Context, channel *routing.Channel, old *record.BusyOutbox) error {
	var here record.Outbox
	if f.readHere(channel, func(store partition.Reader) error {
		_, err := store.Message(keys.Outbox(nil, uint16(old.Target)), &here)
		return err
	}) && here.Confirmed >= old.Written {
		return nil
	}
	query := &record.Query{Kind: &record.Query_Outbox{Outbox: &record.OutboxQuery{Target: old.Target}}}
	for {
		// A partition that was recovered may have written fewer.
		outbox, err := client.Ask[record.Outbox](ctx, f.Partitions, channel.Partition, query)
		if err != nil || outbox.Confirmed >= min(old.Written, outbox.Written) {
			return err
		}
		clock.Sleep(ctx, arrivalPoll)
	}
}

// OldKeys reports which of some idempotency keys a channel's own partition has. It returns nil once those
// from before the fence have expired.
func (f *Fences) OldKeys(ctx context.Context, channel *routing.Channel, wanted []string, now time.Time) (taken []bool, err error) {
	fence, err := f.Fence(ctx, channel)
	if err != nil || fence.GetKeysUntilMs() <= now.UnixMilli() {
		return nil, err
	}
	if f.readHere(channel, func(store partition.Reader) error {
		fence, err := store.Fence(channel.ID)
		if fence != nil {
			taken, err = store.KeysTaken(channel.Project, channel.ID, wanted)
		}
		return err
	}) && taken != nil {
		return taken, nil
	}
	state, err := f.ask(ctx, channel, wanted)
	if err == nil && state.Fence == nil { // The partition was recovered without the end of its log.
		f.known.Delete(fact{channel.ID, fenceOnly})
		return f.OldKeys(ctx, channel, wanted, now)
	}
	return state.GetTaken(), err
}
