package listener

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/listener/internal/journal"
	"github.com/hookwheel/hookwheel/sched"
)

// maxRunningBytes bounds the bodies of the attempts under way, but for the last to start.
const maxRunningBytes = 32 << 20

// The lists of deliveries that are due.
const (
	firstAttempts = iota
	retries
)

// delivery is one that is in the journal, and its next attempt.
type delivery struct {
	journal.Attempt
	bytes int
	// ended says that the server wants no attempt after the one that is running.
	running, ended bool
	confirming     bool // The outbox has a confirmation that is not yet on its way.

	turn  sched.Turn[*delivery]
	timer sched.Timer[*delivery]
}

// change runs edit under the mutex, and then starts whatever has become possible.
// Every method in this file but change itself needs the mutex.
func (l *listener) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hadRoom := l.hasRoom()
	edit()
	if l.running.Err() == nil && l.setup != nil && !l.setup.paused && !l.reconciling {
		l.startDue(time.Now())
	}
	if len(l.outbox) > 0 && l.endpoint != "" {
		l.wakeReport.Send()
	}
	if !hadRoom && l.hasRoom() {
		l.wakePull.Send()
	}
}

func (l *listener) applySetup(setup *setup) {
	switch wasPaused := l.setup != nil && l.setup.paused; {
	case setup.paused && !wasPaused:
		l.notify(Paused, "The endpoint is paused or disabled; deliveries wait.")
	case wasPaused && !setup.paused:
		l.notify(Unpaused, "The endpoint is active again.")
	}
	l.setup = setup
	l.gate.Limits = setup.limits
}

func (l *listener) track(pending journal.Pending) {
	d := &delivery{Attempt: pending.Next, bytes: pending.Bytes}
	d.turn.Value, d.timer.Value = d, d
	l.pending[d.Delivery] = d
	l.pendingBytes += d.bytes
	l.schedule(d, pending.Due)
}

// schedule sets when a delivery's next attempt is due; zero is at once.
func (l *listener) schedule(d *delivery, due time.Time) {
	l.wheel.Cancel(&d.timer)
	d.turn.Leave()
	switch {
	case !due.IsZero():
		l.wheel.Set(&d.timer, due)
	case d.Number == 1:
		l.ready[firstAttempts].Join(&d.turn)
	default:
		l.ready[retries].Join(&d.turn)
	}
}

func (l *listener) release(d *delivery) {
	l.wheel.Cancel(&d.timer)
	d.turn.Leave()
	delete(l.pending, d.Delivery)
	l.pendingBytes -= d.bytes
}

// dropAll forgets deliveries that have ended on the server.
func (l *listener) dropAll(ids []string) {
	for _, id := range ids {
		if d := l.pending[id]; d != nil && d.running {
			d.ended = true
		} else if d != nil {
			l.drop(d)
		}
	}
}

func (l *listener) drop(d *delivery) {
	l.release(d)
	l.offers.remove(d.Delivery)
	if err := l.journal.Drop(d.Delivery); err != nil {
		l.fail(journalError(err))
	}
	if len(l.pending) == 0 {
		l.wakeReport.Send() // To trim the journal.
	}
}

// startDue starts what the limits allow, and sets the alarm for what is next.
func (l *listener) startDue(now time.Time) {
	l.wheel.Advance(now, func(d *delivery) { l.ready[retries].Join(&d.turn) })
	next, wanted := l.wheel.Next()
	for l.ready[firstAttempts].Len()+l.ready[retries].Len() > 0 && l.runningBytes < maxRunningBytes {
		if limit, until := l.gate.Check(now); limit != sched.NoLimit {
			if !until.IsZero() && (!wanted || until.Before(next)) {
				next, wanted = until, true
			}
			break
		}
		if other := 1 - l.lastReady; l.ready[other].Len() > 0 {
			l.lastReady = other
		}
		d, _ := l.ready[l.lastReady].Pop()
		d.running = true
		l.runningBytes += d.bytes
		l.gate.Started(now)
		setup := l.setup
		l.attempts.Go(func() { l.attempt(d, setup) })
	}
	if wanted {
		l.alarm.Reset(next.Sub(now))
	}
}
