package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	// idleLife is how long an empty queue remembers the concurrency that it reached.
	idleLife = 30 * time.Second
	// catalogGrace is how long an endpoint waits for a newer catalog than this
	// node has. After that it goes on as last seen, since none may be coming.
	catalogGrace = 3 * time.Second
)

// queue is an endpoint, or a host of jobs, that has work.
type queue struct {
	id           partition.QueueID
	term         *Term
	jobs         bool
	catalogIndex uint64            // The newest that one of its deliveries was routed by.
	endpoint     *routing.Endpoint // As of the last review; nil for jobs.

	sources             [lists]source
	lastList            int
	claims, running     int
	transforming        int // Those of running that have yet to get through their transform.
	slots               int
	loading, purging    bool
	changedWhileLoading map[ids.ID]struct{}

	window      sched.Window
	pacer       sched.Pacer
	streak      *record.Streak
	lastFailure time.Time // The end of the streak's last attempt, and never in the future.
	probes      int       // Attempts since the circuit opened.
	lastAnswer  time.Time
	timedOut    bool
	proven      bool      // It has answered before, however long ago.
	behindSince time.Time // Zero unless the node's catalog is older than catalogIndex.
	heldUntil   time.Time
	idleSince   time.Time

	timer                     sched.Timer[*queue]
	turn, loadTurn, purgeTurn sched.Turn[*queue]
}

func newQueue(term *Term, id partition.QueueID, state *record.Queue) *queue {
	q := &queue{id: id, term: term, jobs: state.Jobs, catalogIndex: state.CatalogIndex, streak: state.Streak}
	q.lastFailure = time.UnixMilli(state.Streak.GetLastMs())
	q.proven = state.Streak == nil && state.LastSuccessMs != 0
	q.timer.Value, q.turn.Value, q.loadTurn.Value, q.purgeTurn.Value = q, q, q, q
	q.sources[freshList].cursor, q.sources[dueList].cursor = nowhere, nowhere
	if state.LastStartUs != 0 {
		q.pacer.Started(time.UnixMicro(state.LastStartUs), 0, 0) // A long interval outlasts a restart.
	}
	return q
}

func (q *queue) concurrency() int {
	if q.endpoint != nil && q.endpoint.MaxConcurrency > 0 {
		return q.endpoint.MaxConcurrency
	}
	return q.window.Limit()
}

// nextList returns the list whose turn it is: the other one, if it has a claim ready.
func (q *queue) nextList() int {
	if other := (q.lastList + 1) % lists; q.sources[other].head() != nil {
		return other
	}
	return q.lastList
}

// next returns the claim that would start next, or nil.
func (q *queue) next() *claim { return q.sources[q.nextList()].head() }

func (q *queue) hasStoredWork() bool {
	return q.sources[freshList].cursor != nowhere || q.sources[dueList].cursor != nowhere
}

// review is called whenever anything about a queue has changed. It leaves the
// queue waiting for the right thing: its turn, a time, a read, or a commit.
func (d *Dispatcher) review(q *queue, now time.Time) {
	if d.prepare(q, now) {
		d.budget.turns[d.budget.standingOf(q, now)].Join(&q.turn)
	} else {
		q.turn.Leave()
	}
}

// prepare reports whether the queue could start an attempt now, given a slot.
func (d *Dispatcher) prepare(q *queue, now time.Time) bool {
	delete(d.behind, q)
	if q.claims == 0 && !q.loading && !q.purging && !q.hasStoredWork() {
		d.idle(q, now)
		return false
	}
	q.idleSince = time.Time{}
	if now.Before(q.heldUntil) {
		d.wheel.Set(&q.timer, q.heldUntil)
		return false
	}

	var hold hookwheelv1.StatusReason
	if q.endpoint, hold = d.configuration(q.id, q.jobs, q.catalogIndex); hold != unhindered {
		d.suspend(q, hold)
		return false
	}
	if d.awaitsCatalog(q, now) {
		d.behind[q] = struct{}{}
		d.wheel.Set(&q.timer, q.behindSince.Add(catalogGrace))
		return false
	}
	if !q.loading && (d.wantsLoad(q, freshList, now) || d.wantsLoad(q, dueList, now)) {
		d.requestLoad(q)
	}

	var wake time.Time
	if due := q.sources[dueList].cursor; due != nowhere && due.dueMS > now.UnixMilli() {
		wake = time.UnixMilli(due.dueMS)
	}
	mayStart := q.next() != nil && !q.term.quiesced
	if mayStart {
		limit, until := q.limit(now)
		mayStart = limit == unhindered
		if !until.IsZero() && (wake.IsZero() || until.Before(wake)) {
			wake = until
		}
	}
	if wake.IsZero() {
		d.wheel.Cancel(&q.timer)
	} else {
		d.wheel.Set(&q.timer, wake)
	}
	return mayStart
}

func (d *Dispatcher) awaitsCatalog(q *queue, now time.Time) bool {
	if d.Table.Index() >= q.catalogIndex {
		q.behindSince = time.Time{}
		return false
	}
	if q.behindSince.IsZero() {
		q.behindSince = now
	}
	return now.Sub(q.behindSince) < catalogGrace
}

func (d *Dispatcher) idle(q *queue, now time.Time) {
	if q.idleSince.IsZero() {
		q.idleSince = now
	}
	if end := q.idleSince.Add(idleLife); now.Before(end) {
		d.wheel.Set(&q.timer, end)
	} else {
		d.forget(q)
	}
}

func (d *Dispatcher) forget(q *queue) {
	d.wheel.Cancel(&q.timer)
	q.turn.Leave()
	q.loadTurn.Leave()
	delete(d.behind, q)
	delete(q.term.queues, q.id.Queue)
}

// suspend leaves all of a queue's work on disk until its configuration changes.
func (d *Dispatcher) suspend(q *queue, hold hookwheelv1.StatusReason) {
	d.emptyBuffers(q)
	d.wheel.Cancel(&q.timer)
	q.loadTurn.Leave()
	switch hold {
	case hookwheelv1.StatusReason_STATUS_REASON_CONFIGURATION:
		d.behind[q] = struct{}{}
	case hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DELETED:
		q.term.requestPurge(q)
	default:
	}
}

// takeTurn starts one attempt, unless the queue's case has changed while it waited.
func (d *Dispatcher) takeTurn(q *queue, now time.Time) {
	if !d.prepare(q, now) {
		return
	}
	if next := q.next(); next.delivery.AwaitsExpiry(now, d.Clock.Confirmed()) {
		// It stays on disk. Either the sweeper ends it, or the clock is put right and the term begins anew.
		d.release(next)
	} else if standing := d.budget.standingOf(q, now); d.budget.admits(standing, now) {
		d.start(q, standing, now)
	}
	d.review(q, now)
}

func (d *Dispatcher) start(q *queue, standing standing, now time.Time) {
	c := q.next()
	q.lastList = q.nextList()
	q.sources[q.lastList].ready.pop()
	d.bufferedBytes -= c.bytes

	c.stage, c.endpoint = underWay, q.endpoint
	d.budget.take(c, standing, now)
	c.startTransforming()
	q.started(now)
	q.term.attempts++
	d.started.push(c)
}
