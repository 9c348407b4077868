package query

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/lookup"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestEveryFilterAgreesWithTheModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(newWorld(t), seed)
			var events, deliveries, jobs int
			for range 4 {
				for range 150 {
					m.step()
				}
				for range 60 {
					m.reader.records = pick(m, 1, 2, 7, lookup.PageRecords)
					events += m.checkEvents()
					deliveries += m.checkDeliveries()
					jobs += m.checkJobs()
					m.checkOneDelivery()
				}
			}
			if min(events, deliveries, jobs) < 100 {
				t.Errorf("the filters matched too little to show much: %d events, %d deliveries, %d jobs", events, deliveries, jobs)
			}
		})
	}
}

// scope may name another project's channels and endpoints, as a user can.
func (m *model) scope() Scope {
	scope := Scope{Project: pick(m, m.projects[0], m.projects[0], m.projects[1])}
	other := pick(m, m.projects...)
	for _, channel := range some(m, 4, slices.Concat(m.channels[scope.Project], m.channels[other])...) {
		scope.Channels = append(scope.Channels, channel.id)
	}
	for _, endpoint := range some(m, 3, slices.Concat(m.endpoints[scope.Project], m.endpoints[other], []placed{{id: scope.Project}})...) {
		scope.Endpoints = append(scope.Endpoints, endpoint.id)
	}
	return scope
}

// times picks bounds on and just beside the creation times of deliveries.
func (m *model) times() (since, until *timestamppb.Timestamp) {
	at := func() time.Time {
		return pick(m, m.deliveries...).id.Time().Add(pick(m, 0, time.Microsecond, -time.Microsecond))
	}
	bounds := []time.Time{at(), at()}
	slices.SortFunc(bounds, time.Time.Compare)
	return pick(m, nil, nil, nil, timestamppb.New(bounds[0])), pick(m, nil, nil, nil, timestamppb.New(bounds[1]))
}

func (m *model) eventIDs(odds int, kind ids.Kind) (texts []string) {
	if m.random.IntN(odds) == 0 {
		for range 20 {
			texts = append(texts, kind.Format(pick(m, m.events...).id))
		}
	}
	return texts
}

func (m *model) agree(scope Scope, filter fmt.Stringer, got, want []string) int {
	m.t.Helper()
	slices.Sort(want)
	slices.Reverse(want)
	if !slices.Equal(got, want) {
		m.t.Fatalf("scope %v, filter {%v}, budget %d:\n got %q\nwant %q", scope, filter, m.reader.records, got, want)
	}
	return len(want)
}

func (m *model) pageSize() int { return pick(m, 1, 2, 5, 100) }

func (m *model) checkEvents() int {
	scope := m.scope()
	filter := &hookwheelv1.EventFilter{
		Ids:             m.eventIDs(5, ids.Event),
		Types:           some(m, 4, "", "a", "c"),
		IdempotencyKeys: some(m, 4, "k", "k1", "k2", "k3"),
		Statuses:        some[hookwheelv1.EventStatus](m, 3, 1, 2, 3, 4, 5),
	}
	filter.Since, filter.Until = m.times()
	var got, want []string
	for _, e := range readAll(m.t, m.pageSize(), func(paging Paging) (Page[*hookwheelv1.Event], error) {
		return m.reader.Events(m.t.Context(), scope, filter, paging)
	}) {
		got = append(got, fmt.Sprint(e.Id, e.Channel, e.Status, e.PayloadExpired))
	}
	for _, e := range m.events {
		if m.selectsEvent(scope, filter, e) {
			want = append(want, fmt.Sprint(ids.Event.Format(e.id), ids.Channel.Format(e.channel.id), e.status(), m.nowMS() >= e.payloadEnds))
		}
	}
	return m.agree(scope, filter, got, want)
}

func (m *model) checkJobs() int {
	project := pick(m, m.projects...)
	filter := &hookwheelv1.JobFilter{
		Ids:             m.eventIDs(4, ids.Job),
		IdempotencyKeys: some(m, 4, "k", "k1", "k2", "k3"),
		Statuses:        some(m, 2, pending, succeeded, dead, canceled),
	}
	filter.Since, filter.Until = m.times()
	var got, want []string
	for _, job := range readAll(m.t, m.pageSize(), func(paging Paging) (Page[*hookwheelv1.Job], error) {
		return m.reader.Jobs(m.t.Context(), project, filter, paging)
	}) {
		got = append(got, fmt.Sprint(job.Id, job.Delivery.Status))
	}
	for _, e := range m.events {
		if m.selectsJob(project, filter, e) {
			want = append(want, fmt.Sprint(ids.Job.Format(e.id), e.deliveries[0].status))
		}
	}
	return m.agree(Scope{Project: project}, filter, got, want)
}

func describe(d *hookwheelv1.Delivery) string {
	return fmt.Sprint(d.Id, d.Status, d.StatusReason, len(d.Attempts))
}

func (d *modelDelivery) describe() string {
	return fmt.Sprint(ids.Delivery.Format(d.id), d.status, d.reason, len(d.codes))
}

func (m *model) deliveryFilter() *hookwheelv1.DeliveryFilter {
	filter := &hookwheelv1.DeliveryFilter{
		Events:   m.eventIDs(4, ids.Event),
		JobsOnly: m.random.IntN(8) == 0,
		Statuses: some(m, 2, pending, succeeded, dead, canceled, skipped),
		StatusReasons: some(m, 6, queued, backoff, handoff, hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED,
			hookwheelv1.StatusReason_STATUS_REASON_CANCELED, hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DISABLED),
		StatusCodes: some[int32](m, 8, 0, 200, 500, 404),
		EventTypes:  some(m, 6, "", "a", "c"),
		Unresolved:  m.random.IntN(10) == 0,
	}
	for range pick(m, 0, 0, 0, 0, 30) {
		filter.Ids = append(filter.Ids, ids.Delivery.Format(pick(m, m.deliveries...).id))
	}
	filter.Since, filter.Until = m.times()
	return filter
}

func (m *model) checkDeliveries() int {
	scope, filter := m.scope(), m.deliveryFilter()
	var got, want []string
	for _, d := range readAll(m.t, m.pageSize(), func(paging Paging) (Page[*hookwheelv1.Delivery], error) {
		return m.reader.Deliveries(m.t.Context(), scope, filter, paging)
	}) {
		got = append(got, describe(d))
	}
	var wantStored []string
	for _, d := range m.deliveries {
		if m.selectsDelivery(scope, filter, d) {
			if want = append(want, d.describe()); d.arrived {
				wantStored = append(wantStored, d.describe())
			}
		}
	}
	m.agree(scope, filter, m.scanOldestFirst(scope, filter), wantStored)

	count, err := m.reader.Count(m.t.Context(), scope, filter)
	must(m.t, err)
	if count.Count > int64(len(want)) || count.Exact && count.Count < int64(len(want)) || !count.Exact && m.reader.records == lookup.PageRecords {
		m.t.Fatalf("scope %v, filter {%v}: counted {%v} of %d", scope, filter, count, len(want))
	}
	return m.agree(scope, filter, got, want)
}

// scanOldestFirst goes through each partition with a cursor, as a bulk operation
// would, and returns what it found newest first.
func (m *model) scanOldestFirst(scope Scope, filter *hookwheelv1.DeliveryFilter) (all []string) {
	scan := &record.Scan{OldestFirst: true, Records: uint32(m.reader.records), Bytes: pick[uint32](m, 300, lookup.PageBytes)}
	for number := range uint16(partitions) {
		selection, err := CompileDeliveries(scope, filter)
		must(m.t, err)
		var found []string
		for more := true; more; {
			query := &record.DeliveryQuery{Selection: selection, Scan: scan, Limit: 3}
			page, err := m.reader.partitionPage(m.t.Context(), number, &record.Query{Kind: &record.Query_Deliveries{Deliveries: query}})
			must(m.t, err)
			for _, item := range page.Items {
				d := item.Delivery
				found = append(found, fmt.Sprint(ids.Delivery.Format(ids.FromBytes(item.Id)), d.Status, d.Reason, len(d.Attempts)))
			}
			selection.Range, more = lookup.Resume(selection.Range, page.Next, true), !page.Next.IsZero()
		}
		if !slices.IsSorted(found) {
			m.t.Fatalf("not oldest first: %q", found)
		}
		all = append(all, found...)
	}
	slices.Sort(all)
	slices.Reverse(all)
	return all
}

func (m *model) checkOneDelivery() {
	scope, d := m.scope(), pick(m, m.deliveries...)
	got, err := m.reader.Delivery(m.t.Context(), scope, d.id)
	if !m.sees(scope, d.event) || d.later && !d.arrived {
		if !errors.Is(err, ErrNotFound) {
			m.t.Fatalf("got {%v}, %v; want not found", got, err)
		}
	} else if err != nil || describe(got) != d.describe() {
		m.t.Fatalf("got {%v}, %v; want %s", got, err, d.describe())
	}
}
