package spread

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched/wake"
)

const (
	// The pause after a round that released nothing doubles from the shortest to the longest.
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
	// restFactor is how many times as long as it took a round is followed by rest, since it may read many deliveries.
	restFactor = 4
	// askTimeout is how long one queue may keep the others waiting. One that fails is then left out for a
	// time, which doubles from the longest pause to longestBackoff.
	askTimeout     = 500 * time.Millisecond
	longestBackoff = 8 * time.Second
)

var (
	errBehind = errors.New("this node's configuration is behind that of the deliveries")
	errSilent = errors.New("the endpoint's own partition has just failed to answer")
)

// backoff says when something that failed is next tried. The zero value is ready at once.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b backoff) waiting() bool { return time.Now().Before(b.until) }

func (b backoff) longer() backoff {
	delay := min(max(2*b.delay, longestPause), longestBackoff)
	return backoff{delay, time.Now().Add(delay)}
}

// Releaser lets a partition's held deliveries start once their old lanes are empty, during one leadership.
type Releaser struct {
	fences  *Fences
	table   *routing.Table
	replica partition.Replica
	logger  *slog.Logger
	wake    wake.Signal
	// newest has, for an endpoint and a channel, the newest delivery that was pending in the endpoint's own
	// partition at the first look behind the fence. Once all up to it have ended, every old lane is empty.
	newest map[[2]ids.ID][]byte
	// failed has the queues whose last try failed, and silent the partitions that gave no answer when last asked.
	failed map[partition.QueueID]backoff
	silent map[uint16]backoff
	// waited is how much of the last round went on tries that failed, which needs no rest.
	waited time.Duration
}

// NewReleaser returns the releaser of a new leadership, which the caller must Run.
func (f *Fences) NewReleaser(replica partition.Replica, logger *slog.Logger) *Releaser {
	return &Releaser{
		fences: f, table: f.Partitions.Table, replica: replica, logger: logger, wake: wake.New(),
		newest: map[[2]ids.ID][]byte{}, silent: map[uint16]backoff{},
	}
}

// Wake says that a commit has held a delivery.
func (r *Releaser) Wake() { r.wake.Send() }

// Run works until ctx ends. It costs nothing while no delivery is held.
func (r *Releaser) Run(ctx context.Context) {
	if err := r.removeUnusedFences(ctx); err != nil && ctx.Err() == nil {
		r.logger.Warn("cannot remove the fences of deleted channels; the next leader will", "partition", r.replica.Number, "error", err)
	}
	warning := rate.Sometimes{Interval: time.Minute}
	for pause := shortestPause; ctx.Err() == nil; {
		began := time.Now()
		held, released, err := r.round(ctx)
		if err != nil && ctx.Err() == nil {
			warning.Do(func() {
				r.logger.Warn("cannot tell whether ordered deliveries may start; trying again", "partition", r.replica.Number, "error", err)
			})
		}
		if pause = min(2*pause, longestPause); released > 0 {
			pause = shortestPause
		}
		var next time.Time
		if held > released || err != nil {
			clock.Sleep(ctx, min(restFactor*(time.Since(began)-r.waited), restFactor*longestPause))
			next = time.Now().Add(pause)
		}
		clock.Wait(ctx, clock.System{}, r.wake, next)
	}
}

// removeUnusedFences removes the fences of the channels that have been deleted.
func (r *Releaser) removeUnusedFences(ctx context.Context) error {
	var unused []*record.Fence
	index, list := r.table.Index(), keys.Fences(nil)
	err := r.replica.Read(func(store partition.Reader) error {
		return store.Scan(list, keys.End(list), func(key, value []byte) (bool, error) {
			var fence record.Fence
			err := fence.UnmarshalVT(value)
			if channel := keys.LastID(key); index > fence.CatalogIndex && r.table.Channel(channel) == nil {
				unused = append(unused, &record.Fence{Channel: channel[:], Deleted: true})
			}
			return true, err
		})
	})
	for i := 0; i < len(unused) && err == nil; i++ {
		err = r.replica.Commit(ctx, &record.Command{Kind: &record.Command_Fence{Fence: unused[i]}})
	}
	return err
}

// heldPage is some of one queue's held deliveries.
type heldPage struct {
	queue        partition.QueueID
	catalogIndex uint64
	items        []*record.Item
}

// round looks at every held delivery once, except in the queues that have just failed.
func (r *Releaser) round(ctx context.Context) (held, released int, failure error) {
	failed := r.failed
	r.failed, r.waited = map[partition.QueueID]backoff{}, 0
	for from := keys.AllHeld(nil); ctx.Err() == nil; {
		page, err := r.readPage(from)
		if err != nil || len(page.items) == 0 {
			return held, released, errors.Join(failure, err)
		}
		list := keys.Held(nil, page.queue.Project, page.queue.Queue)
		held, from = held+len(page.items), keys.End(list)
		if last := failed[page.queue]; last.waiting() {
			r.failed[page.queue] = last
			continue
		}
		began := time.Now()
		count, err := r.release(ctx, page)
		if err != nil {
			r.failed[page.queue], r.waited, failure = failed[page.queue].longer(), r.waited+time.Since(began), err
			continue
		}
		released, from = released+count, keys.End(append(list, page.items[len(page.items)-1].Id...))
	}
	return held, released, failure
}

func (r *Releaser) readPage(from []byte) (page heldPage, err error) {
	err = r.replica.Read(func(store partition.Reader) error {
		err := store.Scan(from, keys.End(keys.AllHeld(nil)), func(key, _ []byte) (bool, error) {
			queue := partition.QueueID{Project: keys.Project(key), Queue: keys.HeldQueue(key)}
			if len(page.items) > 0 && queue != page.queue {
				return false, nil
			}
			id := keys.LastID(key)
			delivery, err := store.Delivery(queue.Project, id)
			if delivery.GetHeld() {
				page.queue, page.items = queue, append(page.items, &record.Item{Id: id.Bytes(), Delivery: delivery})
			}
			return len(page.items) < partition.FanOutBatch, err
		})
		if err != nil || len(page.items) == 0 {
			return err
		}
		var state record.Queue
		_, err = store.Message(keys.With(keys.Queues(nil, page.queue.Project), page.queue.Queue), &state)
		page.catalogIndex = state.CatalogIndex
		return err
	})
	return page, err
}

// release commits the release of those of a page's deliveries that wait for nothing, and returns their number.
func (r *Releaser) release(ctx context.Context, page heldPage) (int, error) {
	states, err := r.askOwnPartition(ctx, page)
	if err != nil {
		return 0, err
	}
	command := &record.Release{Project: page.queue.Project[:], Queue: page.queue.Queue[:]}
	channels := map[ids.ID]bool{}
	for i, item := range page.items {
		if !states.Busy[i] {
			command.Deliveries = append(command.Deliveries, item.Id)
		}
		channels[ids.FromBytes(item.Delivery.Channel)] = true
	}
	for channel := range channels {
		pair := [2]ids.ID{page.queue.Queue, channel}
		if r.newest[pair] == nil {
			r.newest[pair] = states.Newest
		}
		if len(states.Oldest) == 0 || bytes.Compare(states.Oldest, r.newest[pair]) > 0 {
			command.DrainedChannels = append(command.DrainedChannels, channel.Bytes())
			delete(r.newest, pair)
		}
	}
	if len(command.Deliveries) == 0 {
		return 0, nil
	}
	return len(command.Deliveries), r.replica.Commit(ctx, &record.Command{Kind: &record.Command_Release{Release: command}})
}

// askOwnPartition returns the states of a page's old lanes, once nothing more can join them.
func (r *Releaser) askOwnPartition(ctx context.Context, page heldPage) (*record.LaneStates, error) {
	behind := r.table.Index() < page.catalogIndex
	endpoint := r.table.Endpoint(page.queue.Queue)
	if endpoint == nil && behind {
		return nil, errBehind
	} else if endpoint == nil { // It is deleted, and its deliveries are canceled once they are queued.
		return &record.LaneStates{Busy: make([]bool, len(page.items))}, nil
	}
	if r.silent[endpoint.Partition].waiting() {
		return nil, errSilent
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	query := &record.LanesQuery{Project: page.queue.Project[:], Queue: page.queue.Queue[:]}
	for _, item := range page.items {
		query.Lanes = append(query.Lanes, item.Delivery.Lane)
		if channel := r.table.Channel(ids.FromBytes(item.Delivery.Channel)); channel != nil && channel.SpreadLater {
			if err := r.fences.AwaitArrival(ctx, channel, endpoint.Partition); err != nil {
				return nil, err
			}
		} else if behind {
			return nil, errBehind
		}
	}
	states, err := client.Ask[record.LaneStates](ctx, r.fences.Partitions, endpoint.Partition, &record.Query{Kind: &record.Query_Lanes{Lanes: query}})
	if err != nil {
		r.silent[endpoint.Partition] = r.silent[endpoint.Partition].longer()
	} else {
		delete(r.silent, endpoint.Partition)
	}
	return states, err
}
