package dispatch

import (
	"errors"

	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/rules"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// mostTransforming keeps one endpoint from filling the line for the workers, and
// bounds the bodies that can grow before the budget has counted them.
const mostTransforming = 4

func transforms(endpoint *routing.Endpoint) bool { return endpoint != nil && endpoint.Transform != "" }

// awaitsTransforms reports whether the queue must let a transform end before it
// starts another attempt. An interval can only be kept if they go one by one.
func (q *queue) awaitsTransforms() bool {
	return q.transforming >= mostTransforming || q.transforming > 0 && q.endpoint != nil && q.endpoint.Interval > 0
}

// transform puts the call through its endpoint's transform. If that ends the
// delivery, it fills in the outcome and reports false.
func (d *Dispatcher) transform(c *claim, call *httpclient.Attempt, channel *routing.Channel, outcome *record.Outcome) (goOn bool, err error) {
	event := rules.Event{Type: call.EventType, Request: call.Request, MaxBodyBytes: routing.MaxBodyBytes}
	if channel != nil {
		event.MaxBodyBytes = channel.MaxBodyBytes
	}
	output, err := d.Rules.Transform(c.queue.term.ctx, c.endpoint.ID, c.endpoint.Transform, event)
	switch {
	case errors.As(err, new(rules.Failure)):
		outcome.Status, outcome.Reason = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_ERROR
		outcome.Detail = rules.Detail(err)
		d.doubt(c.queue)
	case err != nil:
		return false, err
	case output == nil:
		outcome.Status, outcome.Reason = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_SKIPPED
	default:
		d.transformed(c, len(output.Request.Body)-len(call.Request.Body))
		call.Request, call.TransformHeaders, call.Transform = output.Request, output.Headers, c.endpoint.TransformWords
		return true, nil
	}
	outcome.TimeMs = d.Clock.Now().UnixMilli()
	return false, nil
}

// transformed lets the queue's next attempt start while this one is sent.
func (d *Dispatcher) transformed(c *claim, growth int) {
	now := d.lock()
	defer d.unlock(now)
	q := c.queue
	c.stopTransforming()
	d.budget.grow(c, max(growth, 0)/bytesPerSlot)
	q.pacer.Delayed(now)
	if q.term.ctx.Err() == nil {
		d.review(q, now)
	}
}

// doubt treats a failed transform like a timeout: its successors may spin, or
// wait behind others that do, and must not fill the node's slots meanwhile.
func (d *Dispatcher) doubt(q *queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q.timedOut = true
}

func (c *claim) startTransforming() {
	if c.transforming = transforms(c.endpoint); c.transforming {
		c.queue.transforming++
	}
}

func (c *claim) stopTransforming() {
	if c.transforming {
		c.transforming = false
		c.queue.transforming--
	}
}

// grow counts what a transform has added to a body.
func (b *budget) grow(c *claim, slots int) {
	c.slots += slots
	c.queue.slots += slots
	b.used += slots
	if c.doubtful {
		b.usedByDoubtful += slots
	}
}
