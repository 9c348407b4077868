package dispatch

import (
	"net/http"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const unhindered = hookwheelv1.StatusReason_STATUS_REASON_UNSPECIFIED

// The gaps between probes of an endpoint that is down double between these.
const (
	firstProbeGap = time.Second
	lastProbeGap  = time.Minute
)

// configuration returns a queue's endpoint, and what in the catalog holds the
// queue back.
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
			return nil, unhindered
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
	case endpoint.CLI != nil: // Its deliveries stay on disk, for package pickup.
		return endpoint, hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER
	default:
		return endpoint, unhindered
	}
}

// limit returns which of its limits keeps the queue from starting an attempt,
// and until when. The time is zero if an attempt must end first.
func (q *queue) limit(now time.Time) (hookwheelv1.StatusReason, time.Time) {
	if q.circuitOpen() {
		if q.running > 0 {
			return hookwheelv1.StatusReason_STATUS_REASON_CIRCUIT_OPEN, time.Time{}
		}
		const doublings = 6
		gap := min(firstProbeGap<<min(q.probes, doublings), lastProbeGap)
		if q.lastFailure.After(now) {
			q.lastFailure = now
		}
		if probe := q.lastFailure.Add(gap); now.Before(probe) {
			return hookwheelv1.StatusReason_STATUS_REASON_CIRCUIT_OPEN, probe
		}
	}
	if q.running >= q.concurrency() || q.awaitsTransforms() {
		return hookwheelv1.StatusReason_STATUS_REASON_CONCURRENCY, time.Time{}
	}
	if q.endpoint != nil && (q.endpoint.RatePerSecond > 0 || q.endpoint.Interval > 0) {
		q.pacer.Rewind(now)
		if next := q.pacer.Next(q.endpoint.RatePerSecond, q.endpoint.Interval); now.Before(next) {
			return hookwheelv1.StatusReason_STATUS_REASON_RATE_LIMIT, next
		}
	}
	return unhindered, time.Time{}
}

func (q *queue) circuitOpen() bool {
	return q.endpoint != nil && q.endpoint.CircuitBreaker &&
		q.endpoint.Health.Of(int(q.streak.GetFailures()), q.streak.Span()) == hookwheelv1.Health_HEALTH_DOWN
}

func (q *queue) started(now time.Time) {
	q.running++
	if q.circuitOpen() {
		q.probes++
	}
	if q.endpoint != nil {
		q.pacer.Started(now, q.endpoint.RatePerSecond, q.endpoint.Interval)
	}
}

// learn adjusts the queue to an attempt that still counts as running. The store
// keeps the same streak, but a limit cannot wait for the commit.
func (q *queue) learn(attempt *record.Attempt, timeout time.Duration, now time.Time) {
	q.streak, q.lastFailure = q.streak.After(attempt, false), attempt.End().Truncate(time.Millisecond)
	// An error page that stalls, or a token server that hangs, has another class but holds its slots as long.
	q.timedOut = attempt.ErrorClass == hookwheelv1.ErrorClass_ERROR_CLASS_TIMEOUT ||
		(!attempt.Succeeded() && attempt.DurationUs >= timeout.Microseconds())
	if !q.timedOut {
		q.lastAnswer, q.proven = now, true
	}
	switch {
	case attempt.Succeeded():
		q.probes = 0
		q.window.Succeeded(q.running >= q.window.Limit())
	case q.timedOut, attempt.ErrorClass == hookwheelv1.ErrorClass_ERROR_CLASS_CONNECTION,
		attempt.StatusCode == http.StatusTooManyRequests, attempt.StatusCode >= http.StatusInternalServerError:
		q.window.Overloaded()
	}
}

// WhyWaiting returns the reason that a pending delivery has not ended. It is
// exact on the leader of the delivery's partition.
func (d *Dispatcher) WhyWaiting(project, id ids.ID, delivery *record.Delivery) hookwheelv1.StatusReason {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.Clock.Now()
	queueID := partition.QueueID{Project: project, Queue: ids.FromBytes(delivery.Queue)}
	q := new(queue)
	if term := d.terms[id.Partition()]; term != nil {
		if c := term.claims[id]; c != nil && c.stage != buffered {
			return hookwheelv1.StatusReason_STATUS_REASON_IN_FLIGHT
		}
		if active := term.queues[queueID.Queue]; active != nil {
			q = active
		}
	}
	if _, hold := d.configuration(queueID, delivery.IsJob(), q.catalogIndex); hold != unhindered {
		return hold
	}
	if d.awaitsCatalog(q, now) {
		return hookwheelv1.StatusReason_STATUS_REASON_CONFIGURATION
	}
	if reason, early := delivery.WhyNotDue(now); early {
		return reason
	}
	if limit, _ := q.limit(now); limit != unhindered {
		return limit
	}
	return hookwheelv1.StatusReason_STATUS_REASON_QUEUED
}

// InFlight returns how many attempts this node has under way to an endpoint.
func (d *Dispatcher) InFlight(number uint16, endpoint ids.ID) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if term := d.terms[number]; term != nil && term.queues[endpoint] != nil {
		return term.queues[endpoint].running
	}
	return 0
}
