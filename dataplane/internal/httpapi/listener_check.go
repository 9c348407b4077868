package httpapi

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	maxIdentityBytes = 128
	maxPullWait      = 20 * time.Second
	maxStatusCode    = 999
)

func checkIdentity(text string, required bool) *refusal {
	if required && text == "" {
		return invalid("is required")
	}
	_, r := toLabel([]byte(text), maxIdentityBytes)
	return r
}

func checkSession(listener, session string) *refusal {
	return cmp.Or(checkIdentity(listener, true).in("listener"), checkIdentity(session, false).in("session"))
}

func checkPull(request *hookwheelv1.PullRequest) *refusal {
	if most := request.GetMaxDeliveries(); most < 0 || most > maxBatchItems {
		return invalid("max_deliveries: must be from 0 to %d, not %d", maxBatchItems, most)
	}
	if wait := request.Wait.AsDuration(); wait < 0 || wait > maxPullWait {
		return invalid("wait: must be from 0s to %v, not %v", maxPullWait, wait)
	}
	return checkSession(request.Listener, request.Session)
}

func checkReport(request *hookwheelv1.ReportRequest) *refusal {
	if most := max(len(request.Received), len(request.Attempts)); most > maxBatchItems {
		return invalid("received and attempts may each have %d items, not %d", maxBatchItems, most)
	}
	for i, id := range request.Received {
		if r := checkDeliveryID(id); r != nil {
			return r.in(fmt.Sprintf("received[%d]", i))
		}
	}
	for i, attempt := range request.Attempts {
		if r := checkAttempt(attempt); r != nil {
			return r.in(fmt.Sprintf("attempts[%d]", i))
		}
	}
	return cmp.Or(checkSession(request.Listener, request.Session), checkTime(request.SendTime).in("send_time"))
}

func checkDeliveryID(text string) *refusal {
	if _, ok := ids.Delivery.Parse(text); !ok {
		return invalid("%s is not a delivery's id", quote(text))
	}
	return nil
}

func checkTime(t *timestamppb.Timestamp) *refusal {
	if t != nil && !t.IsValid() {
		return invalid("is not a valid time")
	}
	return nil
}

func checkAttempt(attempt *hookwheelv1.AttemptReport) *refusal {
	_, known := hookwheelv1.ErrorClass_name[int32(attempt.ErrorClass)]
	switch {
	case attempt.Attempt < 1 || attempt.Attempt > sched.MaxAttempts:
		return invalid("attempt: must be from 1 to %d, not %d", sched.MaxAttempts, attempt.Attempt)
	case attempt.StatusCode < 0 || attempt.StatusCode > maxStatusCode:
		return invalid("status_code: must be from 0 to %d, not %d", maxStatusCode, attempt.StatusCode)
	case attempt.Duration.AsDuration() < 0:
		return invalid("duration: must not be negative")
	case !known:
		return invalid("error_class: %d is not known", attempt.ErrorClass)
	}
	return cmp.Or(
		checkDeliveryID(attempt.Delivery).in("delivery"),
		checkTime(attempt.StartTime).in("start_time"),
		checkTime(attempt.NextAttemptTime).in("next_attempt_time"),
	)
}
