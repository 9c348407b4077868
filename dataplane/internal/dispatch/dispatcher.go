// Package dispatch decides when each pending delivery is attempted, makes the
// attempt, and commits its outcome. It works for the partitions that this node
// leads.
//
// The queue of record is on disk. Memory holds, for each queue with work, two
// cursors into its stored lists and a short run of claims: deliveries that are
// about to start, under way, or waiting for their outcome to commit. A commit
// hands new deliveries straight to an up-to-date queue; otherwise it only moves
// a cursor back, and they are read when their turn nears. So memory follows the
// number of active queues and never the backlog, and dropping anything from
// memory is always safe.
//
// One mutex guards it all. Nothing blocks or touches the disk while holding it.
package dispatch

import (
	"log/slog"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/dataplane/rules"
	"github.com/hookwheel/hookwheel/sched"
)

// Config is what a Dispatcher needs.
type Config struct {
	Table  *routing.Table
	Sender *httpclient.Sender
	Rules  *rules.Engine
	Clock  clock.Clock
	IDs    *ids.Generator
	Logger *slog.Logger
	// Slots is the node's in-flight budget. An attempt takes one slot, and
	// another for each 32 KiB of its payload.
	Slots int
}

// Dispatcher serves all the partitions that a node leads, so that they share
// one budget and one timing wheel.
type Dispatcher struct {
	Config
	workers workers

	mu            sync.Mutex
	terms         map[uint16]*Term
	quiesced      map[uint16]int      // By partition, so that it holds for a term that is only beginning.
	behind        map[*queue]struct{} // Queues that wait for this node's catalog to catch up.
	budget        budget
	bufferedBytes int
	toLoad        sched.Turns[*queue]
	loaders       int
	started       claimList // Attempts to hand to workers once the mutex is released.

	wheel     *sched.Wheel[*queue]
	alarmAt   time.Time // Zero if no alarm is set.
	stopAlarm func()
}

// New returns a dispatcher that leads nothing yet.
func New(config Config) *Dispatcher {
	d := &Dispatcher{
		Config:    config,
		terms:     map[uint16]*Term{},
		quiesced:  map[uint16]int{},
		behind:    map[*queue]struct{}{},
		budget:    budget{total: config.Slots},
		wheel:     sched.NewWheel[*queue](config.Clock.Now()),
		stopAlarm: func() {},
	}
	d.workers = workers{idle: make(chan *claim), run: d.run}
	config.Table.Watch(d.configurationChanged)
	return d
}

// Close ends the dispatcher's goroutines. Every term must have ended.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopAlarm()
	close(d.workers.idle)
}

// lock takes the mutex and returns the time that the step works with.
func (d *Dispatcher) lock() time.Time {
	d.mu.Lock()
	return d.Clock.Now()
}

// unlock starts whatever the step made possible, and releases the mutex.
func (d *Dispatcher) unlock(now time.Time) {
	if first := d.unlockAndTake(now); first != nil {
		d.workers.hand(first)
	}
}

// unlockAndTake is unlock for a worker, which keeps one attempt for itself.
func (d *Dispatcher) unlockAndTake(now time.Time) *claim {
	for q := d.budget.nextTurn(now); q != nil; q = d.budget.nextTurn(now) {
		d.takeTurn(q, now)
	}
	d.setAlarm(d.wheel.Next())
	d.setAlarm(d.budget.wake(now))
	started := d.started
	d.started = claimList{}
	d.mu.Unlock()

	first := started.pop()
	for c := started.pop(); c != nil; c = started.pop() {
		d.workers.hand(c)
	}
	return first
}

// setAlarm makes the alarm ring no later than at, if it is wanted.
func (d *Dispatcher) setAlarm(at time.Time, wanted bool) {
	if !wanted || (!d.alarmAt.IsZero() && !at.Before(d.alarmAt)) {
		return
	}
	d.stopAlarm()
	d.alarmAt, d.stopAlarm = at, d.Clock.Alarm(at, d.alarmRang)
}

func (d *Dispatcher) alarmRang() {
	now := d.lock()
	defer d.unlock(now)
	d.alarmAt = time.Time{}
	d.wheel.Advance(now, func(q *queue) { d.review(q, now) })
}

func (d *Dispatcher) configurationChanged(change routing.Change) {
	now := d.lock()
	defer d.unlock(now)
	for q := range d.behind {
		d.review(q, now)
	}
	for _, term := range d.terms {
		for _, endpoint := range change.Endpoints {
			if q := term.queues[endpoint]; q != nil {
				d.review(q, now)
			}
		}
	}
}
