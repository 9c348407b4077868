package dispatch

import (
	"math"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

const (
	// bufferBytes bounds what waiting claims hold on a node. Past it, queues
	// keep only enough to stay busy.
	bufferBytes = 32 << 20
	// longestBuffer takes a burst of commits for a recipient that keeps up.
	longestBuffer = 4096
	largestLoad   = 256
)

// position is a place in a stored list. In the fresh list dueMS is always 0.
type position struct {
	dueMS int64
	id    ids.ID
}

// nowhere is the cursor of a list that holds nothing but claimed deliveries.
var nowhere = position{dueMS: math.MaxInt64}

// The stored lists of a queue. They take turns, so that neither a pile of
// retries nor one of new events starves the other.
const (
	freshList = iota
	dueList
	lists
)

// source is one stored list of a queue.
type source struct {
	// cursor is at or before the first delivery that is not claimed. Reading
	// from it also skips the tombstones of finished work.
	cursor position
	ready  claimList
}

func (s *source) rewind(to position) {
	if to.dueMS < s.cursor.dueMS || (to.dueMS == s.cursor.dueMS && to.id.Compare(s.cursor.id) < 0) {
		s.cursor = to
	}
}

// head returns the claim that is next, or nil.
func (s *source) head() *claim {
	for s.ready.first != nil && s.ready.first.stage == released {
		s.ready.pop()
	}
	return s.ready.first
}

func (q *queue) sourceOf(d *record.Delivery) *source {
	if d.DueMs == 0 {
		return &q.sources[freshList]
	}
	return &q.sources[dueList]
}

// offer takes note of a queued delivery that a commit made or moved.
func (d *Dispatcher) offer(q *queue, change *partition.DeliveryChange, now time.Time) {
	delivery := change.Delivery
	source := q.sourceOf(delivery)
	room := d.lookahead(q)
	if d.bufferedBytes < bufferBytes && d.budget.standingOf(q, now) != doubtful {
		room = longestBuffer
	}
	if delivery.DueMs != 0 || source.cursor != nowhere || q.loading || source.ready.length >= room {
		source.rewind(position{delivery.DueMs, change.ID})
		return
	}
	c := &claim{queue: q, id: change.ID, delivery: delivery}
	if d.bufferedBytes < bufferBytes {
		c.payload = change.Payload
	}
	d.buffer(c)
}

// lookahead is how many claims a list should have ready.
func (d *Dispatcher) lookahead(q *queue) int {
	if d.bufferedBytes >= bufferBytes {
		return min(q.running+2, largestLoad)
	}
	return min(max(2*q.concurrency(), 16), largestLoad)
}

func (d *Dispatcher) buffer(c *claim) {
	c.queue.term.claims[c.id] = c
	c.queue.claims++
	c.queue.sourceOf(c.delivery).ready.push(c)
	c.bytes = c.estimateBytes()
	d.bufferedBytes += c.bytes
}

// release forgets a claim. A buffered one stays in its list until it is passed.
func (d *Dispatcher) release(c *claim) {
	term := c.queue.term
	if c.stage == buffered {
		d.bufferedBytes -= c.bytes
	} else {
		d.budget.shrink(c, 0)
		term.attemptEnded()
	}
	c.stage, c.payload = released, nil
	c.queue.claims--
	delete(term.claims, c.id)
}

// putBack releases a claim that got no outcome, so that it is read again.
func (d *Dispatcher) putBack(c *claim) {
	c.queue.sourceOf(c.delivery).rewind(position{c.delivery.DueMs, c.id})
	d.release(c)
}

func (d *Dispatcher) emptyBuffers(q *queue) {
	for i := range q.sources {
		for c := q.sources[i].head(); c != nil; c = q.sources[i].head() {
			d.putBack(c)
		}
	}
}
