package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched"
)

// This file lends the dispatcher's rules to the attempts that listeners make.

// Conclude returns the outcome of an attempt: its record, and what follows from it.
func Conclude(number int, result *httpclient.Result, policy *sched.RetryPolicy) *record.Outcome {
	outcome, space := &record.Outcome{Number: uint32(number)}, workspace{result: *result}
	space.describe(outcome)
	judge(outcome, result, policy)
	return outcome
}

// FailOver names who takes over, if the outcome is a death and the endpoint has a failover.
func (d *Dispatcher) FailOver(outcome *record.Outcome, endpoint *routing.Endpoint, delivery *record.Delivery, payload *record.Payload) {
	d.addFailover(outcome, &claim{endpoint: endpoint, delivery: delivery}, payload)
}

// Gate applies one endpoint's limits and circuit breaker. The zero value is
// ready. It is not safe for concurrent use.
type Gate struct{ queue queue }

// Limit takes the limits from endpoint from now on.
func (g *Gate) Limit(endpoint *routing.Endpoint) { g.queue.endpoint = endpoint }

// Resume tells the gate when an earlier process last started an attempt.
func (g *Gate) Resume(lastStart time.Time) { g.queue.pacer.Started(lastStart, 0, 0) }

// Open reports whether an attempt may start. If not, until is when one may, or
// zero if another must end first.
func (g *Gate) Open(now time.Time) (open bool, until time.Time) {
	limit, until := g.queue.limit(now)
	return limit == unhindered, until
}

// Started counts an attempt as under way.
func (g *Gate) Started(now time.Time) { g.queue.started(now) }

// Ended learns from an attempt that was under way.
func (g *Gate) Ended(attempt *record.Attempt, timeout time.Duration, now time.Time) {
	g.queue.learn(attempt, timeout, now)
	g.queue.running--
}

// Withdrawn ends an attempt that was never made.
func (g *Gate) Withdrawn() { g.queue.running-- }
