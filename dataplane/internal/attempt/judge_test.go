package attempt

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

func TestJudge(t *testing.T) {
	const (
		status = hookwheelv1.ErrorClass_ERROR_CLASS_STATUS
		retry  = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
		dead   = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	)
	policy, err := routing.CompileListenerRetry(&hookwheelv1.RetryPolicy{Schedule: []*durationpb.Duration{durationpb.New(time.Minute)}})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		number   int
		result   Result
		status   hookwheelv1.DeliveryStatus
		reason   hookwheelv1.StatusReason
		delay    time.Duration
		feedback sched.Feedback
	}{
		"success":             {1, Result{Status: 200}, hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED, 0, 0, sched.Success},
		"cut-off 200":         {1, Result{Status: 200, Class: hookwheelv1.ErrorClass_ERROR_CLASS_RESPONSE}, retry, 0, time.Minute, sched.Failure},
		"404":                 {1, Result{Status: 404, Class: status}, retry, 0, time.Minute, sched.Failure},
		"500 that asks":       {1, Result{Status: 500, Class: status, RetryAfter: []byte("600")}, retry, 0, time.Minute, sched.Overload},
		"429 that asks":       {1, Result{Status: 429, Class: status, RetryAfter: []byte("600")}, retry, 0, 10 * time.Minute, sched.Overload},
		"error page too slow": {1, Result{Status: 502, Class: status, Duration: time.Minute}, retry, 0, time.Minute, sched.Timeout},
		"last attempt":        {2, Result{Class: hookwheelv1.ErrorClass_ERROR_CLASS_TIMEOUT}, dead, hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED, 0, sched.Timeout},
		"410":                 {1, Result{Status: 410, Class: status}, dead, hookwheelv1.StatusReason_STATUS_REASON_GONE, 0, sched.Failure},
		"egress":              {1, Result{Class: hookwheelv1.ErrorClass_ERROR_CLASS_EGRESS_DENIED}, dead, hookwheelv1.StatusReason_STATUS_REASON_EGRESS_DENIED, 0, sched.Failure},
	} {
		c.result.Start = time.Unix(1_800_000_000, 0)
		got := Judge(c.number, &c.result, policy)
		if got.Status != c.status || got.Reason != c.reason || got.TimeMs != c.result.End().Add(c.delay).UnixMilli() || int(got.Number) != c.number {
			t.Errorf("%s: judged as %v", name, got)
		}
		if got := c.result.Feedback(time.Minute); got != c.feedback {
			t.Errorf("%s: the feedback is %d, want %d", name, got, c.feedback)
		}
	}
}
