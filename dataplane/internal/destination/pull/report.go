package pull

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/mask"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	// tolerableSkew cannot be told from the time that a report takes to arrive.
	tolerableSkew = 2 * time.Second
	// longestSpan bounds an attempt's duration and a retry's delay.
	longestSpan    = 24 * time.Hour
	maxErrorBytes  = 1 << 10
	maxHeaderBytes = 64 << 10
)

// correctTimes moves a report's times from the listener's clock to this one.
// A retry's time always moves, so that it never falls due here before it does there.
func correctTimes(request *hookwheelv1.ReportRequest, now time.Time) {
	if request.SendTime == nil {
		return
	}
	skew := now.Sub(request.SendTime.AsTime())
	for _, attempt := range request.Attempts {
		if attempt.StartTime != nil && skew.Abs() > tolerableSkew {
			attempt.StartTime = timestamppb.New(attempt.StartTime.AsTime().Add(skew))
		}
		if attempt.NextAttemptTime != nil {
			attempt.NextAttemptTime = timestamppb.New(attempt.NextAttemptTime.AsTime().Add(skew))
		}
	}
}

// report needs no lease: what a listener did before it was replaced still happened.
func (d *desk) report(ctx context.Context, request *hookwheelv1.ReportRequest) (*hookwheelv1.ReportResponse, error) {
	r := &report{desk: d, custody: &record.Custody{Project: d.project[:], Holder: holderOf(request.Listener, request.Session)}}
	for _, text := range request.Received {
		id, _ := ids.Delivery.Parse(text)
		delivery, err := d.delivery(id)
		if err != nil {
			return nil, err
		}
		r.keep(id, delivery)
	}
	for _, attempt := range request.Attempts {
		if err := r.addAttempt(attempt); err != nil {
			return nil, err
		}
	}
	if len(r.custody.Kept)+len(r.custody.Outcomes) > 0 {
		if err := d.commit(ctx, &record.Command{Kind: &record.Command_Custody{Custody: r.custody}}); err != nil {
			return nil, err
		}
		d.forgetOffers(r.custody.Kept)
		wake(d.wakePull)
	}
	// Read after the commit, since an end just before it found no holder to tell.
	for _, id := range r.custody.Kept {
		if delivery, err := d.delivery(ids.FromBytes(id)); err != nil {
			return nil, err
		} else if delivery == nil || !delivery.IsPending() {
			r.ended = append(r.ended, ids.Delivery.Format(ids.FromBytes(id)))
		}
	}
	if request.Disconnect {
		if err := d.disconnect(ctx, request); err != nil {
			return nil, err
		}
	}
	return &hookwheelv1.ReportResponse{Ended: r.ended}, nil
}

// report is one request on its way to a command.
type report struct {
	*desk
	custody *record.Custody
	ended   []string
}

func (r *report) keep(id ids.ID, delivery *record.Delivery) {
	if delivery != nil && delivery.IsPending() {
		r.custody.Kept = append(r.custody.Kept, id.Bytes())
	} else {
		r.ended = append(r.ended, ids.Delivery.Format(id))
	}
}

func (r *report) addAttempt(attempt *hookwheelv1.AttemptReport) error {
	id, _ := ids.Delivery.Parse(attempt.Delivery)
	delivery, err := r.delivery(id)
	if err != nil {
		return err
	}
	endpoint, now := r.endpoint.Load(), r.Clock.Now()
	result := resultOf(attempt, endpoint.CLI.Sending.ResponseLimit, id.Time(), now)
	retrying := attempt.NextAttemptTime != nil && !result.Succeeded() && attempt.Attempt < sched.MaxAttempts
	if retrying {
		r.keep(id, delivery)
	}
	if delivery == nil {
		return nil
	}

	maskEchoes(result, attempt, endpoint, r.Table.Channel(ids.FromBytes(delivery.Channel)))
	policy, _ := r.Table.Retry(endpoint, ids.FromBytes(delivery.Channel))
	outcome := dispatch.Conclude(int(attempt.Attempt), result, policy)
	r.address(outcome, id, delivery)
	r.custody.Outcomes = append(r.custody.Outcomes, outcome)
	if retrying {
		// The listener's verdict stands even if the policy has changed since, as it may have acted on it.
		outcome.Status, outcome.Reason = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING, hookwheelv1.StatusReason_STATUS_REASON_UNSPECIFIED
		outcome.TimeMs = record.CeilMillis(within(attempt.NextAttemptTime.AsTime(), result.Start, now.Add(longestSpan)))
		return nil
	}
	r.custody.Returned = append(r.custody.Returned, outcome.Delivery)
	if outcome.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD || endpoint.Failover.IsZero() {
		return nil
	}
	payload, err := r.payload(delivery)
	if payload != nil && err == nil {
		r.Dispatcher.FailOver(outcome, endpoint, delivery, payload)
	}
	return err
}

func within(t, earliest, latest time.Time) time.Time {
	if t.After(latest) {
		t = latest
	}
	if t.Before(earliest) {
		t = earliest
	}
	return t
}

// resultOf bounds and masks what a listener says, as the sender does its own results.
func resultOf(attempt *hookwheelv1.AttemptReport, responseLimit int, created, now time.Time) *httpclient.Result {
	result := &httpclient.Result{
		Start:           now,
		Duration:        min(attempt.Duration.AsDuration(), longestSpan),
		URL:             strings.ToValidUTF8(mask.URL(attempt.Url), "\uFFFD"),
		Status:          int(attempt.StatusCode),
		Class:           attempt.ErrorClass,
		Message:         strings.ToValidUTF8(attempt.Error[:min(len(attempt.Error), maxErrorBytes)], ""),
		SentHeaders:     storedHeaders(attempt.RequestHeaders),
		ResponseHeaders: storedHeaders(attempt.ResponseHeaders),
		ResponseBody:    attempt.ResponseBody[:min(len(attempt.ResponseBody), responseLimit)],
		Truncated:       responseLimit > 0 && (attempt.ResponseTruncated || len(attempt.ResponseBody) > responseLimit),
	}
	if attempt.StartTime != nil {
		result.Start = attempt.StartTime.AsTime()
	}
	result.Start = within(result.Start, created, now.Add(-result.Duration))
	result.RetryAfter, _ = header.Get(result.ResponseHeaders, "Retry-After")

	switch {
	case !result.Succeeded():
	case result.Status == 0:
		result.Class, result.Message = hookwheelv1.ErrorClass_ERROR_CLASS_CONNECTION, cmp.Or(result.Message, "no answer")
	case result.Status/100 != 2:
		result.Class, result.Message = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS, cmp.Or(result.Message, fmt.Sprint("answered ", result.Status))
	case result.Message != "":
		result.Class = hookwheelv1.ErrorClass_ERROR_CLASS_RESPONSE
	}
	return result
}

func storedHeaders(fields []*hookwheelv1.Header) []byte {
	size := 0
	for i, field := range fields {
		if size += len(field.GetName()) + len(field.GetValue()) + len(": \r\n"); size > maxHeaderBytes {
			fields = fields[:i]
			break
		}
	}
	return mask.AppendHeaders(nil, header.FromFields(fields))
}
