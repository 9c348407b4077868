package dispatch

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/sched"
)

// Term is the dispatcher's work for one partition during one leadership. The
// dispatcher's mutex guards it.
type Term struct {
	dispatcher *Dispatcher
	ctx        context.Context // Ends with the leadership, and aborts its calls.
	replica    partition.Replica

	queues   map[ids.ID]*queue
	claims   map[ids.ID]*claim
	ended    bool
	quiesced bool
	attempts int           // Under way or being recorded.
	settled  chan struct{} // If not nil, closed once attempts is 0.

	toPurge     sched.Turns[*queue]
	purgeWanted chan struct{}
}

// Begin starts a term. Pass it every later commit's changes and then the
// stored queues, and call Run.
func (d *Dispatcher) Begin(ctx context.Context, replica partition.Replica) *Term {
	term := &Term{
		dispatcher:  d,
		ctx:         ctx,
		replica:     replica,
		queues:      map[ids.ID]*queue{},
		claims:      map[ids.ID]*claim{},
		purgeWanted: make(chan struct{}, 1),
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.terms[replica.Number], term.quiesced = term, d.quiesced[replica.Number] > 0
	return term
}

// Resume takes up a queue that was stored before the term began. Its backlog
// is read only as its turns come.
func (t *Term) Resume(id partition.QueueID, state *record.Queue) {
	if state.Pending == 0 {
		return
	}
	d := t.dispatcher
	now := d.lock()
	defer d.unlock(now)
	q := t.queue(id, state)
	q.sources[freshList].cursor, q.sources[dueList].cursor = position{}, position{}
	d.review(q, now)
}

func (t *Term) queue(id partition.QueueID, state *record.Queue) *queue {
	q := t.queues[id.Queue]
	if q == nil {
		q = newQueue(t, id, state)
		t.queues[id.Queue] = q
	}
	q.catalogIndex = max(q.catalogIndex, state.CatalogIndex)
	return q
}

// Observe acts on a commit.
func (t *Term) Observe(changes []partition.DeliveryChange) {
	if len(changes) == 0 {
		return
	}
	d := t.dispatcher
	now := d.lock()
	defer d.unlock(now)
	if t.ended {
		return
	}
	var unreviewed *queue // Changes come in runs for one queue, which one review serves.
	for i := range changes {
		if q := t.observe(&changes[i], now); q != nil && q != unreviewed {
			if unreviewed != nil {
				d.review(unreviewed, now)
			}
			unreviewed = q
		}
	}
	if unreviewed != nil {
		d.review(unreviewed, now)
	}
}

// observe returns the queue that the change touched, if any.
func (t *Term) observe(change *partition.DeliveryChange, now time.Time) *queue {
	d := t.dispatcher
	id := partition.QueueID{Project: change.Project, Queue: ids.FromBytes(change.Delivery.GetQueue())}
	q := t.queues[id.Queue]
	if c := t.claims[change.ID]; c != nil {
		if c.stage == underWay || (c.stage == recording && !change.Answered) {
			return nil // Its own outcome will bring the last word.
		}
		q = c.queue
		d.release(c)
	}
	if change.Queue != nil {
		q = t.queue(id, change.Queue)
		d.offer(q, change, now)
	}
	if q != nil {
		q.noteChange(change.ID)
	}
	return q
}

// Run returns once the leadership has ended and its calls are aborted. Their
// deliveries stay pending, for the next leader.
func (t *Term) Run() {
	t.purgeUntilEnd()

	d := t.dispatcher
	now := d.lock()
	t.ended = true
	delete(d.terms, t.replica.Number)
	for _, c := range t.claims {
		if c.stage != underWay {
			d.release(c)
		}
	}
	for _, q := range t.queues {
		d.forget(q)
	}
	settled := t.whenSettled()
	d.unlock(now)
	<-settled
}

func (t *Term) whenSettled() <-chan struct{} {
	if t.settled == nil {
		t.settled = make(chan struct{})
	}
	settled := t.settled
	t.closeIfSettled()
	return settled
}

func (t *Term) attemptEnded() {
	t.attempts--
	t.closeIfSettled()
}

func (t *Term) closeIfSettled() {
	if t.attempts == 0 && t.settled != nil {
		close(t.settled)
		t.settled = nil
	}
}

// Quiesce starts no more attempts in a partition until resume is called, and
// waits until those under way are recorded or ctx ends. Leadership that is
// handed over meanwhile repeats nothing.
func (d *Dispatcher) Quiesce(ctx context.Context, number uint16) (resume func()) {
	resume = func() { d.resume(number) }
	d.mu.Lock()
	d.quiesced[number]++
	term := d.terms[number]
	if term == nil {
		d.mu.Unlock()
		return resume
	}
	term.quiesced = true
	settled := term.whenSettled()
	d.mu.Unlock()

	select {
	case <-settled:
	case <-ctx.Done():
	}
	return resume
}

func (d *Dispatcher) resume(number uint16) {
	now := d.lock()
	defer d.unlock(now)
	d.quiesced[number]--
	if term := d.terms[number]; term != nil {
		term.quiesced = d.quiesced[number] > 0
		for _, q := range term.queues {
			d.review(q, now)
		}
	}
}
