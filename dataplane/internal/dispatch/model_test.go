package dispatch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch/dispatchtest"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

const (
	pending   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
	succeeded = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	dead      = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	canceled  = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED
)

var retryDelays = []time.Duration{time.Second, time.Minute}

// call is an attempt that waits for the test to give it a status.
type call struct {
	delivery ids.ID
	number   int
	status   chan int
}

// recipient is a destination whose calls the test answers.
type recipient struct {
	now   func() time.Time
	calls chan *call
}

func (r *recipient) Send(ctx context.Context, a *attempt.Attempt, result *attempt.Result) bool {
	id, _ := ids.Delivery.Parse(string(a.DeliveryID))
	c := &call{delivery: id, number: a.Number, status: make(chan int, 1)}
	r.calls <- c
	*result = attempt.Result{Class: hookwheelv1.ErrorClass_ERROR_CLASS_STATUS}
	select {
	case result.Status = <-c.status:
	case <-ctx.Done():
	}
	if result.Start = r.now(); result.Status == http.StatusOK {
		result.Class = hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED
	}
	return true
}

type modelDelivery struct {
	id       ids.ID
	status   hookwheelv1.DeliveryStatus
	attempts int
	due      time.Time
	call     *call // Nil unless an attempt is under way.
}

type modelEndpoint struct {
	id           ids.ID
	concurrency  int
	fifo, paused bool
	deliveries   []*modelDelivery
}

func (e *modelEndpoint) where(matches func(*modelDelivery) bool) []*modelDelivery {
	return slices.DeleteFunc(slices.Clone(e.deliveries), func(d *modelDelivery) bool { return !matches(d) })
}

func (e *modelEndpoint) running() []*modelDelivery {
	return e.where(func(d *modelDelivery) bool { return d.call != nil })
}

func (e *modelEndpoint) waiting() []*modelDelivery {
	return e.where(func(d *modelDelivery) bool { return d.status == pending && d.call == nil })
}

// startable returns the deliveries of which any may start now.
func (e *modelEndpoint) startable(now time.Time) []*modelDelivery {
	waiting, running := e.waiting(), len(e.running())
	if e.paused || running >= e.concurrency || e.fifo && running > 0 {
		return nil
	}
	if e.fifo {
		waiting = waiting[:min(len(waiting), 1)]
	}
	return slices.DeleteFunc(waiting, func(d *modelDelivery) bool { return d.due.After(now) })
}

// model is the plainest statement of what the scheduler must do: start whatever may start, and nothing else.
type model struct {
	*dispatchtest.Node
	t         *testing.T
	random    *rand.Rand
	recipient *recipient
	endpoints []*modelEndpoint
	leading   *dispatch.Partition
	resign    func()
}

func (m *model) addEndpoint(fifo bool) *modelEndpoint {
	settings := &hookwheelv1.Endpoint{MaxConcurrency: new(int32(2)), Retry: new(hookwheelv1.RetryPolicy)}
	for _, delay := range retryDelays {
		settings.Retry.Schedule = append(settings.Retry.Schedule, durationpb.New(delay))
	}
	if fifo {
		settings.Ordering = hookwheelv1.Ordering_ORDERING_FIFO.Enum()
	}
	return &modelEndpoint{id: m.AddEndpoint(settings), concurrency: 2, fifo: fifo}
}

// settle waits for every attempt that may start, and fails on any other.
func (m *model) settle() {
	m.t.Helper()
	now := m.Clock.Now()
	startable := func() (all []*modelDelivery) {
		for _, e := range m.endpoints {
			all = append(all, e.startable(now)...)
		}
		return all
	}
	for allowed := startable(); len(allowed) > 0; allowed = startable() {
		select {
		case c := <-m.recipient.calls:
			i := slices.IndexFunc(allowed, func(d *modelDelivery) bool { return d.id == c.delivery })
			if i < 0 || c.number != allowed[i].attempts+1 {
				m.t.Fatalf("attempt %d must not start at %d for %v", c.number, now.UnixMilli(), m.Delivery(c.delivery))
			}
			allowed[i].call = c
		case <-time.After(raftlogtest.Patience):
			m.t.Fatalf("no attempt started for %v", m.Delivery(allowed[0].id))
		}
	}
	raftlogtest.Eventually(m.t, "the dispatcher to be idle", func() bool {
		idle, _, _ := m.leading.Idle()
		return idle
	})
	for _, e := range m.endpoints {
		if got, want := m.Dispatcher.InFlight(0, e.id), len(e.running()); got != want {
			m.t.Fatalf("%d attempts are under way, want %d", got, want)
		}
	}
}

func (m *model) answer(d *modelDelivery, status int) {
	d.call.status <- status
	d.call = nil
	switch d.attempts++; {
	case status == http.StatusOK:
		d.status = succeeded
	case status == http.StatusGone, d.attempts > len(retryDelays):
		d.status = dead
	default:
		d.due = m.Clock.Now().Add(retryDelays[d.attempts-1])
	}
	m.awaitStored(d)
}

func (m *model) awaitStored(d *modelDelivery) {
	m.t.Helper()
	raftlogtest.Eventually(m.t, fmt.Sprintf("status %v after %d attempts", d.status, d.attempts), func() bool {
		stored := m.Delivery(d.id)
		return stored.Status == d.status && len(stored.Attempts) == d.attempts
	})
}

func (m *model) step() {
	place := m.random.IntN(len(m.endpoints))
	e := m.endpoints[place]
	running, waiting := e.running(), e.waiting()
	switch choice := m.random.IntN(100); {
	case choice < 8:
		var due time.Time
		if m.random.IntN(3) == 0 {
			due = m.Clock.Now().Add(time.Duration(1+m.random.IntN(90)) * time.Second)
		}
		// The largest batch is more than one load reads.
		for _, id := range m.Publish(e.id, []int{1, 2, 3, 24}[m.random.IntN(4)], []byte("body"), due) {
			e.deliveries = append(e.deliveries, &modelDelivery{id: id, status: pending, due: due})
		}
	case choice < 20:
		m.Clock.Advance([]time.Duration{time.Second - time.Millisecond, time.Millisecond, 31 * time.Second, time.Minute}[m.random.IntN(4)])
	case choice < 24:
		e.paused = !e.paused && m.random.IntN(2) == 0
		m.Edit(e.id, func(settings *hookwheelv1.Endpoint) { settings.Paused = &e.paused })
	case choice < 27:
		e.concurrency = 1 + m.random.IntN(4)
		m.Edit(e.id, func(settings *hookwheelv1.Endpoint) { settings.MaxConcurrency = new(int32(e.concurrency)) })
	case choice < 30: // A new leader repeats the aborted attempts under their numbers.
		m.resign()
		for len(m.recipient.calls) > 0 { // A late alarm may have started one as the leadership ended.
			<-m.recipient.calls
		}
		for _, e := range m.endpoints {
			for _, d := range e.running() {
				d.call = nil
			}
		}
		_, m.leading, m.resign = m.Lead()
	case choice < 34 && len(waiting) > 0:
		d := waiting[m.random.IntN(len(waiting))]
		d.status = canceled
		m.Cancel(d.id)
	case choice < 38 && len(waiting) > 0:
		if d := waiting[m.random.IntN(len(waiting))]; d.attempts > 0 && d.due.After(m.Clock.Now()) {
			d.due = m.Clock.Now()
			m.RetryNow(d.id)
		}
	case choice == 38 && len(running) == 0:
		m.Delete(e.id)
		for _, d := range waiting {
			d.status = canceled
			m.awaitStored(d)
		}
		m.endpoints[place] = m.addEndpoint(e.fifo)
	case len(running) > 0:
		m.answer(running[m.random.IntN(len(running))], []int{200, 200, 200, 200, 500, 500, 410}[m.random.IntN(7)])
	}
}

// drain lets every delivery succeed, and checks that nothing is left in memory.
func (m *model) drain() {
	m.Clock.Advance(time.Hour)
	m.settle()
	for _, e := range m.endpoints {
		e.paused = false
		m.Edit(e.id, func(settings *hookwheelv1.Endpoint) { settings.Paused = nil })
		for m.settle(); len(e.running()) > 0; m.settle() {
			m.answer(e.running()[0], http.StatusOK)
		}
		for _, d := range e.deliveries {
			m.awaitStored(d)
		}
	}
	if _, claims, bytes := m.leading.Idle(); claims != 0 || bytes != 0 || m.Dispatcher.SlotStatus().Used != 0 || len(m.recipient.calls) != 0 {
		m.t.Errorf("left with %d claims, %d buffered bytes, %d slots and %d calls", claims, bytes, m.Dispatcher.SlotStatus().Used, len(m.recipient.calls))
	}
}

func TestTheSchedulerStartsWhatTheModelAllowsAndNothingElse(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			to := &recipient{calls: make(chan *call, 1024)}
			m := &model{Node: dispatchtest.Start(t, to), t: t, random: rand.New(rand.NewPCG(seed, 0)), recipient: to}
			to.now = m.Clock.Now
			m.endpoints = []*modelEndpoint{m.addEndpoint(false), m.addEndpoint(false), m.addEndpoint(true)}
			_, m.leading, m.resign = m.Lead()
			for range 400 {
				m.step()
				m.settle()
			}
			m.drain()
		})
	}
}
