package listener

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/listener/internal/journal"
	"github.com/hookwheel/hookwheel/sched"
)

// mostRunningBytes bounds the bodies of the attempts under way, but for the last to start.
const mostRunningBytes = 32 << 20

// The lists of deliveries that are due.
const (
	firstAttempts = iota
	retries
)

// delivery is one that the journal holds, and its next attempt.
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
	if l.running.Err() == nil && l.setup != nil && !l.setup.paused && !l.gated {
		l.startDue(time.Now())
	}
	if len(l.outbox) > 0 && l.endpoint != "" {
		wake(l.wakeReport)
	}
	if !hadRoom && l.hasRoom() {
		wake(l.wakePull)
	}
}

func (l *listener) adopt(setup *setup) {
	switch wasPaused := l.setup != nil && l.setup.paused; {
	case setup.paused && !wasPaused:
		l.notify(Paused, "The endpoint is paused or disabled; deliveries wait.")
	case wasPaused && !setup.paused:
		l.notify(Unpaused, "The endpoint is active again.")
	}
	l.setup = setup
	l.gate.Limit(setup.limits)
}

func (l *listener) hold(held journal.Held) {
	d := &delivery{Attempt: held.Next, bytes: held.Bytes}
	d.turn.Value, d.timer.Value = d, d
	l.held[d.Delivery] = d
	l.heldBytes += d.bytes
	l.schedule(d, held.Due)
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
	delete(l.held, d.Delivery)
	l.heldBytes -= d.bytes
}

// dropAll forgets deliveries that have ended on the server.
func (l *listener) dropAll(ids []string) {
	for _, id := range ids {
		if d := l.held[id]; d != nil && d.running {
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
	if len(l.held) == 0 {
		wake(l.wakeReport) // To trim the journal.
	}
}

// startDue starts what the limits allow, and sets the alarm for what is next.
func (l *listener) startDue(now time.Time) {
	l.wheel.Advance(now, func(d *delivery) { l.ready[retries].Join(&d.turn) })
	next, wanted := l.wheel.Next()
	for l.ready[firstAttempts].Len()+l.ready[retries].Len() > 0 && l.runningBytes < mostRunningBytes {
		if open, until := l.gate.Open(now); !open {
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
