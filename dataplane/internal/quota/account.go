package quota

import (
	"fmt"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// maxRetryAfter bounds the wait that senders are told, since an admin may raise the limit at any
// time.
const maxRetryAfter = time.Hour

type totals struct{ submissions, traffic int64 }

func (t totals) plus(other totals) totals {
	return totals{t.submissions + other.submissions, t.traffic + other.traffic}
}

// Account is one node's view of a project's usage this month. A nil account admits everything.
type Account struct {
	clock clock.Clock

	mu                   sync.Mutex
	limits               routing.Limits
	monthStart, monthEnd time.Time
	byPartition          map[uint16]totals
	counted              totals // This is the sum of byPartition.
	// expected is increased by what this node admits, and is raised to counted when that is higher.
	// A submission that is in both is therefore counted once.
	expected totals

	// The rate limit is a token bucket with room for one second of submissions. It can go below
	// zero.
	tokens   float64
	filledAt time.Time
	// overflow is the tokens that did not fit in the bucket since the last charge. Other nodes may
	// have used them.
	overflow float64
}

func (a *Account) burst() float64 { return max(a.limits.IngestPerSecond, 1) }

func (a *Account) setLimits(limits routing.Limits) {
	a.mu.Lock()
	defer a.mu.Unlock()
	rateChanged := limits.IngestPerSecond != a.limits.IngestPerSecond
	if a.limits = limits; rateChanged {
		a.tokens, a.filledAt = a.burst(), a.clock.Now()
	}
}

// catchUp brings the month and the bucket to the present.
func (a *Account) catchUp() time.Time {
	now := a.clock.Now()
	if !now.Before(a.monthEnd) || now.Before(a.monthStart) {
		a.monthStart = record.MonthStart(now)
		a.monthEnd = a.monthStart.AddDate(0, 1, 0)
		a.byPartition, a.counted, a.expected = map[uint16]totals{}, totals{}, totals{}
	}
	a.tokens += max(now.Sub(a.filledAt), 0).Seconds() * a.limits.IngestPerSecond
	a.overflow += max(a.tokens-a.burst(), 0)
	a.tokens, a.filledAt = min(a.tokens, a.burst()), now
	return now
}

// Admit counts a submission that adds traffic, or returns an *event.LimitError.
func (a *Account) Admit(traffic int) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.catchUp()
	if used, limit := max(a.expected.traffic, a.counted.traffic), a.limits.MonthlyTrafficBytes; limit > 0 && used >= limit {
		return &event.LimitError{
			RetryAfter: min(a.monthEnd.Sub(now), maxRetryAfter),
			Lasting:    true,
			Cause: fmt.Sprintf("the project has used %d bytes of traffic this month, and its monthly_traffic_limit_bytes is %d: wait until %s, or have an admin raise it",
				used, limit, a.monthEnd.Format(time.RFC3339)),
		}
	}
	if rate := a.limits.IngestPerSecond; rate > 0 {
		if a.tokens < 1 {
			return &event.LimitError{
				RetryAfter: time.Duration(min((1-a.tokens)/rate, maxRetryAfter.Seconds()) * float64(time.Second)),
				Cause:      fmt.Sprintf("the project is over its ingest_limit_per_second of %g: slow down, or have an admin raise it", rate),
			}
		}
		a.tokens--
	}
	a.expected = a.expected.plus(totals{submissions: 1, traffic: int64(traffic)})
	return nil
}

// Retract takes from the month's totals an admitted submission that was not stored.
func (a *Account) Retract(traffic int) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expected = a.expected.plus(totals{submissions: -1, traffic: -int64(traffic)})
}

func (a *Account) setCounted(month time.Time, partition uint16, counted totals) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.catchUp(); !month.Equal(a.monthStart) {
		return
	}
	before, known := a.byPartition[partition]
	if !known { // The month's earlier submissions must not be taken from the bucket.
		a.expected.submissions += counted.submissions
	}
	a.byPartition[partition] = counted
	a.counted = a.counted.plus(totals{counted.submissions - before.submissions, counted.traffic - before.traffic})
	a.expected.traffic = max(a.expected.traffic, a.counted.traffic)
}

// chargeOtherNodes takes from the bucket what the partitions have counted and this node did not admit.
func (a *Account) chargeOtherNodes() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.catchUp()
	others := max(a.counted.submissions-a.expected.submissions, 0)
	a.expected.submissions += others
	a.tokens, a.overflow = a.tokens-max(float64(others)-a.overflow, 0), 0
}
