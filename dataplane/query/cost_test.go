package query

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func statuses(wanted ...hookwheelv1.DeliveryStatus) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Statuses: wanted}
}

// fill makes events whose one delivery has a status, and returns the first's id.
func (w *world) fill(count int, channel, to placed, status hookwheelv1.DeliveryStatus) (first ids.ID) {
	var commands []*record.Command
	for n := range count {
		id := w.NewID(channel.partition)
		accept := acceptance(id, channel, post(), to)
		if n == 0 {
			first, accept.Event.IdempotencyKey = id, fmt.Sprintf("%x", id)
		}
		if commands = append(commands, accepting(accept)); status != pending {
			commands = append(commands, recording(w.Outcome(to.project, id.Derive(0, to.partition), 1, 200, status)))
		}
	}
	w.Apply(channel.partition, commands...)
	w.Clock.Advance(time.Second)
	return first
}

// What is looked for is the oldest there is, so only an index finds it cheaply.
func TestAPageReadsFewKeysOfALargeHistory(t *testing.T) {
	const size, bulk, budget = 10, 20_000, 500
	w := newWorld(t)
	w.reader.records = budget
	project := w.project()
	all := Scope{Project: project}
	quiet, busy := w.channel(project, 0), w.channel(project, 0)
	rare, usual := w.endpoint(project, 0), w.endpoint(project, 0)
	oldest := w.fill(2*size, quiet, rare, dead)
	w.fill(2*size, quiet, rare, pending)
	w.fill(2*size, placed{project: project}, placed{project, ids.ID{1}, 0}, succeeded)
	early := timestamppb.New(w.Clock.Now())
	w.fill(bulk, busy, usual, succeeded)

	ctx, paging := t.Context(), Paging{Size: size}
	events := func(scope Scope, filter *hookwheelv1.EventFilter) func() (int, ids.ID, error) {
		return func() (int, ids.ID, error) {
			page, err := w.reader.Events(ctx, scope, filter, paging)
			return len(page.Items), page.Next, err
		}
	}
	deliveries := func(scope Scope, filter *hookwheelv1.DeliveryFilter) func() (int, ids.ID, error) {
		return func() (int, ids.ID, error) {
			page, err := w.reader.Deliveries(ctx, scope, filter, paging)
			return len(page.Items), page.Next, err
		}
	}
	jobs := func() (int, ids.ID, error) {
		page, err := w.reader.Jobs(ctx, project, nil, paging)
		return len(page.Items), page.Next, err
	}
	const indexed, scanned = 8 * size, 4 * budget
	for _, test := range []struct {
		name            string
		read            func() (int, ids.ID, error)
		items, mostKeys int
	}{
		{"events", events(all, nil), size, indexed},
		{"events by channel", events(Scope{Project: project, Channels: []ids.ID{quiet.id}}, nil), size, indexed},
		{"events by key", events(all, &hookwheelv1.EventFilter{IdempotencyKeys: []string{fmt.Sprintf("%x", oldest)}}), 1, indexed},
		{"events by time", events(all, &hookwheelv1.EventFilter{Until: early}), size, indexed},
		{"deliveries", deliveries(all, nil), size, indexed},
		{"deliveries by event", deliveries(all, &hookwheelv1.DeliveryFilter{Events: []string{ids.Event.Format(oldest)}}), 1, indexed},
		{"deliveries by endpoint", deliveries(Scope{Project: project, Endpoints: []ids.ID{rare.id}}, nil), size, indexed},
		{"deliveries by time", deliveries(all, &hookwheelv1.DeliveryFilter{Until: early}), size, indexed},
		{"dead", deliveries(all, statuses(dead)), size, indexed},
		{"pending", deliveries(all, statuses(pending)), size, indexed},
		{"succeeded", deliveries(all, statuses(succeeded)), size, indexed},
		{"unresolved", deliveries(all, &hookwheelv1.DeliveryFilter{Unresolved: true}), size, indexed},
		{"by reason", deliveries(all, &hookwheelv1.DeliveryFilter{StatusReasons: []hookwheelv1.StatusReason{queued}}), size, indexed},
		{"jobs", jobs, size, indexed},
		{"events by type", events(all, &hookwheelv1.EventFilter{Types: []string{"none"}}), 0, scanned},
		{"events by status", events(all, &hookwheelv1.EventFilter{Statuses: []hookwheelv1.EventStatus{hookwheelv1.EventStatus_EVENT_STATUS_FAILED}}), 0, scanned},
		{"deliveries by code", deliveries(all, &hookwheelv1.DeliveryFilter{StatusCodes: []int32{404}}), 0, scanned},
	} {
		w.KeysRead.Store(0)
		w.Queries.Store(0)
		items, next, err := test.read()
		must(t, err)
		if items != test.items || next.IsZero() != (test.items == 1) {
			t.Errorf("%s: %d items and next %x, want %d", test.name, items, next, test.items)
		}
		if read := int(w.KeysRead.Load()); read < items || read > test.mostKeys {
			t.Errorf("%s: read %d keys, want at most %d", test.name, read, test.mostKeys)
		}
		if queries := w.Queries.Load(); queries > 2*partitions {
			t.Errorf("%s: made %d queries", test.name, queries)
		}
	}
}

func TestLargeCountsComeFromCountersLessWhatHasExpired(t *testing.T) {
	w := newWorld(t)
	w.reader.records = 100
	project := w.project()
	all := Scope{Project: project}
	channel, failing, other := w.channel(project, 0), w.endpoint(project, 0), w.endpoint(project, 0)
	w.fill(30, channel, failing, dead)
	w.Clock.Advance(time.Hour)
	w.fill(2000, channel, failing, dead)
	w.fill(1500, channel, other, pending)
	w.fill(1200, placed{project: project}, placed{project, ids.ID{1}, 0}, dead)

	check := func(name string, scope Scope, filter *hookwheelv1.DeliveryFilter, want int64, exact bool) {
		t.Helper()
		count, err := w.reader.Count(t.Context(), scope, filter)
		must(t, err)
		if count.Count != want || count.Exact != exact {
			t.Errorf("%s: got {%v}, want %d and exact %v", name, count, want, exact)
		}
	}
	ofFailing := Scope{Project: project, Endpoints: []ids.ID{failing.id, failing.id}}
	jobs := &hookwheelv1.DeliveryFilter{JobsOnly: true, Statuses: []hookwheelv1.DeliveryStatus{dead, pending}}
	check("dead", all, statuses(dead), 3230, true)
	check("pending", all, statuses(pending), 1500, true)
	check("an endpoint's", ofFailing, statuses(dead, pending), 2030, true)
	byCause := func(reason hookwheelv1.StatusReason, code int32) *hookwheelv1.DeliveryFilter {
		return &hookwheelv1.DeliveryFilter{Unresolved: true, StatusReasons: []hookwheelv1.StatusReason{reason}, StatusCodes: []int32{code}}
	}
	exhausted := byCause(hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED, 200)
	check("by cause", ofFailing, exhausted, 2030, true)
	check("by another reason", ofFailing, byCause(hookwheelv1.StatusReason_STATUS_REASON_GONE, 200), 0, true)
	check("jobs", all, jobs, 1200, true)
	check("an endpoint's jobs", ofFailing, jobs, 0, true)
	check("a project as an endpoint", Scope{Project: project, Endpoints: []ids.ID{project}}, statuses(dead), 0, false)
	check("another project", Scope{Project: w.project(), Endpoints: ofFailing.Endpoints}, statuses(dead), 0, true)
	check("no counter", all, nil, countPages*100, false)
	check("another channel", Scope{Project: project, Channels: []ids.ID{w.channel(project, 0).id}}, statuses(dead), 0, false)

	w.Clock.Advance(time.Hour)
	check("after the deadline of the oldest", ofFailing, statuses(dead), 2000, true)
	check("by cause, after that deadline", ofFailing, exhausted, 2000, true)
	stats, err := w.reader.Stats(t.Context(), w.Table.Endpoint(failing.id))
	if err != nil || stats.Dead != 2000 {
		t.Errorf("got %d dead, %v; want 2000", stats.GetDead(), err)
	}
}

func TestWideEventsShortenAPage(t *testing.T) {
	w := newWorld(t)
	w.reader.records = 100
	project := w.project()
	channel := w.channel(project, 0)
	var to []placed
	for range 120 {
		to = append(to, placed{project, w.NewID(0), 0})
	}
	for range 10 {
		w.publish(channel, post(), to...)
	}
	page, err := w.reader.Events(t.Context(), Scope{Project: project}, nil, Paging{Size: 10})
	if err != nil || len(page.Items) != 2 || page.Next.IsZero() {
		t.Errorf("got %d events, next %x, %v; want 2 and more to come", len(page.Items), page.Next, err)
	}
}
