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
	outcome := &record.Outcome{Number: uint32(number), Attempt: new(record.Attempt)}
	judge(outcome, result, policy)
	return outcome
}

// judge fills in an outcome that has its number and an empty attempt. It reuses the capacity of its details.
func judge(outcome *record.Outcome, result *Result, policy *sched.RetryPolicy) {
	outcome.Details, outcome.TrafficBytes = appendDetails(outcome.Details[:0], result, false), uint64(len(result.ResponseBody))
	summarize(outcome.Attempt, result)
	decide(outcome, result, policy, rand.Float64())
}

func appendDetails(dst []byte, result *Result, severalChannels bool) []byte {
	details := record.AttemptDetails{
		SentHeaders:     result.SentHeaders,
		ResponseHeaders: result.ResponseHeaders,
		ResponseBody:    result.ResponseBody,
		Truncated:       result.Truncated,
		ResponseChecked: result.ResponseChecked,
		SeveralChannels: severalChannels,
	}
	start, size := len(dst), details.SizeVT()
	dst = slices.Grow(dst, size)[:start+size]
	_, _ = details.MarshalToSizedBufferVT(dst[start:]) // Bytes and flags always encode.
	return dst
}

func summarize(summary *record.Attempt, result *Result) {
	*summary = record.Attempt{
		StartUs:    result.Start.UnixMicro(),
		DurationUs: result.Duration.Microseconds(),
		Url:        shortened(result.URL),
		StatusCode: uint32(result.Status),
		ErrorClass: result.Class,
		Error:      result.Message,
	}
}

// decide sets the outcome's status, with the time of the end or of the retry. jitter is from 0 to 1.
func decide(outcome *record.Outcome, result *Result, policy *sched.RetryPolicy, jitter float64) {
	alone := outcome.Attempt.BatchSize <= 1 // Otherwise the answer may be another delivery's fault.
	end := result.End()
	outcome.Status, outcome.TimeMs = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, end.UnixMilli()
	switch {
	case outcome.Attempt.Succeeded():
		outcome.Status = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED
	case result.Class == hookwheelv1.ErrorClass_ERROR_CLASS_EGRESS_DENIED:
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_EGRESS_DENIED
	case alone && result.Status == http.StatusGone:
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_GONE
	case alone && policy.Stops(result.Status):
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_STOP_STATUS
	case alone && int(outcome.Number) >= policy.MaxAttempts():
		outcome.Reason = hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED
	default:
		var hint time.Duration
		if result.Status == http.StatusTooManyRequests || result.Status == http.StatusServiceUnavailable {
			hint = sched.ParseRetryAfter(result.RetryAfter, end)
		}
		outcome.Status = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
		outcome.TimeMs = record.CeilMillis(end.Add(policy.Delay(int(outcome.Number), hint, jitter)))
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
