package query

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// failedEvent is one event with one attempt that failed.
type failedEvent struct {
	*world
	scope             Scope
	channel, endpoint placed
	event, delivery   ids.ID
}

func newFailedEvent(t *testing.T) failedEvent {
	s := failedEvent{world: newWorld(t)}
	s.scope.Project = s.project()
	s.channel, s.endpoint = s.world.channel(s.scope.Project, 0), s.world.endpoint(s.scope.Project, 0)
	s.event = s.NewID(0)
	s.delivery = s.event.Derive(0, 0)
	accept := acceptance(s.event, s.channel, &record.Payload{
		Method: []byte("PUT"), Path: []byte("/a%2Fb\xff"), Query: []byte("u=a%2Fb&api_key=hunter2&flag"), Body: []byte("\x00\xff"),
		Headers: []byte("X-Tag: a\r\nauthorization: Bearer hunter2\r\nX-Tag: \xff\r\nX-Original-URI: /in/" + tokenOf(s.channel.id) + "/a?token=hunter2\r\n"),
	}, s.endpoint)
	accept.Event.Type, accept.Event.IdempotencyKey = "bad\xff", "order-1"
	outcome := s.Outcome(s.scope.Project, s.delivery, 1, 302, pending)
	outcome.Details, _ = (&record.AttemptDetails{
		SentHeaders:     []byte("X-Api-Key: ***\r\n"),
		ResponseHeaders: []byte("Set-Cookie: id=hunter2\r\nLocation: https://u:hunter2@login.test/?next=1&code=hunter2\r\n"),
		ResponseBody:    []byte("moved"), Truncated: true,
	}).MarshalVT()
	s.Apply(0, accepting(accept), recording(outcome))
	return s
}

func lines(headers []*hookwheelv1.Header) (all []string) {
	for _, h := range headers {
		all = append(all, h.Name+": "+string(h.Value))
	}
	return all
}

func TestRequestsAndAnswersAreShownAsStored(t *testing.T) {
	s := newFailedEvent(t)
	response, err := s.reader.Payload(t.Context(), s.scope, s.event)
	must(t, err)
	p := response.Payload
	got := append([]string{p.Method, p.Path, p.Query, string(p.Body)}, lines(p.Headers)...)
	want := []string{"PUT", "/a%2Fb\uFFFD", "u=a%2Fb&api_key=hunter2&flag", "\x00\xff", "X-Tag: a", "authorization: Bearer hunter2", "X-Tag: \xff"}
	if !slices.Equal(got[:len(want)], want) {
		t.Errorf("got %q, want %q", got, want)
	}

	attempt, err := s.reader.Attempt(t.Context(), s.scope, s.delivery, 0)
	must(t, err)
	d := attempt.Details
	got = slices.Concat(lines(d.RequestHeaders), lines(d.ResponseHeaders), []string{fmt.Sprint(attempt.Attempt.Number, attempt.Attempt.StatusCode, string(d.ResponseBody), d.ResponseTruncated)})
	want = []string{"X-Api-Key: ***", "Set-Cookie: id=hunter2", "Location: https://u:hunter2@login.test/?next=1&code=hunter2", "1 302movedtrue"}
	if !slices.Equal(got, want) || !d.ResponseUnchecked {
		t.Errorf("got %q, want %q", got, want)
	}

	event, err := s.reader.Event(t.Context(), s.scope, s.event)
	must(t, err)
	delivery, err := s.reader.Delivery(t.Context(), s.scope, s.delivery)
	must(t, err)
	for _, message := range []proto.Message{response, attempt, event, delivery} {
		if _, err := proto.Marshal(message); err != nil {
			t.Errorf("a sender's bytes made an answer unfit to send: %v", err)
		}
	}
	if _, err := s.reader.Attempt(t.Context(), s.scope, s.delivery, 2); !errors.Is(err, ErrNoAttempt) {
		t.Errorf("attempt 2: got %v", err)
	}
}

func TestDeadlinesTakeEffectAtOnce(t *testing.T) {
	s := newFailedEvent(t)
	check := func(expired bool, key string) {
		t.Helper()
		event, err := s.reader.Event(t.Context(), s.scope, s.event)
		must(t, err)
		payload, err := s.reader.Payload(t.Context(), s.scope, s.event)
		must(t, err)
		attempt, err := s.reader.Attempt(t.Context(), s.scope, s.delivery, 1)
		must(t, err)
		delivery, err := s.reader.Delivery(t.Context(), s.scope, s.delivery)
		must(t, err)
		signs := []bool{event.PayloadExpired, payload.Expired, payload.Payload == nil, attempt.DetailsExpired, attempt.Details == nil, delivery.PayloadExpired}
		if slices.Contains(signs, !expired) || event.IdempotencyKey != key || attempt.Attempt.StatusCode != http.StatusFound {
			t.Errorf("want expired %v and key %q; got %v, {%v}, {%v}", expired, key, signs, event, attempt)
		}
	}
	s.Clock.Advance(time.Hour - time.Millisecond)
	check(false, "order-1")
	s.Clock.Advance(time.Millisecond)
	check(true, "")
	s.Clock.Advance(time.Hour)
	s.checkAllFail(s.scope, ErrNotFound)
}

func (s failedEvent) checkAllFail(scope Scope, want error) {
	s.t.Helper()
	ctx := s.t.Context()
	_, event := s.reader.Event(ctx, scope, s.event)
	_, payload := s.reader.Payload(ctx, scope, s.event)
	_, delivery := s.reader.Delivery(ctx, scope, s.delivery)
	_, attempt := s.reader.Attempt(ctx, scope, s.delivery, 1)
	for i, err := range []error{event, payload, delivery, attempt} {
		if !errors.Is(err, want) {
			s.t.Errorf("call %d: got %v, want %v", i, err, want)
		}
	}
}

func TestNothingOutsideTheScopeIsFound(t *testing.T) {
	s := newFailedEvent(t)
	s.checkAllFail(Scope{Project: s.project()}, ErrNotFound)
	s.checkAllFail(Scope{Project: s.scope.Project, Channels: []ids.ID{s.NewID(0)}}, ErrNotFound)
	s.event, s.delivery = s.NewID(partitions), s.NewID(partitions)
	s.checkAllFail(s.scope, ErrNotFound)
}

func TestLostDetailsAreAnErrorAndNotAnExpiryOrAFailure(t *testing.T) {
	s := newFailedEvent(t)
	deadline := s.event.Time().Add(time.Hour).UnixMilli()
	must(t, s.Stores[0].Delete(keys.Details(nil, deadline, s.delivery, 1), pebble.NoSync))
	must(t, s.Stores[0].Delete(keys.Chunk(nil, deadline, s.event, 0), pebble.NoSync))
	if got, err := s.reader.Attempt(t.Context(), s.scope, s.delivery, 1); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got {%v}, %v", got, err)
	}
	if got, err := s.reader.Payload(t.Context(), s.scope, s.event); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got {%v}, %v", got, err)
	}
	if got, err := s.reader.Delivery(t.Context(), s.scope, s.delivery); err != nil || got.Status != pending {
		t.Errorf("got {%v}, %v", got, err)
	}
}

func TestAPartitionThatIsDownFailsTheCallsThatNeedIt(t *testing.T) {
	s := newFailedEvent(t)
	ctx, paging := t.Context(), Paging{Size: 10}
	s.Down[2].Store(true)
	_, events := s.reader.Events(ctx, s.scope, nil, paging)
	_, event := s.reader.Event(ctx, s.scope, s.event)
	_, deliveries := s.reader.Deliveries(ctx, s.scope, nil, paging)
	_, count := s.reader.Count(ctx, s.scope, nil)
	_, jobs := s.reader.Jobs(ctx, s.scope.Project, nil, paging)
	for i, err := range []error{events, event, deliveries, count, jobs} {
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "partition 2") {
			t.Errorf("call %d: got %v", i, err)
		}
	}

	_, deliveries = s.reader.Deliveries(ctx, Scope{Project: s.scope.Project, Endpoints: []ids.ID{s.endpoint.id}}, nil, paging)
	_, attempt := s.reader.Attempt(ctx, s.scope, s.delivery, 1)
	_, payload := s.reader.Payload(ctx, s.scope, s.event)
	_, stats := s.reader.Stats(ctx, s.Table.Endpoint(s.endpoint.id))
	must(t, errors.Join(deliveries, attempt, payload, stats))
	s.Down[0].Store(true)
	s.checkAllFail(s.scope, ErrUnavailable)
}

func TestStats(t *testing.T) {
	s := newFailedEvent(t)
	s.Lookup.InFlight = func(uint16, ids.ID) int { return 7 }
	for number, want := range []hookwheelv1.Health{2: 1, 3: 2, 4: 2, 5: 3}[2:] {
		s.Clock.Advance(20 * time.Second)
		s.Apply(0, recording(s.Outcome(s.scope.Project, s.delivery, number+2, 500, pending)))
		stats, err := s.reader.Stats(t.Context(), s.Table.Endpoint(s.endpoint.id))
		if err != nil || stats.Health != want || int(stats.ConsecutiveFailures) != number+2 {
			t.Fatalf("after %d failures: got %v, %v; want %v", number+2, stats.GetHealth(), err, want)
		}
	}
	s.fill(1, s.channel, s.endpoint, dead)
	s.fill(1, s.channel, s.endpoint, succeeded)
	s.fill(2, s.channel, s.endpoint, pending)

	stats, err := s.reader.Stats(t.Context(), s.Table.Endpoint(s.endpoint.id))
	must(t, err)
	got := fmt.Sprint(stats.Health, stats.Pending, stats.Dead, stats.InFlight, stats.OldestPendingAge.AsDuration(), len(stats.Series))
	for _, minute := range stats.Series[len(stats.Series)-3:] {
		got += fmt.Sprint("; ", minute.StartTime.AsTime().Sub(s.event.Time()), minute.Succeeded, minute.Failed, minute.MeanDuration.AsDuration())
	}
	if want := "HEALTH_HEALTHY 3 1 7 1m23s 60; -1m0s 0 0 0s; 0s 0 3 434µs; 1m0s 1 3 350µs"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABadFilterNamesItsField(t *testing.T) {
	for field, filter := range map[string]*hookwheelv1.DeliveryFilter{
		"ids":            {Ids: []string{"dlv_short"}},
		"events":         {Events: []string{ids.Job.Format(ids.ID{1})}},
		"statuses":       statuses(0),
		"status_reasons": {StatusReasons: []hookwheelv1.StatusReason{999}},
		"status_codes":   {StatusCodes: []int32{-1}},
		"event_types":    {EventTypes: make([]string, MaxFilterItems+1)},
		"since":          {Since: &timestamppb.Timestamp{Nanos: -1}},
		"until":          {Since: &timestamppb.Timestamp{Seconds: 2}, Until: &timestamppb.Timestamp{Seconds: 1}},
	} {
		_, err := CompileDeliveries(Scope{}, filter)
		if bad, ok := errors.AsType[*routing.FieldError](err); !ok || bad.Field != "filter."+field {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestUntilTheEpochSelectsNothing(t *testing.T) {
	s := newFailedEvent(t)
	page, err := s.reader.Events(t.Context(), s.scope, &hookwheelv1.EventFilter{Until: &timestamppb.Timestamp{}}, Paging{Size: 1})
	if err != nil || len(page.Items) > 0 || !page.Next.IsZero() {
		t.Errorf("got %v, %v", page, err)
	}
}

func TestAJobIsFoundOnlyByItsOwnIDAndProject(t *testing.T) {
	s := newFailedEvent(t)
	ctx, project := t.Context(), s.scope.Project
	id := s.NewID(1)
	accept := acceptance(id, placed{project: project}, post(), placed{project, ids.ID{1}, 1})
	accept.Event.Job = &record.JobSettings{Url: "https://***@jobs.test/", TimeoutMs: 2000}
	s.Apply(1, accepting(accept))

	if _, err := s.reader.Job(ctx, s.project(), id); !errors.Is(err, ErrNotFound) {
		t.Errorf("from another project: got %v", err)
	}
	if _, err := s.reader.Job(ctx, project, s.event); !errors.Is(err, ErrNotFound) {
		t.Errorf("an event as a job: got %v", err)
	}
	job, err := s.reader.Job(ctx, project, id)
	must(t, err)
	got := fmt.Sprintln(job.Url, job.Method, job.Timeout.AsDuration(), job.Retry.GetPreset(), job.Delivery.Status, job.Delivery.Job == job.Id)
	if want := "https://***@jobs.test/ POST 2s RETRY_PRESET_LADDER DELIVERY_STATUS_PENDING true\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
