package pull

import (
	"context"
	"errors"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

var errUnknownEndpoint = errors.New("it knows no such CLI endpoint")

// Term is the work for one partition's CLI endpoints during one leadership.
type Term struct {
	service *Service
	ctx     context.Context
	replica partition.Replica
	tending sync.WaitGroup

	mu    sync.Mutex
	desks map[ids.ID]*desk
}

// Begin starts a term. Pass it every later commit's changes, and call Run.
func (s *Service) Begin(ctx context.Context, replica partition.Replica) *Term {
	return &Term{service: s, ctx: ctx, replica: replica, desks: map[ids.ID]*desk{}}
}

// Run returns once the leadership has ended.
func (t *Term) Run() {
	s := t.service
	s.mu.Lock()
	s.terms[t.replica.Number] = t
	s.mu.Unlock()
	t.review(s.Table.CLIEndpoints())

	<-t.ctx.Done()
	s.mu.Lock()
	delete(s.terms, t.replica.Number)
	s.mu.Unlock()
	t.tending.Wait()
}

func (s *Service) cliEndpoint(id ids.ID) *routing.Endpoint {
	if endpoint := s.Table.Endpoint(id); endpoint != nil && endpoint.CLI != nil {
		return endpoint
	}
	return nil
}

// review opens, updates or closes the desks of endpoints that have changed.
func (t *Term) review(endpoints []ids.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range endpoints {
		switch endpoint, d := t.service.cliEndpoint(id), t.desks[id]; {
		case d != nil && endpoint != nil:
			d.configure(endpoint)
		case d != nil:
			d.close()
			delete(t.desks, id)
		case endpoint != nil && endpoint.Partition == t.replica.Number:
			t.desks[id] = newDesk(t, endpoint)
			t.tending.Go(t.desks[id].tend)
		}
	}
}

func (t *Term) desk(endpoint []byte) *desk {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.desks[ids.FromBytes(endpoint)]
}

// Observe acts on a commit.
func (t *Term) Observe(changes []partition.DeliveryChange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.desks) == 0 {
		return
	}
	for i := range changes {
		if d := t.desks[ids.FromBytes(changes[i].Delivery.GetQueue())]; d != nil {
			d.observe(&changes[i])
		}
	}
}

// Answer answers a listener's request with an encoded record.ListenAnswer.
func (t *Term) Answer(ctx context.Context, query *record.ListenQuery) (_ []byte, err error) {
	d := t.desk(query.Endpoint)
	if d == nil {
		return nil, errUnknownEndpoint
	}
	answer := new(record.ListenAnswer)
	if confinement := confinementOf(query); query.Report == nil {
		answer, err = d.pull(ctx, confinement, query.Pull)
	} else if err = d.dropForbidden(confinement, query.Report); err == nil {
		answer.Report, err = d.report(ctx, query.Report)
	}
	if err != nil {
		return nil, err
	}
	return answer.MarshalVT()
}

// WhyWaiting is the dispatcher's WhyWaiting, which does not know whether a listener is connected.
func (s *Service) WhyWaiting(project, id ids.ID, delivery *record.Delivery) hookwheelv1.StatusReason {
	reason := s.Dispatcher.WhyWaiting(project, id, delivery)
	if reason != hookwheelv1.StatusReason_STATUS_REASON_NO_LISTENER || !s.hasListener(id.Partition(), delivery) {
		return reason
	}
	if reason, early := delivery.WhyNotDue(s.Clock.Now()); early {
		return reason
	}
	if delivery.Holder != 0 {
		return hookwheelv1.StatusReason_STATUS_REASON_HANDED_OVER
	}
	return hookwheelv1.StatusReason_STATUS_REASON_QUEUED
}

// hasListener reports whether a listener that may have the delivery is connected.
func (s *Service) hasListener(number uint16, delivery *record.Delivery) bool {
	s.mu.Lock()
	term := s.terms[number]
	s.mu.Unlock()
	if term == nil {
		return false
	}
	d := term.desk(delivery.Queue)
	if d == nil || !d.connected.Load() {
		return false
	}
	d.mu.Lock()
	confinement := d.confinement
	d.mu.Unlock()
	return s.mayGet(confinement, delivery)
}
