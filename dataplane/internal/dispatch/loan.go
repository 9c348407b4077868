package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/client"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// A spread channel hands new deliveries to an endpoint's own partition if the endpoint has limits. Two kinds
// are elsewhere nonetheless: a backlog from before it had them, and the lanes of ordering keys. For each of their
// attempts the queue takes a loan: the gate in the endpoint's own partition counts the attempt as one of its own.

const (
	// loanWait is how long a request for a loan waits for the gate, before it is refused and made again.
	loanWait = 3 * time.Second
	// A loan must be used while it is fresh. Under a rate that is one gap between starts, within the first
	// two bounds, or late starts could come together. Other limits hold for as long as the loan is out.
	shortestFreshness, pacedFreshness, longestFreshness = time.Millisecond, 50 * time.Millisecond, 5 * time.Second
	// loanLife is when a loan that is never returned stops counting. The end of its borrower's leadership
	// would be too early, since an attempt may outlast that.
	loanLife       = routing.MaxTimeout + 2*longestFreshness
	loanRetryDelay = 100 * time.Millisecond
	// storedLoanGap is the gap between starts from which a loan's start is stored, as an attempt's is.
	storedLoanGap = time.Second
)

var errNoLongerLeading = errors.New("its leader has just stepped down")

// borrower is the state of a queue outside its endpoint's own partition.
type borrower struct {
	loan    *loan                    // Set while it has one, or asks for one.
	refusal hookwheelv1.StatusReason // Why its last request was refused.
	// kept has the slots of a turn that found its loan too old, while it asks for another.
	kept *keptTurn
}

// keptTurn is the slots that a queue was granted, and how many it had asked for.
type keptTurn struct {
	grant  sched.Grant[*queue]
	wanted int
}

// loan is one attempt's turn, as the borrower knows it.
type loan struct {
	queue     partition.QueueID
	from      uint16
	id        uint64
	replaces  uint64
	granted   bool
	grantedAt time.Time
}

func (d *Dispatcher) callLender(ctx context.Context, l *loan, ending *record.LoanReturn) (*record.LoanAnswer, error) {
	query := &record.LoanQuery{Project: l.queue.Project[:], Queue: l.queue.Queue[:], Id: l.id, Replaces: l.replaces, Ending: ending}
	return client.Ask[record.LoanAnswer](ctx, d.Partitions, l.from, &record.Query{Kind: &record.Query_Loan{Loan: query}})
}

// hasLoan reports whether a queue has a loan, however old. Otherwise it asks for one, unless it is doing so.
func (d *Dispatcher) hasLoan(q *queue) bool {
	if q.loan == nil {
		d.askForLoan(q, 0)
	}
	return q.loan.granted
}

func (d *Dispatcher) askForLoan(q *queue, replaces uint64) {
	q.loan = &loan{queue: q.id, from: q.endpoint.Partition, id: rand.Uint64() | 1, replaces: replaces}
	go d.borrow(q, q.loan)
}

// freshness returns how long after its grant a loan may be used.
func freshness(endpoint *routing.Endpoint) time.Duration {
	if endpoint.RatePerSecond == 0 {
		return longestFreshness
	}
	return max(time.Duration(min(float64(time.Second)/endpoint.RatePerSecond, float64(pacedFreshness))), shortestFreshness)
}

// renewsLoan reports whether a queue's loan has grown too old while it waited for its permit and slots. It then
// keeps both for the length of one more request, since it would otherwise wait for them again, with the same result.
func (d *Dispatcher) renewsLoan(q *queue, grant sched.Grant[*queue], now time.Time) bool {
	if q.loan == nil || !q.loan.granted || now.Sub(q.loan.grantedAt) <= freshness(q.endpoint) {
		return false
	}
	q.kept = &keptTurn{grant, q.slotsWanted()}
	d.askForLoan(q, q.loan.id)
	return true
}

func (d *Dispatcher) borrow(q *queue, l *loan) {
	answer, err := d.callLender(q.partition.ctx, l, nil)
	if err != nil {
		d.returnLoan(l, new(record.LoanReturn)) // Only the answer may have been lost.
		clock.Sleep(q.partition.ctx, loanRetryDelay)
	}
	granted := err == nil && answer.Refusal == notBlocked
	now := d.lock()
	if q.loan != l {
		d.mu.Unlock()
		if granted {
			d.returnLoan(l, new(record.LoanReturn))
		}
		return
	}
	defer d.unlock(now)
	if l.granted, l.grantedAt, q.refusal = granted, now, answer.GetRefusal(); !granted {
		q.loan = nil
	}
	leading := q.partition.ctx.Err() == nil
	if kept := q.kept; kept != nil && leading && granted && q.next() != nil && q.slotsWanted() <= kept.wanted {
		q.kept = nil
		d.takeTurn(q, kept.grant, now)
		return
	}
	if q.releaseKept(); leading {
		d.review(q, now)
	}
}

func (q *queue) releaseKept() {
	if q.kept != nil {
		q.kept.grant.Release()
		q.kept = nil
	}
}

// dropLoan returns a queue's unused loan. A request that is under way goes on, and leads to a review.
func (d *Dispatcher) dropLoan(q *queue) {
	q.releaseKept()
	if q.loan != nil && q.loan.granted {
		go d.returnLoan(q.loan, new(record.LoanReturn))
		q.loan = nil
	}
}

func (d *Dispatcher) returnLoan(l *loan, ending *record.LoanReturn) {
	_, _ = d.callLender(context.Background(), l, ending) // A loan that is not returned runs out.
}

// whyNoLoan returns the reason to show for a queue that waits for a loan.
func (q *queue) whyNoLoan() hookwheelv1.StatusReason {
	switch {
	case q.refusal != notBlocked:
		return q.refusal
	case q.endpoint != nil && (q.endpoint.RatePerSecond > 0 || q.endpoint.Interval > 0):
		return hookwheelv1.StatusReason_STATUS_REASON_RATE_LIMIT
	}
	return hookwheelv1.StatusReason_STATUS_REASON_CONCURRENCY
}

// lender is the state of a queue that other partitions borrow from.
type lender struct {
	loans map[uint64]*lent
	// Those that are renewing have had their turn, and go before those that are asking.
	asking, renewing sched.Turns[*lent]
	// lentLast says that the queue's own deliveries have the next turn.
	lentLast bool
}

// lent is a loan, or a request for one, as the lender knows it.
type lent struct {
	id      uint64
	turn    sched.Turn[*lent]
	granted chan struct{}
	start   uint64      // Its number at the gate.
	expiry  *time.Timer // Set once it is granted.
}

// awaitsReturn reports whether an interval has yet to begin, because only a loan's return says when its attempt started.
func (q *queue) awaitsReturn() bool {
	return q.gate.Limits.Interval > 0 && q.loansOut() > 0
}

// loansOut returns how many loans a queue has granted and not got back.
func (q *queue) loansOut() int {
	if q.lender == nil {
		return 0
	}
	return len(q.lender.loans) - q.lender.asking.Len() - q.lender.renewing.Len()
}

// AnswerLoan grants a loan once the endpoint's limits allow, or takes one back.
func (p *Partition) AnswerLoan(ctx context.Context, query *record.LoanQuery) ([]byte, error) {
	d, id := p.dispatcher, partition.QueueID{Project: ids.FromBytes(query.Project), Queue: ids.FromBytes(query.Queue)}
	if query.Ending != nil {
		p.whileLeading(func(now time.Time) {
			if q := p.queues[id.Queue]; q != nil {
				q.settleLoan(query.Replaces, new(record.LoanReturn), now) // The request may never have arrived.
				d.endLoan(q, query.Id, query.Ending, now)
			}
		})
		return nil, nil
	}
	state := new(record.Queue)
	err := p.replica.Read(func(store partition.Reader) error {
		_, err := store.Message(keys.With(keys.Queues(nil, id.Project), id.Queue), state)
		return err
	})
	if err != nil {
		return nil, err
	}
	var q *queue
	var request *lent
	if !p.whileLeading(func(now time.Time) {
		q = p.queue(id, state)
		q.settleLoan(query.Replaces, new(record.LoanReturn), now)
		request = q.request(query.Id, query.Replaces != 0)
		d.review(q, now)
	}) {
		return nil, errNoLongerLeading
	}

	waiting, cancel := context.WithTimeout(ctx, loanWait)
	defer cancel()
	select {
	case <-request.granted:
		return nil, nil
	case <-waiting.Done():
	}
	answer := &record.LoanAnswer{Refusal: hookwheelv1.StatusReason_STATUS_REASON_QUEUED}
	p.whileLeading(func(now time.Time) {
		if limit, _ := q.limit(now); limit != notBlocked {
			answer.Refusal = limit
		}
		d.endLoan(q, query.Id, new(record.LoanReturn), now)
	})
	return answer.MarshalVT()
}

// whileLeading takes a step with the dispatcher's mutex held, unless the leadership has ended.
func (p *Partition) whileLeading(step func(now time.Time)) bool {
	now := p.dispatcher.lock()
	if p.ended {
		p.dispatcher.mu.Unlock()
		return false
	}
	defer p.dispatcher.unlock(now)
	step(now)
	return true
}

// request puts a request in the line for loans, unless it is a repeat.
func (q *queue) request(id uint64, renews bool) *lent {
	if q.lender == nil {
		q.lender = &lender{loans: map[uint64]*lent{}}
	}
	l := q.lender.loans[id]
	if l == nil {
		l = &lent{id: id, granted: make(chan struct{})}
		l.turn.Value, q.lender.loans[id] = l, l
		if renews {
			q.lender.renewing.Join(&l.turn)
		} else {
			q.lender.asking.Join(&l.turn)
		}
	}
	return l
}

// lend grants the loans that the gate allows, in turn with the queue's own attempts. It returns when it
// will allow the next, or zero if something must happen first.
func (d *Dispatcher) lend(q *queue, now time.Time) (until time.Time) {
	for q.lender != nil && q.lender.asking.Len()+q.lender.renewing.Len() > 0 && !q.partition.quiesced {
		if limit, until := q.gate.Check(now); limit != sched.NoLimit {
			return until
		}
		limits, line, ownTurn := q.gate.Limits, &q.lender.asking, q.lender.lentLast && q.next() != nil
		if q.lender.renewing.Len() > 0 {
			line, ownTurn = &q.lender.renewing, false
		}
		if ownTurn || q.awaitsReturn() || limits.Interval > 0 && q.inRules > 0 {
			break
		}
		l, _ := line.Pop()
		l.start, q.lender.lentLast = q.gate.Started(now), true
		l.expiry = time.AfterFunc(loanLife, func() {
			q.partition.whileLeading(func(now time.Time) { d.endLoan(q, l.id, &record.LoanReturn{Sent: true}, now) })
		})
		close(l.granted)
		if limits.Interval >= storedLoanGap || limits.RatePerSecond > 0 && limits.RatePerSecond*storedLoanGap.Seconds() <= 1 {
			tally := &record.Tally{Project: q.id.Project.Bytes(), Queue: q.id.Queue.Bytes(), LoanStartUs: now.UnixMicro()}
			go q.partition.replica.Submit(q.partition.ctx, &record.Command{Kind: &record.Command_Tally{Tally: tally}})
		}
	}
	return time.Time{}
}

// endLoan settles a loan, and passes on the turn that this frees.
func (d *Dispatcher) endLoan(q *queue, id uint64, ending *record.LoanReturn, now time.Time) {
	q.settleLoan(id, ending, now)
	if q.partition.queues[q.id.Queue] == q { // A timer or a request may outlast its queue.
		d.review(q, now)
	}
}

// settleLoan ends a loan or withdraws a request, if the queue still has it.
func (q *queue) settleLoan(id uint64, ending *record.LoanReturn, now time.Time) {
	if q.lender == nil || q.lender.loans[id] == nil {
		return
	}
	l := q.lender.loans[id]
	start := now.Add(-time.Duration(ending.DurationUs) * time.Microsecond)
	switch {
	case l.expiry == nil:
		l.turn.Leave()
	case ending.Feedback != nil:
		q.gate.Ended(sched.Feedback(*ending.Feedback), start, now)
	case ending.Sent:
		q.gate.Withdrawn()
	default:
		q.gate.Withdrawn()
		q.gate.Refund(l.start)
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	if ending.Sent && q.gate.Limits.Interval > 0 {
		q.gate.Delayed(start)
	}
	if delete(q.lender.loans, id); len(q.lender.loans) == 0 {
		q.lender = nil
	}
}
