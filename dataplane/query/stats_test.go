package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/lookup"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func (w *world) activity(project ids.ID, window, step time.Duration) *hookwheelv1.GetActivityResponse {
	w.t.Helper()
	response, err := w.reader.Activity(w.t.Context(), project, &hookwheelv1.GetActivityRequest{Window: durationpb.New(window), Step: durationpb.New(step)})
	must(w.t, err)
	return response
}

func TestStatisticsAgreeWithTheModel(t *testing.T) {
	for seed := range uint64(3) {
		m := newModel(newWorld(t), seed)
		for range 4 {
			for range 150 {
				m.step()
			}
			for _, project := range m.projects {
				m.checkTotals(project)
				m.checkDeadGroups(project)
			}
		}
	}
}

func (m *model) checkTotals(project ids.ID) {
	want := new(hookwheelv1.Activity)
	count := func(total *int64, applies bool) {
		if applies {
			*total++
		}
	}
	for _, e := range m.events {
		count(&want.Accepted, e.channel.project == project)
	}
	for _, d := range m.deliveries {
		if d.endpoint.project == project && d.arrived {
			count(&want.Delivered, d.status == succeeded)
			count(&want.Dead, d.status == dead)
			count(&want.Backlog, d.status == pending)
			for _, code := range d.codes {
				count(&want.FailedAttempts, code != 200)
			}
		}
	}
	response := m.activity(project, 24*time.Hour, pick(m, time.Minute, 7*time.Minute, time.Hour))
	got := response.Total
	got.StartTime, got.AttemptDuration, got.FirstAttemptDelay = nil, nil, nil
	if !proto.Equal(got, want) || want.Accepted == 0 {
		m.t.Fatalf("the total is %v, want %v", got, want)
	}
	if first := response.Series[0]; first.Backlog != 0 {
		m.t.Fatalf("before anything was accepted: %v", first)
	}
}

func (m *model) checkDeadGroups(project ids.ID) {
	got, want := map[string]int64{}, map[string]int64{}
	for _, d := range m.deliveries {
		if d.endpoint.project == project && d.status == dead && !d.followed {
			endpoint := ""
			if !d.event.isJob() {
				endpoint = ids.Endpoint.Format(d.endpoint.id)
			}
			want[fmt.Sprint(endpoint, " ", d.codes[len(d.codes)-1])]++
		}
	}
	all, err := m.reader.DeadLetterGroups(m.t.Context(), project, ids.ID{}, 100)
	must(m.t, err)
	for _, group := range all.Groups {
		got[fmt.Sprint(group.Endpoint, " ", group.StatusCode)] = group.Count
	}
	if !maps.Equal(got, want) {
		m.t.Fatalf("the groups are %v, want %v", got, want)
	}
	largest, err := m.reader.DeadLetterGroups(m.t.Context(), project, ids.ID{}, 2)
	must(m.t, err)
	if all.Groups = all.Groups[:min(2, len(all.Groups))]; !proto.Equal(largest, all) {
		m.t.Fatalf("the largest groups are %v, want %v", largest, all)
	}
}

func TestASeriesShowsABacklogGrowAndDrain(t *testing.T) {
	w := newWorld(t)
	project := w.project()
	channel, endpoint := w.channel(project, 0), w.endpoint(project, 0)
	w.Clock.Advance(w.Clock.Now().Truncate(24 * time.Hour).Add(24*time.Hour - 2*time.Minute).Sub(w.Clock.Now())) // To cross midnight.
	first, second := w.publish(channel, post(), endpoint).Derive(0, 0), w.publish(channel, post(), endpoint).Derive(0, 0)
	w.publish(channel, post(), endpoint)
	w.Clock.Advance(time.Minute)
	w.Apply(0, recording(w.Outcome(project, first, 1, 500, pending)), recording(w.Outcome(project, first, 1, 500, pending)))
	w.Clock.Advance(2 * time.Minute)
	w.Apply(0, recording(w.Outcome(project, first, 2, 200, succeeded)), recording(w.Outcome(project, second, 1, 500, dead)))

	series := w.activity(project, 5*time.Minute, time.Minute).Series
	var got []string
	for _, a := range series {
		got = append(got, fmt.Sprint(a.StartTime.AsTime().Format("15:04 "), a.Accepted, a.FailedAttempts, a.Delivered, a.Dead, a.Backlog))
	}
	if want := []string{"23:57 0 0 0 0 0", "23:58 3 0 0 0 3", "23:59 0 1 0 0 3", "00:00 0 0 0 0 3", "00:01 0 1 1 1 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if delay := series[2].FirstAttemptDelay.GetP50().AsDuration(); (delay-time.Minute).Abs() > time.Minute/4 || series[3].AttemptDuration != nil {
		t.Errorf("the first attempt waited %v, and the quiet minute is %v", delay, series[3])
	}
	backlog, err := w.View(0).Backlog()
	if must(t, err); backlog != (lookup.Backlog{Pending: 1, Unresolved: 1, OldestPending: 3 * time.Minute}) {
		t.Errorf("the partition's backlog is %+v", backlog)
	}
}

func TestWindowsAndSteps(t *testing.T) {
	w := newWorld(t)
	const day = 24 * time.Hour
	for _, test := range []struct {
		window, step time.Duration
		want         string
	}{
		{0, 0, "60 of 1m0s"}, {day, 0, "96 of 15m0s"}, {7 * day, 0, "84 of 2h0m0s"}, {day, time.Minute, "1440 of 1m0s"}, {time.Minute, day, "1 of 24h0m0s"},
		{-time.Hour, 0, "window"}, {7*day + 1, 0, "window"}, {0, 90 * time.Second, "step"}, {0, -time.Minute, "step"}, {2 * day, time.Minute, "step"}, {7 * day, 2 * day, "step"},
	} {
		request := new(hookwheelv1.GetActivityRequest)
		if test.window != 0 {
			request.Window = durationpb.New(test.window)
		}
		if test.step != 0 {
			request.Step = durationpb.New(test.step)
		}
		response, err := w.reader.Activity(t.Context(), w.project(), request)
		got := fmt.Sprint(len(response.GetSeries()), " of ", response.GetStep().AsDuration())
		if refusal, refused := errors.AsType[*routing.FieldError](err); refused {
			got = refusal.Field
		}
		if got != test.want {
			t.Errorf("%v: got %s (%v), want %s", request, got, err, test.want)
		}
	}
}

func TestTroubledEndpointsComeWorstFirstAndCheaply(t *testing.T) {
	w := newWorld(t)
	project := w.project()
	sendTo := func(number uint16, count int, status hookwheelv1.DeliveryStatus) placed {
		endpoint := w.endpoint(project, number)
		w.fill(count, w.channel(project, number), endpoint, status)
		return endpoint
	}
	sendTo(0, 5000, succeeded)
	sendTo(1, lookup.TroubledBacklog-1, pending)
	behind, withDeadLetter, degraded, down := sendTo(2, lookup.TroubledBacklog, pending), sendTo(1, 1, dead), sendTo(0, 3000, dead), sendTo(2, 4, dead)
	began := w.Clock.Now().Add(-time.Second)
	w.Clock.Advance(time.Minute)
	w.fill(1, w.channel(project, 2), down, dead)
	w.fill(5, w.channel(project, 0), placed{project, w.NewID(0), 0}, dead) // Its endpoint is deleted.

	w.KeysRead.Store(0)
	for _, limit := range []int{10, 2} {
		response, err := w.reader.Troubled(t.Context(), project, limit)
		must(t, err)
		want := []placed{down, degraded, withDeadLetter, behind}[:min(limit, 4)]
		same := func(got *hookwheelv1.EndpointReport, want placed) bool {
			return got.Endpoint == ids.Endpoint.Format(want.id)
		}
		if response.Total != 4 || !slices.EqualFunc(response.Endpoints, want, same) {
			t.Fatalf("with a limit of %d: %v", limit, response)
		}
		if worst := response.Endpoints[0].Stats; worst.Health != hookwheelv1.Health_HEALTH_DOWN || !worst.FailingSince.AsTime().Equal(began) || worst.Unresolved != 5 {
			t.Errorf("the worst is %v, and began to fail at %v", worst, began)
		}
	}
	want := &hookwheelv1.Standing{Pending: 2*lookup.TroubledBacklog - 1, Unresolved: 3011, DegradedEndpoints: 1, DownEndpoints: 1}
	if got := w.activity(project, time.Hour, time.Minute).Standing; !proto.Equal(got, want) {
		t.Errorf("the project stands at %v, want %v", got, want)
	}
	groups, err := w.reader.DeadLetterGroups(t.Context(), project, degraded.id, 10)
	if must(t, err); len(groups.Groups) != 1 || groups.Total != 3000 {
		t.Errorf("one endpoint's groups are %v", groups)
	}
	if read := w.KeysRead.Load(); read > 500 {
		t.Errorf("%d keys were read", read)
	}

	w.Down[1].Store(true)
	if _, err := w.reader.Troubled(t.Context(), project, 1); !errors.Is(err, ErrUnavailable) {
		t.Errorf("without a partition: %v", err)
	}
}
