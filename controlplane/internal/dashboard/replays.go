package dashboard

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/form"
	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// maxFollowed is the largest replay whose deliveries its page counts by outcome.
const maxFollowed = 10_000

func replaysPage(v *visit) error {
	page, err := v.replays.ListReplays(v.ctx, &hookwheelv1.ListReplaysRequest{Project: v.project, PageSize: pageSize, PageToken: v.Typed("page")})
	return v.listed("replays", "Replays", page, err)
}

type replayDraft struct {
	Form      *form.Form
	Selection []condition
	Count     *hookwheelv1.CountDeliveriesResponse
	// RequestID makes a second click, or a reload, the same replay.
	RequestID string
}

// replayForm replays the dead letters that its URL selects, or with `resend` the named deliveries whatever became of them.
func replayForm(v *visit) error {
	if !v.May.Change {
		return errReadOnly()
	}
	p := v.parameters()
	filter := p.deliveryFilter()
	filter.Unresolved = !p.Has("resend") || len(filter.Ids) == 0
	if p.Has("selected") && len(filter.Ids) == 0 {
		return invalid("selection", "is empty; tick the dead letters to replay")
	}
	if p.err != nil {
		return p.err
	}
	replay := &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_Filter{Filter: filter}}
	page := replayDraft{Form: form.New(replay, replaySection()), RequestID: cmp.Or(v.r.PostForm.Get("request_id"), rand.Text())}
	var created *hookwheelv1.CreateReplayResponse
	if v.submit(page.Form, replay, func() (err error) {
		created, err = v.replays.CreateReplay(v.ctx, &hookwheelv1.CreateReplayRequest{Project: v.project, Replay: replay, RequestId: page.RequestID})
		return err
	}) {
		return v.redirect(v.Base + "/replays/" + created.Replay.Id)
	}
	var err error
	if page.Count, err = v.deliveries.CountDeliveries(v.ctx, &hookwheelv1.CountDeliveriesRequest{Project: v.project, Filter: filter}); err != nil {
		return err
	}
	page.Selection = v.Selection(replay)
	return v.render("new-replay", "New replay", page)
}

func replaySection() form.Section {
	return form.Section{Fields: []form.Field{
		{Path: "reason", Label: "Reason", Placeholder: "The endpoint's URL is fixed", Help: "Kept in the audit log.", Wide: true},
		{Path: "schedule_time", Label: "Start at (UTC)", Control: form.Time, Future: true, Help: "Empty starts now. A later replay takes what matches then."},
		{Path: "to_endpoint", Label: "Send to", Placeholder: "Each delivery's own endpoint", Suggest: "endpoint"},
	}}
}

type replayView struct {
	*hookwheelv1.Replay
	// Outcomes is nil for a replay that is too large to count at each visit.
	Outcomes *replayOutcomes
}

// replayOutcomes counts a replay's deliveries by their status now.
type replayOutcomes struct {
	Pending, Succeeded, Dead, Skipped, Canceled *hookwheelv1.CountDeliveriesResponse
}

// Handled is how many of the selected it has dealt with.
func (r replayView) Handled() int64 {
	return r.Created + r.Skipped + r.Pending + r.Duplicates + r.Expired + r.Undeliverable
}

func replayPage(v *visit) error {
	found, err := v.replays.GetReplay(v.ctx, &hookwheelv1.GetReplayRequest{Project: v.project, Id: v.id})
	if err != nil {
		return err
	}
	page := replayView{Replay: found.Replay}
	c := v.together()
	count := func(answer **hookwheelv1.CountDeliveriesResponse, status hookwheelv1.DeliveryStatus) {
		filter := &hookwheelv1.DeliveryFilter{Replays: []string{v.id}, Statuses: []hookwheelv1.DeliveryStatus{status}}
		start(c, answer, v.deliveries.CountDeliveries, &hookwheelv1.CountDeliveriesRequest{Project: v.project, Filter: filter})
	}
	if page.Created+page.Skipped <= maxFollowed {
		page.Outcomes = new(replayOutcomes)
		count(&page.Outcomes.Pending, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING)
		count(&page.Outcomes.Succeeded, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED)
		count(&page.Outcomes.Dead, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD)
		count(&page.Outcomes.Skipped, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED)
		count(&page.Outcomes.Canceled, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED)
	}
	if err := c.Wait(); err != nil {
		return err
	}
	return v.render("replay", "Replay", page)
}

// Moving reports whether the page should follow the replay. The counts are not
// taken at one moment, so it goes on until they add up.
func (r replayView) Moving() bool {
	o := r.Outcomes
	return r.FinishTime == nil || o != nil && o.Succeeded.Count+o.Dead.Count+o.Skipped.Count+o.Canceled.Count < r.Created+r.Skipped
}

func cancelReplay(v *visit) error {
	if _, err := v.replays.CancelReplay(v.ctx, &hookwheelv1.CancelReplayRequest{Project: v.project, Id: v.id, Reason: v.Typed("reason")}); err != nil {
		return err
	}
	return v.done("/replays/"+v.id, "canceled")
}

// condition is one condition of a filter, in words.
type condition struct{ Name, Value string }

// Selection says what a replay selects.
func (v *visit) Selection(replay *hookwheelv1.Replay) (conditions []condition) {
	add := func(name string, values ...string) {
		const few = 3
		if more := int64(len(values) - few); more > 0 {
			values = append(values[:few:few], "and "+words.Count(more)+" more")
		}
		if len(values) > 0 {
			conditions = append(conditions, condition{name, strings.Join(values, ", ")})
		}
	}
	addTime := func(name string, at *timestamppb.Timestamp) {
		if at != nil {
			add(name, words.Time("Jan 2, 2006 15:04:05 UTC", at))
		}
	}
	deliveries, events := replay.GetFilter(), replay.GetEventFilter()
	if deliveries.GetUnresolved() {
		add("Status", "Dead, and not replayed yet")
	}
	if deliveries.GetJobsOnly() {
		add("Kind", "Jobs")
	}
	add("Status", appendEach(nil, deliveries.GetStatuses(), func(s hookwheelv1.DeliveryStatus) string { return words.State(s).Label })...)
	add("Event status", appendEach(nil, events.GetStatuses(), func(s hookwheelv1.EventStatus) string { return words.State(s).Label })...)
	add("Endpoint", v.names(deliveries.GetEndpoints())...)
	add("Channel", v.names(slices.Concat(deliveries.GetChannels(), events.GetChannels()))...)
	add("Cause", appendEach(nil, deliveries.GetStatusReasons(), words.Reason)...)
	add("Last answer", appendEach(nil, deliveries.GetStatusCodes(), func(code int32) string { return words.Answer(code).Label })...)
	add("Event type", slices.Concat(deliveries.GetEventTypes(), events.GetTypes())...)
	add("Deliveries", deliveries.GetIds()...)
	add("Events", slices.Concat(deliveries.GetEvents(), events.GetIds(), events.GetIdempotencyKeys())...)
	add("Made by", deliveries.GetReplays()...)
	addTime("From", cmp.Or(deliveries.GetSince(), events.GetSince()))
	addTime("Before", cmp.Or(deliveries.GetUntil(), events.GetUntil()))
	return conditions
}
