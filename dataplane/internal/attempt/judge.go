package attempt

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// Judge returns the record of an attempt, and whether the delivery has succeeded, is dead or is to be retried.
func Judge(number int, result *Result, policy *sched.RetryPolicy) *record.Outcome {
	return judge(number, result, policy, nil)
}

// judge encodes the attempt's details in the capacity of buffer.
func judge(number int, result *Result, policy *sched.RetryPolicy, buffer []byte) *record.Outcome {
	details := record.AttemptDetails{
		SentHeaders:     result.SentHeaders,
		ResponseHeaders: result.ResponseHeaders,
		ResponseBody:    result.ResponseBody,
		Truncated:       result.Truncated,
		ResponseChecked: result.ResponseChecked,
	}
	size := details.SizeVT()
	buffer = slices.Grow(buffer[:0], size)[:size]
	_, _ = details.MarshalToSizedBufferVT(buffer) // Bytes and flags always encode.
	outcome := &record.Outcome{Number: uint32(number), Details: buffer, TrafficBytes: uint64(len(result.ResponseBody)), Attempt: &record.Attempt{
		StartUs:    result.Start.UnixMicro(),
		DurationUs: result.Duration.Microseconds(),
		Url:        shortened(result.URL),
		StatusCode: uint32(result.Status),
		ErrorClass: result.Class,
		Error:      result.Message,
	}}
	decide(outcome, result, policy)
	return outcome
}

// decide sets the outcome's status, with the time of the end or of the retry.
func decide(outcome *record.Outcome, result *Result, policy *sched.RetryPolicy) {
	end := result.End()
	outcome.Status, outcome.TimeMs = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, end.UnixMilli()
	switch {
	case outcome.Attempt.Succeeded():
		outcome.Status = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	case result.Class == hookwheelv1.ErrorClass_ERROR_CLASS_EGRESS_DENIED:
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_EGRESS_DENIED
	case result.Status == http.StatusGone:
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_GONE
	case policy.Stops(result.Status):
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_STOP_STATUS
	case int(outcome.Number) >= policy.MaxAttempts():
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED
	default:
		var hint time.Duration
		if result.Status == http.StatusTooManyRequests || result.Status == http.StatusServiceUnavailable {
			hint = sched.ParseRetryAfter(result.RetryAfter, end)
		}
		outcome.Status = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
		outcome.TimeMs = record.CeilMillis(end.Add(policy.Delay(int(outcome.Number), hint, rand.Float64())))
	}
}

// shortened keeps a sender's long query from being stored again with each attempt.
func shortened(url string) string {
	const longest = 2 << 10
	if len(url) <= longest {
		return url
	}
	return strings.ToValidUTF8(url[:longest], "") + "…"
}

// Feedback returns what the result shows about the recipient, for an attempt that had this timeout.
func (r *Result) Feedback(timeout time.Duration) sched.Feedback {
	switch {
	case r.Succeeded():
		return sched.Success
	// An error page that stalls, or a token server that hangs, has another class but takes as long.
	case r.Class == hookwheelv1.ErrorClass_ERROR_CLASS_TIMEOUT, r.Duration >= timeout:
		return sched.Timeout
	case r.Class == hookwheelv1.ErrorClass_ERROR_CLASS_CONNECTION, r.Status == http.StatusTooManyRequests, r.Status >= http.StatusInternalServerError:
		return sched.Overload
	}
	return sched.Failure
}
