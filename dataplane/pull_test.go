package dataplane

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// puller is a listener that the test drives step by step.
type puller struct {
	*rig
	id      ids.ID
	request *hookwheelv1.PullRequest
}

func (r *rig) cliEndpoint(backlog bool, settings *hookwheelv1.Endpoint) *puller {
	id := r.endpoint(&receiver{url: "http://127.0.0.1:1"}, settings) // Replaced before there is an event.
	r.edit(id, func(e *hookwheelv1.Endpoint) {
		e.Destination, e.CreateTime = &hookwheelv1.Endpoint_Cli{Cli: &hookwheelv1.Cli{DeliverBacklog: &backlog}}, timestamppb.New(r.clock.Now())
	})
	return &puller{rig: r, id: id, request: &hookwheelv1.PullRequest{Listener: "first"}}
}

func (p *puller) as(listener, session string) *puller {
	return &puller{rig: p.rig, id: p.id, request: &hookwheelv1.PullRequest{Listener: listener, Session: session}}
}

// untilAnswered repeats a call for as long as the partition gives no answer.
func untilAnswered[Answer any](t *testing.T, call func() (Answer, error)) (answer Answer, err error) {
	t.Helper()
	eventually(t, "an answer", func() bool {
		answer, err = call()
		return err == nil || errors.Is(err, event.ErrTaken)
	})
	return answer, err
}

func (p *puller) try() (*hookwheelv1.PullResponse, error) {
	p.t.Helper()
	answer, err := untilAnswered(p.t, func() (*hookwheelv1.PullResponse, error) {
		return p.plane.pull.Pull(p.t.Context(), new(routing.Key), p.table.Endpoint(p.id), p.request)
	})
	p.request.Cursor = answer.GetCursor()
	return answer, err
}

// want pulls until it has been offered as many deliveries, which must be these.
func (p *puller) want(deliveries ...ids.ID) (offers []*hookwheelv1.Offer) {
	p.t.Helper()
	eventually(p.t, "the offers", func() bool {
		answer, err := p.try()
		must(p.t, err)
		offers = append(offers, answer.Deliveries...)
		return len(offers) >= len(deliveries)
	})
	if !slices.EqualFunc(offers, deliveries, func(o *hookwheelv1.Offer, id ids.ID) bool { return o.Delivery == ids.Delivery.Format(id) }) {
		p.t.Fatalf("offered %v, want %d others", offers, len(deliveries))
	}
	return offers
}

func (p *puller) report(request *hookwheelv1.ReportRequest) (ended []string) {
	p.t.Helper()
	request.Listener, request.Session = p.request.Listener, p.request.Session
	answer, _ := untilAnswered(p.t, func() (*hookwheelv1.ReportResponse, error) {
		return p.plane.pull.Report(p.t.Context(), new(routing.Key), p.table.Endpoint(p.id), proto.CloneOf(request))
	})
	return answer.Ended
}

func (p *puller) confirm(id ids.ID) (ended []string) {
	return p.report(&hookwheelv1.ReportRequest{Received: []string{ids.Delivery.Format(id)}})
}

func (p *puller) answered(id ids.ID, number, status int32) {
	p.report(&hookwheelv1.ReportRequest{Attempts: []*hookwheelv1.AttemptReport{{Delivery: ids.Delivery.Format(id), Attempt: number, StatusCode: status}}})
}

func (p *puller) send(body string) ids.ID { return p.deliveryTo(p.publish(body), p.id) }

func TestALeaseOutlastsTheLeaderButNotSilence(t *testing.T) {
	t.Parallel()
	r := newClusterRig(t, 3)
	first := r.cliEndpoint(true, nil)
	delivery := first.send("a")
	first.want(delivery)
	first.confirm(delivery)

	r.handOver(0)
	second := first.as("second", "")
	if _, err := second.try(); !errors.Is(err, event.ErrTaken) {
		t.Fatalf("a second listener got %v", err)
	}
	first.want()

	second.request.Takeover = true
	second.want(delivery)
	if _, err := first.try(); !errors.Is(err, event.ErrTaken) {
		t.Fatalf("the replaced listener got %v", err)
	}
	second.confirm(delivery)
	r.clock.Advance(30 * time.Second)
	first.want(delivery)
}

func TestAnOfferIsRepeatedUntilItsSessionConfirmsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.cliEndpoint(true, nil)
	delivery := p.send("a")
	p.want(delivery)
	p.want()
	p.request.Cursor = "lost"
	p.want(delivery)
	p.confirm(delivery)
	r.restart()
	p.want()
	p.as("first", "another run").want(delivery)

	for range 2 {
		p.answered(delivery, 1, http.StatusOK)
	}
	if attempts := r.awaitSuccess(delivery).Attempts; len(attempts) != 1 {
		t.Errorf("a repeated report made %d attempts", len(attempts))
	}
	if ended := p.confirm(delivery); len(ended) != 1 {
		t.Errorf("confirming a finished delivery gave %v", ended)
	}
}

func TestReportsFollowThePolicyTheOrderAndTheFailover(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spare := newReceiver(t, http.StatusOK)
	p := r.cliEndpoint(true, &hookwheelv1.Endpoint{
		Retry: &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(2))}, Ordering: hookwheelv1.Ordering_ORDERING_FIFO.Enum(), Failover: r.spareEndpoint(spare, nil),
	})
	head, next := p.send("head"), p.send("next")
	p.want(head)
	p.answered(head, 1, http.StatusInternalServerError)
	r.clock.Advance(time.Minute - time.Millisecond) // The ladder's first step.
	p.want()
	r.clock.Advance(time.Millisecond)
	if offer := p.want(head)[0]; offer.Attempt != 2 {
		t.Errorf("the retry is attempt %d", offer.Attempt)
	}
	p.answered(head, 2, http.StatusInternalServerError)
	r.awaitEnd(head, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED)
	spare.await(1)
	p.want(next)

	// An endpoint's listener has no say over another's deliveries.
	r.cliEndpoint(true, nil).answered(next, 1, http.StatusOK)
	if !r.delivery(next).IsPending() {
		t.Error("another endpoint's report ended the delivery")
	}
}

func TestAListenersClockIsCorrected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.cliEndpoint(true, nil)
	delivery, theirs := p.send("a"), r.clock.Now().Add(-time.Hour)
	r.clock.Advance(10 * time.Second)
	p.report(&hookwheelv1.ReportRequest{SendTime: timestamppb.New(theirs), Attempts: []*hookwheelv1.AttemptReport{{
		Delivery: ids.Delivery.Format(delivery), Attempt: 1, StatusCode: http.StatusBadGateway, Duration: durationpb.New(time.Second),
		StartTime: timestamppb.New(theirs.Add(-2 * time.Second)), NextAttemptTime: timestamppb.New(theirs.Add(time.Minute)),
	}}})
	now, got := r.clock.Now(), r.delivery(delivery)
	if got.DueMs != now.Add(time.Minute).UnixMilli() || got.Attempts[0].StartUs != now.Add(-2*time.Second).UnixMicro() {
		t.Errorf("at %d it stored %v", now.UnixMilli(), got)
	}
}

func TestTransformsRunBeforeAnOffer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.cliEndpoint(true, &hookwheelv1.Endpoint{Transform: new(`function transform(e) {
		if (e.rawBody == "skip") return null
		if (e.rawBody == "fail") throw new Error("no")
		e.method = "PUT"
		return e
	}`)})
	skipped, failed, sent := p.send("skip"), p.send("fail"), p.send("send")
	if offer := p.want(sent)[0]; offer.Method != http.MethodPut || string(offer.Body) != "send" {
		t.Errorf("offered %v", offer)
	}
	r.awaitEnd(skipped, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_SKIPPED)
	r.awaitEnd(failed, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_TRANSFORM_ERROR)
}

func TestWithoutABacklogOnlyWhatIsInAJournalIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.cliEndpoint(false, nil)
	awaitSkip := func(id ids.ID) {
		t.Helper()
		r.awaitEnd(id, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED, hookwheelv1.StatusReason_STATUS_REASON_BACKLOG_OFF)
	}
	awaitSkip(p.send("before"))
	p.want()
	journaled, unconfirmed := p.send("journaled"), p.send("unconfirmed")
	p.want(journaled, unconfirmed)
	p.confirm(journaled)
	r.clock.Advance(30 * time.Second)
	awaitSkip(unconfirmed)
	awaitSkip(p.send("after"))
	p.as("first", "another run").want(journaled)
}

func TestALatePullDoesNotUndoADisconnection(t *testing.T) {
	t.Parallel()
	p := newRig(t).cliEndpoint(true, nil)
	p.want()
	p.report(&hookwheelv1.ReportRequest{Disconnect: true})
	p.want()
	p.as("second", "").want()
}

func TestAnEphemeralEndpointCausesNoNotification(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ephemeral, lasting := r.cliEndpoint(true, nil), r.cliEndpoint(true, nil)
	r.edit(ephemeral.id, func(e *hookwheelv1.Endpoint) { e.Ephemeral = true })
	event := r.publish("a")
	for _, p := range []*puller{ephemeral, lasting} {
		p.answered(r.deliveryTo(event, p.id), 1, http.StatusGone)
	}
	eventually(t, "a notification", func() bool { return r.queue(lasting.id).Reported != nil })
	if queue := r.queue(ephemeral.id); queue.Dead != 1 || queue.Reported != nil {
		t.Errorf("the ephemeral endpoint's queue is %v", queue)
	}
}

// idleDeletions is a fake catalog that notes when an endpoint is deleted.
type idleDeletions struct {
	Ephemerals
	clock func() time.Time
	times chan time.Time
}

func (d *idleDeletions) DeleteIdle(context.Context, *routing.Endpoint) error {
	select {
	case d.times <- d.clock():
	default:
	}
	return nil
}

func TestAnEphemeralEndpointGoesAfterSevenIdleDays(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	catalog := &idleDeletions{times: make(chan time.Time, 1)}
	r := newRig(t, func(config *Config) { config.Ephemerals, catalog.clock = catalog, config.Clock.Now })
	p := r.cliEndpoint(false, nil)
	r.edit(p.id, func(e *hookwheelv1.Endpoint) { e.Ephemeral = true })
	r.clock.Advance(6 * day)
	p.want()
	p.report(&hookwheelv1.ReportRequest{Disconnect: true})
	left := r.clock.Now()

	r.clock.Advance(6 * day)
	r.awaitEnd(p.send("a"), hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED, hookwheelv1.StatusReason_STATUS_REASON_BACKLOG_OFF)
	r.clock.Advance(day)
	eventually(t, "the deletion", func() bool { return len(catalog.times) > 0 })
	if idle := (<-catalog.times).Sub(left); idle != 7*day {
		t.Errorf("deleted after %v", idle)
	}
}
