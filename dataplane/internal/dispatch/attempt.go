package dispatch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

var errProjectDeleted = errors.New("the job's project was deleted")

// run makes a claim's attempt and submits its outcome. It returns the worker's
// next claim, if one can start.
func (d *Dispatcher) run(c *claim, space *workspace) *claim {
	q := c.queue
	outcome, err := d.attempt(c, space)

	now := d.lock()
	// A call that was aborted says nothing about the recipient; the next leader repeats it.
	aborted := q.term.ctx.Err() != nil
	switch {
	case aborted:
		d.release(c)
	case err != nil:
		d.putBack(c)
		d.storeFailed(q, err, now)
	default:
		if outcome.Attempt != nil {
			q.learn(outcome.Attempt, space.attempt.Timeout, now)
		}
		// One slot stays taken until the outcome commits, so a stalled log stops the sending too.
		c.stage, c.payload = recording, nil
		d.budget.shrink(c, 1)
	}
	c.stopTransforming()
	q.running--
	if !aborted {
		d.review(q, now)
	}
	next := d.unlockAndTake(now)

	if !aborted && err == nil {
		q.term.replica.Submit(q.term.ctx, &record.Command{Kind: &record.Command_Outcome{Outcome: outcome}})
	}
	return next
}

// attempt returns an error only if nothing was sent.
func (d *Dispatcher) attempt(c *claim, space *workspace) (*record.Outcome, error) {
	channel := d.Table.Channel(ids.FromBytes(c.delivery.Channel))
	outcome := &record.Outcome{
		Project:      c.queue.id.Project[:],
		Delivery:     c.id[:],
		Number:       uint32(len(c.delivery.Attempts) + 1),
		Notification: channel != nil && channel.System,
	}
	var payload record.Payload
	if found, err := d.readPayload(c, &payload); err != nil {
		return nil, err
	} else if !found {
		outcome.Status, outcome.Reason = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_PAYLOAD_EXPIRED
		outcome.TimeMs = d.Clock.Now().UnixMilli()
		return outcome, nil
	}

	call, eventKind := &space.attempt, ids.Event
	if c.delivery.IsJob() {
		eventKind = ids.Job
	}
	*call = httpclient.Attempt{
		Request:    event.Request{Method: payload.Method, Path: payload.Path, Query: payload.Query, Headers: payload.Headers, Body: payload.Body},
		EventID:    eventKind.Append(call.EventID[:0], ids.FromBytes(c.delivery.Event)),
		DeliveryID: ids.Delivery.Append(call.DeliveryID[:0], c.id),
		EventType:  c.delivery.EventType,
		Number:     int(outcome.Number),
		Job:        c.delivery.IsJob(),
	}
	defer func() { call.Request = event.Request{} }() // An idle worker must not keep a body.
	if channel != nil {
		call.ChannelHeaders = channel.Headers
	}
	if transforms(c.endpoint) {
		if goOn, err := d.transform(c, call, channel, outcome); !goOn {
			d.addFailover(outcome, c, &payload)
			return outcome, err
		}
	}
	// This is no attempt, so it does not count against the endpoint's health.
	if err := call.Request.CheckMethod(); err != nil {
		outcome.Status, outcome.Reason = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD, hookwheelv1.StatusReason_STATUS_REASON_UNSENDABLE
		outcome.Detail, outcome.TimeMs = err.Error(), d.Clock.Now().UnixMilli()
		d.addFailover(outcome, c, &payload)
		return outcome, nil
	}
	if !c.delivery.IsJob() { // A job's headers are all its submitter's choice.
		call.Request.Headers = channel.HeadersToSend(call.Request.Headers, &space.headers)
	}
	policy, err := d.aim(call, c, payload.Job)
	if err != nil {
		return nil, err
	}

	d.Sender.Send(c.queue.term.ctx, call, &space.result)
	space.describe(outcome)
	if c.delivery.IsJob() && outcome.Number == 1 && !c.delivery.IsLater() {
		outcome.TrafficBytes += uint64(len(payload.Body))
	}
	judge(outcome, &space.result, policy)
	d.addFailover(outcome, c, &payload)
	return outcome, nil
}

// readPayload reports false if the payload has expired, whether or not its space is back yet.
func (d *Dispatcher) readPayload(c *claim, payload *record.Payload) (found bool, err error) {
	if clock.Earliest(d.Clock).UnixMilli() >= c.delivery.PayloadDeadlineMs {
		return false, nil
	}
	encoded := c.payload
	if encoded == nil {
		err = c.queue.term.replica.Read(func(store partition.Reader) (err error) {
			encoded, err = store.Payload(c.delivery)
			return err
		})
	}
	if encoded == nil {
		return false, err
	}
	return true, payload.UnmarshalVTUnsafe(encoded)
}

// aim sets the call's target and timeout, and returns its retry policy.
func (d *Dispatcher) aim(call *httpclient.Attempt, c *claim, job *record.JobSettings) (policy *sched.RetryPolicy, err error) {
	if job == nil {
		call.Target = c.endpoint.Target
		policy, call.Timeout = d.Table.Retry(c.endpoint, ids.FromBytes(c.delivery.Channel))
		return policy, nil
	}
	project := d.Table.Project(c.queue.id.Project)
	if project == nil {
		return nil, errProjectDeleted
	}
	if call.Target, err = project.JobTarget(job.Url, job.StoreResponse); err == nil {
		policy, call.Timeout, err = project.JobRetry(job.Retry, time.Duration(job.TimeoutMs)*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("job %s: %w", call.EventID, err)
	}
	return policy, nil
}

// describe puts the last result into outcome, which is valid until the next attempt.
func (w *workspace) describe(outcome *record.Outcome) {
	result := &w.result
	outcome.Attempt = &record.Attempt{
		StartUs:    result.Start.UnixMicro(),
		DurationUs: result.Duration.Microseconds(),
		Url:        shortened(result.URL),
		StatusCode: uint32(result.Status),
		ErrorClass: result.Class,
		Error:      result.Message,
	}
	details := record.AttemptDetails{
		SentHeaders:     result.SentHeaders,
		ResponseHeaders: result.ResponseHeaders,
		ResponseBody:    result.ResponseBody,
		Truncated:       result.Truncated,
		ResponseChecked: result.ResponseChecked,
	}
	size := details.SizeVT()
	w.details = slices.Grow(w.details[:0], size)[:size]
	_, _ = details.MarshalToSizedBufferVT(w.details) // Bytes and a flag always encode.
	outcome.Details, outcome.TrafficBytes = w.details, uint64(len(result.ResponseBody))
}

// shortened keeps a sender's long query from being stored again with each attempt.
func shortened(url string) string {
	const longest = 2 << 10
	if len(url) <= longest {
		return url
	}
	return strings.ToValidUTF8(url[:longest], "") + "…"
}

// judge decides what follows from the outcome's attempt.
func judge(outcome *record.Outcome, result *httpclient.Result, policy *sched.RetryPolicy) {
	end := result.Start.Add(result.Duration)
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

func (d *Dispatcher) addFailover(outcome *record.Outcome, c *claim, payload *record.Payload) {
	if outcome.Status != hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD || c.endpoint == nil || outcome.TimeMs >= c.delivery.PayloadDeadlineMs {
		return
	}
	standIn := d.Table.Endpoint(c.endpoint.Failover)
	if standIn == nil {
		return
	}
	outcome.Failover = accept.Recipient(standIn, ids.FromBytes(c.delivery.Channel), payload)
	outcome.Failover.Delivery = d.IDs.New(d.Clock.Now(), standIn.Partition).Bytes()
	outcome.CatalogIndex = d.Table.Index()
}
