package dispatch

import (
	"bytes"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/cursor"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
)

// batchesAhead is how many batches' worth of claims a list keeps ready, and how far a batch looks for its own.
const batchesAhead = 4

// batch is the deliveries that start in one request. Its first claim stands for it: that one has
// the slots, the host's permit and the place at the gate.
type batch struct {
	claims []*claim
	room   batchRoom
	// maxBytes bounds the body, which only the builder can measure.
	maxBytes int
	// changed is nil unless the batch has yet to follow its lanes. It has what commits have changed meanwhile.
	changed map[ids.ID]struct{}
}

// batchRoom decides which deliveries may join a batch.
type batchRoom struct {
	table    *routing.Table
	endpoint *routing.Endpoint
	now      time.Time
	growth   sched.BatchGrowth

	events, maxEvents int
	bytes, maxBytes   int // These are estimates of the body.
	// Every delivery must be like the first in these.
	headers []byte
	retries bool

	last channelSettings
}

// channelSettings are what a channel decides about its events' attempts.
type channelSettings struct {
	id      ids.ID
	headers []byte
	policy  *sched.RetryPolicy
	timeout time.Duration
}

func (r *batchRoom) settingsOf(d *record.Delivery) *channelSettings {
	if id := ids.FromBytes(d.Channel); r.last.policy == nil || r.last.id != id {
		r.last = channelSettings{id: id}
		r.last.policy, r.last.timeout = r.table.Retry(r.endpoint, id)
		if channel := r.table.Channel(id); channel != nil {
			r.last.headers = channel.Headers
		}
	}
	return &r.last
}

func (r *batchRoom) isFull() bool { return r.events >= r.maxEvents }

// admit counts a delivery in, if it may join. The first always may.
func (r *batchRoom) admit(d *record.Delivery) bool {
	settings, size, retries := r.settingsOf(d), r.growth.Estimate(1, int(d.PayloadBytes)), len(d.Attempts) > 0
	largest := attempt.LargestBatch(d, settings.policy, settings.timeout, r.now)
	switch {
	case r.events == 0:
		r.headers, r.retries = settings.headers, retries
	case r.events >= min(r.maxEvents, largest), size > r.maxBytes, d.DueMs > r.now.UnixMilli():
		return false
	case retries != r.retries, !bytes.Equal(settings.headers, r.headers):
		return false
	case r.bytes+size > r.maxBytes:
		r.maxEvents = r.events
		return false
	}
	r.events, r.bytes, r.maxEvents = r.events+1, r.bytes+size, min(r.maxEvents, largest)
	return true
}

// batching returns the limits of the queue's batches, or nil if it has none.
func (q *queue) batching() *routing.Batch {
	if q.endpoint == nil {
		return nil
	}
	return q.endpoint.Batch
}

// nextBatch estimates the batch that a list's first claim would start. The deliveries that wait
// in lanes are not in memory, so they are taken to be like those that are.
func (q *queue) nextBatch(source *source) (events, size int) {
	if events = source.claims; len(source.head().Record.Lane) > 0 {
		events += max(q.pending-q.claims, 0)
	}
	events = min(events, q.batching().MaxEvents)
	return events, q.growth.Estimate(events, source.payloadBytes/source.claims*events)
}

func (q *queue) maxBatchBytes() int { return q.batchLimit.Bytes(q.batching().MaxBytes) }

// holdBatches keeps back each list whose next batch is about to grow: more of it is being read, or
// max_wait has yet to pass. It returns when that wait ends, or zero.
func (d *Dispatcher) holdBatches(q *queue, now time.Time) (until time.Time) {
	limits := q.batching()
	for list := range cursor.Lists {
		source := &q.sources[list]
		if source.hold = notBlocked; limits == nil || source.head() == nil {
			continue
		}
		events, size := q.nextBatch(source)
		switch {
		case events >= limits.MaxEvents || size >= q.maxBatchBytes():
		case source.loading || d.wantsLoad(q, list, now):
			source.hold = awaitsLoad
		case limits.MaxWait > 0 && list == cursor.Fresh && source.cursor == cursor.End:
			if end := d.endOfWait(q, source, now); now.Before(end) {
				source.hold, until = awaitsEvents, end
			}
		}
	}
	return until
}

// endOfWait returns how long a list's first claim waits for others. A test does not wait, nor does
// a delivery that must go alone, and none spends over half of its payload's life on it.
func (d *Dispatcher) endOfWait(q *queue, source *source, now time.Time) time.Time {
	first := source.head()
	policy, timeout := d.Table.Retry(q.endpoint, ids.FromBytes(first.Record.Channel))
	if source.ready.last.Record.EventType == event.TestType || attempt.LargestBatch(first.Record, policy, timeout, now) == 1 {
		return now
	}
	if first.waitsSinceMS == 0 || first.waitsSinceMS > now.UnixMilli() { // The clock that made its id may be ahead.
		first.waitsSinceMS = min(first.ID.UnixMilli(), now.UnixMilli())
	}
	halfLife := time.Duration(first.Record.PayloadDeadlineMs-first.waitsSinceMS) * time.Millisecond / 2
	return time.UnixMilli(first.waitsSinceMS).Add(min(q.batching().MaxWait, halfLife))
}

// startBatch starts those claims of a list that can go with first, which has just left it. The others keep their places.
func (d *Dispatcher) startBatch(first *claim, source *source, now time.Time) {
	q := first.queue
	limits := q.batching()
	b := &batch{claims: make([]*claim, 0, min(limits.MaxEvents, 1+source.claims)), maxBytes: q.maxBatchBytes()}
	b.room = batchRoom{
		table: d.Table, endpoint: q.endpoint, now: now, growth: q.growth, maxEvents: limits.MaxEvents,
		// The slots were asked for by an average, which these events may be far above.
		maxBytes: min(b.maxBytes, 2*first.grant.Amount()*bytesPerSlot),
	}
	b.room.admit(first.Record)
	b.claims, first.batch = append(b.claims, first), b

	var passed claimList
	for !b.room.isFull() && passed.length < batchesAhead*limits.MaxEvents && source.head() != nil {
		if c := source.ready.pop(); b.room.admit(c.Record) {
			q.countBuffered(c, -1)
			b.join(c)
		} else {
			passed.push(c)
		}
	}
	source.ready.prepend(passed)
	first.grant.Resize(1 + b.room.bytes/bytesPerSlot)

	if !b.room.isFull() && slices.ContainsFunc(b.claims, func(c *claim) bool { return len(c.Record.Lane) > 0 }) {
		first.grant.Resize(max(first.grant.Amount(), first.slots))
		b.changed, q.following = map[ids.ID]struct{}{}, append(q.following, b)
	}
}

// join puts a claim under way in a batch.
func (b *batch) join(c *claim) {
	first := b.claims[0]
	c.stage, c.Endpoint = underWay, first.Endpoint
	b.claims = append(b.claims, c)
	c.queue.partition.attempts++
	first.enterRules(c)
}
