package history

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// presenter turns one project's records into the API's messages. It masks
// nothing: whoever sends a message passes it through package mask.
type presenter struct {
	table   *routing.Table
	project ids.ID
	nowMS   int64
}

func (c *Client) presenter(project ids.ID) presenter {
	return presenter{table: c.Table, project: project, nowMS: c.Clock.Now().UnixMilli()}
}

// text makes a sender's bytes fit for a message, which would not encode otherwise.
func text[T header.Text](stored T) string { return strings.ToValidUTF8(string(stored), "\uFFFD") }

// timestamp is nil for 0, which records use for no time.
func timestamp(ms int64) *timestamppb.Timestamp {
	if ms == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMilli(ms))
}

func (p presenter) idempotencyKey(e *record.Event) string {
	if p.nowMS >= e.PayloadDeadlineMs {
		return ""
	}
	return text(keys.Unqualified(e.IdempotencyKey))
}

func (p presenter) event(item *record.Item, status hookwheelv1.EventStatus) *hookwheelv1.Event {
	id, e := ids.FromBytes(item.Id), item.Event
	return &hookwheelv1.Event{
		Id:                ids.Event.Format(id),
		Project:           ids.Project.Format(p.project),
		Channel:           ids.Channel.Format(ids.FromBytes(e.Channel)),
		Type:              text(e.Type),
		IdempotencyKey:    p.idempotencyKey(e),
		CreateTime:        timestamppb.New(id.Time()),
		Status:            status,
		Recipients:        int32(recipients(item)),
		Duplicates:        int64(e.Duplicates),
		SizeBytes:         int64(e.BodyBytes),
		DeliverAt:         timestamp(e.DueMs),
		PayloadExpired:    p.nowMS >= e.PayloadDeadlineMs,
		PayloadExpireTime: timestamp(e.PayloadDeadlineMs),
		HistoryExpireTime: timestamp(e.HistoryDeadlineMs),
	}
}

func (p presenter) delivery(item *record.Item) *hookwheelv1.Delivery {
	id, d := cmp.Or(ids.FromBytes(item.Newest), ids.FromBytes(item.Id)), item.Delivery
	shown := &hookwheelv1.Delivery{
		Id:             ids.Delivery.Format(id),
		Project:        ids.Project.Format(p.project),
		Channel:        ids.Channel.Format(ids.FromBytes(d.Channel)),
		EventType:      text(d.EventType),
		CreateTime:     timestamppb.New(id.Time()),
		Status:         d.Status,
		StatusReason:   d.Reason,
		StatusDetail:   text(d.Detail),
		ReplayOf:       ids.Delivery.Format(ids.FromBytes(d.ReplayOf)),
		Replay:         ids.Replay.Format(ids.FromBytes(d.Replay)),
		FailoverOf:     ids.Delivery.Format(ids.FromBytes(d.FailoverOf)),
		PayloadExpired: p.nowMS >= d.PayloadDeadlineMs,
	}
	if d.IsJob() {
		shown.Job = ids.Job.Format(ids.FromBytes(d.Event))
	} else {
		shown.Event, shown.Endpoint = ids.Event.Format(ids.FromBytes(d.Event)), ids.Endpoint.Format(ids.FromBytes(d.Queue))
	}
	if d.IsPending() {
		shown.NextAttemptTime = timestamp(max(d.DueMs, id.UnixMilli()))
	}
	for i, attempt := range d.Attempts {
		shown.Attempts = append(shown.Attempts, showAttempt(attempt, i+1))
	}
	return shown
}

func showAttempt(a *record.Attempt, number int) *hookwheelv1.Attempt {
	return &hookwheelv1.Attempt{
		Number:     int32(number),
		StartTime:  timestamppb.New(time.UnixMicro(a.StartUs)),
		Duration:   durationpb.New(time.Duration(a.DurationUs) * time.Microsecond),
		StatusCode: int32(a.StatusCode),
		Error:      text(a.Error),
		ErrorClass: a.ErrorClass,
		Url:        text(a.Url),
	}
}

func (p presenter) job(item *record.Item) *hookwheelv1.Job {
	id, e := ids.FromBytes(item.Delivery.Event), item.Event
	shown := &hookwheelv1.Job{
		Id:                ids.Job.Format(id),
		Project:           ids.Project.Format(p.project),
		Url:               text(e.Job.GetUrl()),
		Method:            text(e.Method),
		Delivery:          p.delivery(item),
		IdempotencyKey:    p.idempotencyKey(e),
		CreateTime:        timestamppb.New(id.Time()),
		StoreResponse:     e.Job.GetStoreResponse(),
		Duplicates:        int64(e.Duplicates),
		SizeBytes:         int64(e.BodyBytes),
		DeliverAt:         timestamp(e.DueMs),
		PayloadExpired:    p.nowMS >= e.PayloadDeadlineMs,
		PayloadExpireTime: timestamp(e.PayloadDeadlineMs),
		HistoryExpireTime: timestamp(e.HistoryDeadlineMs),
	}
	if project := p.table.Project(p.project); project != nil {
		if policy, timeout, err := project.JobRetry(e.Job.GetRetry(), time.Duration(e.Job.GetTimeoutMs())*time.Millisecond); err == nil {
			shown.Retry, shown.Timeout = routing.ShowRetry(policy), durationpb.New(timeout)
		}
	}
	return shown
}

func (p presenter) payload(stored *record.Payload) *hookwheelv1.Payload {
	return &hookwheelv1.Payload{
		Method:  text(stored.Method),
		Path:    text(stored.Path),
		Query:   text(stored.Query),
		Headers: showHeaders(stored.Headers),
		Body:    stored.Body,
	}
}

func (p presenter) details(stored *record.AttemptDetails) *hookwheelv1.AttemptDetails {
	return &hookwheelv1.AttemptDetails{
		RequestHeaders:    showHeaders(stored.SentHeaders),
		ResponseHeaders:   showHeaders(stored.ResponseHeaders),
		ResponseBody:      stored.ResponseBody,
		ResponseTruncated: stored.Truncated,
		ResponseUnchecked: !stored.ResponseChecked && len(stored.ResponseHeaders)+len(stored.ResponseBody) > 0,
	}
}

func showHeaders(block []byte) (shown []*hookwheelv1.Header) {
	for name, value := range header.All(block) {
		shown = append(shown, &hookwheelv1.Header{Name: text(name), Value: value})
	}
	return shown
}

func showStats(stats *record.QueueStats, health routing.HealthPolicy) *hookwheelv1.EndpointStats {
	failures := stats.Streak.GetFailures()
	shown := &hookwheelv1.EndpointStats{
		Health:              health.Of(int(failures), stats.Streak.Span()),
		Pending:             int64(stats.Pending),
		Dead:                int64(stats.Dead),
		Unresolved:          int64(stats.Unresolved),
		OldestPendingAge:    durationpb.New(time.Duration(stats.OldestPendingAgeMs) * time.Millisecond),
		InFlight:            int32(stats.InFlight),
		ConsecutiveFailures: int32(failures),
		FailingSince:        timestamp(stats.Streak.GetFirstMs()),
		LastError:           stats.Streak.GetLastError(),
		LastSuccessTime:     timestamp(stats.LastSuccessMs),
	}
	for n, minute := range stats.Minutes {
		meanUS := minute.DurationUs / int64(max(minute.Succeeded+minute.Failed, 1))
		shown.Series = append(shown.Series, &hookwheelv1.StatsMinute{
			StartTime:    timestamp((stats.FirstMinute + int64(n)) * time.Minute.Milliseconds()),
			Succeeded:    int64(minute.Succeeded),
			Failed:       int64(minute.Failed),
			MeanDuration: durationpb.New(time.Duration(meanUS) * time.Microsecond),
		})
	}
	return shown
}
