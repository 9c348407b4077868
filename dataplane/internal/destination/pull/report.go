package pull

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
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
	for _, reported := range request.Attempts {
		if reported.StartTime != nil && skew.Abs() > tolerableSkew {
			reported.StartTime = timestamppb.New(reported.StartTime.AsTime().Add(skew))
		}
		if reported.NextAttemptTime != nil {
			reported.NextAttemptTime = timestamppb.New(reported.NextAttemptTime.AsTime().Add(skew))
		}
	}
}

// report needs no lease: what a listener did before it was replaced still happened.
func (c *consumer) report(ctx context.Context, request *hookwheelv1.ReportRequest) (*hookwheelv1.ReportResponse, error) {
	r := &report{consumer: c, custody: &record.Custody{Project: c.project[:], Holder: sessionOf(request.Listener, request.Session)}}
	for _, text := range request.Received {
		id, _ := ids.Delivery.Parse(text)
		delivery, err := c.delivery(id)
		if err != nil {
			return nil, err
		}
		r.keep(id, delivery)
	}
	for _, reported := range request.Attempts {
		if err := r.addAttempt(reported); err != nil {
			return nil, err
		}
	}
	if len(r.custody.Kept)+len(r.custody.Outcomes) > 0 {
		if err := c.commit(ctx, &record.Command{Kind: &record.Command_Custody{Custody: r.custody}}); err != nil {
			return nil, err
		}
		for _, id := range r.custody.Kept {
			c.feed.Confirm(ids.FromBytes(id))
		}
		c.wakePull.Send()
	}
	// Read after the commit, since an end just before it found no session to tell.
	for _, id := range r.custody.Kept {
		if delivery, err := c.delivery(ids.FromBytes(id)); err != nil {
			return nil, err
		} else if delivery == nil || !delivery.IsPending() {
			r.ended = append(r.ended, ids.Delivery.Format(ids.FromBytes(id)))
		}
	}
	if request.Disconnect {
		if err := c.disconnect(ctx, request); err != nil {
			return nil, err
		}
	}
	return &hookwheelv1.ReportResponse{Ended: r.ended}, nil
}

// report is one request on its way to a command.
type report struct {
	*consumer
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

func (r *report) addAttempt(reported *hookwheelv1.AttemptReport) error {
	id, _ := ids.Delivery.Parse(reported.Delivery)
	delivery, err := r.delivery(id)
	if err != nil {
		return err
	}
	endpoint, now := r.endpoint.Load(), r.Clock.Now()
	result := resultOf(reported, endpoint.CLI.Sending.ResponseLimit, id.Time(), now)
	retrying := reported.NextAttemptTime != nil && !result.Succeeded() && reported.Attempt < sched.MaxAttempts
	if retrying {
		r.keep(id, delivery)
	}
	if delivery == nil {
		return nil
	}

	maskEchoes(result, reported, endpoint, r.Table.Channel(ids.FromBytes(delivery.Channel)))
	var retryAt time.Time
	if retrying {
		retryAt = within(reported.NextAttemptTime.AsTime(), result.Start, now.Add(longestSpan))
	} else {
		r.custody.Returned = append(r.custody.Returned, id.Bytes())
	}
	stored := &attempt.Delivery{Project: r.project, ID: id, Record: delivery, Endpoint: endpoint}
	outcome, err := r.Builder.ConcludeReported(r.replica, stored, int(reported.Attempt), result, retryAt)
	r.custody.Outcomes = append(r.custody.Outcomes, outcome)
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
func resultOf(reported *hookwheelv1.AttemptReport, responseLimit int, created, now time.Time) *attempt.Result {
	result := &attempt.Result{
		Start:           now,
		Duration:        min(reported.Duration.AsDuration(), longestSpan),
		URL:             strings.ToValidUTF8(mask.URL(reported.Url), "\uFFFD"),
		Status:          int(reported.StatusCode),
		Class:           reported.ErrorClass,
		Message:         strings.ToValidUTF8(reported.Error[:min(len(reported.Error), maxErrorBytes)], ""),
		SentHeaders:     storedHeaders(reported.RequestHeaders),
		ResponseHeaders: storedHeaders(reported.ResponseHeaders),
		ResponseBody:    reported.ResponseBody[:min(len(reported.ResponseBody), responseLimit)],
		Truncated:       responseLimit > 0 && (reported.ResponseTruncated || len(reported.ResponseBody) > responseLimit),
	}
	if reported.StartTime != nil {
		result.Start = reported.StartTime.AsTime()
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
