package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/sched"
)

// An endpoint that a spread channel feeds has a queue in each partition, and the recipient must not notice.
// If it has no limits, its queues on one node share the automatic concurrency of one (this file). If it has,
// the gate in its own partition counts every attempt, and the other queues borrow turns there (loan.go).

// window is the automatic concurrency of an endpoint's queues on this node. A queue needs a place in it before
// it waits for slots, and the place then goes with the attempt. Queues take turns for places.
type window struct {
	sched.Window
	queues, places int
	inRules        int // The places whose attempts have yet to get through their filter and transform.
	waiting        sched.Turns[*queue]
	turn           sched.Turn[*window]
}

func (w *window) hasRoom() bool { return w.places < w.Limit() && w.inRules < maxInRules }

// spreadState is what a queue needs only if a spread channel feeds its endpoint.
type spreadState struct {
	window       *window // Set from its first use until the queue is forgotten.
	hasPlace     bool
	placeInRules bool // Its place counts in the window's inRules.
	windowTurn   sched.Turn[*queue]

	borrower
	lender *lender // Set while other partitions have loans, or ask for them.
}

func (q *queue) sharesWindow() bool {
	return q.endpoint != nil && q.endpoint.Spread && !q.endpoint.Limited()
}

func (q *queue) borrows() bool {
	return q.endpoint != nil && q.endpoint.Partition != q.partition.replica.Number && q.endpoint.Spread && q.endpoint.Limited()
}

// endpointAdmits reports whether the endpoint's other queues leave room for an attempt. Otherwise the queue waits for that.
func (d *Dispatcher) endpointAdmits(q *queue) bool {
	if q.sharesWindow() {
		d.dropLoan(q)
		return d.windowAdmits(q)
	}
	d.leaveWindow(q)
	if q.borrows() {
		return d.hasLoan(q)
	}
	d.dropLoan(q)
	return true
}

// leaveEndpoint gives up what endpointAdmits got for an attempt that will not start now.
func (d *Dispatcher) leaveEndpoint(q *queue) {
	d.leaveWindow(q)
	d.dropLoan(q)
}

func (d *Dispatcher) windowAdmits(q *queue) bool {
	if q.window == nil {
		if q.window = d.windows[q.id.Queue]; q.window == nil {
			q.window = new(window)
			q.window.turn.Value, d.windows[q.id.Queue] = q.window, q.window
		}
		q.window.queues++
		q.windowTurn.Value = q
	}
	switch w := q.window; {
	case q.hasPlace:
	case !w.hasRoom() || w.waiting.Len() > 0:
		w.waiting.Join(&q.windowTurn)
	default:
		q.takePlace()
	}
	return q.hasPlace
}

func (q *queue) takePlace() {
	q.window.places++
	if q.hasPlace, q.placeInRules = true, q.nextHasRules(); q.placeInRules {
		q.window.inRules++
	}
}

// leaveWindowRules stops counting a place as one that has rules to run, if the flag says that it is counted.
func (q *queue) leaveWindowRules(counted *bool) {
	if w := q.window; *counted {
		*counted = false
		if w.inRules--; w.waiting.Len() > 0 {
			q.partition.dispatcher.changedWindows.Join(&w.turn)
		}
	}
}

func (d *Dispatcher) leaveWindow(q *queue) {
	q.leaveWindowRules(&q.placeInRules)
	if q.windowTurn.Leave(); q.hasPlace {
		q.hasPlace = false
		d.returnPlace(q.window)
	}
}

func (d *Dispatcher) returnPlace(w *window) {
	if w.places--; w.waiting.Len() > 0 {
		d.changedWindows.Join(&w.turn)
	}
}

// serveWindows passes on the places that have come back.
func (d *Dispatcher) serveWindows(now time.Time) {
	for w, found := d.changedWindows.Pop(); found; w, found = d.changedWindows.Pop() {
		for w.waiting.Len() > 0 && w.hasRoom() {
			q, _ := w.waiting.Pop()
			q.takePlace()
			d.review(q, now)
		}
	}
}

// passTurn gives a claim that starts the place or the loan that its queue has.
func (q *queue) passTurn(c *claim) {
	c.hasPlace, q.hasPlace = q.hasPlace, false
	q.leaveWindowRules(&q.placeInRules) // From now on the claim counts itself.
	if q.loan != nil && q.loan.granted {
		c.loan, q.loan = q.loan, nil
	}
	if q.lender != nil {
		q.lender.lentLast = false
	}
}

// use is what came of a start.
type use uint8

const (
	notSent use = iota
	// sentOnly is a request that says nothing of the recipient's health.
	sentOnly
	attempted
)

func useOf(attempt *record.Attempt) use {
	if attempt == nil {
		return notSent
	}
	return attempted
}

// returnTurn gives back a claim's place or loan, with what the workspace has of its request.
func (d *Dispatcher) returnTurn(c *claim, used use, space *attempt.Workspace) {
	if c.loan != nil {
		ending := &record.LoanReturn{Sent: used != notSent, DurationUs: space.Result.Duration.Microseconds()}
		if used == attempted {
			ending.Feedback = new(uint32(space.Result.Feedback(space.Attempt.Timeout)))
		}
		go d.returnLoan(c.loan, ending)
	} else if w := c.queue.window; c.hasPlace {
		if used == attempted {
			w.Ended(space.Result.Feedback(space.Attempt.Timeout), w.places >= w.Limit())
		}
		d.returnPlace(w)
	}
	c.loan, c.hasPlace = nil, false
}

// forgetSpread frees what a queue that is being forgotten has of its endpoint's window or gate.
func (d *Dispatcher) forgetSpread(q *queue) {
	d.leaveEndpoint(q)
	q.loan = nil // A request that is under way returns whatever it gets.
	if w := q.window; w != nil {
		if w.queues--; w.queues == 0 {
			delete(d.windows, q.id.Queue)
		}
	}
}
