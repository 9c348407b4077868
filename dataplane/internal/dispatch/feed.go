package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/cursor"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// maxTaken bounds the deliveries that a Feed has given out and heard no more of,
// and the outcomes that one Take commits.
const maxTaken = 4096

// Consumer is whoever takes from a Feed. Its methods are called with the dispatcher's mutex held, and must not block.
type Consumer interface {
	// Changed is told of each of the endpoint's deliveries that a commit made, moved or ended.
	Changed(*partition.DeliveryChange)
	// Reaches reports whether someone is connected who may take the delivery.
	Reaches(*record.Delivery) bool
}

// Feed gives out one endpoint's due deliveries on request. They stay in the queue's lists until
// they end, so Restart gives them out again. Calls of Take and Restart must not overlap.
type Feed struct {
	partition *Partition
	id        partition.QueueID
	consumer  Consumer
	firstList cursor.List

	mu sync.Mutex
	// Each cursor is at or before all that has not been looked at.
	cursors [cursor.Lists]cursor.Position
	// taken are given out, and have been neither confirmed nor changed since.
	taken map[ids.ID]struct{}
}

// Demand says what one call of Take should give out.
type Demand struct {
	Endpoint *routing.Endpoint
	// Room returns how many more deliveries are wanted.
	Room func() int
	// Wants is asked about each due delivery. One that it declines is passed over until it changes, or until Restart.
	Wants func(ids.ID, *record.Delivery) bool
	// To is sent the attempt of each delivery that is wanted.
	To destination.Destination
}

// OpenFeed returns a feed that is at the start of an endpoint's queue. An endpoint has one at a time.
func (p *Partition) OpenFeed(endpoint *routing.Endpoint, consumer Consumer) *Feed {
	f := &Feed{partition: p, id: partition.QueueID{Project: endpoint.Project, Queue: endpoint.ID}, consumer: consumer, taken: map[ids.ID]struct{}{}}
	p.dispatcher.mu.Lock()
	defer p.dispatcher.mu.Unlock()
	p.feeds[endpoint.ID] = f
	return f
}

// Close stops telling the consumer of commits.
func (f *Feed) Close() {
	f.partition.dispatcher.mu.Lock()
	defer f.partition.dispatcher.mu.Unlock()
	delete(f.partition.feeds, f.id.Queue)
}

func (f *Feed) observe(change *partition.DeliveryChange) {
	f.Confirm(change.ID)
	if change.Delivery.IsQueued() {
		at := cursor.Of(change.ID, change.Delivery)
		f.rewind(at.List(), at)
	}
	f.consumer.Changed(change)
}

func (f *Feed) rewind(list cursor.List, to cursor.Position) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors[list].Rewind(to)
}

// Restart forgets what was given out, and goes back to the start of the queue.
func (f *Feed) Restart() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.cursors[:])
	clear(f.taken)
}

// Confirm says that a delivery's receipt is stored, so the feed need not remember giving it out.
func (f *Feed) Confirm(id ids.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.taken, id)
}

// NextDue returns when Take will have something to look at. It is zero if only a commit or a Confirm can change that.
func (f *Feed) NextDue() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	dueMS := min(f.cursors[cursor.Fresh].DueMS, f.cursors[cursor.Due].DueMS)
	if dueMS == cursor.End.DueMS || len(f.taken) >= maxTaken {
		return time.Time{}
	}
	return time.UnixMilli(dueMS)
}

// Take sends what is due and wanted, on the caller's goroutine, and commits the outcomes of
// deliveries that end without an attempt. After an error the caller must Restart.
func (f *Feed) Take(ctx context.Context, demand Demand) error {
	var outcomes []*record.Outcome
	var space attempt.Workspace
	room := func() int {
		wanted := demand.Room()
		f.mu.Lock()
		defer f.mu.Unlock()
		return min(wanted, maxTaken-len(f.taken), maxTaken-len(outcomes))
	}
	f.firstList = (f.firstList + 1) % cursor.Lists
	for i := range cursor.Lists {
		list := (f.firstList + i) % cursor.Lists
		for limit := room(); limit > 0; limit = room() {
			found, err := f.advance(list, limit)
			if err != nil {
				return err
			} else if len(found) == 0 {
				break
			}
			for _, at := range found {
				if room() <= 0 {
					f.rewind(list, at)
					break
				}
				if outcome, err := f.give(ctx, at, demand, &space); err != nil {
					return err
				} else if outcome != nil {
					outcomes = append(outcomes, outcome)
				}
			}
		}
	}
	if len(outcomes) == 0 {
		return nil
	}
	_, err := f.partition.replica.Execute(ctx, &record.Command{Kind: &record.Command_Custody{Custody: &record.Custody{Project: f.id.Project[:], Outcomes: outcomes}}})
	return err
}

// advance returns up to limit positions in a list that are due, and moves its cursor past them.
func (f *Feed) advance(list cursor.List, limit int) (found []cursor.Position, err error) {
	nowMS := f.partition.dispatcher.Clock.Now().UnixMilli()
	f.mu.Lock()
	from := f.cursors[list]
	if from.DueMS > nowMS {
		f.mu.Unlock()
		return nil, nil
	}
	f.cursors[list] = cursor.End // Commits during the read move it back.
	f.mu.Unlock()
	err = f.partition.replica.Read(func(store partition.Reader) (err error) {
		var next cursor.Position
		found, next, err = cursor.Scan(store, f.id, list, from, nowMS, limit)
		f.rewind(list, next)
		return err
	})
	return found, err
}

// give sends the delivery at a position, if it is wanted. It marks the delivery as taken
// before it reads it, so that a commit which the read misses removes the mark.
func (f *Feed) give(ctx context.Context, at cursor.Position, demand Demand, space *attempt.Workspace) (outcome *record.Outcome, err error) {
	f.mu.Lock()
	_, taken := f.taken[at.ID]
	f.taken[at.ID] = struct{}{}
	f.mu.Unlock()
	if taken {
		return nil, nil
	}
	var stored *record.Delivery
	err = f.partition.replica.Read(func(store partition.Reader) (err error) {
		stored, err = cursor.Read(store, f.id.Project, at)
		return err
	})
	now := f.partition.dispatcher.Clock
	if stored == nil || !demand.Wants(at.ID, stored) || stored.AwaitsExpiry(now.Now(), now.Confirmed()) {
		f.Confirm(at.ID)
		return nil, err
	}
	delivery := &attempt.Delivery{Project: f.id.Project, ID: at.ID, Record: stored, Endpoint: demand.Endpoint}
	if outcome, err = f.partition.deliver(ctx, delivery, demand.To, space, func() {}); outcome != nil {
		f.Confirm(at.ID)
	}
	return outcome, err
}
