package query

import (
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// model makes a random history in a world, and remembers it in plain lists. It
// never reads the stores.
type model struct {
	*world
	random              *rand.Rand
	nodes               [2]ids.Generator // Two, so that events share moments.
	projects            []ids.ID
	channels, endpoints map[ids.ID][]placed // By project.
	events              []*modelEvent       // With jobs.
	deliveries          []*modelDelivery
}

type modelEvent struct {
	id                       ids.ID
	channel                  placed
	kind, key                string
	payloadEnds, historyEnds int64
	deliveries               []*modelDelivery // Oldest first.
}

type modelDelivery struct {
	id                 ids.ID
	event              *modelEvent
	endpoint           placed
	status             hookwheelv1.DeliveryStatus
	reason             hookwheelv1.StatusReason
	codes              []int32
	source             uint16 // The partition that routed it.
	arrived, later     bool
	followed, disabled bool
}

func (e *modelEvent) isJob() bool { return e.channel.id.IsZero() }

func pick[T any](m *model, items ...T) T { return items[m.random.IntN(len(items))] }

// some returns no items, or one time in odds a few.
func some[T any](m *model, odds int, items ...T) (picked []T) {
	if m.random.IntN(odds) == 0 {
		for range 1 + m.random.IntN(4) {
			picked = append(picked, pick(m, items...))
		}
	}
	return picked
}

func newModel(w *world, seed uint64) *model {
	m := &model{world: w, random: rand.New(rand.NewPCG(seed, 0)), channels: map[ids.ID][]placed{}, endpoints: map[ids.ID][]placed{}}
	for range 2 {
		project := w.project()
		m.projects = append(m.projects, project)
		for number := range uint16(partitions) {
			m.channels[project] = append(m.channels[project], w.channel(project, number))
			m.endpoints[project] = append(m.endpoints[project], w.endpoint(project, number))
		}
		// History outlives these, which the table does not have.
		m.channels[project] = append(m.channels[project], placed{project, w.NewID(0), 1})
		m.endpoints[project] = append(m.endpoints[project], placed{project, w.NewID(0), 2})
	}
	return m
}

func (m *model) step() {
	switch n := m.random.IntN(100); {
	case n < 28:
		m.accept()
	case n < 75:
		m.attempt()
	case n < 85:
		m.arrive(uint16(m.random.IntN(partitions)), uint16(m.random.IntN(partitions)))
	default:
		m.Clock.Advance(pick(m, time.Millisecond, time.Second, 5*time.Minute))
	}
}

func (m *model) accept() {
	project := pick(m, m.projects[0], m.projects[0], m.projects[1])
	e := &modelEvent{channel: pick(m, m.channels[project]...), kind: pick(m, "", "a", "b"), key: pick(m, "", "", "", "k1", "k2", "k")}
	to := slices.DeleteFunc(slices.Clone(m.endpoints[project]), func(placed) bool { return m.random.IntN(5) < 3 })
	if m.random.IntN(5) == 0 {
		e.channel, e.kind = placed{project: project, partition: uint16(len(e.key))}, ""
		to = []placed{{project, ids.ID{pick[byte](m, 1, 2)}, e.channel.partition}}
	}
	e.id = m.nodes[m.random.IntN(2)].New(m.Clock.Now(), e.channel.partition)
	e.payloadEnds = m.nowMS() + pick(m, 20*time.Minute, time.Hour).Milliseconds()
	e.historyEnds = e.payloadEnds + pick(m, 0, 3*time.Hour).Milliseconds()

	accept := acceptance(e.id, e.channel, post(), to...)
	accept.Event.Type, accept.Event.IdempotencyKey = e.kind, e.key
	accept.Event.PayloadDeadlineMs, accept.Event.HistoryDeadlineMs = e.payloadEnds, e.historyEnds
	var made []*modelDelivery
	for n, endpoint := range to {
		d := &modelDelivery{id: e.id.Derive(uint32(n), endpoint.partition), event: e, endpoint: endpoint, source: e.channel.partition}
		if d.disabled = !e.isJob() && m.random.IntN(10) == 0; d.disabled {
			accept.Recipients[n].Skip = hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DISABLED
		}
		made = append(made, d)
	}
	m.Apply(e.channel.partition, accepting(accept))
	if slices.ContainsFunc(m.events, func(old *modelEvent) bool {
		return e.key != "" && old.key == e.key && old.channel == e.channel && m.nowMS() < old.payloadEnds
	}) {
		return
	}
	m.events = append(m.events, e)
	for _, d := range made {
		m.route(d)
	}
}

func (m *model) route(d *modelDelivery) {
	d.status, d.reason = pending, handoff
	if d.source == d.endpoint.partition {
		d.arrive()
	}
	m.deliveries, d.event.deliveries = append(m.deliveries, d), append(d.event.deliveries, d)
}

func (d *modelDelivery) arrive() {
	if d.arrived, d.reason = true, queued; d.disabled {
		d.status, d.reason = skipped, hookwheelv1.StatusReason_STATUS_REASON_ENDPOINT_DISABLED
	}
}

func (m *model) arrive(source, target uint16) {
	m.Forward(source, target)
	for _, d := range m.deliveries {
		if !d.arrived && d.source == source && d.endpoint.partition == target {
			d.arrive()
		}
	}
}

func (m *model) attempt() {
	open := slices.DeleteFunc(slices.Clone(m.deliveries), func(d *modelDelivery) bool { return !d.arrived || d.status != pending })
	if len(open) == 0 {
		return
	}
	d := pick(m, open...)
	project := d.endpoint.project
	if d.status = pick(m, pending, succeeded, succeeded, succeeded, dead, dead, canceled); d.status == canceled {
		d.reason = hookwheelv1.StatusReason_STATUS_REASON_CANCELED
		m.Apply(d.endpoint.partition, &record.Command{Kind: &record.Command_End{End: &record.End{Project: project[:], Deliveries: [][]byte{d.id[:]}, Status: d.status, Reason: d.reason}}})
		return
	}
	code := pick[int32](m, 0, 500, 503)
	if d.status == succeeded {
		code = 200
	}
	d.codes = append(d.codes, code)
	outcome := m.Outcome(project, d.id, len(d.codes), int(code), d.status)
	if d.reason = outcome.Reason; d.status == pending {
		d.reason = backoff
	}
	if d.followed = d.status == dead && !d.event.isJob() && m.random.IntN(2) == 0; d.followed {
		m.Clock.Advance(time.Millisecond)
		failover := pick(m, m.endpoints[project]...)
		successor := &modelDelivery{id: m.NewID(failover.partition), event: d.event, endpoint: failover, source: d.endpoint.partition, later: true}
		outcome.Failover = recipient(failover)
		outcome.Failover.Delivery = successor.id[:]
		m.route(successor)
	}
	m.Apply(d.endpoint.partition, recording(outcome))
}

func (e *modelEvent) status() hookwheelv1.EventStatus {
	newest := map[ids.ID]hookwheelv1.DeliveryStatus{}
	for _, d := range e.deliveries {
		if !d.arrived {
			return hookwheelv1.EventStatus_EVENT_STATUS_PENDING
		}
		newest[d.endpoint.id] = d.status
	}
	tally := map[hookwheelv1.DeliveryStatus]int{}
	for _, status := range newest {
		tally[status]++
	}
	switch {
	case len(newest) == 0:
		return hookwheelv1.EventStatus_EVENT_STATUS_UNROUTED
	case tally[pending] > 0:
		return hookwheelv1.EventStatus_EVENT_STATUS_PENDING
	case tally[succeeded] == 0:
		return hookwheelv1.EventStatus_EVENT_STATUS_FAILED
	case len(tally) > 1:
		return hookwheelv1.EventStatus_EVENT_STATUS_PARTIAL
	}
	return hookwheelv1.EventStatus_EVENT_STATUS_SUCCEEDED
}

func anyOf[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

func during(id ids.ID, since, until *timestamppb.Timestamp) bool {
	return (since == nil || !id.Time().Before(since.AsTime())) && (until == nil || id.Time().Before(until.AsTime()))
}

func (m *model) sees(scope Scope, e *modelEvent) bool {
	return e.channel.project == scope.Project && anyOf(scope.Channels, e.channel.id) && m.nowMS() < e.historyEnds
}

func (m *model) hasKey(e *modelEvent, wanted []string) bool {
	return len(wanted) == 0 || m.nowMS() < e.payloadEnds && slices.Contains(wanted, e.key)
}

func (m *model) selectsEvent(scope Scope, f *hookwheelv1.EventFilter, e *modelEvent) bool {
	return !e.isJob() && m.sees(scope, e) && anyOf(f.Ids, ids.Event.Format(e.id)) && anyOf(f.Types, e.kind) &&
		m.hasKey(e, f.IdempotencyKeys) && anyOf(f.Statuses, e.status()) && during(e.id, f.Since, f.Until)
}

func (m *model) selectsJob(project ids.ID, f *hookwheelv1.JobFilter, e *modelEvent) bool {
	return e.isJob() && m.sees(Scope{Project: project}, e) && anyOf(f.Ids, ids.Job.Format(e.id)) &&
		m.hasKey(e, f.IdempotencyKeys) && anyOf(f.Statuses, e.deliveries[0].status) && during(e.id, f.Since, f.Until)
}

func (m *model) selectsDelivery(scope Scope, f *hookwheelv1.DeliveryFilter, d *modelDelivery) bool {
	latestCode := int32(-1)
	if len(d.codes) > 0 {
		latestCode = d.codes[len(d.codes)-1]
	}
	visible := d.arrived || !d.later && len(f.Ids)+len(f.Events) > 0
	return visible && m.sees(scope, d.event) && anyOf(scope.Endpoints, d.endpoint.id) &&
		anyOf(f.Ids, ids.Delivery.Format(d.id)) && anyOf(f.Events, ids.Event.Format(d.event.id)) &&
		(!f.JobsOnly || d.event.isJob()) && anyOf(f.Statuses, d.status) && anyOf(f.StatusReasons, d.reason) &&
		anyOf(f.StatusCodes, latestCode) && anyOf(f.EventTypes, d.event.kind) && during(d.id, f.Since, f.Until) &&
		(!f.Unresolved || d.status == dead && !d.followed)
}
