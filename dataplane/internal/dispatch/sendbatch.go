package dispatch

import (
	"slices"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// maxPooledBatchBytes keeps one huge body from staying in memory for the batches after it.
const maxPooledBatchBytes = 2 << 20

// batchRequests are pooled apart from the workspaces, so that an idle worker keeps no body.
var batchRequests = sync.Pool{New: func() any { return new(attempt.Batch) }}

// runBatch is run for a claim that stands for a batch.
func (d *Dispatcher) runBatch(first *claim, space *attempt.Workspace) *claim {
	b, q, p := first.batch, first.queue, first.queue.partition
	request := batchRequests.Get().(*attempt.Batch)
	defer func() {
		if space.DropBody(); request.Capacity() <= maxPooledBatchBytes {
			request.Reset()
			batchRequests.Put(request)
		}
	}()
	if b.changed != nil {
		d.followLanes(b)
	}
	d.begin(b.claims[:b.preload]...)
	outcome, err := d.deliverBatch(b, request, space)

	now := d.lock()
	first.batch = nil
	d.stopped(first)
	used := useOf(outcome.GetAttempt())
	if used == notSent && err == nil && request.TooLarge(&space.Result) {
		used = sentOnly
	}
	d.returnTurn(first, used, space)
	if p.ctx.Err() != nil { // As in run, the next leader repeats the call.
		q.gate.Withdrawn()
		for _, c := range b.claims {
			d.release(c)
		}
		return d.unlockAndTake(now)
	}
	switch used {
	case attempted:
		if q.attemptMade(space, now); space.Result.Succeeded() {
			q.batchLimit.Succeeded()
		}
	case sentOnly:
		q.gate.Withdrawn() // The request has had its turn, but says nothing of the recipient's health.
		q.answered(now)
		q.batchLimit.Refused(request.Bytes())
	default:
		q.attemptNotMade(first.start, outcome.GetUnsent()...)
	}
	if err != nil {
		d.storeFailed(q, err, now)
	}
	d.awaitRecord(b, outcome)
	d.review(q, now)
	next := d.unlockAndTake(now)

	if len(outcome.GetSent())+len(outcome.GetUnsent()) > 0 {
		p.replica.Submit(p.ctx, &record.Command{Kind: &record.Command_BatchOutcome{BatchOutcome: outcome}})
	}
	return next
}

// deliverBatch builds a batch, sends it and judges it. The outcome is nil if there is an error.
func (d *Dispatcher) deliverBatch(b *batch, request *attempt.Batch, space *attempt.Workspace) (*record.BatchOutcome, error) {
	first := b.claims[0]
	p := first.queue.partition
	deliveries := make([]*attempt.Delivery, len(b.claims))
	for i, c := range b.claims {
		deliveries[i] = &c.Delivery
	}
	request.Grow(b.room.bytes)
	taken, err := d.Builder.BuildBatch(p.ctx, p.replica, deliveries, b.maxBytes, request, space)
	if err != nil {
		return nil, err
	}
	d.builtBatch(b, taken, request)
	if request.Size() > 0 && !d.DestinationOf(first.Endpoint).Send(p.ctx, &space.Attempt, &space.Result) {
		return nil, errHandedOver
	}
	return d.Builder.ConcludeBatch(p.replica, request, space)
}

// builtBatch counts the body at its true size, and lets the deliveries that did not fit start another batch.
func (d *Dispatcher) builtBatch(b *batch, taken int, request *attempt.Batch) {
	first, payloadBytes := b.claims[0], 0
	for _, c := range b.claims[:taken] {
		payloadBytes += int(c.Record.PayloadBytes)
	}
	q := first.queue
	now := d.lock()
	defer d.unlock(now)
	if request.Size() == taken {
		q.growth.Learn(taken, payloadBytes, request.Bytes())
	}
	first.grant.Resize(1 + request.Bytes()/bytesPerSlot)
	if q.partition.ctx.Err() != nil {
		return
	}
	if first.inRules {
		first.leaveRules()
		q.gate.Delayed(now)
	}
	d.takeBack(b.claims[taken:])
	b.claims = b.claims[:taken]
	d.review(q, now)
}

// awaitRecord has the claims that the outcome names wait for its commit, and takes the others back.
func (d *Dispatcher) awaitRecord(b *batch, outcome *record.BatchOutcome) {
	first := b.claims[0]
	if outcome.GetAttempt() != nil {
		for _, c := range b.claims {
			c.stage = recording
		}
	} else {
		for _, unsent := range outcome.GetUnsent() {
			first.queue.partition.claims[ids.FromBytes(unsent.Delivery)].stage = recording
		}
		d.takeBack(slices.DeleteFunc(b.claims, func(c *claim) bool { return c.stage == recording }))
	}
	if first.stage == recording {
		first.grant.Resize(1)
	}
}

// takeBack undoes the start of claims that have spent no attempt. They are next in their lists again.
func (d *Dispatcher) takeBack(claims []*claim) {
	for _, c := range slices.Backward(claims) {
		switch {
		case c.stale:
			d.putBack(c)
		case !c.Record.IsQueued(): // A commit will offer it when it is first in its lane.
			d.release(c)
		default:
			c.grant.Release()
			c.queue.partition.attemptEnded()
			c.stage = buffered
			c.queue.countBuffered(c, 1)
			var alone claimList
			alone.push(c)
			c.source().ready.prepend(alone)
		}
	}
}
