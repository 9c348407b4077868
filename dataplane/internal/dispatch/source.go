package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/cursor"
)

const (
	// bufferBytes bounds the memory of a node's waiting claims. Past its share of that, a queue
	// keeps only enough to stay busy.
	bufferBytes = 32 << 20
	// longestBuffer takes a burst of commits for a recipient that keeps up.
	longestBuffer = 4096
	largestLoad   = 256
)

// source is one stored list of a queue.
type source struct {
	// cursor is at or before the first delivery that is not claimed.
	cursor cursor.Position
	ready  claimList
}

// head returns the claim that is next, or nil.
func (s *source) head() *claim {
	for s.ready.first != nil && s.ready.first.stage == released {
		s.ready.pop()
	}
	return s.ready.first
}

// offer takes note of a queued delivery that a commit made or moved.
func (d *Dispatcher) offer(q *queue, change *partition.DeliveryChange, now time.Time) {
	delivery := change.Delivery
	at := cursor.Of(change.ID, delivery)
	source := &q.sources[at.List()]
	room, roomy := d.lookahead(q, now), d.bufferRoom(q, now) > 0
	if roomy && !q.class(now).Suspect() {
		room = longestBuffer
	}
	if delivery.DueMs != 0 || source.cursor != cursor.End || q.loading || source.ready.length >= room {
		source.cursor.Rewind(at)
		return
	}
	c := newClaim(q, change.ID, delivery)
	if roomy {
		c.Payload = change.Payload
	}
	d.buffer(c)
}

// bufferRoom returns how much more memory a queue's waiting claims may take. A suspect's may wait for
// long, so it leaves half for the others.
func (d *Dispatcher) bufferRoom(q *queue, now time.Time) int {
	if q.class(now).Suspect() {
		return q.buffered.Room() - bufferBytes/2
	}
	return q.buffered.Room()
}

func (q *queue) countBuffered(bytes int) { q.buffered.Resize(q.buffered.Amount() + bytes) }

// lookahead is how many claims a list should have ready.
func (d *Dispatcher) lookahead(q *queue, now time.Time) int {
	if d.bufferRoom(q, now) <= 0 {
		return min(q.gate.Running()+2, largestLoad)
	}
	return min(max(2*q.gate.Concurrency(), 16), largestLoad)
}

func (d *Dispatcher) buffer(c *claim) {
	c.queue.partition.claims[c.ID] = c
	c.queue.claims++
	c.queue.sources[cursor.Of(c.ID, c.Record).List()].ready.push(c)
	c.bytes = c.estimateBytes()
	c.queue.countBuffered(c.bytes)
}

// release forgets a claim. A buffered one stays in its list until it is passed.
func (d *Dispatcher) release(c *claim) {
	p := c.queue.partition
	if c.stage == buffered {
		c.queue.countBuffered(-c.bytes)
	} else {
		c.grant.Release()
		p.attemptEnded()
	}
	c.stage, c.Payload = released, nil
	c.queue.claims--
	delete(p.claims, c.ID)
}

// putBack releases a claim that got no outcome, so that it is read again.
func (d *Dispatcher) putBack(c *claim) {
	at := cursor.Of(c.ID, c.Record)
	c.queue.sources[at.List()].cursor.Rewind(at)
	d.release(c)
}

func (d *Dispatcher) emptyBuffers(q *queue) {
	for i := range q.sources {
		for c := q.sources[i].head(); c != nil; c = q.sources[i].head() {
			d.putBack(c)
		}
	}
}
