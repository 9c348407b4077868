package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

const notBlocked = hookwheelv1.StatusReason_STATUS_REASON_UNSPECIFIED

const (
	bytesPerSlot = 32 << 10
	// answerLife is how long a finished attempt shows that a recipient does not hang.
	answerLife = 2 * time.Second
	// maxTransforming keeps one endpoint from filling the queue for the transform workers, and
	// bounds the bodies that can grow before the budget has counted them.
	maxTransforming = 4
)

var limitReasons = [...]hookwheelv1.StatusReason{
	sched.NoLimit:          notBlocked,
	sched.CircuitOpen:      hookwheelv1.StatusReason_STATUS_REASON_CIRCUIT_OPEN,
	sched.ConcurrencyLimit: hookwheelv1.StatusReason_STATUS_REASON_CONCURRENCY,
	sched.RateLimit:        hookwheelv1.StatusReason_STATUS_REASON_RATE_LIMIT,
}

// configuration returns a queue's endpoint, and what in the catalog blocks the queue.
func (d *Dispatcher) configuration(id partition.QueueID, jobs bool, routedBy uint64) (*routing.Endpoint, hookwheelv1.StatusReason) {
	// Only a table that is as new as the deliveries can tell a deleted endpoint from one that is yet to come.
	missing := hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DELETED
	if d.Table.Index() < routedBy {
		missing = hookwheelv1.StatusReason_STATUS_REASON_CONFIGURATION
	}
	if jobs {
		switch project := d.Table.Project(id.Project); {
		case project == nil:
			return nil, missing
		case project.Fault != nil:
			return nil, hookwheelv1.StatusReason_STATUS_REASON_CONFIGURATION
		default:
			return nil, notBlocked
		}
	}
	switch endpoint := d.Table.Endpoint(id.Queue); {
	case endpoint == nil:
		return nil, missing
	case endpoint.Fault != nil:
		return endpoint, hookwheelv1.StatusReason_STATUS_REASON_CONFIGURATION
	case endpoint.Disabled:
		return endpoint, hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DISABLED
	case endpoint.Paused:
		return endpoint, hookwheelv1.StatusReason_STATUS_REASON_PAUSED
	case endpoint.CLI != nil: // Its deliveries stay on disk until a listener takes them from its Feed.
		return endpoint, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER
	default:
		return endpoint, notBlocked
	}
}

// setEndpoint applies an endpoint's present settings to its queue.
func (q *queue) setEndpoint(endpoint *routing.Endpoint) {
	if q.endpoint == endpoint {
		return
	}
	if q.endpoint, q.gate.Limits = endpoint, (sched.Limits{}); endpoint == nil {
		return
	}
	q.gate.Limits = sched.Limits{MaxConcurrency: endpoint.MaxConcurrency, RatePerSecond: endpoint.RatePerSecond, Interval: endpoint.Interval}
	if endpoint.CircuitBreaker {
		q.gate.Limits.BreakerFailures, q.gate.Limits.BreakerSpan = endpoint.Health.DownFailures, endpoint.Health.DownDuration
	}
}

// limit returns which of its limits keeps the queue from starting an attempt,
// and until when. The time is zero if an attempt must end first.
func (q *queue) limit(now time.Time) (sched.Limit, time.Time) {
	limit, until := q.gate.Check(now)
	// An interval can be kept only if transforms run one at a time.
	if limit != sched.CircuitOpen && (q.transforming >= maxTransforming || q.transforming > 0 && q.gate.Limits.Interval > 0) {
		return sched.ConcurrencyLimit, time.Time{}
	}
	return limit, until
}

// classOf says how the budget should treat the queue's next attempt.
func (d *Dispatcher) classOf(q *queue, now time.Time) sched.Class {
	switch next, running := q.next(), q.gate.Running(); {
	case q.timedOut, q.slots >= d.Slots/4:
		return sched.Suspect
	case running == 0 && (next == nil || next.slotsNeeded() == 1):
		return sched.Idle
	case running == 0 && q.hasAnswered, now.Sub(q.lastAnswer) < answerLife:
		return sched.Responsive
	default:
		return sched.Suspect
	}
}

// shrink gives back all but keep of a claim's slots.
func (d *Dispatcher) shrink(c *claim, keep int) {
	c.queue.slots -= c.grant.Slots() - keep
	d.budget.Shrink(&c.grant, keep)
}
