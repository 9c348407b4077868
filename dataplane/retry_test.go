package dataplane

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// exhaust lets a failing delivery make each attempt as it falls due, and
// returns the delays between them.
func (r *rig) exhaust(id ids.ID) (delays []time.Duration) {
	r.t.Helper()
	for n := 1; ; n++ {
		d := r.awaitAttempts(id, n)
		if !d.IsPending() {
			for i := 1; i < len(d.Attempts); i++ {
				delays = append(delays, time.UnixMicro(d.Attempts[i].StartUs).Sub(d.Attempts[i-1].End()).Round(time.Second))
			}
			return delays
		}
		r.advanceTo(time.UnixMilli(d.DueMs))
	}
}

func TestEachPresetRunsItsCourseAndDies(t *testing.T) {
	t.Parallel()
	ladder := []time.Duration{1, 1, 2, 5, 10, 20, 20, 60, 60}
	doubling := func(n int) (least, most time.Duration) {
		return min(15*time.Second<<n, 6*time.Hour), min(30*time.Second<<n, 6*time.Hour)
	}
	for name, test := range map[string]struct {
		retry    *hookwheelv1.RetryPolicy
		attempts int
		delay    func(n int) (least, most time.Duration)
	}{
		"default":  {nil, 8, doubling},
		"extended": {&hookwheelv1.RetryPolicy{Preset: hookwheelv1.RetryPreset_RETRY_PRESET_EXTENDED.Enum()}, 20, doubling},
		"ladder": {&hookwheelv1.RetryPolicy{Preset: hookwheelv1.RetryPreset_RETRY_PRESET_LADDER.Enum()}, 10,
			func(n int) (_, _ time.Duration) { return ladder[n] * time.Minute, ladder[n] * time.Minute }},
	} {
		t.Run(name, func(t *testing.T) {
			r, failing := newRig(t), newReceiver(t, 500)
			endpoint := r.endpoint(failing, &hookwheelv1.Endpoint{Retry: test.retry})
			event := r.publish("body")
			id := r.deliveryTo(event, endpoint)

			delays := r.exhaust(id)
			r.awaitEnd(id, dead, hookwheelv1.StatusReason_STATUS_REASON_EXHAUSTED)
			failing.requireCalls(test.attempts)
			for n, delay := range delays {
				if least, most := test.delay(n); delay < least || delay > most {
					t.Errorf("retry %d came after %v, want %v to %v", n+1, delay, least, most)
				}
			}
			for n, c := range failing.got() {
				got := []string{c.body, c.header.Get("Retryx-Attempt"), c.header.Get("Retryx-Event-Id"), c.header.Get("Retryx-Delivery-Id"), c.header.Get("Idempotency-Key")}
				want := []string{"body", fmt.Sprint(n + 1), ids.Event.Format(event), ids.Delivery.Format(id), ids.Delivery.Format(id)}
				if !slices.Equal(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
}

func TestARetryNeverStartsEarly(t *testing.T) {
	t.Parallel()
	r, failing := newRig(t), newReceiver(t, 500)
	endpoint := r.endpoint(failing, &hookwheelv1.Endpoint{Retry: schedule(time.Hour)})
	id := r.deliveryTo(r.publish("x"), endpoint)
	due := time.UnixMilli(r.awaitAttempts(id, 1).DueMs)
	if wait := due.Sub(r.clock.Now()); wait < time.Hour || wait > time.Hour+time.Minute {
		t.Fatalf("the retry is due in %v", wait)
	}

	r.advanceTo(due.Add(-time.Microsecond))
	r.awaitWaiting(id, hookwheelv1.StatusReason_STATUS_REASON_BACKOFF)
	failing.requireCalls(1)
	r.advanceTo(due)
	r.awaitAttempts(id, 2)
}

func TestRetryAfterCountsOnlyOn429And503(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for status, want := range map[int]time.Duration{429: 10 * time.Minute, 503: 10 * time.Minute, 500: time.Minute} {
		busy := newReceiver(t, status)
		busy.handle(func(w http.ResponseWriter, _ call) {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(status)
		})
		endpoint := r.endpoint(busy, &hookwheelv1.Endpoint{Retry: schedule(time.Minute)})
		d := r.awaitAttempts(r.deliveryTo(r.publish("x"), endpoint), 1)
		if got := time.UnixMilli(d.DueMs).Sub(d.Attempts[0].End()).Round(time.Second); got != want {
			t.Errorf("status %d: the retry is due in %v, want %v", status, got, want)
		}
	}
}

func TestSomeFailuresKillAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gone := r.endpoint(newReceiver(t, 410), nil)
	stopped := r.endpoint(newReceiver(t, 422), &hookwheelv1.Endpoint{Retry: &hookwheelv1.RetryPolicy{StopStatuses: []int32{422}}})
	event := r.publish("x")
	r.awaitEnd(r.deliveryTo(event, gone), dead, hookwheelv1.StatusReason_STATUS_REASON_GONE)
	r.awaitEnd(r.deliveryTo(event, stopped), dead, hookwheelv1.StatusReason_STATUS_REASON_STOP_STATUS)
}

func TestANarrowedEgressPolicyStopsEvenAPooledConnection(t *testing.T) {
	t.Parallel()
	r, healthy := newRig(t), newReceiver(t, 200)
	endpoint := r.endpoint(healthy, nil)
	r.awaitSuccess(r.deliveryTo(r.publish("allowed"), endpoint))
	r.editProject(func(p *hookwheelv1.Project) { p.Egress.AllowNetworks = nil })
	r.awaitEnd(r.deliveryTo(r.publish("denied"), endpoint), dead, hookwheelv1.StatusReason_STATUS_REASON_EGRESS_DENIED)
	healthy.requireCalls(1)
}

func TestAnExpiredPayloadIsNeitherSentNorFailedOver(t *testing.T) {
	t.Parallel()
	r, failing, spare := newRig(t), newReceiver(t, 500), newReceiver(t, 200)
	r.editProject(func(p *hookwheelv1.Project) { p.PayloadRetention = durationpb.New(time.Hour) })
	endpoint := r.endpoint(failing, &hookwheelv1.Endpoint{Retry: schedule(2 * time.Hour), Failover: r.spareEndpoint(spare, nil)})
	id := r.deliveryTo(r.publish("x"), endpoint)
	r.advanceTo(time.UnixMilli(r.awaitAttempts(id, 1).DueMs))

	if d := r.awaitEnd(id, dead, hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED); len(d.Attempts) != 1 || d.Failover != nil {
		t.Fatalf("got %v", d)
	}
	failing.requireCalls(1)
}

func TestFixingAURLFixesPendingRetriesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	r, old, fixed := newRig(t), newReceiver(t, 200), newReceiver(t, 200)
	endpoint := r.endpoint(old, &hookwheelv1.Endpoint{Retry: schedule(time.Minute)})
	r.awaitSuccess(r.deliveryTo(r.publish("finished"), endpoint))
	old.answerWith(404)
	id := r.deliveryTo(r.publish("pending"), endpoint)
	due := time.UnixMilli(r.awaitAttempts(id, 1).DueMs)

	r.edit(endpoint, func(e *hookwheelv1.Endpoint) { e.Destination = &hookwheelv1.Endpoint_Url{Url: fixed.url + "/new"} })
	r.advanceTo(due)
	d := r.awaitSuccess(id)
	if d.Attempts[1].Url != fixed.url+"/new" || d.Attempts[0].Url == d.Attempts[1].Url || !slices.Equal(fixed.bodies(), []string{"pending"}) {
		t.Fatalf("attempts %v; the new URL got %q", d.Attempts, fixed.bodies())
	}
}

func TestFailoverFollowsAChainAcrossPartitions(t *testing.T) {
	t.Parallel()
	r, first, second, last := newRig(t), newReceiver(t, 410), newReceiver(t, 410), newReceiver(t, 200)
	end := r.spareEndpoint(last, &hookwheelv1.Endpoint{Partition: new(uint32(0)), EventTypes: []string{"something.else"}})
	middle := r.spareEndpoint(second, &hookwheelv1.Endpoint{Partition: new(uint32(1)), Failover: end})
	endpoint := r.endpoint(first, &hookwheelv1.Endpoint{Failover: middle})
	event := r.publish("original")

	id := r.deliveryTo(event, endpoint)
	for range 2 {
		next := ids.FromBytes(r.awaitEnd(id, dead, hookwheelv1.StatusReason_STATUS_REASON_GONE).Failover)
		if got := ids.FromBytes(r.awaitAttempts(next, 1).FailoverOf); got != id {
			t.Fatalf("the failover names %x, want %x", got, id)
		}
		id = next
	}
	r.awaitSuccess(id)
	r.fence()
	last.requireCalls(1)
	c := last.got()[0]
	if c.body != "original" || c.header.Get("Retryx-Event-Id") != ids.Event.Format(event) || c.header.Get("Retryx-Delivery-Id") != ids.Delivery.Format(id) {
		t.Fatalf("got %+v", c)
	}
}
