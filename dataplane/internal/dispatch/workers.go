package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// maxIdleWorkers keeps grown stacks and buffers for the next burst, at a bounded cost.
const maxIdleWorkers = 512

var errHandedOver = errors.New("the destination handed an attempt over, which it may do only from a feed")

// workers are the goroutines that make attempts. The budget bounds their number.
type workers struct {
	run func(*claim, *attempt.Workspace) (next *claim)

	mu sync.Mutex
	// idle has a channel for each worker that waits. The last to finish goes first, since its memory is still in the processor's cache.
	idle   []chan *claim
	closed bool
}

func (w *workers) hand(c *claim) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(c)
		return
	}
	worker := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	worker <- c
}

func (w *workers) work(c *claim) {
	var space attempt.Workspace
	next := make(chan *claim, 1)
	for c != nil {
		if c = w.run(c, &space); c == nil && w.wait(next) {
			c = <-next
		}
	}
}

// wait makes a worker idle, unless it should end.
func (w *workers) wait(worker chan *claim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, worker)
	return true
}

func (w *workers) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, worker := range w.idle {
		close(worker)
	}
	w.idle, w.closed = nil, true
}

// deliver builds a delivery's next attempt, sends it and judges it, for a worker and for a Feed alike.
// It calls built before it sends. The outcome is nil if the destination handed the attempt over,
// and there is an error only if nothing was sent.
func (p *Partition) deliver(ctx context.Context, delivery *attempt.Delivery, to destination.Destination, space *attempt.Workspace, built func()) (*record.Outcome, error) {
	builder := p.dispatcher.Builder
	defer space.DropBody()
	if ended, err := builder.Build(ctx, p.replica, delivery, space); ended != nil || err != nil {
		return ended, err
	}
	built()
	if !to.Send(ctx, &space.Attempt, &space.Result) {
		space.GiveUpBody()
		return nil, nil
	}
	return builder.Conclude(delivery, space), nil
}

// run makes a claim's attempt and submits its outcome. It returns the worker's next claim, if one can start.
func (d *Dispatcher) run(c *claim, space *attempt.Workspace) *claim {
	if c.batch != nil {
		return d.runBatch(c, space)
	}
	q, p := c.queue, c.queue.partition
	d.begin(c)
	outcome, err := p.deliver(p.ctx, &c.Delivery, d.DestinationOf(c.Endpoint), space, func() {
		if c.inRules {
			d.passedRules(c, space.Growth())
		}
	})

	if outcome == nil && err == nil {
		err = errHandedOver
	}

	now := d.lock()
	// A call that was aborted says nothing about the recipient, and the next leader repeats it.
	aborted := p.ctx.Err() != nil
	if aborted {
		outcome = nil
	}
	d.returnTurn(c, useOf(outcome.GetAttempt()), space)
	if d.stopped(c); outcome.GetAttempt() != nil {
		q.attemptMade(space, now)
	} else {
		q.attemptNotMade(c.start, outcome)
	}
	switch {
	case outcome != nil:
		// One slot stays taken until the outcome commits, so a stalled log stops the sending too.
		c.stage, c.Payload = recording, nil
		c.grant.Resize(1)
	case aborted:
		d.release(c)
	default:
		d.putBack(c)
		d.storeFailed(q, err, now)
	}
	if !aborted {
		d.review(q, now)
	}
	next := d.unlockAndTake(now)

	if outcome != nil {
		p.replica.Submit(p.ctx, space.Command(outcome))
	}
	return next
}

// stopped gives back what a claim needs only while its attempt is under way.
func (d *Dispatcher) stopped(c *claim) {
	c.leaveRules()
	d.returnPermit(c.host)
	c.host = nil
}

// attemptMade adjusts the queue to a result. The store counts the same failures, but a limit cannot wait for the commit.
func (q *queue) attemptMade(space *attempt.Workspace, now time.Time) {
	feedback := space.Result.Feedback(space.Attempt.Timeout)
	q.gate.Ended(feedback, space.Result.Start, space.Result.End())
	if q.timedOut = feedback == sched.Timeout; !q.timedOut {
		q.answered(now)
	}
}

func (q *queue) answered(now time.Time) { q.lastAnswer, q.hasAnswered, q.timedOut = now, true, false }

// attemptNotMade gives the turn of a start to the next attempt. Its deliveries' outcomes may be nil.
func (q *queue) attemptNotMade(start uint64, outcomes ...*record.Outcome) {
	q.gate.Withdrawn()
	q.gate.Refund(start)
	for _, outcome := range outcomes {
		// After a failed transform the next ones may spin too, and must not fill the node's slots.
		q.timedOut = q.timedOut || outcome.GetReason() == hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_ERROR
	}
}

// passedRules counts what a transform added to the body, and lets the queue's next attempt start while this one is sent.
func (d *Dispatcher) passedRules(c *claim, growth int) {
	now := d.lock()
	defer d.unlock(now)
	q := c.queue
	c.leaveRules()
	c.grant.Resize(c.grant.Amount() + growth/bytesPerSlot)
	q.gate.Delayed(now)
	if q.partition.ctx.Err() == nil {
		d.review(q, now)
	}
}
